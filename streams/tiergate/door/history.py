"""Each conversation's replies, once each: an index of the replies topic that every door builds.

A stream holds only its place in this index, so a slow reader has no queue, and resuming reads
nothing from Kafka.
"""

import asyncio
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import takewhile
from typing import NamedTuple

from msgspec import json, structs

from tiergate.core.digest import digest
from tiergate.core.events import Reply, Request, Turn
from tiergate.core.participants import build_participant, is_same_participant
from tiergate.door.payloads import PayloadStore
from tiergate.kafka.tail import Record
from tiergate.state.erasures import guest_name

PAGE = 16
# How many of a conversation's latest events are searched for agents' messages to pass on.
MOST_RELAYED = 100
# In a completion's content, after each message that an agent wrote.
BETWEEN_MESSAGES = "\n\n"

# `participant` is the reply's, or `_UNSTATED` if the event does not say who the customer is.
# `kind` is NULL once the conversation has passed to another customer. The row stays,
# so that a redelivered reply is still ignored.
_SCHEMA = """
CREATE TABLE events (
    number INTEGER PRIMARY KEY AUTOINCREMENT, conversation BLOB, request BLOB,
    partition INTEGER, offset INTEGER, at INTEGER, position INTEGER, size INTEGER,
    participant TEXT, kind TEXT
);
CREATE UNIQUE INDEX events_once ON events (conversation, request);
CREATE INDEX events_in_order ON events (conversation) WHERE kind IS NOT NULL;
CREATE INDEX events_by_age ON events (at);
"""
_VISIBLE = "conversation = ?1 AND kind IS NOT NULL"
_DATA = "read_payload(at, position, size)"
_UNSTATED = ""


class StreamEvent(NamedTuple):
    # Rises in the order in which this door read the events. Another door's numbers differ.
    number: int
    partition: int
    offset: int
    kind: str
    data: bytes


def open_scratch_database() -> sqlite3.Connection:
    """SQLite keeps it in memory while it is small, and then in an unlinked file."""
    database = sqlite3.connect("", isolation_level=None)
    database.executescript("PRAGMA journal_mode = OFF; PRAGMA cache_size = -16000;")
    return database


class History:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._payloads = PayloadStore()
        database.create_function("read_payload", 3, self._payloads.read)
        database.executescript(_SCHEMA)
        self._watchers: dict[bytes, set[asyncio.Event]] = {}
        self.is_closed = False

    def note(self, record: Record, reply: Reply) -> None:
        if not reply.conversation_id:
            return
        conversation = guest_name(reply.tenant, reply.conversation_id)
        kind = "closed" if reply.closed else "agent" if reply.cause == "agent" else "reply"
        data = json.encode(structs.replace(reply, text=reply.agent_text or reply.text))
        is_anonymous = kind != "reply" or reply.merged_into or reply.source == "error"
        participant = _UNSTATED if is_anonymous else reply.participant
        request = digest(reply.id, reply.correlation_id)
        query = "SELECT 1 FROM events WHERE conversation = ? AND request = ?"
        if self._database.execute(query, (conversation, request)).fetchone():
            return
        if not (
            is_anonymous or is_same_participant(self._get_participant(conversation), participant)
        ):
            self._remove_payloads(f"UPDATE events SET kind = NULL WHERE {_VISIBLE}", conversation)
        source = record.partition, record.offset, record.timestamp
        location = self._payloads.append(record.timestamp, data), len(data)
        self._database.execute(
            "INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (conversation, request, *source, *location, participant, kind),
        )
        for news in self._watchers.get(conversation, ()):
            news.set()

    def page(self, tenant: str, conversation_id: str, after: int) -> list[StreamEvent]:
        rows = self._database.execute(
            f"SELECT number, partition, offset, kind, {_DATA} FROM events "
            f"WHERE {_VISIBLE} AND number > ?2 ORDER BY number LIMIT ?3",
            (guest_name(tenant, conversation_id), after, PAGE),
        )
        return list(map(StreamEvent._make, rows))

    def is_latest_event(
        self, tenant: str, conversation_id: str, request_id: str, correlation_id: str
    ) -> bool:
        """Return whether the conversation's last event is the reply to that request."""
        query = f"SELECT request FROM events WHERE {_VISIBLE} ORDER BY number DESC LIMIT 1"
        row = self._database.execute(query, (guest_name(tenant, conversation_id),)).fetchone()
        return bool(row == (digest(request_id, correlation_id),))

    def get_unseen_agent_messages(self, reply: Reply, transcript: list[Turn]) -> list[str]:
        """Return the agents' messages to show before `reply`, oldest first.

        Those since the previous reply are always unseen. Earlier ones were returned with a reply
        that the client may have lost, or discarded in an edit. They count as unseen if they follow
        the last event that `transcript` shows.
        """
        if not reply.conversation_id:
            return []
        rows = self._database.execute(
            f"SELECT kind, {_DATA} FROM events WHERE {_VISIBLE} AND number < "
            "(SELECT number FROM events WHERE conversation = ?1 AND request = ?2) "
            "ORDER BY number DESC LIMIT ?3",
            (
                guest_name(reply.tenant, reply.conversation_id),
                digest(reply.id, reply.correlation_id),
                MOST_RELAYED,
            ),
        )
        shown = _remove_white_space("".join(t.text for t in transcript if not t.is_customers))
        unseen, returned_before, is_past_previous_reply = list[str](), list[str](), False
        for kind, data in rows:
            is_past_previous_reply |= kind == "reply"
            if is_past_previous_reply and not shown:
                break
            if not (text := json.decode(data, type=Reply).text).strip():
                continue
            if is_past_previous_reply and _remove_white_space(text) in shown:
                unseen += returned_before
                break
            if kind != "reply":
                (returned_before if is_past_previous_reply else unseen).append(text)
        return unseen[::-1]

    def add_agent_turns(self, request: Request) -> Request:
        """Return `request` with the agents' messages as turns of role `agent` in its history.

        OpenAI's API has no such role, so a front end sends them back as the assistant's. Models and
        tickets must not take them for the bot's, nor lack the latest.
        """
        if not (request.history and request.conversation_id):
            return request
        conversation = guest_name(str(request.tenant), request.conversation_id)
        participant = build_participant(request.conversation_id, request.customer_id)
        if not is_same_participant(self._get_participant(conversation), participant):
            return request
        rows = self._database.execute(
            f"SELECT kind, {_DATA} FROM events WHERE {_VISIBLE} ORDER BY number DESC LIMIT ?2",
            (conversation, MOST_RELAYED),
        )
        # The latest first, with None for each reply to the customer.
        events = [None if kind == "reply" else _words_in(data) for kind, data in rows]
        written = set(filter(None, events))
        turns = [part for turn in request.history for part in _by_speaker(turn, written)]
        # What agents have written since the last reply reaches the front end only with the next.
        unrelayed = filter(None, takewhile(lambda words: words is not None, events))
        latest = [Turn("agent", words) for words in unrelayed][::-1]
        turns += [turn for turn in latest if turn not in turns]
        return structs.replace(request, history=turns)

    @contextmanager
    def watching(self, tenant: str, conversation_id: str) -> Iterator[asyncio.Event]:
        """The event is set when the conversation has news, and when the history is closed."""
        conversation, news = guest_name(tenant, conversation_id), asyncio.Event()
        self._watchers.setdefault(conversation, set()).add(news)
        try:
            yield news
        finally:
            self._watchers[conversation].remove(news)
            if not self._watchers[conversation]:
                del self._watchers[conversation]

    def expire(self, before: int) -> None:
        self._remove_payloads("DELETE FROM events WHERE at < ?", before)
        self._payloads.close_segments(before)

    def erase(self, times: Mapping[bytes, int]) -> None:
        """Drops what each of these conversations held at its time."""
        for erasure in times.items():
            self._remove_payloads("DELETE FROM events WHERE conversation = ? AND at <= ?", *erasure)

    def close(self) -> None:
        self.is_closed = True
        for watchers in self._watchers.values():
            for news in watchers:
                news.set()

    def _remove_payloads(self, statement: str, *parameters: object) -> None:
        """Run `statement`, and erase the payload of each row that it deletes or updates."""
        statement += " RETURNING at, position, size"
        for location in self._database.execute(statement, parameters):
            self._payloads.erase(*location)

    def _get_participant(self, conversation: bytes) -> str | None:
        row = self._database.execute(
            f"SELECT participant FROM events WHERE {_VISIBLE} AND participant IS NOT ?2 "
            "ORDER BY number DESC LIMIT 1",
            (conversation, _UNSTATED),
        ).fetchone()
        return row[0] if row else None


def _remove_white_space(text: str) -> str:
    return "".join(text.split())


def _words_in(event: bytes) -> str:
    return json.decode(event, type=Reply).text.strip()


def _by_speaker(turn: Turn, by_agents: set[str]) -> Iterator[Turn]:
    """The agents' messages that a turn of ours begins with, and then the rest of it."""
    rest = turn.text
    while rest and not turn.is_customers:
        text = rest.strip()
        leading = (each for each in by_agents if _begins_with(text, each))
        if not (words := max(leading, key=len, default=None)):
            break
        yield Turn("agent", words)
        rest = text.removeprefix(words).lstrip()
    if rest:
        yield Turn(turn.role, rest)


def _begins_with(text: str, message: str) -> bool:
    return text == message or text.startswith(message + BETWEEN_MESSAGES)
