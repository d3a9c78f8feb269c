"""A tool's arguments: found in what the customer said, or checked when a model gives them."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from typing import Any

from msgspec import json

from tiergate.core.errors import TiergateError
from tiergate.core.events import DEEPEST_ARGUMENT, UNREADABLE, Arguments
from tiergate.core.message import Message
from tiergate.core.ports import Json
from tiergate.settings import Tool
from tiergate.settings.toml_files import compile_pattern
from tiergate.text.contacts import spellings_of
from tiergate.text.masking import PLACEHOLDERS

LONGEST_TEXT = 1_000
# Of all the arguments of one call, as JSON.
MOST_CHARACTERS = 4_000
# Each search may read to the end of the text, so their number must be bounded for linear time.
MAX_SEARCHES = 256

_decode = json.Decoder(dict[str, Any]).decode
_INSIDE_A_RUN = re.compile(rb"(?<=[0-9])(?=[0-9])|(?<=[A-Za-z])(?=[A-Za-z])")


class BadArguments(Exception):
    """The text of this error goes back to the model that gave the arguments."""


class Signature:
    """The parameters of one tool."""

    def __init__(self, name: str, tool: Tool) -> None:
        self._tool = tool
        parameters = tool.parameters.items()
        self._patterns = {n: compile_pattern(p.pattern) for n, p in parameters if p.pattern}
        self._schemas = {n: p.json_schema for n, p in parameters}
        for pattern in _find_schema_patterns(list(self._schemas.values())):
            try:
                _compile_schema_pattern(pattern)
            except ValueError as error:
                raise TiergateError(f"settings: tool {name}: {pattern!r} is {error}") from None
        self._plain_texts = {
            n for n, p in parameters if p.type == "string" and not (p.enum or p.keywords)
        }
        self.required = [n for n, p in parameters if p.required]
        schema = {"type": "object", "properties": self._schemas, "required": self.required}
        function = {"name": name, "description": tool.description, "parameters": schema}
        self.for_models: Json = {"type": "function", "function": function}

    def find(self, message: Message) -> Arguments:
        """Each argument from the text, else the request's context, else the latest turn."""
        found = {}
        for name, parameter in self._tool.parameters.items():
            earlier = (self._search(name, turn.text) for turn in reversed(message.history))
            matched = self._search(name, message.text)
            value: Any = None if matched else message.context.get(name)
            if not value and (matched := matched or next(filter(None, earlier), None)):
                value = list(self._matches(name, matched)) if parameter.type == "array" else matched
            if value and name in self._plain_texts:
                found[name] = value[:LONGEST_TEXT]
            elif value:
                with suppress(BadArguments):
                    found[name] = self._typed(name, value)
        return found

    def check(self, written: str, sources: Iterable[str]) -> Arguments:
        """A model's arguments. A write's ids must stand, whole, in one of the `sources`."""
        if len(written) > MOST_CHARACTERS:
            raise BadArguments("the arguments are too long")
        try:
            fields = _decode(written or "{}")
        except UNREADABLE:
            raise BadArguments("the arguments must be a JSON object") from None
        for name in fields.keys() - self._schemas.keys():
            raise BadArguments(f"there is no parameter {name[:64]}")
        given = {n: self._typed(n, v) for n, v in fields.items() if self._is_a_value(n, v)}
        for name in self.required:
            if name not in given:
                raise BadArguments(f"{name} is missing; ask the customer")
        for name, value in given.items() if self._tool.kind == "write" else ():
            if any(mask in str(value).lower() for mask in PLACEHOLDERS.values()):
                raise BadArguments(
                    f"part of {name} was masked as a secret; ask the customer to write it without "
                    "that part, or hand off"
                )
        said = plain("\n".join(sources)) if self._patterns and self._tool.kind == "write" else None
        for name, pattern in self._patterns.items():
            for value in map(str, scalars_in(given.get(name, []))):
                # A model that is shown a phone number's placeholder cannot respell the number.
                spellings = () if pattern.fullmatch(value) else spellings_of(value)
                if value == given[name] and (fit := next(filter(pattern.fullmatch, spellings), "")):
                    given[name] = fit
                elif not pattern.fullmatch(value):
                    raise BadArguments(f"{name} is not in the right form")
                if said is not None and not _stands_whole_in(said, value):
                    raise BadArguments(f"nobody gave this {name}; ask the customer")
        return given

    def _is_a_value(self, name: str, value: object) -> bool:
        """Models write null or "" for what they do not know. But an address's second line can be
        empty, so "" stands where a customer will see it before it is sent."""
        if value != "":
            return value is not None
        is_free_text = self._schemas[name].get("type") == "string" and name not in self._patterns
        is_shown = self._tool.kind == "write" and self._tool.confirm
        return is_shown and is_free_text and "enum" not in self._schemas[name]

    def _typed(self, name: str, value: object) -> Any:
        try:
            value = _as_declared(value, self._schemas[name], DEEPEST_ARGUMENT)
        except BadArguments as error:
            raise BadArguments(f"{name} {error}") from None
        if fault := next(self._validators[name].iter_errors(value), None):
            raise BadArguments(f"{name}: {fault.message[:300]}")
        return value

    @cached_property
    def _validators(self) -> dict[str, Any]:
        # Imported at the first check, since it adds a tenth of a second to a worker's start.
        from jsonschema import Draft202012Validator, validators  # type: ignore[import-untyped]

        validator_class = validators.extend(Draft202012Validator, {"pattern": _validate_pattern})
        return {name: validator_class(schema) for name, schema in self._schemas.items()}

    def _search(self, name: str, text: str) -> str | None:
        """The first match. For an array it is the whole text, if that has any match."""
        first = next(self._matches(name, text), None)
        return text if first and self._tool.parameters[name].type == "array" else first

    def _matches(self, name: str, text: str) -> Iterator[str]:
        if not (pattern := self._patterns.get(name)):
            return
        # RE2 works on bytes, and its wrapper is slow to turn their offsets into a string's.
        data, start = plain(text).encode(), 0
        for _ in range(MAX_SEARCHES):
            if start > len(data) or not (match := pattern.search(data, start)):
                return
            if _is_whole(data, *match.span()):
                yield str(match[0].decode(errors="replace"))
            start = max(match.end(), start + 1)


def _find_schema_patterns(schema: object) -> Iterator[str]:
    if isinstance(schema, dict) and isinstance(pattern := schema.get("pattern"), str):
        yield pattern
    if isinstance(schema, dict | list):
        for child in schema.values() if isinstance(schema, dict) else schema:
            yield from _find_schema_patterns(child)


@cache
def _compile_schema_pattern(pattern: str) -> Any:
    """JSON Schema writes a code point as `\\u4e00`, and RE2 as `\\x{4e00}`."""
    return compile_pattern(re.sub(r"(?<!\\)\\u([\da-fA-F]{4})", r"\\x{\1}", pattern))


def _validate_pattern(validator: Any, pattern: str, value: object, schema: Json) -> Iterator[Any]:
    """The `pattern` keyword with RE2, since jsonschema's own uses `re`, which backtracks."""
    if isinstance(value, str) and not _compile_schema_pattern(pattern).search(value):
        from jsonschema import ValidationError

        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _as_declared(value: Any, schema: object, depth: int) -> Any:
    """Mends the slips that have only one reading: "2" for 2, "[1]" for [1], 2.0 for 2, and 2 for
    "2". All else is left for the validator to refuse."""
    schema = schema if isinstance(schema, dict) else {}
    kind = schema.get("type")
    if isinstance(value, str) and kind in ("integer", "number", "boolean", "array", "object"):
        with suppress(*UNREADABLE):
            value = json.decode(value)
    if kind == "string" and type(value) is int:
        value = str(value)
    if kind == "integer" and type(value) is float and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    if isinstance(value, list | dict) and not depth:
        raise BadArguments("is nested too deeply")
    if isinstance(value, list):
        return [_as_declared(each, schema.get("items"), depth - 1) for each in value]
    if isinstance(value, dict):
        inner = schema.get("properties", {})
        return {n: _as_declared(each, inner.get(n), depth - 1) for n, each in value.items()}
    if isinstance(value, str) and len(value) > LONGEST_TEXT:
        raise BadArguments("is too long")
    if isinstance(value, int) and value.bit_length() > 63:
        raise BadArguments("is too large")
    return value


def scalars_in(value: object) -> Iterator[object]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from scalars_in(each)
    else:
        yield value


def plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text)


def _stands_whole_in(text: str, value: str) -> bool:
    data = text.encode()
    found = re.finditer(re.escape(value.encode()), data)
    return any(_is_whole(data, *match.span()) for match in found)


def _is_whole(data: bytes, start: int, end: int) -> bool:
    """False for a part of a longer number or word: order 1001 is not in 10019."""
    return not (_INSIDE_A_RUN.match(data, start) or _INSIDE_A_RUN.match(data, end))
