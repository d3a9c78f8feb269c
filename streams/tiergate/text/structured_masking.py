"""Masks secrets where their context is outside one text: in fields, turns and raw records."""

import re
from collections.abc import Container
from typing import Any

from msgspec import json

from tiergate.core.events import UNREADABLE, Turn
from tiergate.text.masking import PLACEHOLDERS, mask_secrets, may_hold_secret

# A card's expiry date and code are looked for in this many customer turns after its number.
CARD_DETAIL_TURNS = 4
_CARD = PLACEHOLDERS["C"]

_KEY_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\x00-\x7f]+")
_CARD_DETAIL_KEY = re.compile(
    r"\b(?:exp(?:ir[a-z]+)?|valid (?:thru|until))\b|^(?:code|cid)$|有效期"
)
_SECRET_ID_KEYS = "national id", "resident id", "passport id"
_URL = re.compile(r"https?://\S++")
_CARD_PARAMETER = re.compile(r"card|pan\b|\bcc|cv[vc]|ssn|pay", re.IGNORECASE)
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x1f]")
_LONG_NUMBER = re.compile(r"\d(?:[\x00 .-]{0,5}+\d){12,}")
_QUOTED_CODE = re.compile(r'(?<=")\d{3,4}(?=")')


def mask_card_details(turns: list[Turn]) -> list[Turn]:
    """Mask expiry dates and codes that a customer sends in turns of their own.

    Each of `turns` must have passed `mask_secrets`. Idempotent.
    """
    masked, remaining_turns, question = list[Turn](), 0, ""
    for turn in turns:
        if turn.is_customers:
            text = turn.text
            if remaining_turns or question:
                text = mask_secrets(text, follows_card=remaining_turns > 0, question=question)
            turn = turn if text is turn.text else Turn(turn.role, text)
            remaining_turns = CARD_DETAIL_TURNS if _CARD in text else max(0, remaining_turns - 1)
        question = "" if turn.is_customers else turn.text
        masked.append(turn)
    return masked


def mask_fields(value: Any, key: str = "", known_values: Container[str] = ()) -> Any:
    """Mask each string and integer in a JSON value, with its field's `key` as its label.

    `known_values` have been found to be no secrets, and stay whatever their key.
    """
    if isinstance(value, list):
        return [mask_fields(item, key, known_values) for item in value]
    if isinstance(value, dict):
        fields = {
            # The parent's key says what a "number" is.
            mask_secrets(name): mask_fields(item, key if name == "number" else name, known_values)
            for name, item in value.items()
        }
        if _CARD in fields.values():
            for name, item in fields.items():
                if type(item) in (str, int) and _CARD_DETAIL_KEY.search(label := _split_key(name)):
                    fields[name] = PLACEHOLDERS["S" if label in ("code", "cid") else "E"]
        return fields
    if type(value) not in (str, int) or not may_hold_secret(f"{key}: {value}"):
        return value
    text, label = str(value), _split_key(key)
    # A carrier's link ends with a tracking number, which can pass as a card's.
    if text in known_values or (_URL.fullmatch(text) and not _CARD_PARAMETER.search(text)):
        return value
    # `cid` alone is more often a customer's or a category's id than a card's code.
    label = "id" if label == "cid" else label
    is_id = f" {label}".endswith((" id", " ids")) and not label.endswith(_SECRET_ID_KEYS)
    prefix = f"{label.removesuffix('s')}=" if is_id else f"{label}: "
    masked = mask_secrets(prefix + text).removeprefix(prefix)
    return value if masked == text else masked


def _split_key(key: str) -> str:
    return " ".join(_KEY_WORD.findall(key[:100])).lower()


def mask_json(body: str, known_values: Container[str] = ()) -> str:
    """Mask a tool's result. JSON stays JSON, and a `body` with no secret is returned itself."""
    if not may_hold_secret(body):
        return body
    try:
        value = json.decode(body)
        masked = mask_fields(value, known_values=known_values)
    except UNREADABLE:
        return mask_secrets(body)
    # `<` stays escaped, so that a result cannot close the tag that holds it in a prompt.
    return body if masked == value else json.encode(masked).decode().replace("<", "\\u003c")


def mask_payload(payload: bytes) -> bytes:
    """Mask a record that may be malformed. Bytes that are not UTF-8 pass through unchanged."""
    text = payload.decode(errors="surrogateescape")
    if _CONTROL_CHARACTER.search(text):
        # In Avro or UTF-16, framing bytes touch a number and defeat the checksum.
        text = _LONG_NUMBER.sub(_CARD, text)
    text = mask_secrets(text)
    if _CARD in text:
        text = _QUOTED_CODE.sub(PLACEHOLDERS["S"], mask_secrets(text, follows_card=True))
    return text.encode(errors="surrogateescape")
