"""`tiergate forget` on the real broker. The models are simulated."""

import asyncio
import json
import time
from datetime import datetime

import pytest
from msgspec import msgpack

from tests.analytics.records import put, reply_to
from tests.harness import variables
from tests.learning.small_shop import write_small_pack
from tiergate.core.arrivals import ReturnAddress
from tiergate.core.events import ReplaySample
from tiergate.core.message import Notes
from tiergate.kafka.codecs import encode
from tiergate.kafka.topics import ensure_topics
from tiergate.learning.saved_rows import load_rows
from tiergate.sandbox.shop import order_numbers
from tiergate.state.erasures import guest_name
from tiergate.state.moves import Finished


@pytest.fixture
def command(in_process, monkeypatch):

    def run(pipeline, line, **settings):
        monkeypatch.chdir(pipeline.folder)
        env = pipeline.env | variables(**settings)
        return in_process(line, env).stdout

    return run


def test_a_worker_forgets_one_customer_and_the_rest_is_listed(running, tenant, command):
    ann = {"tenant": tenant, "customer_id": "ann@erased", "conversation_id": "hers"}
    others = [ann | {"tenant": f"{tenant}x"}, ann | {"customer_id": "bo", "conversation_id": "his"}]
    everyone, order = [ann, *others], order_numbers("ann@erased")[1]
    asks = [f"cancel order {order_numbers(ids['customer_id'])[1]} now" for ids in everyone]
    offers = running.replies(
        [running.send(a, **ids) for a, ids in zip(asks, everyone, strict=True)]
    )
    assert all(each["confirm"] for each in offers)

    report = json.loads(command(running, f"forget --customer ann@erased --tenant {tenant} --json"))
    assert (report["conversations"], report["conversations_waiting"]) == (1, 0)
    states = {key[:16]: value for key, value in running.log("conversations").poll()}
    threads = [guest_name(ids["tenant"], ids["conversation_id"]) for ids in everyone]
    assert [b"cancel" in states[each] for each in threads] == [False, True, True]
    assert b"ann@erased" not in states[threads[0]] + repr(running.log("erasures").poll()).encode()
    assert order in running.ask(asks[0], **ann)["text"]

    left = {each["topic"].partition(".")[2]: each for each in report["left"]}
    for topic, days in ("requests", 3), ("conversations", 1), ("human", 14), ("notices", 7):
        seconds = datetime.fromisoformat(left[topic]["until"]).timestamp() - time.time()
        assert 3600 < seconds - days * 86_400 <= 3600 + 360
    assert left["audit"]["until"] is None and "answers" not in left


def test_what_is_forgotten_is_not_learnt_exported_or_replayed_again(pipeline, command, monkeypatch):
    monkeypatch.setattr("tiergate.kafka.erasing.OWNERS_SECONDS", 0)
    # The rows are what is tested, so the fitting is left out.
    monkeypatch.setattr("tiergate.learning.lesson.Lesson.learn", _only_keep_rows)
    write_small_pack(pipeline.folder / "pack")
    said = [
        {"id": "1", "text": "is my zither under warranty", "customer_id": "ann"},
        {"id": "2", "text": "is my zither case waterproof", "conversation_id": "as-guest"},
        {"id": "3", "text": "is my lamp under warranty", "customer_id": "bo"},
    ]
    replies, thread = list(map(reply_to, said)), guest_name("default", "as-guest")
    notes = Notes(signed_in="ann")
    signed_in = Finished(thread, replies[1], ReturnAddress(), (0, 1), None, notes=notes)

    async def publish():
        await ensure_topics(pipeline.kafka)
        await put(pipeline.kafka, "requests", said)
        await put(pipeline.kafka, "replies", replies)
        await put(pipeline.kafka, "turns", [msgpack.encode(signed_in)])

    asyncio.run(publish())
    about = {"id": "1", "attempt": "a", "tenant": "default", "received_at": 1, "history": []}
    unknown = dict.fromkeys(("intent", "reason", "cause"))
    sample = ReplaySample(prompt="Help.", text="my zither", answer="Yes.", **about, **unknown)
    pipeline.producer.produce(pipeline.topic("replay"), encode(sample), b"default/ann")
    pipeline.producer.flush()

    command(pipeline, "report --review before.csv")
    reviewed = (
        (pipeline.folder / "before.csv").read_text("utf-8-sig").replace(",,,2", ",,warranty,2")
    )
    (pipeline.folder / "before.csv").write_text(reviewed)
    folder = pipeline.folder / "learned/default"
    command(pipeline, "learn --calls 0", tools__get_account__signs_in=True)
    assert len({row.writer for row in load_rows(folder).rows}) == 2
    (folder / "proposed").mkdir()
    examples = "".join(f'  "{row.text}",\n' for row in load_rows(folder).rows)
    (proposal := folder / "proposed/new.toml").write_text(f"[examples]\nen = [\n{examples}]\n")

    printed = command(pipeline, "forget --customer ann")
    assert "conversations, 1; training rows, 2" in printed and "No worker has confirmed" in printed
    assert "check --customer" not in printed
    assert "check --customer and --tenant" in command(pipeline, "forget --customer ann --tenant x")
    assert proposal.read_text() == '[examples]\nen = [\n  "is my lamp under warranty",\n]\n'
    later = {"id": "4", "text": "is my drum under warranty", "customer_id": "ann"}
    asyncio.run(put(pipeline.kafka, "requests", [later]))
    command(pipeline, "learn --calls 0 --corrections before.csv")
    assert {row.text for row in load_rows(folder).rows} == {said[2]["text"], later["text"]}
    command(pipeline, "report --review after.csv")
    exported = (pipeline.folder / "after.csv").read_text()
    assert "lamp" in exported and "zither" not in exported
    assert json.loads(command(pipeline, "replay --json"))["skipped"] == 1
    command(pipeline, "shadow --samples 4")
    asked = str([pipeline.small.received, pipeline.large.received])
    assert "drum" in asked and "zither" not in asked


def test_training_rows_are_erased_after_the_tenant_is_renamed(pipeline, command, monkeypatch):
    monkeypatch.setattr("tiergate.kafka.erasing.OWNERS_SECONDS", 0)
    write_small_pack(pipeline.folder / "pack")
    request = {"tenant": "old", "customer_id": "ann", "text": "is my zither under warranty"}
    asyncio.run(ensure_topics(pipeline.kafka))
    asyncio.run(put(pipeline.kafka, "requests", [request]))
    command(pipeline, "learn --calls 0", tenants={"old": {"pack": "pack"}})
    directory = (pipeline.folder / "learned/old").rename(pipeline.folder / "learned/new")
    line = "forget --customer ann --tenant new --json"
    report = json.loads(command(pipeline, line, tenants={"new": {"pack": "pack"}}))
    assert (report["training_rows"], load_rows(directory).rows) == (1, [])


async def _only_keep_rows(lesson, heard):
    saved = load_rows(lesson.folder)
    saved.add(heard)
    saved.save(lesson.folder)
