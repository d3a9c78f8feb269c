"""What the windowed tables count, and how a window counts each thing once.

A window remembers what it has counted, so folding a record again changes nothing. That is why the
tables equal a recount of the audit log after any crash.
"""

from collections import Counter
from collections.abc import Iterable
from functools import cache

import msgspec
from msgspec import Struct
from pyroaring import BitMap64

from tiergate.core.events import AuditRecord, Outcome, PremiumCall

# What a record adds to a table: a number for the thing that it tells of, and labels to count.
Increment = tuple[int, tuple[str, ...]]

_OFFSET_BITS = 44
_GRANTS = 1 << 62


def request_number(outcome: Outcome) -> int:
    # Neighbouring offsets make neighbouring numbers, which a bitmap stores as one run.
    return outcome.partition << _OFFSET_BITS | outcome.offset


def count_requests(record: AuditRecord) -> Increment | None:
    if isinstance(record, PremiumCall):
        return None
    return request_number(record), _labels_of(record.tier, record.source, record.degraded)


@cache
def _labels_of(tier: str, source: str, is_degraded: bool) -> tuple[str, ...]:
    return "all", f"tier:{tier}", f"source:{source}", *["degraded"] * is_degraded


def count_escalations(record: AuditRecord) -> Increment | None:
    if isinstance(record, PremiumCall):
        return _GRANTS | record.grant, (f"calls:{record.lane}",)
    if not record.claims:
        return None
    denied = [f"denied:{claim.lane}" for claim in record.claims if claim.verdict != "granted"]
    return (request_number(record), tuple(denied)) if denied else None


def count_reasons(record: AuditRecord) -> Increment | None:
    return (record.grant, (record.reason,)) if isinstance(record, PremiumCall) else None


TABLES = ("requests", "escalations", "reasons")


class Window(Struct):
    """One table's counts for one window, from one partition of the audit log."""

    counts: dict[str, int] = {}
    # Of two versions of a window, the one with more things counted has seen more of the log.
    counted: int = 0
    seen: bytes = b""

    def plus(self, counts: Iterable[Increment]) -> Window:
        seen = BitMap64.deserialize(self.seen) if self.seen else BitMap64()
        totals, new = dict(self.counts), []
        for number, labels in counts:
            if number not in seen:
                seen.add(number)
                new.append(labels)
        for labels, count in Counter(new).items():
            for label in labels:
                totals[label] = totals.get(label, 0) + count
        seen.run_optimize()
        return Window(totals, len(seen), seen.serialize())


encode_window = msgspec.json.Encoder().encode
decode_window = msgspec.json.Decoder(Window).decode
