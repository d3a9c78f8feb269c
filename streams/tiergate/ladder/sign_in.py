"""Extracts the customer id from a sign-in tool's successful response.

Many back ends report a failed sign-in with HTTP 200. A false rejection is logged with its cause and
can be fixed in the back end; a false acceptance exposes an account. So ambiguous results are
rejected.
"""

import re
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any

from tiergate.text.identifiers import split_identifier

MAX_CUSTOMER_ID_CHARACTERS = 256


def _parse_word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_ERROR_WORDS = _parse_word_set("err errcode errno error errors exception")
_FAILURE_WORDS = _ERROR_WORDS | _parse_word_set("""
    anonymous banned blocked deleted denied disabled expired fail failed failure forbidden inactive
    incorrect invalid locked mismatch missing nomatch not notfound pending refused rejected required
    suspended unauthenticated unauthorised unauthorized undefined unknown unverified wrong
""")
# These are placeholders only in an id with no digit: `guest_1042` can be a real account.
_PLACEHOLDER_WORDS = _parse_word_set("false guest n na nan nil no nobody none null true")
# The last word of a field that states the outcome. Its value must be affirmative.
_VERDICT_WORDS = _parse_word_set("""
    auth authenticated authentication authorised authorized confirmed correct exists found match
    matched matches ok passed success valid verification verified
""")
_STATUS_WORDS = _parse_word_set("outcome result status")
_AFFIRMATIVE_VALUES = _VERDICT_WORDS | _parse_word_set("""
    1 200 201 active approved enabled identified signed_in succeeded successful true y yes 成功
""")
# Fields with one of these words describe the account, so `false` in them is no verdict.
_PROFILE_WORDS = _parse_word_set("""
    admin business consent employee exempt loyalty marketing member new newsletter opt premium
    staff subscribed subscriber vip
""")
_MESSAGE_FIELDS = _parse_word_set("code detail message msg reason state")
_HTTP_ERROR_CODES = frozenset(str(status.value) for status in HTTPStatus if status >= 400)
# Zero, a negative number, or the nil UUID.
_SENTINEL_ID = re.compile(r"[0.-]+|-[0-9]+")
_BARE_ID = re.compile(r"[\w#+./:=@|-]+", re.ASCII)
_ID_SEGMENT = re.compile(r"[a-z0-9]+")


class SignInRejected(Exception):
    """The message names the cause, and quotes no value from the result."""


def extract_customer_id(result: object, id_field: str) -> str:
    """Return the id in the decoded `result`: a bare value, or `id_field` of an object."""
    value = result.get(id_field) if isinstance(result, dict) else result
    customer_id = str(value) if type(value) in (str, int) else ""
    if not _is_plausible_id(customer_id):
        raise SignInRejected(f"the result has no id, bare or in {id_field!r}")
    if isinstance(result, dict):
        other_fields = {name: field for name, field in result.items() if name != id_field}
        if field_name := next(_find_negative_fields(other_fields), None):
            raise SignInRejected(f"field {field_name[:64]!r} does not confirm the sign-in")
    elif (
        _is_word(customer_id)
        or customer_id in _HTTP_ERROR_CODES
        or not _BARE_ID.fullmatch(customer_id)
    ):
        raise SignInRejected(
            f'the bare value could be a status code; return an id as {{"{id_field}": ...}}'
        )
    return customer_id


def _is_word(text: str) -> bool:
    return not any(character.isdigit() or character == "@" for character in text)


def _is_plausible_id(text: str) -> bool:
    if len(text) > MAX_CUSTOMER_ID_CHARACTERS or text.split() != [text]:
        return False
    if _is_word(text):
        words = set(split_identifier(text))
        return text.isascii() and bool(words) and not words & (_FAILURE_WORDS | _PLACEHOLDER_WORDS)
    # Not split at case changes, which would find words in random tokens.
    segments = {segment.rstrip("0123456789") for segment in _ID_SEGMENT.findall(text.lower())}
    return "@" in text or not (_SENTINEL_ID.fullmatch(text) or segments & _FAILURE_WORDS)


def _find_negative_fields(fields: dict[str, Any], is_verdict: bool = True) -> Iterator[str]:
    """Yield the names of the fields that deny, or fail to confirm, the sign-in.

    `is_verdict` is false inside an object such as `preferences`, where only a field that is named
    like a verdict counts.
    """
    for name, value in fields.items():
        words = split_identifier(name) or [""]
        is_verdict_field = words[-1] in _VERDICT_WORDS or (
            is_verdict and words[-1] in _STATUS_WORDS and _VERDICT_WORDS.issuperset(words[:-1])
        )
        is_failure_field = (
            words[-1] in _FAILURE_WORDS or words[0] in {"needs", "not", "requires"} | _ERROR_WORDS
        )
        if is_failure_field and is_verdict:
            is_negative = bool(value) and value != "0"
        elif isinstance(value, dict):
            yield from _find_negative_fields(value, is_verdict_field)
            continue
        elif is_verdict_field:
            is_negative = "_".join(split_identifier(str(value))) not in _AFFIRMATIVE_VALUES
        elif name.lower() in _MESSAGE_FIELDS and type(value) in (str, int):
            value_words = set(split_identifier(str(value)))
            is_negative = is_verdict and bool(value_words & (_FAILURE_WORDS | _HTTP_ERROR_CODES))
        else:
            is_negative = is_verdict and value is False and _PROFILE_WORDS.isdisjoint(words)
        if is_negative:
            yield name
