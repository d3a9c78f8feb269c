"""Encryption of the erasures topic, and the deployment key, on the real broker."""

import asyncio

import pytest
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import TopicAuthorizationFailedError
from confluent_kafka.admin import ConfigResource

from tests.harness import eventually
from tiergate.core.errors import TiergateError
from tiergate.core.events import Turn
from tiergate.door.backend import connected_backend
from tiergate.door.chats import CallIndex, ChatCall
from tiergate.door.history import History, open_scratch_database
from tiergate.kafka.deployment_key import create_deployment_key, read_deployment_key
from tiergate.kafka.erasures import open_erasure_log, read_erasures
from tiergate.kafka.outbox import outbox
from tiergate.kafka.topics import ensure_topics
from tiergate.settings import Settings
from tiergate.state.erasures import customer_name

ANN, BO = customer_name("shop", "ann"), customer_name("shop", "bo")


@pytest.fixture
def deployment(pipeline):
    """Has the erasures topic as release 0.4.0 created it, and one setting of an operator's."""
    config = {"cleanup_policy": "compact", "message_timestamp_type": "LogAppendTime"}
    pipeline.create_topic("erasures", segment_ms="7200000", **config)
    return pipeline


def publish_plaintext(pipeline, name):
    """Return the record's timestamp."""
    pipeline.producer.produce(pipeline.topic("erasures"), b"erased", name)
    pipeline.producer.flush()
    (erasure_topic := pipeline.log("erasures")).poll()
    return erasure_topic.times[-1]


def read_stored_bytes(pipeline):
    pipeline.close_logs()
    return b"".join(key + value for key, value in pipeline.log("erasures").poll())


async def migrate_and_erase(kafka, *names):
    async with open_erasure_log(kafka) as erasure_log, outbox(kafka) as producer:
        await erasure_log.migrate_plaintext(producer, await erasure_log.read_backlog())
        await erasure_log.publish(producer, dict.fromkeys(names, 0))


async def test_processes_that_create_the_key_together_agree_and_a_server_has_it(deployment):
    kafka = deployment.kafka
    (key,) = set(await asyncio.gather(*(create_deployment_key(kafka) for _ in range(3))))
    assert len(key) == 32 and await read_deployment_key(kafka) == key
    for suffix in ("requests", "replies"):
        deployment.create_topic(suffix)
    call = ChatCall("shop", [Turn("user", "hello")], customer_id="c1")
    database = open_scratch_database()
    expected = CallIndex(database, History(database), key).build_request(call, b"secret", 0)
    async with connected_backend(Settings(kafka=kafka)) as backend:
        assert backend.calls.build_request(call, b"secret", 0) == expected


async def test_plaintext_erasure_is_replaced_and_keeps_its_time(deployment):
    kafka, erased_at = deployment.kafka, publish_plaintext(deployment, ANN)
    assert (await read_erasures(kafka)).time_of("shop", "ann") == erased_at
    await asyncio.gather(migrate_and_erase(kafka, BO), migrate_and_erase(kafka))
    stored = read_stored_bytes(deployment)
    assert stored and ANN not in stored and BO not in stored
    erasures = await read_erasures(kafka)
    assert erasures.time_of("shop", "ann") == erased_at < erasures.time_of("shop", "bo")

    await ensure_topics(kafka)
    topic = ConfigResource("topic", deployment.topic("erasures"))
    config = deployment.admin.describe_configs([topic])[topic].result()
    assert (config["segment.ms"].value, config["retention.ms"].value) == ("7200000", "-1")


async def test_reader_that_a_migration_overtakes_reads_the_copies(deployment):
    erased_at = publish_plaintext(deployment, ANN)
    async with open_erasure_log(deployment.kafka) as erasure_log:
        reader, read_backlog = erasure_log._reader, erasure_log._reader.backlog

        async def migrate_and_yield_nothing():
            reader.backlog = read_backlog
            await reader.skip_backlog()
            await migrate_and_erase(deployment.kafka)
            yield []

        reader.backlog = migrate_and_yield_nothing
        assert await erasure_log.read_backlog() == {ANN: erased_at}


async def test_plaintext_erasure_stays_effective_without_the_right_to_delete(
    deployment, monkeypatch, caplog
):
    async def deny_request(*_):
        raise TopicAuthorizationFailedError

    monkeypatch.setattr(AIOKafkaAdminClient, "delete_records", deny_request)
    erased_at = publish_plaintext(deployment, ANN)
    await migrate_and_erase(deployment.kafka)
    assert "AlterConfigs and Delete" in caplog.text
    assert (await read_erasures(deployment.kafka)).time_of("shop", "ann") == erased_at


async def test_lost_or_replaced_key_is_an_error(deployment):
    kafka, topic = deployment.kafka, deployment.topic("deployment-key")
    await migrate_and_erase(kafka, ANN)
    deployment.admin.delete_topics([topic])[topic].result()
    eventually(lambda: topic not in deployment.admin.list_topics(timeout=30).topics)
    with pytest.raises(TiergateError, match=f"{topic} is empty, missing"):
        await migrate_and_erase(kafka, BO)
    assert await read_deployment_key(kafka) is None
    await create_deployment_key(kafka)
    with pytest.raises(TiergateError, match=f"{topic} holds another key"):
        await read_erasures(kafka)
