"""Makes one Faust event of a whole fetch, and commits only what is finished.

Stock Faust spends four tasks on each record, and commits past unfinished ones. This leans on
private names of Faust and aiokafka, on our own subclasses and instances only; tests/kafka fails if
an upgrade moves them.

Within one generation of the group, each fetched record is delivered once and in order: a fetch
that cannot be delivered is put back, and nothing else seeks but a batch that holds up a partition.
A new generation starts from the committed offsets, and forgets the old one's batches.
"""

import asyncio
import logging
from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from typing import Any

from aiokafka import TopicPartition
from aiokafka.errors import UnknownTopicOrPartitionError
from faust.transport.drivers.aiokafka import AIOKafkaConsumerThread, Consumer
from faust.types import TP
from faust.types.tuples import ConsumerMessage
from mode.utils.futures import maybe_async

from tiergate.kafka.batches import Batch, Progress, batches_of
from tiergate.kafka.beat import Beat
from tiergate.kafka.connection import limit_close_time
from tiergate.kafka.tail import Fetched, Record

FETCH_WAIT_MS = 100
POLL_SECONDS = 0.25
IDLE_SECONDS = 0.02
# Faust's services log under their own module's name unless they are told otherwise.
FAUST_LOG = logging.getLogger("faust")


def _fetched(where: TP, raw: Any) -> Fetched:
    topic, partition = where
    return Fetched(topic, partition, raw.offset, raw.timestamp, raw.key, raw.value, raw.headers)


class _LoopConsumer(AIOKafkaConsumerThread):
    """Faust's consumer thread, without the thread: on one core, each hand-over between threads
    costs more than the fetch, and waits for the interpreter's lock."""

    logger = FAUST_LOG
    app: Any

    async def start(self) -> None:
        self._thread_started.set()
        await self.on_start()
        consumer, self._beat = self._ensure_consumer(), Beat(self.app.pace.least)
        self._fetch_on_the_beat(consumer._fetcher)
        self._start_afresh_when_a_topic_goes(consumer)

    def _fetch_on_the_beat(self, fetcher: Any) -> None:
        send = fetcher._proc_fetch_request

        async def on_the_beat(*request: Any) -> Any:
            try:
                if not self.app.rebalancing:
                    await self._beat.wait()
            except asyncio.CancelledError:
                # aiokafka awaits a fetch that it has cancelled, and an error would end its stop.
                return False
            has_news = await send(*request)
            for result in fetcher._records.values():
                if unread := getattr(result, "_partition_records", None):
                    unread._consumer_record = _fetched
            return has_news

        fetcher._proc_fetch_request = on_the_beat

    def _start_afresh_when_a_topic_goes(self, consumer: Any) -> None:
        """In a topic that is made anew, the old one's offsets would skip records. So they are
        never committed, and the group is joined again, which forgets them."""
        coordinator, outdated = consumer._coordinator, None
        commit = coordinator._do_commit_offsets

        def start_afresh() -> None:
            nonlocal outdated
            if outdated is not (assignment := consumer._subscription.subscription.assignment):
                outdated = assignment
                coordinator.request_rejoin()

        def on_metadata(cluster: Any) -> None:
            if not all(cluster.partitions_for_topic(each.topic) for each in consumer.assignment()):
                start_afresh()

        async def commit_unless_outdated(assignment: Any, offsets: Any) -> None:
            try:
                if assignment is not outdated:
                    await commit(assignment, offsets)
            except UnknownTopicOrPartitionError:
                start_afresh()

        coordinator._do_commit_offsets = commit_unless_outdated
        consumer._client.cluster.add_listener(on_metadata)

    async def stop(self) -> None:
        if self._consumer:
            await self._consumer.stop()

    async def call_thread(self, fun: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        return await maybe_async(fun(*args, **kwargs))

    def _create_worker_consumer(self, transport: Any) -> Any:
        consumer = super()._create_worker_consumer(transport)
        consumer._isolation_level = "read_committed"
        consumer._fetch_max_wait_ms = FETCH_WAIT_MS
        limit_close_time(consumer._client)
        return consumer

    async def fetch(self, partitions: set[TP]) -> tuple[int, Mapping[TP, list[Any]]]:
        consumer = self._ensure_consumer()
        fetched = await self._fetch_records(consumer, partitions, timeout=POLL_SECONDS)
        self._beat.seconds = self.app.pace.after(sum(map(len, fetched.values())))
        return consumer._coordinator.generation, fetched

    def put_back(self, generation: int, partition: TP, offset: int) -> None:
        consumer = self._ensure_consumer()
        if generation == consumer._coordinator.generation and partition in consumer.assignment():
            consumer.seek(partition, offset)

    def pause(self, generation: int, partition: TP, until: asyncio.Future[Any]) -> None:
        """The pause belongs to this generation's assignment, and so ends at a rebalance too."""
        consumer = self._ensure_consumer()
        if generation == consumer._coordinator.generation and partition in consumer.assignment():
            state = consumer._subscription.subscription.assignment.state_value(partition)
            state.pause()
            until.add_done_callback(lambda _: state.resume())

    def positions(self) -> dict[TP, int]:
        assignment = self._ensure_consumer()._subscription.subscription.assignment
        states = {each: assignment.state_value(each) for each in assignment.tps}
        return {each: state.position for each, state in states.items() if state.has_valid_position}

    def paused(self) -> set[TP]:
        return set(self._ensure_consumer().paused())

    async def ends(self, topic: str) -> dict[TP, int]:
        consumer = self._ensure_consumer()
        numbers = consumer.partitions_for_topic(topic) or ()
        return dict(await consumer.end_offsets([TopicPartition(topic, n) for n in numbers]))

    async def finished_to(self, partitions: list[TP]) -> dict[TP, int]:
        consumer = self._ensure_consumer()
        committed = await consumer._coordinator.fetch_committed_offsets(partitions)
        firsts = await consumer.beginning_offsets(partitions)
        return {
            each: max(first, committed[each].offset if each in committed else 0)
            for each, first in firsts.items()
        }


class BatchConsumer(Consumer):
    logger = FAUST_LOG
    app: Any
    _thread: _LoopConsumer

    def __post_init__(self) -> None:
        self._progress = Progress()
        self._committed: dict[TP, int] = {}
        self._recovered_generation: int | None = None
        self._open_generation: int | None = None
        self._changed = asyncio.Event()
        self._waiting: set[Batch] = set()
        self._working: set[Batch] = set()
        self._rewound_since_fetch: set[TP] = set()
        self.opened = asyncio.Event()
        self.commits = 0

    def start_batch(self, batch: Batch) -> None:
        self._progress.start(batch)
        self._waiting.discard(batch)
        self._working.add(batch)
        self._changed.set()

    def finish_batch(self, batch: Batch) -> None:
        batch.finished, batch.records = True, []
        self._working.discard(batch)

    def leave_batch(self, batch: Batch) -> None:
        """A recalled batch stays unfinished, so nothing from it onward is committed."""
        self._working.discard(batch)

    def ownership(self) -> tuple[int, set[int]]:
        """The group's generation, and the partitions that this worker may now work on."""
        partitions = filter(self._is_open, self._get_active_partitions())
        return self.app.consumer_generation_id, {each.partition for each in partitions}

    def held_up(self) -> list[int]:
        """The partitions that wait because of `Batch.hold_up`."""
        return sorted(each.partition for each in self._thread.paused())

    def _rewind(self, batch: Batch, first: Record, until: asyncio.Future[Any]) -> None:
        partition = TP(first.topic, first.partition)
        self._progress.withdraw_after(batch, first.partition)
        self._rewound_since_fetch.add(partition)
        self._thread.put_back(batch.generation, partition, first.offset)
        self._thread.pause(batch.generation, partition, until)

    async def lag(self) -> int:
        """Records in this worker's partitions that the agent has not been given."""
        partitions = [each for each in self.assignment() if not self._is_changelog_tp(each)]
        ends = await self.highwaters(*partitions) if partitions else {}
        fetched = [await self.position(partition) or 0 for partition in partitions]
        return sum(ends.values()) - sum(fetched) + sum(len(b.records) for b in self._waiting)

    async def ends(self) -> dict[TP, int]:
        """The end of each partition of the stage's topic, whichever worker reads it."""
        return await self._thread.ends(self.app.source)

    async def finished_to(self, partitions: list[TP]) -> dict[TP, int]:
        """For each partition, the first offset that the group may still have to work on."""
        return await self._thread.finished_to(partitions)

    def _new_consumer_thread(self) -> _LoopConsumer:
        return _LoopConsumer(self, loop=self.loop, thread_loop=self.loop, beacon=self.beacon)

    async def perform_seek(self) -> None:
        # Recovery ends with this call, then clears the agent's queue, then resumes the flow.
        # Only after all three is it safe to deliver. The position is already the committed one.
        self._recovered_generation = self.app.consumer_generation_id

    def resume_flow(self) -> None:
        super().resume_flow()
        self._open_generation = self._recovered_generation
        if self._open_generation is not None:
            self.opened.set()

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        self._open_generation = self._recovered_generation = None
        await super().on_partitions_assigned(assigned, generation_id)

    def stop_flow(self) -> None:
        super().stop_flow()
        self._open_generation = self._recovered_generation = None
        for batch in self._waiting | self._working:
            batch.recalled = True
            if batch.on_recall:
                batch.on_recall()
        self._waiting.clear()
        self._changed.set()

    async def _drain_messages(self, fetcher: Any) -> None:
        while not (self.should_stop or fetcher.should_stop):
            # Fetching waits for the agent, which is all the back-pressure that there is.
            while self._waiting:
                self._changed.clear()
                await self._changed.wait()
            partitions = set(filter(self._is_open, self._get_active_partitions()))
            if not partitions:
                await asyncio.sleep(IDLE_SECONDS)
                continue
            try:
                generation, fetched = await self._thread.fetch(partitions)
            except self.consumer_stopped_errors:
                if self.app.should_stop:
                    return
                raise
            await self._deliver(generation, {TP(*each): run for each, run in fetched.items()})
            if generation == self._open_generation == self.app.consumer_generation_id:
                self._pass_what_is_never_delivered()

    def _pass_what_is_never_delivered(self) -> None:
        """Transactions leave markers and aborted records. Were those never committed, the stage
        would seem to lag for ever, and a yes that waits for it to catch up would never run."""
        for partition, position in self._thread.positions().items():
            if position and partition.topic == self.app.source:
                self._progress.note_position(partition.partition, position)

    def _is_open(self, partition: TP) -> bool:
        recovered = self._open_generation == self.app.consumer_generation_id
        return self.flow_active and (recovered or self._is_changelog_tp(partition))

    async def _deliver(self, generation: int, fetched: Mapping[TP, list[Any]]) -> None:
        self._rewound_since_fetch.clear()

        # Lazily: while one batch is being delivered, the flow may close to the next.
        def runs(of_changelogs: bool) -> Iterator[list[Any]]:
            for partition, run in fetched.items():
                if self._is_changelog_tp(partition) != of_changelogs:
                    continue
                if partition in self._rewound_since_fetch:
                    continue
                current = generation == self.app.consumer_generation_id
                if current and self._is_open(partition) and partition in self._active_partitions:
                    yield run
                else:
                    self._thread.put_back(generation, partition, run[0].offset)

        for record in chain.from_iterable(runs(of_changelogs=True)):
            await self.callback(self._message(record))
        for batch in batches_of(generation, runs(of_changelogs=False)):
            batch.rewind = self._rewind
            self._progress.expect(batch)
            self._waiting.add(batch)
            message = self._message(batch.records[-1])
            message.key, message.value, message.headers = None, None, [("batch", batch)]
            await self.callback(message)

    def _message(self, record: Record) -> Any:
        return self._to_message(TP(record.topic, record.partition), record)

    def track_message(self, message: ConsumerMessage) -> None:  # type: ignore[override]
        """Faust's own books on offsets go unused."""

    def verify_event_path(self, now: float, tp: TP) -> None:
        """It would raise false alarms from those books."""

    async def force_commit(self, topics: Any = None, start_new_transaction: bool = True) -> bool:
        ready = {TP(self.app.source, n): end for n, end in self._progress.committable().items()}
        offsets = {each: end for each, end in ready.items() if end != self._committed.get(each)}
        if not offsets or not await self._commit(offsets):
            return False
        self._committed |= offsets
        self.commits += 1
        self.app.on_offsets_committed({tp.partition: end for tp, end in offsets.items()})
        return True

    async def wait_empty(self) -> None:
        """Before a rebalance or a stop. The ladder's deadline bounds the wait."""
        while self._working and not self.app.crashed:
            await asyncio.sleep(IDLE_SECONDS)
        await self.maybe_wait_for_commit_to_finish()
        await self.commit()
        self._progress = Progress()
        self._committed.clear()
