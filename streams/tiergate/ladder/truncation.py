"""Truncates an oversized tool result to valid JSON that states what was omitted."""

from bisect import bisect_left
from itertools import islice
from string import digits
from typing import NamedTuple

from msgspec import json

# A result of up to this size reaches the model unchanged.
MAX_RESULT_BYTES = 64_000
# Less than a conversation's memory for results, so that the next turn still has this one.
TRUNCATED_RESULT_BYTES = 40_000
MIN_STRING_CHARACTERS = 100
# A card number with its separators fits.
MAX_NUMBER_CHARACTERS = 24
# An object with more fields is treated as a collection, and is truncated like an array.
MAX_RECORD_FIELDS = 64
TRUNCATION_NOTICE = (
    "The result was too long, and has been shortened: each omitted part is marked. Do not conclude "
    "that something is absent, or compute totals. If you need an omitted part, make a narrower "
    "call or ask the customer which item they mean."
)


class _Limits(NamedTuple):
    string_characters: int
    array_items: int
    object_fields: int


class _SizeExceeded(Exception):
    pass


_SIZES = sorted({int(TRUNCATED_RESULT_BYTES * 0.85**step) or 1 for step in range(70)}, reverse=True)
# In order of increasing loss: long strings first, then collections, then the fields of records.
_LIMITS = [
    *(_Limits(size, _SIZES[0], _SIZES[0]) for size in _SIZES if size > MIN_STRING_CHARACTERS),
    *(_Limits(MIN_STRING_CHARACTERS, size, max(size, MAX_RECORD_FIELDS)) for size in _SIZES),
    *(_Limits(MIN_STRING_CHARACTERS, 1, size) for size in _SIZES if size < MAX_RECORD_FIELDS),
]


def truncate_result(body: str) -> str:
    """Return the JSON document `body`, truncated if it exceeds `MAX_RESULT_BYTES`."""
    if len(body) <= MAX_RESULT_BYTES // 4 or len(body.encode()) <= MAX_RESULT_BYTES:
        return body
    value = json.decode(body)
    index = bisect_left(_LIMITS, True, key=lambda limits: bool(_encode_within(value, limits)))
    return _encode_within(value, _LIMITS[index]) if _LIMITS[index:] else _encode_with_notice(None)


def _encode_with_notice(value: object) -> str:
    # "<" is escaped as in any result, so that the text cannot close its tag in the prompt.
    document = json.encode({"notice": TRUNCATION_NOTICE, "result": value})
    return document.decode().replace("<", "\\u003c")


def _encode_within(root: object, limits: _Limits) -> str:
    """Return `root` truncated to `limits`, or "" if that exceeds `TRUNCATED_RESULT_BYTES`. The
    traversal stops at that size, so its cost does not depend on the size of `root`."""
    remaining_bytes = TRUNCATED_RESULT_BYTES

    def truncate(value: object) -> object:
        nonlocal remaining_bytes
        remaining_bytes -= 2
        if remaining_bytes < 0:
            raise _SizeExceeded
        if isinstance(value, str):
            text = _truncate_string(value, limits.string_characters)
            remaining_bytes -= len(text)
            return text
        if isinstance(value, dict):
            fields = islice(value.items(), limits.object_fields)
            kept = {truncate(name): truncate(field) for name, field in fields}
            omitted = len(value) - len(kept)
            return kept | ({"…": f"[{omitted} of {len(value)} fields omitted]"} if omitted else {})
        if not isinstance(value, list):
            return value
        if (omitted := len(value) - limits.array_items) <= 0:
            return list(map(truncate, value))
        # Both ends are kept, since the latest entry may be at either.
        head_count = (limits.array_items + 1) // 2
        head, tail = map(truncate, value[:head_count]), map(truncate, value[head_count + omitted :])
        return [*head, f"[{omitted} of {len(value)} items omitted]", *tail]

    try:
        document = _encode_with_notice(truncate(root))
    except _SizeExceeded:
        return ""
    return document if len(document.encode()) <= TRUNCATED_RESULT_BYTES else ""


def _truncate_string(text: str, max_characters: int) -> str:
    if len(text) <= max_characters:
        return text
    # A partial number would be a wrong figure, and a partial card number or email address would
    # not be recognised and masked.
    prefix = text[:max_characters]
    if (last_space := prefix.rfind(" ")) > max_characters // 2:
        prefix = prefix[:last_space]
    before_number = prefix.rstrip(f"{digits} ,.-")
    is_number_list = len(prefix) - len(before_number) > MAX_NUMBER_CHARACTERS
    return (prefix.rstrip(digits) if is_number_list else before_number) + " [rest omitted]"
