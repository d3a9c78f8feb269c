"""The table of conversations: a topic of changes, with a copy of a worker's own share on its disk.

Faust's tables would do if they were small. But it recovers one a record at a time while the whole
stage waits, and it writes a change before the outputs that the change stands for are safe.
"""

import asyncio
import fcntl
import logging
import os
import shutil
import tempfile
from collections import deque
from collections.abc import Awaitable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

from aiokafka.errors import KafkaError
from faust.types import TP
from msgspec import Struct, msgpack
from rocksdict import AccessType, BlockBasedOptions, Cache, Options, Rdict, WriteBatch, WriteOptions

from tiergate.core.acks import acknowledged
from tiergate.core.errors import TiergateError
from tiergate.core.events import UNREADABLE
from tiergate.engine.ports import Due, Erase, Logged, TurnEvent
from tiergate.kafka.batches import Batch
from tiergate.kafka.fitting import MAX_VALUE_BYTES
from tiergate.kafka.outbox import Outbox
from tiergate.kafka.pending_turns import PendingTurns
from tiergate.kafka.tail import Record, Tail, topic_sizes
from tiergate.kafka.topics import Topics, verify_partition_counts
from tiergate.kafka.transport import BatchConsumer
from tiergate.settings import Kafka
from tiergate.state.conversation import FORGOTTEN_AFTER, Conversation
from tiergate.state.erasures import Erasures

log = logging.getLogger(__name__)

TICK_SECONDS = 0.1
BOOKMARK_SECONDS = 10
SWEEP_SECONDS = 86_400
RING_AGAIN_MILLISECONDS = 5_000
WRITE_BUFFER_BYTES = CACHE_BYTES = 16 << 20
FILE_BYTES = 4 << 20
FOLDER_PREFIX = "tiergate-conversations-"
# A change's key ends with its owner's generation. Else compaction, which keeps the last record of
# a key, would keep what a stalled former owner wrote late.
GENERATION_BYTES = 4


class _Head(Struct, array_like=True, gc=False):
    """The first fields of a Conversation, which are all that recovery needs to read."""

    applied: tuple[int, int]
    wake_at: int | None


class _Ringing(NamedTuple):
    """Alarms, each with its partition, and where the requests topic ended when they fell due."""

    alarms: list[tuple[Due, int]]
    ends: dict[TP, int]


_encode = msgpack.Encoder().encode
_decode = msgpack.Decoder(Conversation).decode
_decode_head = msgpack.Decoder(_Head).decode
_decode_event = msgpack.Decoder(TurnEvent).decode


def turns_in(batch: Batch) -> Iterator[Logged]:
    for record in batch.records:
        try:
            event = _decode_event(record.value or b"")
        except UNREADABLE:
            log.warning("skipped an unreadable record: %s at %d", record.topic, record.offset)
        else:
            yield Logged(event, record.timestamp, record.partition, record.offset)


@contextmanager
def _locked(folder: str | Path) -> Iterator[None]:
    """Raises OSError if the folder is locked already. A lock ends with its process."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def disk_copy() -> Iterator[Rdict]:
    """An empty store that passes with its block, and whose memory does not grow with its size."""
    # A killed worker leaves its customers' words behind. RocksDB makes CURRENT under our lock.
    for left in Path(tempfile.gettempdir()).glob(f"{FOLDER_PREFIX}*/CURRENT"):
        with suppress(OSError), _locked(left.parent):
            shutil.rmtree(left.parent)
    options, blocks, unlogged = Options(raw_mode=True), BlockBasedOptions(), WriteOptions()
    blocks.set_block_cache(Cache(CACHE_BYTES))
    blocks.set_cache_index_and_filter_blocks(True)
    # Most look-ups are for a new conversation, which a filter answers without reading a block.
    blocks.set_bloom_filter(10, False)
    options.set_block_based_table_factory(blocks)
    options.set_write_buffer_size(WRITE_BUFFER_BYTES)
    # Each file has one index and one filter. Those of a large file would not stay in the cache.
    options.set_target_file_size_base(FILE_BYTES)
    # The topic is the truth, so the copy needs no log of its own.
    unlogged.disable_wal = True  # type: ignore[method-assign, assignment]
    expiring = AccessType.with_ttl(2 * FORGOTTEN_AFTER // 1000)
    with tempfile.TemporaryDirectory(prefix=FOLDER_PREFIX) as folder, _locked(folder):
        disk = Rdict(folder, options, access_type=expiring)
        disk.set_write_options(unlogged)
        try:
            yield disk
        finally:
            disk.close()


class ConversationTable:
    """A conversation's changes are in the partition that has the number of its turns' partition."""

    def __init__(
        self,
        changes: Tail,
        outbox: Outbox,
        kafka: Kafka,
        disk: Rdict,
        erasures: Erasures | None = None,
    ) -> None:
        self._changes, self._outbox, self._kafka, self._disk = changes, outbox, kafka, disk
        self._topics, self._pending_turns = Topics(kafka.prefix), PendingTurns()
        # For each partition: the generation in which the copy is whole, and how far it is read.
        self._whole_in: dict[int, int] = {}
        self._read_to: dict[int, int] = {}
        self._reading = asyncio.Lock()
        # For each conversation that must be woken: when, and its partition.
        self._alarms: dict[bytes, tuple[int, int]] = {}
        self._last_saved: asyncio.Future[None] | None = None
        # Conversations of which the disk may still hold a version from before an erasure.
        self._erased: set[bytes] = set()
        self._erasures = erasures or Erasures()
        self._erasures.listeners.append(self._erased.update)

    async def load(self, batch: Batch, turns: list[Logged]) -> dict[bytes, Conversation]:
        await self._take_over(batch.ends, batch.generation)
        stored = self._stored(each.event.thread for each in turns)
        return {thread: _decode(value) for thread, value in stored.items()}

    def _stored(self, threads: Iterable[bytes]) -> dict[bytes, bytes]:
        """Those that the disk holds, in one read."""
        keys: list[Any] = list(set(threads))
        values = self._disk.get(keys) or ()
        return {thread: value for thread, value in zip(keys, values, strict=True) if value}

    def save(
        self,
        batch: Batch,
        conversations: dict[bytes, Conversation],
        turns: list[Logged],
        outputs: Awaitable[None],
    ) -> Awaitable[None]:
        """Ends once the broker has the batch's `outputs`, and then its changes."""
        self._erased.update(each.event.thread for each in turns if isinstance(each.event, Erase))
        changes, owner = [], batch.generation.to_bytes(GENERATION_BYTES, signed=True)
        writes = WriteBatch(raw_mode=True)
        for thread, partition in {each.event.thread: each.partition for each in turns}.items():
            conversation = conversations[thread]
            writes.put(thread, value := _encode(conversation))
            self._set_alarm(thread, conversation.wake_at, partition)
            if len(value) > MAX_VALUE_BYTES:
                # The next owner gets a state that covers no turn, and rereads the waiting messages.
                log.error("a conversation of %d bytes is stored without its memory", len(value))
                applied = conversation.applied[0] + 1, -1
                value = _encode(Conversation(applied, erased_at=conversation.erased_at))
            changes.append((thread + owner, value, partition))
        self._disk.write(writes)
        batch.commit_limits = self._pending_turns.apply_batch(batch, turns, conversations)
        earlier, self._last_saved = self._last_saved, asyncio.get_running_loop().create_future()
        return self._publish(changes, outputs, earlier, self._last_saved)

    async def _publish(
        self,
        changes: list[tuple[bytes, bytes, int]],
        outputs: Awaitable[None],
        earlier: asyncio.Future[None] | None,
        saved: asyncio.Future[None],
    ) -> None:
        """A stored change makes the next owner skip the turns that it covers. So it must not be
        stored before all that those turns made, in this batch and in earlier ones."""
        await outputs
        if earlier:
            await earlier
        acks = {self._outbox.put(self._topics.conversations, *change) for change in changes}
        saved.set_result(None)
        await acknowledged(*acks)

    async def keep_watch(self, consumer: BatchConsumer, first_stage: BatchConsumer) -> None:
        """Takes over new partitions even if no turn comes, and wakes conversations that are due.

        A conversation is woken only once the first stage has passed on every request from before
        that moment. So a second thought stops a write even if a crash has held it up.
        """
        ringing = deque[_Ringing]()
        while True:
            await asyncio.sleep(TICK_SECONDS)
            generation, owned = consumer.ownership()
            await self._take_over(owned, generation)
            with suppress(KafkaError):
                if due := self._due(owned):
                    ringing.append(_Ringing(due, await first_stage.ends()))
                if ringing:
                    await self._ring(ringing, first_stage)

    async def _ring(self, ringing: deque[_Ringing], first_stage: BatchConsumer) -> None:
        ends = await first_stage.ends()
        done = await first_stage.finished_to(list(ends))
        # A requests topic that was made anew ends before the old one did.
        while ringing and all(
            done[each] >= min(end, ringing[0].ends.get(each, 0)) for each, end in ends.items()
        ):
            for event, partition in ringing.popleft().alarms:
                self._outbox.put(self._topics.turns, event.thread, _encode(event), partition)

    def _due(self, owned: set[int]) -> list[tuple[Due, int]]:
        """The alarms are set anew, so that each rings again if its record is lost."""
        now = self._outbox.clock.get_time_ms()
        due = [(t, n) for t, (at, n) in self._alarms.items() if at <= now and n in owned]
        self._alarms |= {thread: (now + RING_AGAIN_MILLISECONDS, n) for thread, n in due}
        return [(Due(thread, now), partition) for thread, partition in due]

    async def keep_bookmarks(self, consumer: BatchConsumer) -> None:
        """So that after a rebalance, an owner need not read back all that it wrote itself. What a
        partition holds is known to be its own only once a later commit shows that it still owns."""
        while True:
            generation, owned = consumer.ownership()
            whole = [each for each in owned if self._whole_in.get(each) == generation]
            try:
                held = await self._changes.extents()
            except KafkaError:
                whole = []
            commits = consumer.commits
            await asyncio.sleep(BOOKMARK_SECONDS)
            if consumer.ownership()[0] == generation and consumer.commits > commits + 1:
                self._read_to |= {each: held[each].stop for each in whole}

    async def keep_clean(self, consumer: BatchConsumer) -> None:
        """RocksDB drops an overwritten or expired value only when it compacts the file."""
        loop = asyncio.get_running_loop()
        swept_at = loop.time()
        # Leaving the block waits for a compaction, during which the disk must not be closed.
        with ThreadPoolExecutor(1) as thread:

            async def compact(first: bytes | None, last: bytes | None) -> None:
                await loop.run_in_executor(thread, partial(self._disk.compact_range, first, last))

            while True:
                await asyncio.sleep(TICK_SECONDS)
                if loop.time() - swept_at > SWEEP_SECONDS:
                    swept_at = loop.time()
                    await compact(None, None)
                while self._erased:
                    if (erased := self._erased.pop()) in self._disk:
                        await self._drop_unless_owned(erased, consumer)
                        await compact(erased, erased + b"\0")

    async def _drop_unless_owned(self, thread: bytes, consumer: BatchConsumer) -> None:
        """A former owner's copy sees no erasure. The partition is read anew if it comes back."""
        async with self._reading:
            partition = self._outbox.get_partition(self._topics.turns, crc32(thread))
            if partition not in consumer.ownership()[1]:
                del self._disk[thread]
                self._whole_in.pop(partition, None)
                self._read_to.pop(partition, None)

    async def _take_over(self, partitions: Iterable[int], generation: int) -> None:
        for partition in partitions:
            if self._whole_in.get(partition) == generation:
                continue
            async with self._reading:
                if (held := (await self._changes.extents()).get(partition)) is None:
                    verify_partition_counts(self._kafka, await topic_sizes(self._kafka))
                    raise TiergateError(
                        f"partitions were added to topic {self._topics.turns}; restart the worker"
                    )
                unread = range(max(held.start, self._read_to.get(partition, 0)), held.stop)
                async for records in self._changes.within(partition, unread):
                    self._absorb(records)
                self._whole_in[partition], self._read_to[partition] = generation, held.stop

    def _absorb(self, records: list[Record]) -> None:
        """The version that has seen the most turns wins, so a stalled former owner loses."""
        threads = [(record.key or b"")[:-GENERATION_BYTES] for record in records]
        known, writes = self._stored(threads), WriteBatch(raw_mode=True)
        for thread, record in zip(threads, records, strict=True):
            try:
                head = _decode_head(value := record.value or b"")
            except UNREADABLE:
                continue
            if thread not in known or _decode_head(known[thread]).applied <= head.applied:
                known[thread] = value
                writes.put(thread, value)
                if thread in self._erasures:
                    self._erased.add(thread)
                self._set_alarm(thread, head.wake_at, record.partition)
        self._disk.write(writes)

    def _set_alarm(self, thread: bytes, at: int | None, partition: int) -> None:
        if at is None:
            self._alarms.pop(thread, None)
        else:
            self._alarms[thread] = at, partition
