"""Ids of the Responses API that contain what they refer to.

A client may send an id in place of an earlier message, or of the whole transcript. Servers store no
transcripts, so the id carries the content, and any server can resolve it.
"""

import hmac
import zlib
from base64 import urlsafe_b64decode, urlsafe_b64encode
from contextlib import suppress

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV
from msgspec import Struct, msgpack

from tiergate.core.events import UNREADABLE, Turn
from tiergate.door.refusals import Refused


class Transcript(Struct, array_like=True):
    """The content of a response id."""

    request_id: str
    customer_id: str | None
    conversation_id: str | None
    turns: list[Turn]


def encode_item_id(request_id: str, text: str) -> str:
    """`request_id` makes the id unique. It is not encrypted: a client may send any assistant text
    anyway, and its stored chats must outlive a key change."""
    return _encode_id("msg", msgpack.encode((request_id, text)))


def decode_item_id(item_id: str) -> str:
    """Return the text of the assistant message with `item_id`."""
    with suppress(ValueError, *UNREADABLE):
        return msgpack.decode(_decode_id(item_id), type=tuple[str, str])[1]
    cause = "an `item_reference` has an `id` that Tiergate did not issue; set `store` to false"
    raise Refused(400, "item_not_found", cause)


def encode_response_id(transcript: Transcript, key_digest: bytes) -> str:
    """Encrypt `transcript`, so that the id neither reveals it nor can be altered to name another
    conversation. The cipher is deterministic, so a retry gets the same id."""
    plaintext = zlib.compress(msgpack.encode(transcript))
    return _encode_id("resp", _create_cipher(key_digest).encrypt(plaintext, None))


def decode_response_id(response_id: str, key_digests: list[bytes]) -> Transcript:
    for key_digest in key_digests:
        with suppress(ValueError, InvalidTag):
            plaintext = _create_cipher(key_digest).decrypt(_decode_id(response_id), None)
            return msgpack.decode(zlib.decompress(plaintext), type=Transcript)
    cause = (
        "`previous_response_id` is not the whole id of a response that was created with `store` "
        "and a current key of this tenant; send the earlier messages in `input`"
    )
    raise Refused(400, "previous_response_not_found", cause)


def _create_cipher(key_digest: bytes) -> AESSIV:
    return AESSIV(hmac.digest(key_digest, b"response id", "sha512"))


def _encode_id(prefix: str, payload: bytes) -> str:
    return f"{prefix}_{urlsafe_b64encode(payload).decode().rstrip('=')}"


def _decode_id(encoded_id: str) -> bytes:
    return urlsafe_b64decode(encoded_id.partition("_")[2] + "==")
