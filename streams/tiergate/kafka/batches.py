"""Which offsets may be committed: only those of a partition's finished prefix."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from tiergate.kafka.tail import Record

# Each batch has a fixed cost, so short runs share one. A long one holds up the worker's loop.
ENOUGH_RECORDS = 500


@dataclass(eq=False)
class Batch:
    """Records of one fetch, a partition after another."""

    generation: int
    records: list[Record]
    # For each partition, the offset to commit once this batch, and those before it, are finished.
    ends: dict[int, int]
    # By partition, a record of this batch or an earlier one that must stay uncommitted. The limit
    # lasts until the partition's next batch is finished.
    commit_limits: dict[int, int] = field(default_factory=dict)
    started: bool = False
    finished: bool = False
    # Set when the partitions are leaving this worker: if it has not begun, it never will.
    recalled: bool = False
    on_recall: Callable[[], object] | None = None
    # Set by the consumer that fetched the batch, which then fetches from that record again.
    rewind: Callable[[Batch, Record, asyncio.Future[Any]], None] | None = None

    def hold_up(self, first: Record, until: asyncio.Future[Any]) -> None:
        """Leave this record and the rest of its partition for a later batch, which is fetched once
        `until` is done. Call it before the agent takes its next batch."""
        partition, offset = first.partition, first.offset
        self.records = [r for r in self.records if r.partition != partition or r.offset < offset]
        self.ends[partition] = offset
        if self.rewind:
            self.rewind(self, first, until)


def batches_of(generation: int, runs: Iterable[list[Record]]) -> Iterator[Batch]:
    """Each run is what one partition gave."""
    batch = Batch(generation, [], {})
    for run in runs:
        batch.records += run
        batch.ends[run[-1].partition] = run[-1].offset + 1
        if len(batch.records) >= ENOUGH_RECORDS:
            yield batch
            batch = Batch(generation, [], {})
    if batch.records:
        yield batch


class Progress:
    """Through one topic, during one generation of the group."""

    def __init__(self) -> None:
        self._uncommitted: dict[int, deque[Batch]] = defaultdict(deque)
        self._finished_to: dict[int, int] = {}
        self._commit_limits: dict[int, int | None] = {}

    def expect(self, batch: Batch) -> None:
        for partition in batch.ends:
            self._uncommitted[partition].append(batch)

    def start(self, batch: Batch) -> None:
        for partition, end in batch.ends.items():
            for earlier in reversed(self._uncommitted[partition]):
                if earlier.ends[partition] < end:
                    if not earlier.started:
                        lost = earlier.ends[partition]
                        raise RuntimeError(f"Faust dropped the batch that ends at {lost}")
                    break
        batch.started = True

    def withdraw_after(self, batch: Batch, partition: int) -> None:
        """Take the partition's records out of every later batch."""
        batches = self._uncommitted[partition]
        while batches[-1] is not batch:
            later = batches.pop()
            if later.started:
                raise RuntimeError(f"partition {partition} was held up after a later batch began")
            later.records = [each for each in later.records if each.partition != partition]
            del later.ends[partition]

    def note_position(self, partition: int, position: int) -> None:
        """Every record before the position is in a batch that has been expected."""
        if not self._uncommitted[partition]:
            self._finished_to[partition] = position

    def committable(self) -> dict[int, int]:
        for partition, batches in self._uncommitted.items():
            while batches and batches[0].finished:
                batch = batches.popleft()
                self._finished_to[partition] = batch.ends[partition]
                self._commit_limits[partition] = batch.commit_limits.get(partition)
        limits = self._commit_limits.items()
        return self._finished_to | {index: limit for index, limit in limits if limit is not None}
