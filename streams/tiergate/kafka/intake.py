"""Reads the records of the requests topic, in any encoding, as arrivals and rejections."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from msgspec import Struct, structs

from tiergate.core.arrivals import Arrival, Rejection, ReturnAddress, recent_turns
from tiergate.core.events import DEFAULT_TENANT, MAX_REQUEST_BYTES, Id, Request
from tiergate.kafka.batches import Batch
from tiergate.kafka.codecs import SINGLE_OBJECT, Unreadable, avro_header
from tiergate.kafka.mending import MendingDecoder
from tiergate.kafka.outbox import Outbox
from tiergate.kafka.registry import RegistryClient, Unanswered
from tiergate.kafka.tail import Record
from tiergate.kafka.topics import Topics
from tiergate.kafka.writer_schemas import writers_in
from tiergate.settings import Kafka

# How long a whole batch waits for the schema registry, before a partition is left to wait alone.
REGISTRY_SECONDS = 0.1
SAMPLE_CHARACTERS = 200
SCHEMA_ID_HEADER = "__value_schema_id"
_USUAL_ADDRESS = ReturnAddress()
_USUAL_AVRO_ADDRESS = ReturnAddress("avro")


class _Sender(Struct):
    """Enough of a bad request to tell its sender so."""

    text: object = None
    id: Id | None = None
    tenant: Id | None = None
    conversation_id: Id | None = None
    reply_to: Id | None = None
    correlation_id: Id | None = None


class _UnseenTopic(Exception):
    """Its argument is a reply topic that the broker must be asked about."""


class Intake:
    """`serves` says whether a tenant exists."""

    def __init__(self, kafka: Kafka, outbox: Outbox, serves: Callable[[str], bool]) -> None:
        self._outbox, self._serves = outbox, serves
        self._replies = Topics(kafka.prefix).replies
        self._registry = RegistryClient(kafka.registry, self._replies) if kafka.registry else None
        self._requests: MendingDecoder[Request] = MendingDecoder(Request)
        self._senders: MendingDecoder[_Sender] = MendingDecoder(_Sender, written_as=Request)
        self._writers = self._senders.writers = self._requests.writers
        self._writers |= writers_in(kafka.writer_schemas)

    async def read(
        self, batch: Batch, registry_seconds: float = REGISTRY_SECONDS
    ) -> list[Arrival | Rejection]:
        """In the records' order. A record that must wait for the schema registry holds up its
        partition: it and those behind it are left out, and come again in a later batch."""
        began_at, results = time.time(), []
        missing_topics: set[str] = set()
        held_up: set[int] = set()
        for record in batch.records:
            while record.partition not in held_up:
                try:
                    results.append(self._read(record, missing_topics))
                    break
                except _UnseenTopic as unseen:
                    if not await self._outbox.exists(unseen.args[0], since=began_at):
                        missing_topics.add(unseen.args[0])
                except Unanswered as question:
                    seconds = max(0, began_at + registry_seconds - time.time())
                    await asyncio.wait([question.asking], timeout=seconds)
                    if question.asking.done():
                        question.asking.result()
                    else:
                        batch.hold_up(record, until=question.asking)
                        held_up.add(record.partition)
        return results

    def _read(self, record: Record, missing_topics: set[str]) -> Arrival | Rejection:
        payload = with_schema_id(record) if record.headers else record.value or b""
        header = avro_header(payload)
        try:
            if header and header not in self._writers and (registry := self._registry_of(header)):
                self._writers[header] = registry.writer_schema(header)
            if (size := len(payload)) > MAX_REQUEST_BYTES:
                raise Unreadable("too_large", f"{size} bytes; the limit is {MAX_REQUEST_BYTES}")
            request = self._requests.read(payload)
            tenant = request.tenant = request.tenant or DEFAULT_TENANT
            if not self._serves(tenant):
                raise Unreadable("unknown_tenant", "the settings have no such tenant")
            if request.speaker == "agent" and not request.conversation_id:
                raise Unreadable("bad_field", "an agent's message needs a conversation_id")
            if request.closes and request.speaker != "agent":
                raise Unreadable("bad_field", "only an agent's message closes a conversation")
            address = _USUAL_ADDRESS
            if header and not (request.reply_to or self._registry):
                address = _USUAL_AVRO_ADDRESS
            elif header or request.reply_to:
                address = self._address(header, request.reply_to, tenant, missing_topics)
        except Unreadable as fault:
            return self._rejection(record, payload, fault, missing_topics)
        if request.correlation_id or request.handoff_conversation_id:
            address = structs.replace(
                address,
                correlation_id=request.correlation_id or None,
                handoff_conversation_id=request.handoff_conversation_id or None,
            )
        if not request.id:
            request.id, request.may_be_retry = default_id(record), True
        request.customer_id = request.customer_id or None
        request.conversation_id = request.conversation_id or None
        if request.history:
            request.history = recent_turns(request.history)
        return Arrival(request, record.partition, record.offset, record.timestamp, address)

    def _rejection(
        self, record: Record, payload: bytes, fault: Unreadable, missing_topics: set[str]
    ) -> Rejection:
        letter = fault.cause, str(fault), record.topic, record.partition, record.offset, payload
        try:
            sender = self._senders.read(payload)
        except Unreadable:
            return Rejection(*letter)
        tenant, address = sender.tenant or DEFAULT_TENANT, None
        for topic in (sender.reply_to, None):
            with suppress(Unreadable):
                address = self._address(avro_header(payload), topic, tenant, missing_topics)
                break
        return Rejection(
            *letter,
            tenant=tenant,
            id=sender.id or default_id(record),
            conversation_id=sender.conversation_id or None,
            text_sample=sender.text[:SAMPLE_CHARACTERS] if isinstance(sender.text, str) else "",
            return_address=address
            and structs.replace(address, correlation_id=sender.correlation_id),
        )

    def _registry_of(self, header: bytes | None) -> RegistryClient | None:
        return self._registry if header and not header.startswith(SINGLE_OBJECT) else None

    def _address(
        self, header: bytes | None, topic: str | None, tenant: str, missing_topics: set[str]
    ) -> ReturnAddress:
        topic = None if topic == self._replies else topic or None
        if topic:
            own = f"{self._replies}.{tenant}"
            # With a dot in it, tenant a.b's prefix would lie inside tenant a's.
            if "." in tenant or not (topic == own or topic.startswith(f"{own}.")):
                detail = f"reply_to must be {own}, or start with {own}."
                raise Unreadable("reply_topic_forbidden", detail)
            if topic in missing_topics:
                raise Unreadable("reply_topic_missing", f"there is no topic {topic}")
            if not self._outbox.has_seen(topic):
                raise _UnseenTopic(topic)
        if registry := self._registry_of(header):
            return ReturnAddress("avro", topic, registry.reply_header(topic or self._replies))
        return ReturnAddress("avro" if header else "json", topic)


def with_schema_id(record: Record) -> bytes:
    """The value, behind the schema id that a record header may hold in place of the prefix."""
    value = record.value or b""
    # Confluent's JSON serializer sets that header too.
    if value.startswith(b"{") and value.rstrip().endswith(b"}"):
        return value
    return (dict(record.headers).get(SCHEMA_ID_HEADER) or b"") + value if value else value


def default_id(record: Record) -> str:
    return f"{record.topic}-{record.partition}-{record.offset}"
