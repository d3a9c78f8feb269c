"""Snapshots of the ledger's books, so that a worker need not fold the log from its start."""

import secrets
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

import msgspec
from msgspec import Struct

from tiergate.budget.books import Books
from tiergate.core.errors import TiergateError
from tiergate.core.events import UNREADABLE
from tiergate.kafka.outbox import Outbox
from tiergate.kafka.tail import tail
from tiergate.kafka.topics import Topics
from tiergate.settings import Kafka

# The version of ledger records and snapshots. It is the first element of each.
# Format 2 added tenants and the whole bill, in fields with defaults, so format 1 decodes as it is.
FORMAT = 2
PART_BYTES = 900_000
FIRST_LOOK_BACK = 16


class Snapshot(Struct):
    """The books after every ledger record before `offset`, so a late snapshot is still right."""

    offset: int
    weight: int
    books: Books


class Part(Struct, array_like=True):
    format: int
    snapshot: str
    index: int
    count: int
    data: bytes


class _Versioned(Struct, array_like=True):
    format: int


def check_format(value: bytes | None, what: str) -> None:
    """Junk may be skipped, as every worker skips it. A newer release's record may not."""
    with suppress(*UNREADABLE):
        if (found := msgspec.msgpack.decode(value or b"", type=_Versioned).format) > FORMAT:
            raise TiergateError(f"the {what} has records of format {found}; upgrade Tiergate")


def save_snapshot(outbox: Outbox, topics: Topics, snapshot: Snapshot) -> None:
    whole, name = msgspec.msgpack.encode(snapshot), secrets.token_hex(8)
    starts = range(0, len(whole), PART_BYTES)
    for index, start in enumerate(starts):
        part = Part(FORMAT, name, index, len(starts), whole[start : start + PART_BYTES])
        outbox.put(topics.snapshots, None, msgspec.msgpack.encode(part))


async def latest_snapshot(kafka: Kafka, not_before: int) -> Snapshot | None:
    """The last whole snapshot from whose offset the ledger still has every record.

    A writer may have died halfway, written beside another, or lagged behind retention.
    """
    async with tail(kafka, Topics(kafka.prefix).snapshots) as log:
        first, end = await log.bounds()
        start, look_back = end, FIRST_LOOK_BACK
        while start > first:
            start, look_back = max(first, end - look_back), look_back * 4
            log.seek(start)
            values = [record.value async for records in log.backlog() for record in records]
            for snapshot in whole_snapshots(values):
                if snapshot.offset >= not_before:
                    return snapshot
    return None


def whole_snapshots(values: list[bytes | None]) -> Iterator[Snapshot]:
    """The snapshots whose parts are all among `values`, newest first."""
    parts: dict[str, dict[int, bytes]] = defaultdict(dict)
    for value in reversed(values):
        check_format(value, "ledger's snapshot topic")
        with suppress(*UNREADABLE):
            part = msgspec.msgpack.decode(value or b"", type=Part)
            found = parts[part.snapshot]
            found[part.index] = part.data
            if len(found) == part.count:
                whole = b"".join(data for _, data in sorted(found.items()))
                yield msgspec.msgpack.decode(whole, type=Snapshot)
