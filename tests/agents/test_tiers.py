"""Each tier and cache, through the real broker. The models are simulated."""

import json
import threading
from collections import deque
from functools import partial

import pytest

from tests.harness import eventually
from tests.provider import Behaviour
from tests.quirks import held_until


@pytest.fixture
def ask(running, tenant):
    return partial(running.ask, tenant=tenant)


def path_of(reply):
    return reply["intent"], reply["tier"], reply["source"]


@pytest.mark.parametrize(
    ("text", "words"), [("亲，運費多少？", "包郵"), ("How much is SHIPPING??", "free")]
)
def test_a_faq_pattern_is_answered_by_the_rules_in_the_customers_language(
    running, ask, text, words
):
    reply = ask(text)
    assert path_of(reply) == ("shipping_fee", "faq", "faq")
    assert words in reply["text"]
    assert running.outcome(reply["id"])["path"] == ["rules"]


def test_a_faq_that_the_classifier_finds_costs_one_hop_the_second_time(running, ask):
    first, second = (ask("which couriers can deliver a kettle") for _ in range(2))
    assert path_of(first) == path_of(second) == ("delivery_options", "faq", "faq")
    assert running.outcome(first["id"])["path"] == ["rules", "exact", "classifier"]
    assert running.outcome(second["id"])["path"] == ["rules", "exact"]


def test_an_order_question_is_one_tool_call_and_one_call_to_the_small_model(running, ask):
    reply = ask("where is my order 20270102001", customer_id="c1")
    outcome = running.outcome(reply["id"])
    assert path_of(reply) == ("track_order", "small", "small")
    assert "20270102001" in reply["text"] and "Hangzhou" in reply["text"]
    assert [use["tool"] for use in outcome["tools"]] == ["get_order"]
    assert [(call["size"], call["status"]) for call in outcome["calls"]] == [("small", "ok")]


def test_a_worker_with_both_stages_passes_nothing_through_the_lookup_topic(running, ask):
    assert "semantic" in running.outcome(ask("what is your return policy")["id"])["path"]
    assert running.log("to-dispatch").poll() and not running.log("to-lookup").poll()


def test_without_a_customer_no_personal_tool_runs(running, ask):
    reply = ask("where is my order 20270102001")
    assert "sign in" in reply["text"] and "Hangzhou" not in reply["text"]
    assert running.outcome(reply["id"])["tools"] == []


def test_a_customer_never_sees_anothers_order_or_balance(ask):
    ask("where is my order 20270102001", customer_id="c1")
    assert "can't find" in ask("where is my order 20270102001", customer_id="c2")["text"]
    balances = [ask("what's my balance?", customer_id=each) for each in ("c1", "c2")]
    assert [reply["source"] for reply in balances] == ["small", "small"]
    assert balances[0]["text"] != balances[1]["text"]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("我的订单20270102003已经拆开试穿过了，还符合退货条件吗", "large_intent"),
        ("who won the chess olympiad and what openings did they play", "unknown_intent"),
    ],
)
def test_hard_and_unknown_questions_reach_the_large_model_with_a_reason(running, ask, text, reason):
    reply = ask(text, customer_id="c1")
    outcome = running.outcome(reply["id"])
    (call,) = [each for each in running.audit("call") if each["id"] == reply["id"]]
    assert (reply["tier"], reply["source"], reply["reason"]) == ("large", "large", reason)
    assert (call["lane"], call["reason"]) == ("routed", reason)
    assert 0 < outcome["cost"] <= call["reserved"]


def test_a_complaint_outranks_its_faq_and_holds_the_conversation(running, ask):
    complaint = ask("运费多少？再乱扣钱我就投诉", conversation_id="one")
    ticket = running.first("human", complaint["id"])
    assert path_of(complaint) == ("complaint", "human", "human")
    assert (ticket["text"], ticket["held"]) == ("运费多少？再乱扣钱我就投诉", True)

    later = ask("hello?", conversation_id="one")
    assert (later["source"], later["cause"]) == ("human", "held")
    assert running.first("human", later["id"])["text"] == "hello?"
    assert ask("hello?", conversation_id="two")["source"] == "faq"


def test_a_sensitive_message_with_no_keyword_reaches_a_person(running, ask):
    reply = ask("your service is a disgrace and your staff were so rude to me")
    assert reply["source"] == "human"
    assert running.outcome(reply["id"])["path"][-1] == "classifier"


def test_a_models_answer_is_withheld_when_a_person_takes_over_meanwhile(running, tenant):
    released = threading.Event()
    running.behave(small=Behaviour(quirks=deque([held_until(released)])))
    calls = running.small.calls
    slow = running.send("where is my order", tenant=tenant, customer_id="c1", conversation_id="c")
    eventually(lambda: running.small.calls > calls)
    agents = running.send("我来帮您看看", tenant=tenant, conversation_id="c", speaker="agent")
    # The reply to the agent waits for the turn in flight, but the hold is announced at once.
    eventually(
        lambda: any(tenant.encode() in each for _, each in running.log("notices").poll() if each)
    )
    released.set()
    assert [reply["cause"] for reply in running.replies([slow, agents])] == ["held", "agent"]
    assert [call["status"] for call in running.outcome(slow)["calls"]] == ["ok"]


def test_a_repeat_is_served_from_the_exact_cache_but_never_to_another_tenant(running, ask, tenant):
    replies = [ask("what is your return policy") for _ in range(3)]
    assert [reply["source"] for reply in replies] == ["small", "exact_cache", "exact_cache"]
    assert len({running.outcome(reply["id"])["id"] for reply in replies}) == 3
    assert ask("what is your return policy", tenant=f"{tenant}-2")["source"] == "small"


def test_a_paraphrase_reuses_only_that_customers_answer_and_only_for_that_order(running, ask):
    lookups = running.shop.calls["get_order"]
    first, second = (
        ask("我的包裹到哪了", customer_id="c1"),
        ask("请问我的包裹到哪里了", customer_id="c1"),
    )
    assert (second["source"], second["text"]) == ("semantic_cache", first["text"])
    assert running.shop.calls["get_order"] == lookups + 1
    assert ask("请问我的包裹到哪里了", customer_id="c2")["source"] == "small"

    ask("订单20270102001到哪了", customer_id="c1")
    other = ask("订单20270102002到哪了", customer_id="c1")
    assert other["source"] == "small" and "20270102002" in other["text"]
    assert running.outcome(other["id"])["refused_by"]


def test_return_postage_never_gets_the_answer_about_returning(ask):
    returning, postage = ask("怎么退货"), ask("怎么退运费")
    assert (postage["intent"], postage["source"]) == ("return_shipping", "small")
    assert postage["text"] != returning["text"]


def test_a_question_that_leans_on_its_history_shares_nothing(ask):
    def about(product):
        history = [{"role": "user", "text": f"is the {product} in stock"}]
        return ask("How long is its warranty?", history=history, customer_id="c1")["source"]

    assert [about("kettle"), about("laptop"), about("kettle")] == ["small", "small", "exact_cache"]


def test_a_write_always_runs_and_makes_the_next_read_fresh(running, ask):
    before = running.shop.calls.copy()
    status = partial(ask, "where is my order 20270102002", customer_id="c1")
    assert [status()["source"], status()["source"]] == ["small", "exact_cache"]
    for _ in range(2):
        offer = ask("订单20270102002的地址改成上海市浦东新区世纪大道100号", customer_id="c1")
        assert [write["tool"] for write in offer["confirm"]] == ["change_address"]
        assert "已改为：上海市浦东新区世纪大道100号" in ask("确认", customer_id="c1")["text"]
    again = status()
    assert again["source"] == "small"
    assert running.outcome(again["id"])["tools"][0]["cached"] is False
    assert (running.shop.calls - before)["change_address"] == 2


def test_a_fragment_continues_the_turn_before_it(running, ask):
    question = "can I cancel order 20270102002?"
    offer = ask(question, customer_id="c1")
    history = [{"role": "user", "text": question}, {"role": "assistant", "text": offer["text"]}]
    done = ask("ok", customer_id="c1", history=history)
    assert path_of(done) == ("cancel_order", "small", "small")
    assert "is cancelled" in done["text"]


@pytest.mark.parametrize("text", ["好的", "20270102001", "", "👍"])
def test_a_fragment_with_no_history_gets_a_question_and_costs_nothing(running, ask, text):
    reply = ask(text)
    assert (reply["source"], reply["intent"]) == ("faq", None)
    assert "？" in reply["text"]
    assert running.outcome(reply["id"])["calls"] == []


def test_a_thousand_identical_questions_at_once_make_one_model_call(running, tenant):
    running.behave(small=Behaviour(seconds=0.5))
    calls = running.small.calls
    replies = running.replies([running.send("保修期多久", tenant=tenant) for _ in range(1000)])
    assert len({reply["text"] for reply in replies}) == 1
    assert running.small.calls == calls + 1


def test_the_audit_log_holds_no_words_and_names_customers_only_by_keyed_hash(running, ask):
    reply = ask("where is my order 20270102001", customer_id="c1", conversation_id="secret-talk")
    outcome = running.outcome(reply["id"])
    assert len(outcome["customer"]) == len(outcome["conversation"]) == 32
    for private in ("where is", "20270102001", '"c1"', "secret-talk", "Hangzhou"):
        assert private not in json.dumps(outcome)


def test_discover_groups_recent_unknown_traffic(running, ask, tenant):
    openings = ("sicilian", "french", "italian", "scandinavian", "dutch")
    texts = [f"teach me the main line of the {opening} opening in chess" for opening in openings]
    for text in (*texts, "what is your return policy"):
        ask(text)
    found = running.command("discover", "--tenant", tenant, "--min-size", "3", "--json").stdout
    assert texts[0] in found and "return policy" not in found
