"""Writes whole batches of the audit log to Faust's windowed tables, safely across rebalances."""

import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from functools import cache
from typing import Any

from tiergate.audit.index import Indexer, encode_block
from tiergate.audit.windows import Increment, Window, decode_window, encode_window
from tiergate.core.events import AuditRecord
from tiergate.kafka.batches import Batch
from tiergate.kafka.codecs import Decoder, Unreadable
from tiergate.kafka.outbox import Outbox
from tiergate.kafka.topics import WINDOW_DAYS, Topics
from tiergate.settings import DAY_SECONDS

log = logging.getLogger(__name__)

KEPT_SECONDS = WINDOW_DAYS * DAY_SECONDS

_Bounds = tuple[float, float]
_decode: Decoder[AuditRecord] = Decoder(AuditRecord)


class AuditReader:
    """Decodes the audit log in order, and publishes its index on the way."""

    def __init__(self, outbox: Outbox, topics: Topics) -> None:
        self._outbox, self._index_topic, self._indexer = outbox, topics.audit_index, Indexer()

    def read(self, batch: Batch) -> list[tuple[int, AuditRecord]]:
        """Each record that is young enough for the tables, with its partition."""
        oldest, found = (time.time() - KEPT_SECONDS + DAY_SECONDS) * 1000, []
        for record in batch.records:
            try:
                audited = _decode(record.value)
            except Unreadable as fault:
                log.warning("audit record %d is not counted: %s", record.offset, fault.cause)
                continue
            place = record.partition, record.offset
            # Nothing waits for the broker: a lost block only makes readers read its records.
            if block := self._indexer.note(*place, audited.id, audited.received_at):
                key = f"{record.partition}-{block.first}".encode()
                self._outbox.put(self._index_topic, key, encode_block(block))
            if audited.received_at > oldest:
                found.append((record.partition, audited))
        return found


def add_to_windows(
    windowed: Any,
    count_of: Callable[[AuditRecord], Increment | None],
    records: list[tuple[int, AuditRecord]],
    generation: int,
) -> Iterator[Awaitable[Any]]:
    """Counts each record in the window in which the broker took its request, however late the
    answer. Yields the broker's acknowledgement of each change."""
    # Windows are whole seconds, and a batch spans few of them.
    table, window_of = windowed.table, cache(windowed.table.window.current)
    counts: dict[tuple[int, _Bounds], list[Increment]] = defaultdict(list)
    for partition, record in records:
        if count := count_of(record):
            counts[partition, window_of(record.received_at // 1000)].append(count)
    for (partition, window), its_counts in counts.items():
        # Each owner of a partition writes under its own key. A stalled former owner that wakes and
        # writes can then replace nothing of its successor's.
        key = (partition, generation), window
        so_far = table.data.get(key) or _take_over(table, partition, window)
        value = table.data[key] = encode_window(decode_window(so_far).plus(its_counts))
        yield table.send_changelog(partition, key, value)


def _take_over(table: Any, partition: int, window: _Bounds) -> bytes:
    """The fullest version of a window that earlier owners left. This also expires old keys, since
    Faust's own expiry knows nothing of those that it recovered."""
    expired, versions = time.time() - KEPT_SECONDS, [Window()]
    for key in list(table.data):
        (its_partition, _), its_window = key
        if its_window[1] < expired:
            del table.data[key]
        elif its_partition == partition and its_window == window:
            versions.append(decode_window(table.data[key]))
    return encode_window(max(versions, key=lambda version: version.counted))
