"""`tiergate learn` on the real broker, with a real fit and the simulated teacher."""

import asyncio
import json

import pytest

from tests.analytics.records import put, reply_to
from tests.harness import variables
from tests.learning.small_shop import write_small_pack
from tiergate.cli.learn import _on_a_schedule
from tiergate.core.errors import TiergateError
from tiergate.kafka.topics import ensure_topics
from tiergate.learning.writers import writer_of


def said(id, text, tenant="a", **fields):
    return {"id": id, "tenant": tenant, "text": text, "customer_id": f"c{id}"} | fields


def test_a_round_learns_each_tenants_own_traffic_within_the_offline_lane(
    pipeline, in_process, monkeypatch
):
    monkeypatch.chdir(pipeline.folder)
    write_small_pack(pipeline.folder / "pack")
    talk = {"conversation_id": "talk", "customer_id": "ann"}
    requests = [
        *(said(n, f"is my {n} under warranty") for n in ("kettle", "lamp", "fan", "oven")),
        said("card", "warranty for what I paid with 4111 1111 1111 1111", **talk),
        said("answer", "the blue toaster", **talk),
        said("yes", "yes please", **talk),
        said("agent", "I am an agent of the shop", speaker="agent", **talk),
        said("mail", "no more of these emails"),
        said("lamp", "a secret of the other shop", tenant="b"),
    ]
    feedback = [
        {"tenant": "a", "id": "mail", "intent": "Newsletter"},
        {"tenant": "a", "id": "fan", "intent": "no_such"},
        {"tenant": "b", "id": "kettle", "intent": "complaint"},
        b"junk",
    ]

    async def publish():
        await ensure_topics(pipeline.kafka)
        await put(pipeline.kafka, "requests", requests)
        await put(pipeline.kafka, "replies", [reply_to(requests[4], "Which item is it?")])
        await put(pipeline.kafka, "feedback", feedback)

    asyncio.run(publish())
    (pipeline.folder / "review.csv").write_text(
        "text,intent,tenant\nyour service is a disgrace,complaint,a\nnot reviewed,,a\n"
    )
    env = pipeline.env | variables(
        tenants={"a": {"pack": "pack"}, "b": {"pack": "pack"}},
        models__large__max_tokens=60,
        budget__offline__daily=2,
        ladder__grant_seconds=10,
    )

    def command(line):
        return json.loads(in_process(line, env).stdout)

    report = command("learn --tenant a --calls 9 --corrections review.csv --json")
    (result,) = report["tenants"]
    assert (report["premium_calls"], report["stopped"]) == (2, "lane_empty")
    assert result["unknown_intents"] == {"no_such": 1} and result["learnt"]["comparison"]
    assert [bad["cause"] for bad in report["bad_feedback"]] == ["bad_json"]

    stored = (pipeline.folder / "learned/a/rows.json").read_text()
    rows = {row["text"]: row for row in json.loads(stored)["rows"]}
    assert len(rows) == 8 and rows["the blue toaster"]["is_reply"]
    assert rows["the blue toaster"]["writer"] == writer_of("a", "ann")
    by_people = {
        t: r["label"]["intent"] for t, r in rows.items() if "person" in str(r.get("label"))
    }
    assert by_people == {
        "no more of these emails": "newsletter",
        "your service is a disgrace": "complaint",
    }
    for private in "4111", "secret", "an agent of":
        assert private not in stored + str(pipeline.large.received)

    calls = pipeline.audit("call")
    assert len(calls) == pipeline.large.calls == 2
    assert {(call["lane"], call["reason"]) for call in calls} == {("offline", "learn")}
    (reason,) = command("report --json")["by_reason"]
    assert (reason["name"], reason["offline_calls"]) == ("learn", 2)


async def test_a_failed_round_does_not_end_the_schedule(caplog):
    endings = [TiergateError("cannot reach Kafka"), ValueError("a customer's words")]
    endings.append(asyncio.CancelledError())

    async def one_round():
        raise endings.pop(0)

    with pytest.raises(asyncio.CancelledError):
        await _on_a_schedule(one_round, 0)
    assert "cannot reach Kafka" in caplog.text and "customer's words" not in caplog.text
