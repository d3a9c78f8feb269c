"""Real workers under clock skew, expired state and added partitions. The models are simulated."""

from zlib import crc32

from confluent_kafka import OFFSET_END, TopicPartition
from confluent_kafka.admin import NewPartitions

from tests.harness import eventually, in_background
from tiergate.agents.worker import Worker
from tiergate.sandbox.shop import order_numbers
from tiergate.settings import Settings, load_settings
from tiergate.state.erasures import guest_name


def skew_worker_clock(pipeline, offset_seconds):
    """Shift `time.time` in the processes that `pipeline` starts from now on."""
    directory = pipeline.folder / f"skew{offset_seconds}"
    directory.mkdir()
    source = f"import time\nget_time = time.time\ntime.time = lambda: get_time() + {offset_seconds}"
    (directory / "sitecustomize.py").write_text(source)
    pipeline.env["PYTHONPATH"] = str(directory)


def add_partitions(pipeline, suffix, partition_count):
    topic = pipeline.topic(suffix)
    pipeline.admin.create_partitions([NewPartitions(topic, partition_count)])[topic].result()


def test_confirmation_survives_clock_skew_and_added_partitions(pipeline):
    """Both faults share two worker starts, which are most of the test's time."""
    names = (f"chat-{index}" for index in range(100))
    moved = next(name for name in names if crc32(guest_name("default", name)) % 4 >= 2)
    first, second = ({"customer_id": name, "conversation_id": name} for name in ("first", moved))

    def request_cancellation(ids):
        text = f"cancel order {order_numbers(ids['customer_id'])[1]} now"
        assert pipeline.ask(text, **ids)["confirm"]

    skew_worker_clock(pipeline, 10)
    worker = pipeline.start_worker()
    request_cancellation(first)
    assert "is cancelled" in pipeline.ask("yes", **first)["text"]
    # The logged offset is a lower bound, which depends on the round trip's duration.
    assert "s ahead of the broker's" in worker.output()

    request_cancellation(second)
    add_partitions(pipeline, "turns", 4)
    assert worker.popen.wait(90) == 1 and "Traceback" not in worker.output()
    assert f"--topic {pipeline.topic('conversations')} --partitions 4" in worker.output()
    add_partitions(pipeline, "conversations", 4)

    skew_worker_clock(pipeline, -60)
    worker = pipeline.start_worker()
    assert "is cancelled" in pipeline.ask("yes", **second)["text"]
    assert "s behind the broker's" in worker.output() and "original 2" in worker.output()


def test_waiting_message_is_answered_after_its_conversation_has_expired(pipeline):
    """With no embed stage, the first message stays in flight and the second waits behind it."""
    starter = dict(load_settings(pipeline.folder / "tiergate.toml"))
    settings = Settings(**starter | {"kafka": pipeline.kafka})
    with in_background(Worker(settings, ["normalise"]).running()):
        pipeline.send("can shoes that I wore once be returned?", 0, conversation_id="chat")
        waiting_id = pipeline.send("运费多少", 0, conversation_id="chat")
        states = pipeline.log("conversations")
        eventually(lambda: any(waiting_id.encode() in value for _, value in states.poll()))
    assert not pipeline.log("replies").poll()
    ends = [TopicPartition(pipeline.topic("conversations"), n, OFFSET_END) for n in (0, 1)]
    for deletion in pipeline.admin.delete_records(ends).values():
        deletion.result()

    with in_background(Worker(settings, ["normalise"]).running()):
        assert pipeline.first("replies", waiting_id)["source"] == "faq"
    assert max(pipeline.committed("converse", "turns", n) for n in (0, 1)) == 2
