"""The past of the topics that other programs write or read: requests, replies and feedback."""

import asyncio
from collections.abc import AsyncIterator

from tiergate.core.errors import TiergateError
from tiergate.core.events import Reply
from tiergate.kafka.codecs import SINGLE_OBJECT, Unreadable, avro_header
from tiergate.kafka.intake import with_schema_id
from tiergate.kafka.mending import MendingDecoder
from tiergate.kafka.registry import TIMEOUT_SECONDS, RegistryClient, Unanswered
from tiergate.kafka.tail import Record, tail, topic_sizes
from tiergate.kafka.topics import Topics
from tiergate.kafka.writer_schemas import writers_in
from tiergate.settings import Kafka


async def events_since[T](
    kafka: Kafka, topics: list[str], event: type[T], since: int
) -> AsyncIterator[tuple[Record, T | Unreadable]]:
    """Each record from that time on, in any encoding that a worker reads, or what is wrong with it.
    Only the records of one partition come in order."""
    if not topics:
        return
    decoder: MendingDecoder[T] = MendingDecoder(event)
    decoder.writers |= writers_in(kafka.writer_schemas)
    registry = kafka.registry and RegistryClient(kafka.registry, Topics(kafka.prefix).replies)
    async with tail(kafka, *topics, committed_only=True) as log:
        if since > 0:
            await log.skip_to_time(since)
        async for records in log.backlog():
            for record in records:
                payload = with_schema_id(record)
                header = avro_header(payload) or SINGLE_OBJECT
                try:
                    is_new = header not in decoder.writers and not header.startswith(SINGLE_OBJECT)
                    if registry and is_new:
                        decoder.writers[header] = await _registered(registry, header)
                    read = decoder.read(payload)
                except Unreadable as fault:
                    yield record, fault
                else:
                    yield record, read


async def replies_since(kafka: Kafka, since: int) -> AsyncIterator[tuple[Record, Reply]]:
    """The replies in the usual topic, and in each that a request may name as its `reply_to`."""
    usual = Topics(kafka.prefix).replies
    topics = [name for name in await topic_sizes(kafka) if f"{name}.".startswith(f"{usual}.")]
    async for record, reply in events_since(kafka, topics, Reply, since):
        if isinstance(reply, Reply):
            yield record, reply


async def _registered(registry: RegistryClient, header: bytes) -> object:
    try:
        return registry.writer_schema(header)
    except Unanswered as question:
        try:
            await asyncio.wait_for(question.asking, TIMEOUT_SECONDS)
        except TimeoutError:
            raise TiergateError("the schema registry does not answer; see kafka.registry") from None
    return registry.writer_schema(header)
