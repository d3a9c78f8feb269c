"""Numbers that must outlive Kafka's own metadata, in a compacted topic with one number a key."""

import logging
from collections.abc import Mapping
from contextlib import suppress

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import CommitFailedError

from tiergate.core.acks import Ack, acknowledged
from tiergate.kafka.connection import connected
from tiergate.kafka.outbox import Outbox
from tiergate.kafka.tail import tail, topic_sizes
from tiergate.kafka.topics import Topics
from tiergate.settings import Kafka

log = logging.getLogger(__name__)


class Checkpoints:
    def __init__(self, kafka: Kafka, producer: Outbox) -> None:
        self._kafka, self._producer, self._topics = kafka, producer, Topics(kafka.prefix)

    def save_offsets(self, group: str, offsets: Mapping[int, int]) -> list[Ack]:
        """Copy committed offsets, by partition. Kafka deletes those of an idle group."""
        return [self._save_value(f"{group}/{index}", offset) for index, offset in offsets.items()]

    async def initialise_group(self, group: str, topic: str) -> None:
        """If `group` has no committed offset, commit its checkpoint, or else the end of `topic`.

        A consumer that only reset to the latest offset would lose what came between a crash and
        its first commit.
        """
        partition_count = (await topic_sizes(self._kafka))[topic]
        partitions = [TopicPartition(topic, index) for index in range(partition_count)]
        options = {"group_id": group, "enable_auto_commit": False, "fetch_max_wait_ms": 10}
        async with connected(AIOKafkaConsumer, self._kafka, **options) as consumer:
            consumer.assign(partitions)
            consumer.pause(*partitions)
            # The ends are read first. If two workers start together, both then commit offsets from
            # before either began to work.
            ends, values = await consumer.end_offsets(partitions), await self._read_values()
            saved = {tp: values.get(f"{group}/{tp.partition}") for tp in partitions}
            is_new = set(saved.values()) == {None}
            offsets = {tp: await consumer.committed(tp) for tp in partitions}
            if set(offsets.values()) == {None}:
                # A checkpoint past the end is from before the topic was deleted and created again.
                resumed = {tp: at if at and at <= ends[tp] else 0 for tp, at in saved.items()}
                offsets = ends if is_new else resumed
                # The broker refuses this once the other worker has committed and joined the group.
                with suppress(CommitFailedError):
                    await consumer.commit(offsets)
        by_index = {tp.partition: offset or 0 for tp, offset in offsets.items()}
        await acknowledged(*self.save_offsets(group, by_index))

    async def pin_partition_counts(self) -> None:
        """Hash `turns` and `audit` over the partitions that they had at their first record.

        Each has a table that is partitioned like it, so a key that moved would lose its state.
        """
        for topic in dict.fromkeys(self._topics.made_from.values()):
            async with tail(self._kafka, topic) as reader:
                ends = await reader.ends()
            # Read after the ends: whoever wrote a record has saved the count before.
            count = (await self._read_values()).get(key := f"{topic}/partitions")
            if not (count and count <= len(ends) and any(ends.values())):
                await acknowledged(self._save_value(key, count := len(ends)))
            elif count < len(ends):
                message = "topic %s has %d partitions, and only its original %d are used"
                log.warning(message, topic, len(ends), count)
            self._producer.pinned_partition_counts[topic] = count

    def _save_value(self, key: str, value: int) -> Ack:
        return self._producer.put(self._topics.checkpoints, key.encode(), b"%d" % value)

    async def _read_values(self) -> dict[str, int]:
        async with tail(self._kafka, self._topics.checkpoints) as reader:
            return {
                record.key.decode(errors="replace"): int(record.value)
                async for records in reader.backlog()
                for record in records
                if record.key and record.value and record.value.isdigit()
            }
