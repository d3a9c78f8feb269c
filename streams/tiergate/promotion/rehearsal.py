"""Plays a scripted conversation through the production engine, in memory.

With no broker there is no ledger to grant a premium call, so the small model answers in the large
one's place. No write reaches a real tool.
"""

import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any

from tiergate.budget.local import LocalLedger
from tiergate.cache.semantic import SemanticIndex
from tiergate.core.arrivals import Arrival, ReturnAddress
from tiergate.core.events import Reply, Request, Size
from tiergate.core.ports import CallTool, Chat, ToolCall, ToolResult
from tiergate.embedding.encoder import Encoder
from tiergate.engine.embed import FindRoutes
from tiergate.engine.local import Event, LocalPipeline
from tiergate.engine.ports import Sink
from tiergate.engine.stages import Engine, Ports
from tiergate.ladder.assembly import Callees
from tiergate.ladder.confidence import Signal
from tiergate.policy.catalogue import Catalogue
from tiergate.promotion.scripts import NOT_FOUND, Script
from tiergate.routing.configured import configured_encoder
from tiergate.routing.finder import RouteFinder
from tiergate.sandbox.provider import SimulatedModel
from tiergate.sandbox.shop import Shop
from tiergate.sandbox.standins import is_simulated, simulated_tools
from tiergate.sandbox.upstreams import simulated_upstreams
from tiergate.settings import Provider, Settings
from tiergate.upstream.endpoints import chat_endpoint, own_signal, tool_endpoints
from tiergate.upstream.tools import ToolEndpoints

WRITE_RESULT = {"done": True}


@dataclass(frozen=True, kw_only=True)
class Venue:
    """What all the conversations of a run share."""

    settings: Settings
    catalogue: Catalogue
    encoder: Encoder
    find_routes: FindRoutes
    # By size and provider's name.
    chats: dict[tuple[Size, str], Chat]
    own_signal: Signal | None
    # It knows no write tool's address or function.
    real_reads: CallTool


@asynccontextmanager
async def open_venue(settings: Settings, catalogue: Catalogue) -> AsyncIterator[Venue]:
    async with AsyncExitStack() as stack:

        async def chat(size: Size, model: Provider) -> Chat:
            if settings.sandbox and not model.base_url:
                # Quick and always sure, so that every run gives the same result.
                upstreams = await stack.enter_async_context(simulated_upstreams(SimulatedModel()))
                model = model.moved_to(upstreams.model_url("small"))
            return chat_endpoint(settings, size, model)

        models = settings.models
        chats: dict[tuple[Size, str], Chat] = {
            (size, provider.name): await chat(size, provider)
            for size, provider in models.every_provider()
            if size != "large"
        }
        if models.small and models.large:
            chats |= {("large", it): chats["small", it] for size, it in chats if size == "small"}
            in_its_place = models.model_copy(update={"large": models.small})
            settings = settings.model_copy(update={"models": in_its_place})
        # A read that came from the cache would hide from the turn that expects it.
        uncached = settings.with_tools(lambda _, tool: tool.model_copy(update={"ttl_seconds": 0}))
        simulated = simulated_tools(settings)
        reads = {
            name: tool
            for name, tool in settings.every_tool().items()
            if tool.kind == "read" and name not in simulated
        }
        real_reads = tool_endpoints(settings.model_copy(update={"tools": reads, "tenants": {}}))
        encoder = configured_encoder(settings)
        yield Venue(
            settings=uncached,
            catalogue=catalogue,
            encoder=encoder,
            find_routes=RouteFinder(settings, encoder, catalogue),
            chats=chats,
            own_signal=own_signal(settings),
            real_reads=real_reads,
        )


async def rehearse(venue: Venue, tenant: str, script: Script) -> list[tuple[Reply, list[ToolCall]]]:
    """Each turn's reply, and the tools that it called. Caches, shop and budget all start afresh."""
    settings, tools, clock, events = venue.settings, _Tools(venue), _Clock(), list[Event]()

    async def record_nothing(*_: object) -> bool:
        return True

    def engine(sink: Sink) -> Engine:
        callees = Callees(
            chat=lambda size, provider: venue.chats[size, provider.name],
            call_tool=tools.call,
            record_call=record_nothing,
            own_signal=venue.own_signal,
        )
        ports = Ports(
            clock=clock,
            sink=sink,
            ledger=LocalLedger(settings.budget, clock),
            find_routes=venue.find_routes,
            index=SemanticIndex(venue.encoder, settings.cache.answers),
            callees=callees,
        )
        return Engine(settings, venue.catalogue, ports)

    pipeline, played = _WaitlessPipeline(engine, events.append, clock), []
    for offset, turn in enumerate(script.turn):
        events.clear()
        tools.canned, tools.ran = script.results | turn.results, []
        request = Request(
            turn.text,
            id=turn.id or f"test-turn-{offset + 1}",
            tenant=tenant,
            customer_id=turn.customer_id or script.customer_id,
            conversation_id="test",
            context=script.context | turn.context,
            speaker="agent" if turn.agent else None,
        )
        pipeline.submit([Arrival(request, 0, offset, int(clock() * 1000), ReturnAddress())])
        await pipeline.drain()
        played.append((next(each for each in events if isinstance(each, Reply)), tools.ran))
    return played


class _Tools:
    """Answers with a canned result, else from the made-up shop. Only reads can go further."""

    def __init__(self, venue: Venue) -> None:
        self.canned: dict[str, Any] = {}
        self.ran: list[ToolCall] = []
        self._venue, self._shop = venue, Shop()
        self._stand_ins = ToolEndpoints(
            {}, dict.fromkeys(venue.settings.every_tool(), self._stand_in)
        )

    async def call(self, call: ToolCall, seconds: float) -> ToolResult:
        self.ran.append(call)
        tool = self._venue.settings.tools_of(call.tenant)[call.tool]
        is_real = (
            tool.kind == "read" and call.tool not in self.canned and (tool.url or tool.function)
        )
        return await (self._venue.real_reads if is_real else self._stand_ins)(call, seconds)

    async def _stand_in(self, call: ToolCall) -> object:
        if call.tool in self.canned:
            return None if self.canned[call.tool] == NOT_FOUND else self.canned[call.tool]
        tool = self._venue.settings.tools_of(call.tenant)[call.tool]
        return self._shop(call) if is_simulated(call.tool, tool) else WRITE_RESULT


class _Clock:
    """Real time, plus the waits that were skipped."""

    skipped = 0.0

    def __call__(self) -> float:
        return time.time() + self.skipped


class _WaitlessPipeline(LocalPipeline):
    """Skips the grace after a yes, in which a script never says anything."""

    def __init__(
        self, build: Callable[[Sink], Engine], on_event: Callable[[Event], object], clock: _Clock
    ) -> None:
        super().__init__(build, on_event)
        self._clock = clock

    async def _wake(self, thread: bytes, at: int) -> None:
        self._clock.skipped += max(0, (at + 1) / 1000 - self._clock())
        await super()._wake(thread, at)
