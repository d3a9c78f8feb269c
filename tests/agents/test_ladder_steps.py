"""Each step of the ladder, through the real broker and real HTTP. The models are simulated."""

from collections import deque
from functools import partial

import pytest

from tests.harness import Pipeline, eventually
from tests.provider import Behaviour
from tests.quirks import altering, padding, refusing

SMALL_QUESTION = "what is your return policy"
LARGE_QUESTION = "which laptop would you recommend for a student who edits video"
UNKNOWN_QUESTION = "who won the chess olympiad and what openings did they play"
NOTICE = "may be incomplete"


def doing(*quirks):
    return Behaviour(quirks=deque(quirks))


@pytest.fixture(scope="module")
def ladder(bootstrap, tmp_path_factory):
    settings = {
        "ladder__small_seconds": 2,
        "ladder__deadline_seconds": 6,
        "ladder__replay_share": 1,
    }
    with Pipeline(bootstrap, tmp_path_factory.mktemp("ladder"), **settings) as deployment:
        deployment.start_worker()
        yield deployment


@pytest.fixture
def ask(ladder, tenant):
    """Asks once, after enough good calls that no earlier test's faults can open a breaker."""
    ladder.behave()
    warm_up = [(SMALL_QUESTION, LARGE_QUESTION)[n % 2] for n in range(6)]
    ladder.replies([ladder.send(text, tenant=f"{tenant}-{n}") for n, text in enumerate(warm_up)])

    def ask(text, small=None, large=None, **fields):
        ladder.behave(small, large)
        reply = ladder.ask(text, tenant=tenant, **fields)
        calls = ladder.outcome(reply["id"])["calls"]
        return reply, [f"{call['size']} {call['status']}" for call in calls]

    return ask


def how(reply):
    return reply["source"], reply["degraded"], reply["reason"], reply["cause"]


@pytest.mark.parametrize(
    ("small", "reason", "small_calls"),
    [
        (partial(Behaviour, unsure=1), "low_confidence", ["small ok"]),
        (partial(Behaviour, wrong=1), "verifier_reject", ["small ok"]),
        (partial(doing, padding(600)), "timeout_primary", ["small timeout"]),
        (partial(Behaviour, failing=1), "error_primary", ["small server_error"] * 2),
    ],
)
def test_a_doubtful_small_answer_escalates_with_its_reason(ladder, ask, small, reason, small_calls):
    reply, calls = ask(SMALL_QUESTION, small=small())
    assert how(reply) == ("large", False, reason, None)
    assert calls == [*small_calls, "large ok"]
    (audited,) = [each for each in ladder.audit("call") if each["id"] == reply["id"]]
    assert (audited["lane"], audited["reason"]) == ("escalation", reason)


def test_one_error_is_retried_and_spends_no_grant(ask):
    reply, calls = ask(SMALL_QUESTION, small=doing(refusing(503)))
    assert how(reply) == ("small", False, None, None)
    assert calls == ["small server_error", "small ok"]


def test_an_escalation_reuses_the_tool_results(ladder, ask):
    reply, _ = ask("where is my order", small=Behaviour(unsure=1), customer_id="c1")
    assert reply["source"] == "large" and "Hangzhou" in reply["text"]
    assert len(ladder.outcome(reply["id"])["tools"]) == 1


def test_a_failed_escalation_returns_the_small_answer_degraded_and_uncached(ladder, ask):
    reply, calls = ask(SMALL_QUESTION, small=Behaviour(unsure=1), large=Behaviour(failing=1))
    assert how(reply) == ("small", True, "low_confidence", "server_error")
    assert calls == ["small ok", "large server_error"]
    assert NOTICE in reply["text"]
    assert NOTICE not in ladder.first("replay", reply["id"])["answer"]
    assert ask(SMALL_QUESTION)[0]["source"] == "small"


def test_a_rejected_answer_is_never_sent_and_the_faq_stands_in(ask):
    reply, _ = ask(SMALL_QUESTION, small=Behaviour(wrong=1), large=Behaviour(failing=1))
    assert how(reply) == ("faq", True, "verifier_reject", "server_error")
    assert "73914" not in reply["text"] and "7 days" in reply["text"]


def test_a_hard_question_falls_to_the_small_model_and_never_climbs_back(ask):
    reply, calls = ask(LARGE_QUESTION, small=Behaviour(unsure=1), large=doing(padding(600)))
    assert how(reply) == ("small", True, "large_intent", "timeout")
    assert calls == ["large timeout", "small ok"]


def test_with_every_model_down_and_no_faq_a_ticket_is_made_that_holds_nothing(ladder, ask):
    down = {"small": Behaviour(failing=1), "large": Behaviour(failing=1)}
    reply, calls = ask(UNKNOWN_QUESTION, **down, conversation_id="c")
    assert how(reply) == ("human", True, "unknown_intent", "server_error")
    assert calls == ["large server_error", "small server_error", "small server_error"]
    assert ladder.first("human", reply["id"])["held"] is False
    assert ask("hello", conversation_id="c")[0]["source"] == "faq"
    assert len(ladder.about("human", reply["id"])) == len(ladder.about("replies", reply["id"])) == 1


def test_a_cut_answer_is_not_cached(ask):
    cut = partial(doing, altering(choice={"finish_reason": "length"}))
    assert how(ask(SMALL_QUESTION, cut(), cut())[0]) == (
        "large",
        True,
        "low_confidence",
        "truncated",
    )
    assert ask(SMALL_QUESTION)[0]["source"] == "small"


def test_when_the_models_fail_after_a_write_a_person_is_told_of_the_write(ladder, ask):
    ask("cancel order 20270102002", customer_id="c1")
    failing = doing(refusing(500), refusing(500))
    reply, _ = ask("yes", failing, Behaviour(failing=1), customer_id="c1")
    assert reply["source"] == "human"
    assert ladder.first("human", reply["id"])["writes"] == ["cancel_order"]
    assert reply["text"].startswith("Done: Cancel order 20270102002")


def test_fifty_escalations_share_the_one_token_and_a_restart_refills_nothing(pipeline):
    budget = {"budget__escalation__burst": 1, "budget__escalation__rate": 0}
    worker = pipeline.start_worker(**budget)
    pipeline.behave(small=Behaviour(unsure=1))
    replies = pipeline.replies([pipeline.send(SMALL_QUESTION, tenant=f"t{n}") for n in range(50)])
    assert pipeline.large.calls == 1
    assert [how(reply) for reply in replies if reply["source"] != "large"] == 49 * [
        ("small", True, "low_confidence", "lane_empty")
    ]

    assert worker.stop() == 0
    changed = pipeline.command("run", "--only", "dispatch")
    assert changed.returncode == 1 and "set budget.revision = 2" in changed.stderr
    pipeline.start_worker(budget__revision=2)
    pipeline.behave(small=Behaviour(failing=1))
    assert how(pipeline.ask(SMALL_QUESTION)) == ("faq", True, "error_primary", "lane_empty")
    assert pipeline.large.calls == 1


def test_requests_that_need_no_model_earn_the_grants_of_those_that_do(pipeline):
    pipeline.start_worker(budget__escalation__burst=3)
    pipeline.behave(small=Behaviour(unsure=1))
    # One in ten is unsure, and the lane pays for one in twenty.
    texts = [SMALL_QUESTION if n % 10 == 9 else "运费多少" for n in range(400)]
    for start in range(0, len(texts), 20):
        numbered = list(enumerate(texts))[start : start + 20]
        pipeline.replies([pipeline.send(text, 0, tenant=f"t{n}") for n, text in numbered])
    assert 0.9 * 20 <= pipeline.large.calls <= 20 + 3
    assert eventually(lambda: len(pipeline.audit("call")) == pipeline.large.calls)


def test_overload_degrades_the_queue_and_holds_back_no_faq(pipeline):
    pipeline.start_worker(models__small__max_in_flight=2, ladder__queue_seconds=3)
    pipeline.behave(small=Behaviour(seconds=1))
    crowd = [pipeline.send("where is my order", 0, customer_id=f"c{n}") for n in range(200)]
    faq = pipeline.ask("which couriers can deliver a kettle", partition=0)
    assert (faq["tier"], faq["degraded"]) == ("faq", False)
    assert {how(reply) for reply in pipeline.replies(crowd)} == {
        ("small", False, None, None),
        ("faq", True, None, "overloaded"),
    }
    order = [reply["id"] for reply in pipeline.log("replies").events()]
    assert order.index(faq["id"]) < 100 and pipeline.large.calls == 0
