"""The deployment's random secret. It is the first record of a topic of its own."""

import re
import secrets

from tiergate.core.acks import acknowledged
from tiergate.core.errors import TiergateError
from tiergate.kafka.outbox import outbox
from tiergate.kafka.tail import tail, topic_sizes
from tiergate.kafka.topics import Topics, create_topic
from tiergate.settings import Kafka

KEY_BYTES = 32


async def read_deployment_key(kafka: Kafka) -> bytes | None:
    topic = Topics(kafka.prefix).deployment_key
    if topic not in await topic_sizes(kafka):
        return None
    async with tail(kafka, topic) as reader:
        values = [record.value async for records in reader.backlog() for record in records]
    if not values:
        return None
    if not re.fullmatch(b"[0-9a-f]{%d}" % (2 * KEY_BYTES), value := values[0] or b""):
        raise TiergateError(f"the first record of {topic} is not {2 * KEY_BYTES} hex digits")
    return bytes.fromhex(value.decode())


async def create_deployment_key(kafka: Kafka) -> bytes:
    """Publish a candidate, and return the key in force, which may be another process's."""
    await create_topic(kafka, topic := Topics(kafka.prefix).deployment_key)
    # Each candidate has its own record key, so that compaction never removes the first.
    record = secrets.token_hex(8).encode(), secrets.token_hex(KEY_BYTES).encode()
    async with outbox(kafka) as producer:
        await acknowledged(producer.put(topic, *record))
    deployment_key = await read_deployment_key(kafka)
    assert deployment_key
    return deployment_key
