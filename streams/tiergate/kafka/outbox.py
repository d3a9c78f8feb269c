"""Publishes records in batches, and says when the broker has them."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any
from zlib import crc32

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError, UnknownTopicOrPartitionError
from aiokafka.protocol.metadata import MetadataRequest

from tiergate.core.acks import Ack
from tiergate.kafka.beat import Beat
from tiergate.kafka.clock import BrokerClock, get_broker_clock
from tiergate.kafka.connection import METADATA_SECONDS, connected
from tiergate.kafka.topics import Topics
from tiergate.settings import Kafka

log = logging.getLogger(__name__)

BATCH_BYTES = 256_000
MOST_WAITING = 50_000
GIVE_UP_SECONDS = 40
LOG_APPEND_TIME = 1

# A topic, a partition, and the beat that its records wait for, if they do.
_Place = tuple[str, int, Beat | None]


class _Queue:
    """The records that wait for one partition while its last batch is in flight."""

    def __init__(self) -> None:
        self.records: list[tuple[bytes | None, bytes]] = []
        self.ack: Ack = asyncio.get_running_loop().create_future()


class Outbox:
    def __init__(self, producer: Any, clock: BrokerClock, clock_topic: str) -> None:
        self._producer, self.clock, self._clock_topic = producer, clock, clock_topic
        # By topic, how many partitions keys are hashed over, even if the topic gains more.
        self.pinned_partition_counts: dict[str, int] = {}
        self._queues: dict[_Place, _Queue] = {}
        self._senders: dict[_Place, asyncio.Task[None]] = {}
        self._waiting = 0
        self._sizes: dict[str, int] = {}
        self._sizes_at = 0.0
        self._refreshing = asyncio.Lock()
        self._written_to: set[str] = set()

    async def synchronise_clock(self) -> None:
        """Correct `clock` now. Any later record on a LogAppendTime topic corrects it again."""
        topic = self._clock_topic
        if not self.has_seen(topic) or await self.put(topic, None, b""):
            log.warning("cannot write to topic %s, so this machine's clock is not checked", topic)

    def get_partition(self, topic: str, partition_hash: int) -> int:
        count = self.pinned_partition_counts.get(topic) or self._sizes.get(topic, 1)
        return partition_hash % count

    def has_seen(self, topic: str) -> bool:
        return topic in self._sizes

    async def exists(self, topic: str, since: float) -> bool:
        """No only if it was missing after `since`, so a whole batch needs one look-up at most."""
        if topic not in self._sizes:
            async with self._refreshing:
                if self._sizes_at < since:
                    await self.refresh()
        return topic in self._sizes

    async def refresh(self) -> None:
        # All topics: asking by name would create a missing one, on a cluster that allows it.
        asked_at = time.time()
        cluster = await self._producer.client.fetch_all_metadata()
        self._sizes = {name: len(cluster.partitions_for_topic(name)) for name in cluster.topics()}
        self._sizes_at = asked_at

    async def follow_partitions(self) -> None:
        """Keeps up with the topics in use, as partitions are added or a topic is made anew."""
        while True:
            await asyncio.sleep(METADATA_SECONDS)
            if self._written_to:
                with suppress(KafkaError, OSError):
                    await self._count_partitions()

    async def _count_partitions(self) -> None:
        client = self._producer.client
        question = MetadataRequest(list(self._written_to), allow_auto_topic_creation=False)
        for topic in (await client.send(client.get_random_node(), question)).to_object()["topics"]:
            if size := len(topic["partitions"]):
                if size != len(client.cluster.partitions_for_topic(topic["topic"]) or ()):
                    await client.force_metadata_update()
                self._sizes[topic["topic"]] = size

    def put(
        self,
        topic: str,
        key: bytes | None,
        value: bytes,
        spread: int | None = None,
        beat: Beat | None = None,
    ) -> Ack:
        """The partition follows `spread` if it is given, else the key. A record that can wait
        names its `beat`. Order is kept among a partition's records of one beat."""
        spread = crc32(key or b"") if spread is None else spread
        place = topic, self.get_partition(topic, spread), beat
        queue = self._queues.get(place)
        if queue is None:
            queue = self._queues[place] = _Queue()
            if place not in self._senders:
                self._senders[place] = asyncio.create_task(self._send_all(place))
        queue.records.append((key, value))
        self._waiting += 1
        return queue.ack

    async def room(self) -> None:
        """Waits while the broker is far behind."""
        while self._waiting > MOST_WAITING:
            await asyncio.wait(self._senders.values(), timeout=0.05)

    async def drain(self) -> None:
        while self._senders:
            await asyncio.wait(self._senders.values())

    async def _send_all(self, place: _Place) -> None:
        topic, partition, beat = place
        while place in self._queues:
            if beat:
                await beat.wait()
            queue, error = self._queues.pop(place), None
            try:
                await self._send(topic, partition, queue.records)
            except Exception as failure:
                log.warning("%s did not take %d records: %r", topic, len(queue.records), failure)
                error = failure
            self._waiting -= len(queue.records)
            if not queue.ack.done():
                queue.ack.set_result(error)
        del self._senders[place]

    async def _send(
        self, topic: str, partition: int, records: list[tuple[bytes | None, bytes]]
    ) -> None:
        if not await self.exists(topic, since=time.time()):
            raise UnknownTopicOrPartitionError(topic)
        self._written_to.add(topic)
        # The topic may have been made anew, with fewer partitions, since these records were put.
        partition %= len(await self._producer.partitions_for(topic))
        batch, now_ms = self._producer.create_batch(), self.clock.get_time_ms()
        for key, value in records:
            if batch.append(key=key, value=value, timestamp=now_ms) is None:
                await self._send_batch(batch, topic, partition)
                # An empty batch takes a record of any size.
                batch = self._producer.create_batch()
                batch.append(key=key, value=value, timestamp=now_ms)
        await self._send_batch(batch, topic, partition)

    async def _send_batch(self, batch: Any, topic: str, partition: int) -> None:
        sent_at = time.time()
        metadata = await (await self._producer.send_batch(batch, topic, partition=partition))
        if metadata.timestamp_type == LOG_APPEND_TIME:
            self.clock.apply_ack(sent_at, metadata.timestamp, time.time())


@asynccontextmanager
async def outbox(kafka: Kafka) -> AsyncIterator[Outbox]:
    # Not idempotent: aiokafka's sequence numbers wrap wrongly, and every reader takes repeats.
    options = {"max_batch_size": BATCH_BYTES, "request_timeout_ms": GIVE_UP_SECONDS * 1000}
    async with connected(AIOKafkaProducer, kafka, acks="all", **options) as producer:
        box = Outbox(producer, get_broker_clock(kafka.servers), Topics(kafka.prefix).clock)
        await box.refresh()
        following = asyncio.create_task(box.follow_partitions())
        try:
            yield box
            await box.drain()
        finally:
            following.cancel()
