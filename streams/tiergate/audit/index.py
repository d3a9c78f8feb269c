"""An index of the audit log, so that one id or one day is found without reading all of it.

A block describes a run of consecutive records. The index is only a short cut: readers read
whatever no block describes, so a block that a crash loses costs time and hides nothing.
"""

from collections.abc import Iterable, Iterator
from zlib import crc32

from msgspec import Struct, msgpack

BLOCK_RECORDS = 2_000
MARK_BYTES = 4


class Block(Struct, array_like=True):
    partition: int
    first: int
    # When the broker took the earliest and the latest of these records' requests.
    earliest: int
    latest: int
    # A hash of each record's id, in order.
    marks: bytearray

    @property
    def offsets(self) -> range:
        return range(self.first, self.first + len(self.marks) // MARK_BYTES)

    def add(self, id: str, received_at: int) -> None:
        if received_at < self.earliest:
            self.earliest = received_at
        elif received_at > self.latest:
            self.latest = received_at
        self.marks += _mark(id)

    def places_of(self, id: str) -> Iterator[range]:
        """The offset of each record with this id, and very rarely of one whose id hashes alike."""
        mark, found = _mark(id), -1
        while (found := self.marks.find(mark, found + 1)) >= 0:
            if found % MARK_BYTES == 0:
                offset = self.first + found // MARK_BYTES
                yield range(offset, offset + 1)


encode_block = msgpack.Encoder().encode
decode_block = msgpack.Decoder(Block).decode


def _mark(id: str) -> bytes:
    return crc32(id.encode(errors="replace")).to_bytes(MARK_BYTES)


class Indexer:
    def __init__(self) -> None:
        self._open: dict[int, Block] = {}

    def note(self, partition: int, offset: int, id: str, received_at: int) -> Block | None:
        """Returns a block that is now closed: it is full, or this record does not follow it."""
        block, closed = self._open.get(partition), None
        length = len(block.marks) // MARK_BYTES if block else 0
        if not block or length == BLOCK_RECORDS or offset != block.first + length:
            closed, block = block, Block(partition, offset, received_at, received_at, bytearray())
            self._open[partition] = block
        block.add(id, received_at)
        return closed


def left_to_read(held: range, described: Iterable[range], wanted: Iterable[range]) -> list[range]:
    """The held offsets that are wanted or that no block describes, each once and in order."""
    runs, reached = list(wanted), held.start
    for run in sorted(described, key=lambda each: each.start):
        runs.append(range(reached, run.start))
        reached = max(reached, run.stop)
    runs.append(range(reached, held.stop))
    merged: list[range] = []
    for run in sorted(runs, key=lambda each: each.start):
        if not (run := range(max(run.start, held.start), min(run.stop, held.stop))):
            continue
        if merged and run.start <= merged[-1].stop:
            merged[-1] = range(merged[-1].start, max(run.stop, merged[-1].stop))
        else:
            merged.append(run)
    return merged
