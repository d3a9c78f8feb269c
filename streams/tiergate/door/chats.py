"""Builds the request for an OpenAI-style chat call, which names no request and often no chat.

The conversation is never inferred from the transcript. It is the one that the call names, or else
the customer's own, which all of their tabs share. A call with neither has none (references.py).

The request id is inferred, since a retry must be the same request. Every server indexes recent
calls by a keyed digest of their transcript, which travels as the correlation id and so returns in
the replies topic. The key derives from the caller's API key, which is never stored, so no customer
or message can be recovered from an id.
"""

import re
import secrets
import sqlite3
from typing import NamedTuple

from msgspec import Struct

from tiergate.core.digest import digest
from tiergate.core.events import MAX_TEXT_CHARACTERS, Reply, Request, Turn
from tiergate.door.history import History
from tiergate.kafka.tail import Record

HOUR_MS = 3_600_000
# How long after its reply an identical call is a retry: with evidence that it is one, and without.
RETRY_WINDOW_MS = 600_000
DUPLICATE_WINDOW_MS = 10_000
MAX_JOINED_MESSAGES = 16

_SCHEMA = """
CREATE TABLE calls (
    id TEXT PRIMARY KEY, transcript TEXT, last_message TEXT, message_count INTEGER,
    updated_at_ms INTEGER, reply_source TEXT, is_abandoned INTEGER
);
CREATE INDEX calls_by_transcript ON calls (transcript);
CREATE INDEX calls_by_last_message ON calls (last_message);
CREATE INDEX calls_by_age ON calls (updated_at_ms);
"""
_CORRELATION_ID = re.compile(r"chat:([0-9a-f]{32}):([0-9a-f]{32}):([0-9]{1,3})")


class ChatCall(Struct, frozen=True):
    """A chat call. `turns` ends with the customer's, and may hold empty assistant turns."""

    tenant: str
    turns: list[Turn]
    customer_id: str | None = None
    conversation_id: str | None = None
    idempotency_key: str | None = None
    # None if the client does not say. Some clients say False on every attempt.
    is_retry: bool | None = None
    confirmation_id: str | None = None
    # True if the conversation's memory replaces the turns that were sent before.
    uses_memory: bool = False

    @property
    def has_identity(self) -> bool:
        return bool(self.customer_id or self.conversation_id)

    @property
    def has_assistant_turn(self) -> bool:
        return any(turn.text and not turn.is_customers for turn in self.turns)


class _IndexedCall(NamedTuple):
    id: str
    transcript: str
    last_message: str
    # How many of the transcript's last turns form the request's text.
    message_count: int
    # When it was published, and later when it was answered.
    updated_at_ms: int
    # None until it is answered.
    reply_source: str | None = None
    # True if its last attempt at this server ended without a response.
    is_abandoned: bool = False

    @property
    def correlation_id(self) -> str:
        return f"chat:{self.transcript}:{self.last_message}:{self.message_count}"


class CallIndex:
    """Recent calls. It holds only digests and ids, so an erasure need not change it."""

    def __init__(
        self, database: sqlite3.Connection, history: History, deployment_key: bytes
    ) -> None:
        self._database, self._history = database, history
        self._conversation_key = digest("customer conversations", key=deployment_key)
        database.executescript(_SCHEMA)

    def record_reply(self, record: Record, reply: Reply) -> None:
        if match := _CORRELATION_ID.fullmatch(reply.correlation_id or ""):
            self._database.execute(
                "INSERT INTO calls VALUES (?, ?, ?, ?, ?, ?, 0) ON CONFLICT DO UPDATE SET "
                "updated_at_ms = excluded.updated_at_ms, reply_source = excluded.reply_source "
                "WHERE reply_source IS NULL",
                (reply.id, *match.groups(), record.timestamp, reply.source),
            )

    def build_request(self, call: ChatCall, secret: bytes, now_ms: int) -> Request:
        """Index `call`, and return its request. `secret` is the key for the digests."""
        indexed = self._identify_call(call, secret, now_ms)
        self._database.execute(
            "INSERT INTO calls VALUES (?, ?, ?, ?, ?, ?, 0) "
            "ON CONFLICT DO UPDATE SET is_abandoned = 0",
            indexed[:-1],
        )
        history = [] if call.uses_memory else call.turns[: -indexed.message_count]
        messages = call.turns[-indexed.message_count :]
        return Request(
            "\n".join(turn.text for turn in messages)[-MAX_TEXT_CHARACTERS:],
            id=indexed.id,
            tenant=call.tenant,
            customer_id=call.customer_id,
            conversation_id=self._get_conversation_id(call),
            history=[turn for turn in history if turn.text] or None,
            correlation_id=indexed.correlation_id,
            confirmation_id=call.confirmation_id,
            history_is_complete=bool(call.customer_id and not call.conversation_id) or None,
            may_be_retry=not call.idempotency_key or None,
        )

    def mark_abandoned(self, request_id: str) -> None:
        self._database.execute("UPDATE calls SET is_abandoned = 1 WHERE id = ?", (request_id,))

    def expire(self, before_ms: int) -> None:
        self._database.execute("DELETE FROM calls WHERE updated_at_ms < ?", (before_ms,))

    def _get_conversation_id(self, call: ChatCall) -> str | None:
        if call.conversation_id or not call.customer_id:
            return call.conversation_id
        return f"chat-{digest(call.tenant, call.customer_id, key=self._conversation_key).hex()}"

    def _identify_call(self, call: ChatCall, secret: bytes, now_ms: int) -> _IndexedCall:
        turns = [(turn.is_customers, turn.text.strip()) for turn in call.turns if turn.text]
        transcript = _hash_for_sender(call, secret, turns, call.confirmation_id)
        previous = self._find_call("transcript", transcript)
        message_count = self._count_new_messages(call, secret)
        if call.idempotency_key:
            request_id = _build_id(secret, transcript, call.idempotency_key)
            if same_call := self._find_call("id", request_id):
                return same_call
        elif previous and self._is_retry(call, previous, now_ms):
            return previous
        elif call.has_identity:
            # Not random, since a retry may reach another server before the reply does. The hour
            # keeps the id unique after `previous` has expired.
            epoch = previous and previous.id, now_ms // HOUR_MS
            request_id = _build_id(secret, transcript, message_count, epoch)
        else:
            request_id = _build_id(secret, secrets.token_bytes())
        last_message = _hash_for_sender(call, secret, call.turns[-1].text)
        return _IndexedCall(request_id, transcript, last_message, message_count, now_ms)

    def _is_retry(self, call: ChatCall, previous: _IndexedCall, now_ms: int) -> bool:
        age_ms = now_ms - previous.updated_at_ms
        if previous.is_abandoned and age_ms < RETRY_WINDOW_MS:
            return True
        if not (conversation_id := self._get_conversation_id(call)):
            # `previous` may be another guest's. Its handoff's reference must stay theirs.
            is_shareable = previous.reply_source not in (None, "human")
            return bool(call.is_retry) and is_shareable and age_ms < RETRY_WINDOW_MS
        if previous.reply_source is None:
            return True
        has_evidence = call.is_retry or call.has_assistant_turn
        window_ms = RETRY_WINDOW_MS if has_evidence else DUPLICATE_WINDOW_MS
        return age_ms < window_ms and self._history.is_latest_event(
            call.tenant, conversation_id, previous.id, previous.correlation_id
        )

    def _count_new_messages(self, call: ChatCall, secret: bytes) -> int:
        """Count the customer's trailing messages that no earlier call ended with. Front ends drop
        empty replies, so messages that were already sent can stand in a row with the new one."""
        count = 1
        for turn in reversed(call.turns[-MAX_JOINED_MESSAGES:-1]):
            was_sent = call.has_identity and self._find_call(
                "last_message", _hash_for_sender(call, secret, turn.text)
            )
            if was_sent or not turn.is_customers:
                break
            count += 1
        return count

    def _find_call(self, column: str, value: str) -> _IndexedCall | None:
        query = f"SELECT * FROM calls WHERE {column} = ? ORDER BY rowid DESC LIMIT 1"
        row = self._database.execute(query, (value,)).fetchone()
        return _IndexedCall._make(row) if row else None


def _hash_for_sender(call: ChatCall, secret: bytes, *parts: object) -> str:
    return digest(call.tenant, call.customer_id, call.conversation_id, *parts, key=secret).hex()


def _build_id(secret: bytes, *parts: object) -> str:
    return f"chatcmpl-{digest(*parts, key=secret).hex()}"
