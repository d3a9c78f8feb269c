"""Reads a whole topic outside any consumer group: how every worker learns shared state."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any, ClassVar, Protocol

import msgspec
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient

from tiergate.core.errors import TiergateError
from tiergate.kafka.connection import connected
from tiergate.settings import Kafka


class Record(Protocol):
    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes | None]]


class Fetched(msgspec.Struct, gc=False):
    """A record that is quicker to make than aiokafka's dataclass."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes | None]] = ()
    # Faust copies these into its messages, and never reads them.
    timestamp_type: ClassVar[int] = 0
    checksum: ClassVar[None] = None
    serialized_key_size: ClassVar[int] = 0
    serialized_value_size: ClassVar[int] = 0


class Tail:
    def __init__(self, consumer: Any, partitions: list[TopicPartition]) -> None:
        self._consumer = consumer
        self.partitions = partitions

    async def get_first_offset(self) -> int:
        """For a topic with one partition."""
        (partition,) = self.partitions
        return int((await self._consumer.beginning_offsets([partition]))[partition])

    async def bounds(self) -> tuple[int, int]:
        """The first offset and the end, of a topic with one partition."""
        (partition,) = self.partitions
        first_offset = await self.get_first_offset()
        return first_offset, (await self._consumer.end_offsets([partition]))[partition]

    def seek(self, offset: int) -> None:
        (partition,) = self.partitions
        self._consumer.seek(partition, offset)

    async def skip_backlog(self) -> None:
        for partition, end in (await self._consumer.end_offsets(self.partitions)).items():
            self._consumer.seek(partition, end)

    async def skip_to_time(self, at: int) -> None:
        await self.skip_backlog()
        found = await self._consumer.offsets_for_times(dict.fromkeys(self.partitions, at))
        for partition, position in found.items():
            if position:
                self._consumer.seek(partition, position.offset)

    async def backlog(self) -> AsyncIterator[list[Record]]:
        """Up to the end as it is now, and perhaps a little past it."""
        for partition, end in (await self._consumer.end_offsets(self.partitions)).items():
            while await self._consumer.position(partition) < end:
                yield await self.poll(0.1)

    async def ends(self) -> dict[int, int]:
        """The offset that the next record of each partition of one topic will have."""
        ends = await self._consumer.end_offsets(self.partitions)
        return {each.partition: end for each, end in ends.items()}

    async def follow_partitions(self) -> None:
        """Takes up the partitions that one topic has gained. It asks for news and does not wait,
        so call it every so often."""
        consumer, topic = self._consumer, self.partitions[0].topic
        consumer._client.force_metadata_update()
        if (size := len(consumer.partitions_for_topic(topic) or ())) > len(self.partitions):
            positions = {each: await consumer.position(each) for each in self.partitions}
            self.partitions = [TopicPartition(topic, number) for number in range(size)]
            consumer.assign(self.partitions)
            for partition, position in positions.items():
                consumer.seek(partition, position)

    async def extents(self) -> dict[int, range]:
        """The offsets that each partition of one topic holds now."""
        firsts = await self._consumer.beginning_offsets(self.partitions)
        ends = await self._consumer.end_offsets(self.partitions)
        return {each.partition: range(firsts[each], ends[each]) for each in self.partitions}

    async def within(self, number: int, offsets: range) -> AsyncIterator[list[Record]]:
        """Those records of one partition, a few thousand at a time. The others stay paused."""
        partition = self.partitions[number]
        self._consumer.pause(*self.partitions)
        self._consumer.seek(partition, offsets.start)
        while (left := offsets.stop - await self._consumer.position(partition)) > 0:
            self._consumer.resume(partition)
            fetched = await self._consumer.getmany(timeout_ms=1000, max_records=min(left, 5000))
            # Else a fetch past the partition's end would hold up the next one.
            self._consumer.pause(partition)
            yield [each for each in fetched.get(partition, ()) if each.offset < offsets.stop]

    async def live(self) -> AsyncIterator[list[Record]]:
        while True:
            yield await self.poll(1)

    async def poll(self, seconds: float) -> list[Record]:
        fetched = await self._consumer.getmany(timeout_ms=seconds * 1000)
        return [record for records in fetched.values() for record in records]


async def topic_sizes(kafka: Kafka) -> dict[str, int]:
    """Each topic's number of partitions."""
    async with connected(AIOKafkaAdminClient, kafka) as admin:
        return {each["topic"]: len(each["partitions"]) for each in await admin.describe_topics()}


@asynccontextmanager
async def tail(kafka: Kafka, *topics: str, committed_only: bool = False) -> AsyncIterator[Tail]:
    """Starts from the oldest record that the broker still has."""
    sizes = await topic_sizes(kafka)
    for topic in topics:
        if not sizes.get(topic):
            raise TiergateError(f"there is no topic {topic}; `tiergate run` creates it")
    partitions = [TopicPartition(topic, n) for topic in topics for n in range(sizes[topic])]
    options = {"auto_offset_reset": "earliest", "enable_auto_commit": False}
    options["isolation_level"] = "read_committed" if committed_only else "read_uncommitted"
    async with connected(AIOKafkaConsumer, kafka, fetch_max_wait_ms=200, **options) as consumer:
        consumer.assign(partitions)
        yield Tail(consumer, partitions)
