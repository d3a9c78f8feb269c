"""Public events as JSON, as Avro single-object, or as Avro in Confluent's framing.

The first byte tells them apart. In both kinds of Avro, a header names the writer's schema.
"""

import io
import json
from codecs import BOM_UTF8
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple, get_args

import avro.schema
import fastavro
import msgspec

from tiergate.core.arrivals import Encoding
from tiergate.core.events import (
    DeadLetter,
    Feedback,
    Outcome,
    PremiumCall,
    ReplaySample,
    Reply,
    Request,
    Ticket,
)
from tiergate.core.json_depth import JSON_DEPTH_ERROR, exceeds_json_depth

SINGLE_OBJECT = b"\xc3\x01"
CONFLUENT = b"\x00"
CONFLUENT_GUID = b"\x01"
_MARKERS = SINGLE_OBJECT, CONFLUENT, CONFLUENT_GUID
# By a record's first byte. The marker is followed by a fingerprint, an id or a GUID.
_HEADER_BYTES = {SINGLE_OBJECT[0]: 2 + 8, CONFLUENT[0]: 1 + 4, CONFLUENT_GUID[0]: 1 + 16}
# An earlier version of request.avsc stays readable as request.1.avsc, and so on.
SCHEMA_NAMES: dict[type, str] = {
    Request: "request",
    Reply: "reply",
    Ticket: "ticket",
    Feedback: "feedback",
    DeadLetter: "dead_letter",
    ReplaySample: "replay_sample",
    PremiumCall: "premium_call",
    Outcome: "outcome",
}

_to_json = msgspec.json.Encoder().encode


class Unreadable(Exception):
    """`cause` is a fixed code. The message says it in words."""

    def __init__(self, cause: str, detail: str) -> None:
        super().__init__(detail[:300].encode(errors="replace").decode())
        self.cause = cause


class Schema(NamedTuple):
    text: str
    header: bytes
    parsed: Any


def single_object_header(schema_text: str) -> bytes:
    """With the fingerprint that Avro's specification and Java give. The `avro` package keeps a
    primitive's attributes in its canonical form, so it is given one that has none."""
    canonical = fastavro.schema.to_parsing_canonical_form(json.loads(schema_text))
    return SINGLE_OBJECT + avro.schema.parse(canonical).fingerprint("CRC-64-AVRO")


def confluent_header(schema_id: int) -> bytes:
    return CONFLUENT + schema_id.to_bytes(4)


def avro_header(payload: bytes) -> bytes | None:
    return payload[: _HEADER_BYTES[payload[0]]] if payload.startswith(_MARKERS) else None


@cache
def _shipped(file_name: str) -> Schema:
    text = (files("tiergate") / "schemas" / file_name).read_text(encoding="utf-8")
    return Schema(text, single_object_header(text), fastavro.parse_schema(json.loads(text)))


def schema_of(event: type) -> Schema:
    return _shipped(f"{SCHEMA_NAMES[event]}.avsc")


def encode(
    event: msgspec.Struct, encoding: Encoding = "json", header: bytes | None = None
) -> bytes:
    """Avro is single-object, unless `header` is Confluent's for the event's schema."""
    if encoding == "json":
        return _to_json(event)
    schema, buffer = schema_of(type(event)), io.BytesIO()
    buffer.write(header or schema.header)
    fields = msgspec.to_builtins(event, builtin_types=(bytes,))
    fastavro.schemaless_writer(buffer, schema.parsed, fields)
    return buffer.getvalue()


class Decoder[T]:
    """Reads records as `view`: an event, a union of events, or some fields of `written_as`.

    Fields are matched by name, so other writers may lack optional ones and add their own.
    """

    def __init__(self, view: Any, written_as: Any = None) -> None:
        self._view = view
        self._from_json = msgspec.json.Decoder(view).decode
        written_as = written_as or view
        names = tuple(f"{SCHEMA_NAMES[event]}." for event in get_args(written_as) or [written_as])
        shipped = (file.name for file in (files("tiergate") / "schemas").iterdir())
        versions = [_shipped(name) for name in shipped if name.startswith(names)]
        self.writers: dict[bytes, Any] = {each.header: each.parsed for each in versions}

    def __call__(self, payload: bytes | None) -> T:
        if not payload:
            raise Unreadable("empty", "the record has no value")
        try:
            if header := avro_header(payload):
                event: T = msgspec.convert(self.avro_fields(header, payload), self._view)
            elif exceeds_json_depth(payload):
                raise Unreadable("bad_json", JSON_DEPTH_ERROR)
            else:
                event = self._from_json(payload.removeprefix(BOM_UTF8))
        except msgspec.ValidationError as error:
            raise Unreadable("bad_field", str(error)) from None
        except msgspec.DecodeError as error:
            raise Unreadable("bad_json", str(error)) from None
        except UnicodeDecodeError:
            raise Unreadable("bad_json", "the text is not UTF-8") from None
        except RecursionError:
            raise Unreadable("bad_avro", "the record is nested too deeply") from None
        return event

    def avro_fields(self, header: bytes, payload: bytes) -> Any:
        schema = self.writers.get(header)
        if schema is None:
            setting = "writer_schemas" if header.startswith(SINGLE_OBJECT) else "registry.url"
            detail = f"no known schema has the header {header.hex()}; see kafka.{setting}"
            raise Unreadable("unknown_schema", detail)
        body = io.BytesIO(payload[len(header) :])
        try:
            fields = fastavro.schemaless_reader(body, schema, handle_unicode_errors="replace")
        except (EOFError, LookupError, ValueError, ArithmeticError, TypeError) as error:
            raise Unreadable("bad_avro", f"it does not fit its schema: {error}") from None
        if body.read(1):
            raise Unreadable("bad_avro", "bytes follow the end of the record")
        return fields
