"""A worker: some or all of the stages in one process, from start-up to a clean stop."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Collection, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from aiokafka.errors import KafkaError

from tiergate.agents import STAGES
from tiergate.agents.budget_edits import follow_budget
from tiergate.agents.connections import real_callees, writers
from tiergate.agents.edits import Edits
from tiergate.agents.helpdesk import helpdesk_agent, helpdesk_stage
from tiergate.agents.monitor import Monitor
from tiergate.agents.topology import HELPDESK_PACE, stage_apps
from tiergate.budget.entries import Limits, limits_of
from tiergate.budget.ports import Patience
from tiergate.cache.semantic import SemanticIndex
from tiergate.engine.shared import SharedState
from tiergate.engine.stages import Engine, Ports
from tiergate.kafka.app import StageApp
from tiergate.kafka.checkpoints import Checkpoints
from tiergate.kafka.conversations import ConversationTable, disk_copy
from tiergate.kafka.erasures import open_erasure_log
from tiergate.kafka.ledger import KafkaLedger, caught_up
from tiergate.kafka.notices import learn_from
from tiergate.kafka.outbox import Outbox
from tiergate.kafka.sink import KafkaSink
from tiergate.kafka.tail import tail
from tiergate.kafka.topics import Topics
from tiergate.ladder.claim_wordings import compile_claims
from tiergate.routing.configured import configured_encoder
from tiergate.routing.finder import RouteFinder
from tiergate.settings import Settings
from tiergate.text.contacts import contacts_in
from tiergate.upstream.helpdesk import HelpdeskEndpoint

LAST_REPLIES_SECONDS = 2
AMENDING = Patience(silence=10, at_most=30)


class Worker:
    """Loads packs and models when it is made, so that a mistake shows before it joins a group."""

    def __init__(self, settings: Settings, stages: Collection[str] = STAGES) -> None:
        self._settings = settings
        owners = settings.helpdesks() if "helpdesk" in stages else {}
        self._helpdesks = [HelpdeskEndpoint(settings, owner) for owner in owners]
        stages = [stage for stage in stages if stage != "helpdesk"]
        # Whoever reads requests also owns a share of the conversations.
        self._stages = [*stages, "converse"] if "normalise" in stages else stages
        self._edits = edits = Edits(settings)
        self._index = None
        if "embed" in stages or "lookup" in stages:
            encoder = configured_encoder(settings)
        if "embed" in stages:
            edits.finder = RouteFinder(settings, encoder, edits.catalogue)
        if "lookup" in stages:
            self._index = SemanticIndex(encoder, settings.cache.answers)
        if "dispatch" in stages:
            # At their first use, these would each stall the loop for tens of milliseconds.
            compile_claims()
            contacts_in("+44 20 7946 0000")
        self._duties: list[asyncio.Task[None]] = []
        self._monitor = Monitor()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Entered once every stage has its partitions. Leaving finishes what was begun."""
        settings, dispatches = self._settings, "dispatch" in self._stages
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(self._monitor.serving(settings.metrics))
            outbox, sink, ledger = await stack.enter_async_context(writers(settings.kafka))
            ports = Ports(
                clock=outbox.clock.get_time,
                sink=sink,
                ledger=ledger,
                find_routes=self._edits.finder,
                index=self._index,
                callees=real_callees(settings, sink) if dispatches else None,
                # One thread, since two would only push each other's data out of the core's caches.
                thread=ThreadPoolExecutor(1),
            )
            engine = Engine(settings, self._edits.catalogue, ports)
            if set(self._stages) - {"tally"} or self._helpdesks:
                await self._follow_erasures(engine.shared, outbox, stack)
                await self._follow_shared_state(engine.shared, stack)
            if set(self._stages) - {"tally"}:
                self._keep_running(self._edits.follow(engine.swap_catalogue), stack)
            if dispatches:
                await self._follow_ledger(ledger, stack)
                stack.callback(engine.bill.close)
                self._monitor.ladder = engine.ladder
            if settings.file:
                enact = partial(_enact, engine, ledger if dispatches else None)
                note = self._edits.note_broken_budget
                self._keep_running(follow_budget(settings, settings.file, enact, note), stack)
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tiergate-")))
            table = await self._conversation_table(outbox, engine.shared, stack)
            apps = stage_apps(self._stages, settings, engine, outbox, table, scratch)
            apps |= await self._helpdesk_apps(outbox, sink, engine.shared, scratch)
            stack.push_async_callback(_stop_all, apps)
            for app in apps.values():
                self._keep_running(app.until_crashed(), stack)
            await self.unless_failing(asyncio.gather(*(app.open() for app in apps.values())))
            if table:
                owner = apps["converse"].consumer
                self._keep_running(table.keep_watch(owner, apps["normalise"].consumer), stack)
                self._keep_running(table.keep_bookmarks(owner), stack)
                self._keep_running(table.keep_clean(owner), stack)
            self._monitor.apps = apps
            try:
                yield
            finally:
                self._monitor.apps = {}

    async def unless_failing(self, work: asyncio.Future[Any]) -> None:
        """Waits for `work`, but raises as soon as the worker cannot go on."""
        try:
            await asyncio.wait([work, *self._duties], return_when=asyncio.FIRST_COMPLETED)
        finally:
            if work.cancel():
                # Reading how it ended keeps asyncio from logging that nobody did.
                work.add_done_callback(lambda ended: ended.cancelled() or ended.exception())
        for task in (*self._duties, work):
            if task.done() and not task.cancelled():
                task.result()

    async def _follow_erasures(
        self, shared: SharedState, outbox: Outbox, stack: AsyncExitStack
    ) -> None:
        erasure_log = await stack.enter_async_context(open_erasure_log(self._settings.kafka))
        shared.erasures.apply(times := await erasure_log.read_backlog())
        # Created here, so that a server needs no right to write it.
        await erasure_log.ensure_deployment_key()
        await erasure_log.migrate_plaintext(outbox, times)

        async def apply_new_erasures() -> None:
            while True:
                shared.erasures.apply(await erasure_log.poll(1))

        self._keep_running(apply_new_erasures(), stack)

    async def _follow_shared_state(self, shared: SharedState, stack: AsyncExitStack) -> None:
        kafka = self._settings.kafka
        topics = Topics(kafka.prefix)
        log = await stack.enter_async_context(tail(kafka, topics.notices, topics.answers))
        async for records in log.backlog():
            learn_from(records, topics, shared)

        async def follow() -> None:
            async for records in log.live():
                learn_from(records, topics, shared)

        self._keep_running(follow(), stack)

    async def _helpdesk_apps(
        self, outbox: Outbox, sink: KafkaSink, shared: SharedState, scratch: Path
    ) -> dict[str, StageApp]:
        """Each helpdesk has a consumer group, so one that is down holds back no other's commits."""
        kafka, apps = self._settings.kafka, {}
        topics, checkpoints = Topics(kafka.prefix), Checkpoints(kafka, outbox)
        # Also where another worker delivers the tickets, since this one may make some before then.
        groups = [f"{kafka.prefix}.{helpdesk_stage(owner)}" for owner in self._settings.helpdesks()]
        await asyncio.gather(*(checkpoints.initialise_group(name, topics.human) for name in groups))
        for helpdesk in self._helpdesks:
            stage = helpdesk_stage(helpdesk.owner)
            app = apps[stage] = StageApp(stage, kafka, HELPDESK_PACE, scratch, outbox.room)
            app.on_offsets_committed = partial(checkpoints.save_offsets, f"{kafka.prefix}.{stage}")
            clock = outbox.clock.get_time
            deliveries = helpdesk_agent(app, topics, helpdesk, sink, shared.erasures, clock)
            self._monitor.deliveries.append(deliveries)
        return apps

    async def _conversation_table(
        self, outbox: Outbox, shared: SharedState, stack: AsyncExitStack
    ) -> ConversationTable | None:
        if "converse" not in self._stages:
            return None
        kafka = self._settings.kafka
        changes = await stack.enter_async_context(tail(kafka, Topics(kafka.prefix).conversations))
        disk = stack.enter_context(disk_copy())
        return ConversationTable(changes, outbox, kafka, disk, shared.erasures)

    async def _follow_ledger(self, ledger: KafkaLedger, stack: AsyncExitStack) -> None:
        reader = await stack.enter_async_context(caught_up(self._settings.kafka))
        await ledger.propose(_limits(self._settings), reader)
        self._keep_running(ledger.follow(reader), stack)
        self._monitor.ledger = reader

    def _keep_running(self, duty: Coroutine[Any, Any, None], stack: AsyncExitStack) -> None:
        self._duties.append(asyncio.create_task(duty))
        stack.callback(self._duties[-1].cancel)


def _limits(settings: Settings) -> Limits:
    return limits_of(settings.budget, settings.tenant_budgets)


async def _enact(engine: Engine, ledger: KafkaLedger | None, old: Settings, new: Settings) -> None:
    if ledger:
        await ledger.amend(_limits(old), _limits(new), AMENDING)
    engine.swap_budget(new.budget)


async def _stop_all(apps: dict[str, StageApp]) -> None:
    """The owner of conversations stops last, since it publishes what the others have answered."""
    owner = apps.get("converse")
    try:
        await asyncio.gather(*(app.stop() for app in apps.values() if app is not owner))
        with suppress(TimeoutError, KafkaError):
            async with asyncio.timeout(LAST_REPLIES_SECONDS):
                while owner and owner.consumer.opened.is_set() and await owner.consumer.lag():
                    await asyncio.sleep(0.05)
    finally:
        if owner:
            await owner.stop()
