"""Feedback and recent traffic in real topics, as `report` shows and exports them."""

import asyncio
import csv
import io
import time

import pytest
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from rich.console import Console

from tests.analytics.records import by_small, new_deployment, outcome, publish, put, reply_to
from tiergate.analytics import exchanges
from tiergate.analytics.frames import read_feedback
from tiergate.analytics.page import report_page
from tiergate.analytics.period import ALWAYS
from tiergate.analytics.report import read_report
from tiergate.analytics.spreadsheet import export_review
from tiergate.analytics.terminal import print_report
from tiergate.core.events import Feedback, Reply
from tiergate.kafka.codecs import confluent_header, encode, schema_of
from tiergate.kafka.connection import connected
from tiergate.kafka.registry import RegistryClient
from tiergate.kafka.topics import _wait_for_leaders
from tiergate.settings import Kafka

CARD = "4111 1111 1111 1111"
MARKUP = "<b>\x1b[2J"


def said(id, text, conversation=None, **fields):
    return {"id": id, "tenant": "shop", "text": text, "conversation_id": conversation} | fields


@pytest.fixture(scope="module")
def shop(bootstrap):
    requests = [
        said("r0", "=HYPERLINK(1)", "alone"),
        said("r1", f"my card is {CARD}", "merged"),
        said("r2", "cvv 737", "merged"),
        said("r3", "get me a person", "handed"),
        said("r4", "Hello, I am Ann.", "handed", speaker="agent"),
        said("r0", "the same id again", "alone"),
        said("r0", "of another shop", "handed", tenant="other"),
        said("blank", " "),
    ]
    replies = [
        reply_to(requests[0], "-1 day", intent="shipping_fee"),
        reply_to(requests[1], "", merged_into="r2"),
        reply_to(requests[2]),
        reply_to(requests[3], source="human"),
        reply_to(requests[4], "", source="human"),
        reply_to(requests[6]),
        reply_to(requests[7]),
    ]
    feedback = [
        {"tenant": "shop", "id": "r0", "helpful": False},
        {"tenant": "shop", "id": "r0", "intent": "shipping_fee"},
        encode(Feedback("r0", "shop", helpful=True), "avro"),
        {"tenant": "shop", "id": "r2", "helpful": False, "intent": "invoice"},
        {"tenant": "shop", "id": "r2", "intent": MARKUP},
        {"tenant": "shop", "id": 7, "intent": "oos"},
        {"tenant": "other", "id": "r2", "helpful": True},
        {"id": "r2", "helpful": True},
        b"{junk",
        {"tenant": "shop", "id": "r3", "helpful": "very"},
        {"tenant": "shop", "id": "r3"},
    ]

    async def written():
        settings, now = await new_deployment(bootstrap), int(time.time() * 1000)
        audited = [outcome(0), by_small(2), by_small(7, id="7", intent=None), outcome(3)]
        # The same id again, much later.
        await publish(settings.kafka, [*audited, by_small(9, id="r0", received_at=now)])
        for topic, events in {
            "requests": requests,
            "replies": replies,
            "feedback": feedback,
        }.items():
            await put(settings.kafka, topic, events)
        return settings

    return asyncio.run(written())


@pytest.fixture(scope="module")
def report(shop):
    return asyncio.run(read_report(shop))


def counts(group):
    return group.name, group.helpful, group.unhelpful, group.confirmed, group.corrected


def test_the_latest_thumb_and_the_latest_intent_of_a_known_request_count(report):
    feedback = report.feedback
    assert counts(feedback.total) == (None, 1, 1, 2, 1)
    assert list(map(counts, feedback.by_source)) == [("small", 0, 1, 1, 1), ("faq", 1, 0, 1, 0)]
    assert [each.name for each in feedback.by_intent] == ["track_order", None, "shipping_fee"]
    assert [(c.intent, c.right_intent) for c in feedback.corrections] == [("track_order", MARKUP)]
    assert feedback.unmatched == 2


def test_bad_feedback_is_counted_and_named_in_each_form_of_the_report(report):
    bad = {each.cause: each.count for each in report.feedback.bad_records}
    assert bad == {"bad_field": 2, "bad_json": 1}
    print_report(report, [], Console(file=(screen := io.StringIO()), width=200))
    for shown in screen.getvalue(), report_page(report):
        assert "offset 9: Expected `bool | null`" in shown and "Feedback by source" in shown
        assert "3 of 4 conversations" in shown and "\x1b[2J" not in shown
    assert "<b>�" not in report_page(report)


async def test_with_a_hash_key_conversations_are_counted_from_the_audit_log(settings):
    sources = [("a", "faq"), ("a", "human"), ("a", "faq"), ("b", "small"), (None, "human")]
    records = [outcome(n, conversation=c, source=s) for n, (c, s) in enumerate(sources)]
    await publish(settings.kafka, records)
    found = (await read_report(settings)).conversations
    assert (found.count, found.share_without_a_person, found.read_from) == (2, 0.5, "audit")


async def test_a_reply_in_the_tenants_own_topic_and_confluents_framing_is_found(
    settings, monkeypatch
):
    own = f"{settings.kafka.prefix}.replies.shop.web"
    async with connected(AIOKafkaAdminClient, settings.kafka) as admin:
        await admin.create_topics([NewTopic(own, 1, 1)])
        await _wait_for_leaders(admin, [own])
    request = said("r0", "a question", reply_to=own)
    await put(settings.kafka, "requests", [request])
    await put(
        settings.kafka, "replies.shop.web", [encode(reply_to(request), "avro", confluent_header(7))]
    )
    monkeypatch.setattr(RegistryClient, "writer_schema", lambda *_: schema_of(Reply).parsed)
    kafka = Kafka(
        **settings.kafka.model_dump(exclude_unset=True), registry={"url": "http://127.0.0.1"}
    )
    (found,) = await exchanges.latest_exchanges(kafka, ALWAYS, None, 10)
    assert found.reply.text == "An answer."


async def test_a_notebook_gets_a_row_for_each_request_with_feedback(shop):
    rows = (await read_feedback(shop.kafka)).select("id", "helpful", "right_intent").rows()
    assert rows == [("r0", True, "shipping_fee"), ("r2", False, MARKUP), ("7", None, "oos")]


async def test_a_review_has_one_tenants_questions_masked_and_with_no_formula(shop, tmp_path):
    assert await export_review(shop.kafka, ALWAYS, "shop", 100, tmp_path / "review.csv") == 3
    text = (tmp_path / "review.csv").read_text("utf-8-sig")
    handed, merged, first = csv.DictReader(io.StringIO(text))
    assert handed["source"] == "human" and merged["helpful"] == "no"
    assert merged["text"].startswith("my card is") and "cvv" in merged["text"]
    assert not any(each.isdigit() for each in merged["text"])
    assert (first["text"], first["answer"]) == ("'=HYPERLINK(1)", "'-1 day")
    assert (first["routed_to"], first["intent"]) == ("shipping_fee", "")


def test_a_reading_keeps_the_latest_and_one_writers_flood_leaves_room_for_others(monkeypatch):
    monkeypatch.setattr(exchanges, "MOST_OF_A_WRITER", 3)
    latest = exchanges._Latest(5)
    for at in [*range(50, 100), *range(50)]:
        writer = "flood" if at >= 40 else str(at)
        latest.add(exchanges.Exchange(at, (0, at), "shop", "", writer, None, False, "text"))
        assert sum(map(len, latest._by_writer.values())) <= 11
    assert [each.received_at for each in latest.pruned()] == [99, 98, 97, 39, 38]
