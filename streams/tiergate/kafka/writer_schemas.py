"""Checks a producer's own Avro schema before any record is read with it."""

import json
import warnings
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import avro.errors
import avro.schema
import fastavro
from fastavro.schema import SchemaParseException, UnknownType, to_parsing_canonical_form

from tiergate.core.errors import TiergateError
from tiergate.kafka.codecs import SINGLE_OBJECT, single_object_header

_COMPOSITE = ("record", "error")


def parse_writer_schema(text: str) -> Any:
    """Raises ValueError. Under a schema that passes, decoding time is linear in the bytes."""
    try:
        named: dict[str, Any] = {}
        # The canonical form has no logical types, so a uuid is read as the string that it is.
        plain = json.loads(to_parsing_canonical_form(json.loads(text)))
        parsed = fastavro.parse_schema(plain, named)
        _takes_bytes(parsed, named, {})
    except (SchemaParseException, UnknownType, TypeError, KeyError, AttributeError) as error:
        raise ValueError(f"not an Avro schema: {error}") from None
    except RecursionError:
        raise ValueError("the schema is nested too deeply") from None
    return parsed


def headers_of(text: str) -> set[bytes]:
    """The single-object headers that name this schema: Java's, and the different one that
    Python's `avro` gives when a primitive has attributes. Raises ValueError."""
    parse_writer_schema(text)
    try:
        headers = {single_object_header(text)}
    except avro.errors.AvroException as error:
        raise ValueError(f"not an Avro schema: {error}") from None
    with suppress(avro.errors.AvroException), warnings.catch_warnings(action="ignore"):
        headers.add(SINGLE_OBJECT + avro.schema.parse(text).fingerprint("CRC-64-AVRO"))
    return headers


def writers_in(files: Iterable[Path]) -> dict[bytes, Any]:
    """The schemas in these files, by each header that names one."""
    writers: dict[bytes, Any] = {}
    for file in files:
        try:
            text = file.read_text(encoding="utf-8-sig")
            writers |= dict.fromkeys(headers_of(text), parse_writer_schema(text))
        except (OSError, ValueError) as error:
            raise TiergateError(f"{file}: {error}") from None
    return writers


def _takes_bytes(schema: Any, named: dict[str, Any], walked: dict[str, bool | None]) -> bool:
    if isinstance(schema, list):
        for branch in schema:
            _takes_bytes(branch, named, walked)
        return True
    if isinstance(schema, str):
        return _takes_bytes(named[schema], named, walked) if schema in named else schema != "null"
    kind = schema["type"]
    if kind in _COMPOSITE:
        return _record_takes_bytes(schema, named, walked)
    if kind == "array" and not _takes_bytes(schema["items"], named, walked):
        raise ValueError("the schema has an array of empty things, whose length has no bound")
    if kind == "map":
        _takes_bytes(schema["values"], named, walked)
    return bool(schema["size"]) if kind == "fixed" else kind != "null"


def _record_takes_bytes(record: Any, named: dict[str, Any], walked: dict[str, bool | None]) -> bool:
    name = record["name"]
    if name not in walked:
        walked[name] = None
        fields = [_takes_bytes(field["type"], named, walked) for field in record["fields"]]
        if not any(fields):
            raise ValueError(f"{name} is a record of nothing")
        walked[name] = True
    if walked[name] is None:
        raise ValueError(f"{name} contains itself, so its nesting has no bound")
    return True
