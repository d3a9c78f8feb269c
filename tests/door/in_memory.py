"""The server's chat logic in front of the production engine, on virtual time and with no broker."""

import asyncio
import json
import re
from itertools import count

from msgspec import structs

from tests.engine.rig import Rig, calls_tool, says
from tiergate.core.arrivals import Arrival, ReturnAddress
from tiergate.core.events import Request, Ticket, Turn
from tiergate.core.message import Route
from tiergate.core.ports import ToolResult
from tiergate.door import references
from tiergate.door.chat_answers import answer_chat
from tiergate.door.chats import CallIndex, ChatCall
from tiergate.door.history import History, open_scratch_database
from tiergate.door.keyed_request import KeyedRequest
from tiergate.kafka.tail import Fetched

API_KEY = "a-key-for-the-first-shop"
HANDOFF = "I want to talk to a human"


def build_turns(*texts):
    """Roles alternate, starting with the customer. A text of None leaves that turn out."""
    turns = (Turn(("user", "assistant")[index % 2], text) for index, text in enumerate(texts))
    return [turn for turn in turns if turn.text is not None]


def cancel_last_mentioned_order(turns):
    """A model that asks to cancel an order whenever the customer has named one."""
    written = " ".join(turn["content"] for turn in turns if turn["role"] == "user")
    order_ids = re.findall(r"\d{11}", written)
    if order_ids and turns[-1]["role"] == "user" and "?" not in turns[-1]["content"]:
        return calls_tool("cancel_order", json.dumps({"order_id": order_ids[-1]}))
    return says("Shall I explain the delivery options?")


class InMemoryBackend:
    def __init__(self, deployment):
        self._deployment, self.database = deployment, open_scratch_database()
        self.history = History(self.database)
        self.calls = CallIndex(self.database, self.history, b"deployment key")

    def get_broker_time_ms(self):
        return int(self._deployment.rig.clock() * 1000)

    async def catch_up(self):
        return True

    async def ask(self, request):
        return await self._deployment.publish(request)


class InMemoryDeployment:
    """Two servers that read one replies topic. `requests` lists what they published."""

    def __init__(self):
        self.rig = Rig(find_routes=lambda _, pairs: [Route("small", "cancel_order")] * len(pairs))
        self.rig.usual["small"] = self.rig.usual["large"] = cancel_last_mentioned_order
        self.rig.tool = lambda call: (ToolResult("ok", '{"done":true}'), 0.01)
        self.backends = [InMemoryBackend(self), InMemoryBackend(self)]
        self.requests, self.worker_delay_seconds = [], 0
        self._offsets, self._waiters = count(), []
        self._publish_reply, self.rig.pipeline.reply = self.rig.pipeline.reply, self._route_reply

    @property
    def writes(self):
        return [call for call in self.rig.tool_calls if call.idempotency_key]

    @property
    def opened_tickets(self):
        """The first record of each ticket that opens, as a helpdesk keeps them."""
        tickets = {ticket.id: ticket for ticket in self.rig.all(Ticket) if ticket.cause != "held"}
        return list(tickets.values())

    async def call(self, turns, server=0, timeout_seconds=None, api_key=API_KEY, **fields):
        """Return the answer, or None if the client gave up after `timeout_seconds`."""
        turns, referenced_id = references.without_references(turns)
        defaults = {"customer_id": "c1", "conversation_id": referenced_id, "is_retry": False}
        keyed = KeyedRequest(None, "shop", self.backends[server], [api_key.encode()])
        try:
            async with asyncio.timeout(timeout_seconds):
                return await answer_chat(keyed, ChatCall("shop", turns, **defaults | fields))
        except TimeoutError:
            return None

    def chat(self, *texts, delay_seconds=1, **options):
        self.rig.wait(delay_seconds)
        return self.run(self.call(build_turns(*texts), **options))

    def send_agent_message(self, conversation_id, text, **fields):
        fields |= {"tenant": "shop", "conversation_id": conversation_id, "speaker": "agent"}
        self.run(self.publish(Request(text, id=f"agent-{len(self.requests)}", **fields)))

    def run(self, coroutine):
        return self.rig.loop.run_until_complete(coroutine)

    async def publish(self, request):
        self.requests.append(request)
        address = ReturnAddress(
            correlation_id=request.correlation_id,
            handoff_conversation_id=request.handoff_conversation_id,
        )
        arrival = Arrival(request, 0, next(self._offsets), int(self.rig.clock() * 1000), address)
        self.rig.loop.call_later(self.worker_delay_seconds, self.rig.pipeline.submit, [arrival])
        self._waiters.append((request, waiter := self.rig.loop.create_future()))
        return await waiter

    def _route_reply(self, reply, address, origin):
        reply = structs.replace(reply, correlation_id=address.correlation_id)
        record = Fetched(
            "replies", 0, next(self._offsets), int(self.rig.clock() * 1000), None, None
        )
        for backend in self.backends:
            backend.history.note(record, reply)
            backend.calls.record_reply(record, reply)
        for request, waiter in self._waiters:
            is_match = (request.id, request.correlation_id) == (reply.id, reply.correlation_id)
            if is_match and not waiter.done():
                waiter.set_result(reply)
        return self._publish_reply(reply, address, origin)
