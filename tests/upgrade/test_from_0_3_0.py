"""Today's code takes over all that release 0.3.0 left behind. record.py made the samples."""

import asyncio
import time

import pytest
from confluent_kafka import TopicPartition
from msgspec import json, msgpack

from tests.compatibility import as_far_as
from tests.harness import eventually
from tests.upgrade import traffic
from tests.upgrade.deployment import (
    OWN_REPLIES,
    SAMPLES,
    Saved,
    TimeShift,
    UpgradedPipeline,
    month_start,
)
from tiergate.analytics.frames import read_windows

WAITING = [
    request for topic in traffic.WAITING_IN for request in traffic.waiting_in(topic).values()
]


@pytest.fixture(scope="module")
def restored(bootstrap, tmp_path_factory):
    """What 0.3.0 stored, and what today's commands make of it before any worker starts."""
    saved = json.decode((SAMPLES / "topics.json").read_bytes(), type=Saved)
    postdate_the_operators_invalidation(saved)
    shift = TimeShift(saved.at)
    with UpgradedPipeline(bootstrap, tmp_path_factory.mktemp("upgrade")) as shop:
        shop.restore_files(SAMPLES)
        shop.restore(saved, shift)
        drop_what_the_snapshot_covers(shop, saved)
        shop.then = json.decode(shift.in_json((SAMPLES / "printed.json").read_bytes()))
        shop.now = {
            "budget": shop.report_of("budget"),
            "report": shop.report_of("report", "--since", "1d"),
            "explain": shop.report_of("explain", "escalated"),
            "windows": asyncio.run(read_windows(shop.kafka)),
        }
        shop.month_has_ended = month_start(time.time()) != shift.month
        yield shop


@pytest.fixture(scope="module")
def upgraded(restored):
    """The same deployment with today's worker, and its replies to the requests that waited."""
    restored.worker = restored.start_worker()
    restored.answered = restored.wait_for_replies([request["id"] for request in WAITING])
    return restored


def postdate_the_operators_invalidation(saved):
    """An invalidation shows only in the answers that it ends, and 0.3.0's are not served anyway.
    Dated an hour later, it ends those that today's worker makes."""
    (notices,) = saved.topics["notices"].partitions
    for number, (key, value) in enumerate(notices):
        if (notice := json.decode(value)).get("intent"):
            notices[number] = key, json.encode(notice | {"at": notice["at"] + 3600})


def drop_what_the_snapshot_covers(shop, saved):
    """As retention would. The spend until then is known from the snapshot alone."""
    _, last_part = saved.topics["ledger-snapshots"].partitions[0][-1]
    offset = msgpack.decode(msgpack.decode(last_part)[-1])["offset"]
    assert 0 < offset < len(saved.topics["ledger"].partitions[0])
    for done in shop.admin.delete_records(
        [TopicPartition(shop.topic("ledger"), 0, offset)]
    ).values():
        done.result()


def test_the_ledger_keeps_its_grants_and_the_months_spend(restored):
    then, now = restored.then["budget"], restored.now["budget"]
    for lane in ("escalation", "routed"):
        assert now["lanes"][lane]["grants"] == then["lanes"][lane]["grants"] > 0
        assert now["lanes"][lane]["requests"] == then["lanes"][lane]["requests"] > 0
    spent, month = then["ceilings"]["money_per_month"]["used"], now["ceilings"]["money_per_month"]
    assert spent > 0 and month["limit"] == 2000
    assert month["used"] == spent or restored.month_has_ended


@pytest.mark.parametrize(
    "part", ["total", "models", "caches", "latency", "by_intent", "by_reason", "unreadable_records"]
)
def test_the_report_has_the_figures_that_it_had(restored, part):
    then = restored.then["report"][part]
    assert as_far_as(then, restored.now["report"][part]) == then


def test_explain_finds_an_escalation_and_its_grant(restored):
    (then,), (now,) = restored.then["explain"], restored.now["explain"]
    assert then["premium_calls"] and now["timeline"]
    for part in ("outcome", "premium_calls"):
        assert as_far_as(then[part], now[part]) == then[part]


def test_the_windowed_tables_keep_their_counts_and_go_on_from_them(upgraded):
    total = upgraded.then["report"]["total"]
    for column in ("requests", "escalation_calls", "routed_calls"):
        assert upgraded.now["windows"][column].sum() == total[column] > 0

    def counted():
        return asyncio.run(read_windows(upgraded.kafka))["requests"].sum()

    # Outcomes gather before they are sent, so the last may come after their replies.
    least = total["requests"] + len(WAITING)
    eventually(lambda: counted() == len(upgraded.audit("outcome")) >= least)


@pytest.mark.parametrize("topic", traffic.WAITING_IN)
def test_every_waiting_job_is_answered_at_its_return_address(upgraded, topic):
    for kind, request in traffic.waiting_in(topic).items():
        reply, reply_topic, is_avro = upgraded.answered[request["id"]]
        assert reply_topic == (OWN_REPLIES if kind == "reply_to" else "replies")
        assert is_avro == (kind == "avro")
        assert reply.text and not reply.degraded and reply.conversation_id == request["id"]
        intent = {"large": "product_advice", "write": "cancel_order"}.get(kind, "track_order")
        assert reply.intent == intent
        assert kind == "write" or reply.source == ("large" if kind == "large" else "small")
    assert not upgraded.log("dead").poll()


def test_the_model_is_shown_each_jobs_history(upgraded):
    shown = [body for body in upgraded.small.received if traffic.EARLIER_TURN in str(body)]
    assert len(shown) == len(traffic.WAITING_IN)


def test_nothing_that_was_answered_is_answered_again(upgraded):
    assert len(upgraded.about("replies", "escalated")) == 1


def test_a_hold_still_holds_and_a_release_still_frees(upgraded):
    assert upgraded.ask("运费多少", conversation_id="held")["cause"] == "held"
    assert upgraded.ask("运费多少", conversation_id="released")["source"] == "faq"
    assert "unreadable" not in upgraded.worker.output()


def test_an_answer_shared_by_the_old_rule_is_made_afresh(upgraded):
    sources = [upgraded.ask(traffic.SHARED_QUESTION)["source"] for _ in range(2)]
    assert sources == ["small", "exact_cache"]


def test_an_invalidation_still_ends_its_intents_answers(upgraded):
    replies = [upgraded.ask("how long is the warranty") for _ in range(2)]
    assert [(each["intent"], each["source"]) for each in replies] == [("warranty", "small")] * 2


def test_the_classifier_file_routes_what_it_alone_was_taught(upgraded):
    assert upgraded.ask(traffic.TAUGHT_BY_THE_FILE_ALONE[0])["intent"] == "warranty"
