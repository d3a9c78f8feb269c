"""What the checkpoints topic preserves, on the real broker."""

import asyncio

import pytest
from confluent_kafka import KafkaException

from tests.harness import eventually, in_background
from tests.helpdesk.desk import Desk, ticket
from tiergate.agents.worker import Worker
from tiergate.kafka.codecs import encode
from tiergate.kafka.topics import ensure_topics
from tiergate.settings import Settings, load_settings


@pytest.fixture
def helpdesk():
    with in_background(Desk().open()) as helpdesk:
        yield helpdesk


def delete_group(pipeline, stage):
    """Has the same effect as the expiry of its offsets. Fails while the group has a member."""
    group = pipeline.topic(stage)
    try:
        pipeline.admin.delete_consumer_groups([group])[group].result()
    except KafkaException:
        return False
    return True


def test_helpdesk_resumes_after_its_offsets_expire(pipeline, helpdesk):
    def publish_ticket(ticket_id, partition):
        pipeline.producer.produce(
            pipeline.topic("human"), encode(ticket(ticket_id)), None, partition
        )
        pipeline.producer.flush()

    starter = dict(load_settings(pipeline.folder / "tiergate.toml"))
    endpoint = {"url": helpdesk.url, "secret": helpdesk.secret}
    settings = Settings(**starter | {"kafka": pipeline.kafka, "helpdesk": endpoint})
    asyncio.run(ensure_topics(pipeline.kafka))
    publish_ticket("before the first start", 0)
    with in_background(Worker(settings, ["helpdesk"]).running()):
        publish_ticket("delivered", 0)
        eventually(helpdesk.ids)
    publish_ticket("backlog 0", 0)
    publish_ticket("backlog 1", 1)
    eventually(lambda: delete_group(pipeline, "helpdesk"))
    assert pipeline.committed("helpdesk", "human") < 0
    with in_background(Worker(settings, ["helpdesk"]).running()):
        eventually(lambda: {"backlog 0", "backlog 1"} <= set(helpdesk.ids()))
    assert sorted(helpdesk.ids()) == ["backlog 0", "backlog 1", "delivered"]
