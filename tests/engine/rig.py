"""The production engine on virtual time, with no broker, between models that follow a script."""

import asyncio
import json
import math
from collections import deque
from functools import cache
from itertools import count

from tiergate.budget.entries import UNREACHABLE
from tiergate.budget.local import LocalLedger
from tiergate.core.arrivals import Arrival, ReturnAddress
from tiergate.core.events import Outcome, Reply, Request
from tiergate.core.message import Route
from tiergate.core.ports import Completion, ToolRequest, ToolResult, Usage
from tiergate.engine.local import LocalPipeline
from tiergate.engine.stages import Engine, Ports
from tiergate.ladder.assembly import Callees
from tiergate.policy.catalogue import load_catalogue
from tiergate.promotion.virtual_time import START, virtual_loop
from tiergate.sandbox.starter import HERE
from tiergate.settings import Settings
from tiergate.settings.toml_files import read_toml

HANG = math.inf
BROKER_SECONDS = 0.01
HARD = "product_advice"
open_rigs = []


def _merged(table, changes):
    if not (isinstance(table, dict) and isinstance(changes, dict)):
        return changes
    return table | {name: _merged(table.get(name), value) for name, value in changes.items()}


def sample_settings(**changes):
    return Settings(**_merged(read_toml(HERE / "tiergate.toml"), changes), folder=HERE)


@cache
def catalogue():
    return load_catalogue(sample_settings())


def writing_at_once(**tools):
    """Settings in which the sample's writes need no yes."""
    writes = {name: {"confirm": False} for name in ("cancel_order", "change_address")}
    return _merged(writes, tools)


def policy():
    return catalogue().get("shop")


def says(text="Sure.", probability=0.9, finish="stop", seconds=0.1, usage=(100, 10)):
    usage = usage and Usage(*usage)
    return Completion(text=text, probability=probability, finish=finish, usage=usage), seconds


def unsure(seconds=0.1):
    return says("Perhaps.", probability=0.1, seconds=seconds)


def fails(status="server_error", retry_after=None, seconds=0.1):
    return Completion(status=status, retry_after=retry_after), seconds


def calls_tool(name, arguments="{}"):
    return calls_tools((name, arguments))


def calls_tools(*calls, text="", seconds=0.1):
    """Each call is a name and its arguments, as JSON or as a dict."""
    requests = [
        ToolRequest(str(id), name, given if isinstance(given, str) else json.dumps(given))
        for id, (name, given) in enumerate(calls, 1)
    ]
    turn = {"role": "assistant", "content": text}
    return Completion(text=text, tool_requests=requests, turn=turn, usage=Usage(100, 10)), seconds


class Asked:
    """One request, and in time its replies, its outcome and the seconds until the first reply."""

    def __init__(self, request, route):
        self.request, self.route = request, route
        self.replies, self.outcome, self.sent_at, self.took = [], None, None, None

    @property
    def reply(self):
        return self.replies[0]

    @property
    def how(self):
        return self.reply.source, self.reply.reason, self.reply.cause


class Rig(LocalLedger):
    """The engine, with scripted models and tools and a ledger in memory.

    `events` lists its claims, audit records and model calls, in order. A script's line may be a
    function of the turns that the model is shown. `usual` gives the line after a script's end, by
    size, or by size and provider; by default the model is then sure.
    """

    def __init__(
        self, own_signal=None, index=None, find_routes=None, own_catalogue=None, **changes
    ):
        self.settings, self.loop = sample_settings(**changes), virtual_loop()
        super().__init__(self.settings.budget, self.clock, self.settings.tenant_budgets)
        self.scripts = {size: deque() for size in ("small", "large", "judge")}
        self.usual = dict.fromkeys(self.scripts, lambda turns: says())
        self.tool = lambda call: (ToolResult("ok", "{}"), 0)
        self.ledger_seconds = self.audit_seconds = BROKER_SECONDS
        self.stall_seconds = 0
        self.events, self.records, self.tool_calls, self.shown, self.published = [], [], [], [], []
        self._asked, self._numbers, self._offsets = {}, count(1), count()
        callees = Callees(
            chat=lambda size, model: lambda *call: self._chat(size, model.name, *call),
            call_tool=self._call_tool,
            record_call=self._record_call,
            own_signal=own_signal,
        )
        routes, self.routed = find_routes or self._routes_as_told, []
        ports = {"clock": self.clock, "ledger": self, "index": index, "callees": callees}

        def engine(sink):
            policies = own_catalogue or catalogue()
            return Engine(self.settings, policies, Ports(sink=sink, find_routes=routes, **ports))

        async def pipeline():
            return LocalPipeline(engine, self._see)

        self.pipeline = self.loop.run_until_complete(pipeline())
        self.engine, self._sending = self.pipeline.engine, []
        open_rigs.append(self)

    def clock(self):
        return START + self.loop.time()

    @property
    def replies(self):
        return self.all(Reply)

    def all(self, kind):
        """The published events of this type, in order."""
        return [event for event in self.published if isinstance(event, kind)]

    def start(self, intent="return_policy", text=None, after=0, backlog=0, **fields):
        """Sends a request when the rig next runs. By default it is a new question from a new
        customer, and so meets no cache. `backlog` is the seconds that it has already waited."""
        number = next(self._numbers)
        fields = {"id": str(number), "tenant": "shop", "customer_id": f"u{number}"} | fields
        request = Request(f"question {number}" if text is None else text, **fields)
        route = Route(policy().intent(intent).tier if intent else "large", intent)
        asked = self._asked.setdefault(request.id, Asked(request, route))

        async def send():
            await asyncio.sleep(after)
            asked.sent_at = self.clock()
            place = 0, next(self._offsets), int((self.clock() - backlog) * 1000)
            self.pipeline.submit([Arrival(request, *place, ReturnAddress())])

        self._sending.append(send)
        return asked

    def run(self):
        async def to_the_end():
            sending, self._sending = self._sending, []
            await asyncio.gather(*(send() for send in sending))
            await self.pipeline.drain()

        self.loop.run_until_complete(to_the_end())

    def wait(self, seconds):
        self.loop.run_until_complete(asyncio.sleep(seconds))

    def ask(self, intent="return_policy", small=(), large=(), judge=(), **how):
        """The source, reason and cause of the reply."""
        self.events.clear()
        for size, script in {"small": small, "large": large, "judge": judge}.items():
            self.scripts[size] = deque(script)
        self.last = self.start(intent, **how)
        self.run()
        self.answer, self.took = self.last.reply, self.last.took
        return self.last.how

    def _routes_as_told(self, _, pairs):
        self.routed += [message for message, _ in pairs]
        return [self._asked[message.id].route for message, _ in pairs]

    def _see(self, event):
        self.published.append(event)
        if asked := self._asked.get(event.id):
            if isinstance(event, Reply):
                asked.replies.append(event)
                asked.took = asked.took or round(self.clock() - asked.sent_at, 3)
            elif isinstance(event, Outcome):
                asked.outcome = asked.outcome or event

    async def claim(self, claim, patience):
        timeout = min(patience.silence, patience.at_most)
        self.events.append("claim")
        verdict = await super().claim(claim, patience)
        await asyncio.sleep(min(timeout, self.ledger_seconds))
        return verdict if self.ledger_seconds <= timeout else UNREACHABLE

    async def _record_call(self, record, partition, patience):
        timeout = min(patience.silence, patience.at_most)
        await asyncio.sleep(min(timeout, self.audit_seconds))
        if acknowledged := self.audit_seconds <= timeout:
            self.events.append("audited")
            self.records.append(record)
        await asyncio.sleep(self.stall_seconds)
        return acknowledged

    async def _chat(self, size, provider, turns, tools, seconds):
        self.events.append(size)
        self.shown.append(list(turns))
        self.offered = [tool["function"]["name"] for tool in tools]
        usual = self.usual.get((size, provider), self.usual[size])
        line = self.scripts[size].popleft() if self.scripts[size] else usual
        completion, takes = line(turns) if callable(line) else line
        await asyncio.sleep(min(takes, seconds))
        return completion if takes <= seconds else Completion(status="timeout")

    async def _call_tool(self, call, seconds):
        self.tool_calls.append(call)
        result, takes = self.tool(call)
        await asyncio.sleep(min(takes, seconds))
        return result if takes <= seconds else ToolResult("timeout")
