"""Encodes a record so that a broker with default limits takes it.

A worker exits when the broker refuses an output, and the next worker would meet the same request.
"""

from collections.abc import Callable
from itertools import islice
from operator import attrgetter
from typing import Any

import msgspec

from tiergate.core.arrivals import Encoding
from tiergate.core.errors import TiergateError
from tiergate.core.events import DeadLetter, Outcome, ReplaySample, Reply, Ticket
from tiergate.engine.ports import Job, Said
from tiergate.kafka.codecs import encode
from tiergate.state.moves import Finished

# Brokers and clients stop at 1,000,000 bytes or a little more. The rest is room for the key.
MAX_VALUE_BYTES = 990_000
# `resend` needs the whole ticket in its dead letter, where base64 makes it a third larger.
MAX_TICKET_BYTES = 735_000
# A field below this size is truncated only if no field is larger.
SMALL_FIELD_BYTES = 4_000

# The fields that a customer, a model or a tool can make long, the least important first. A job
# keeps all that a write is made from. Dropped tool results are read again.
_TRUNCATABLE_FIELDS: dict[type, tuple[str, ...]] = {
    Reply: ("text", "sources"),
    Ticket: ("history", "context", "written", "writes", "text"),
    ReplaySample: ("history", "prompt", "answer", "text"),
    DeadLetter: ("payload", "detail"),
    Outcome: ("tools", "claims", "calls", "sources"),
    Said: ("message.question", "message.history"),
    Job: (
        "credit",
        "message.notes.results",
        "message.question",
        "message.history",
        "message.notes.written",
    ),
    Finished: ("notes.results", "notes.written"),
}


class RecordTooLargeError(TiergateError):
    """The record exceeds the limit even with every truncatable field empty."""


def encode_to_fit(
    event: msgspec.Struct, encoding: Encoding = "json", header: bytes | None = None
) -> bytes:
    """As `encode`, but a public event that would be too large is truncated first."""
    return encode_within_limit(event, lambda truncated: encode(truncated, encoding, header))


def encode_within_limit[T](record: T, encode_record: Callable[[T], bytes]) -> bytes:
    limit = MAX_TICKET_BYTES if isinstance(record, Ticket) else MAX_VALUE_BYTES
    while len(value := encode_record(record)) > limit:
        paths = _TRUNCATABLE_FIELDS.get(type(record), ())
        sizes = {path: size for path in paths if (size := _measure_field(record, path))}
        if not sizes:
            raise RecordTooLargeError(f"a record of {len(value)} bytes exceeds the limit, {limit}")
        large_paths = (path for path, size in sizes.items() if size > SMALL_FIELD_BYTES)
        path = next(large_paths, max(sizes, key=sizes.__getitem__))
        record = _truncate_field(record, path, min(0.9, limit / len(value)))
    return value


def _measure_field(record: object, path: str) -> int:
    """Return the field's size as JSON, or 0 if it is empty or its parent is None."""
    parent, _, name = path.rpartition(".")
    field = getattr(attrgetter(parent)(record) if parent else record, name, None)
    return len(msgspec.json.encode(field)) if field else 0


def _truncate_field(record: Any, path: str, kept_share: float) -> Any:
    name, _, inner_path = path.partition(".")
    field = getattr(record, name)
    if inner_path:
        field = _truncate_field(field, inner_path, kept_share)
    elif isinstance(field, dict):
        field = dict(islice(field.items(), int(len(field) * kept_share)))
    else:
        length = int(len(field) * kept_share)
        is_chronological = name in ("history", "results", "written")
        field = field[len(field) - length :] if is_chronological else field[:length]
    return msgspec.structs.replace(record, **{name: field})
