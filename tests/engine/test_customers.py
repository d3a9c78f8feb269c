"""One customer cannot take the models, the credit or the staff from the others."""

from collections import Counter

import pytest

from tests.engine.chat import CANCEL, Chat
from tests.engine.rig import HARD, Rig, calls_tool, fails, policy, says
from tiergate.budget.customers import Customers
from tiergate.core.events import ReplaySample, Ticket
from tiergate.core.message import Message
from tiergate.policy.phrases import phrase
from tiergate.settings.spending import CustomerLimits

SENSITIVE = "I want to talk to a human agent"


def limited_to(calls, **changes):
    return Rig(budget={"customer": {"model_calls": {"burst": calls, "hourly": 60}}}, **changes)


def flood(rig, count, intent="return_policy", text=None):
    """One customer's messages, all at once, each in a conversation of its own."""
    asked = [
        rig.start(intent, text, customer_id="c1", conversation_id=f"c{n}") for n in range(count)
    ]
    rig.run()
    return asked


def message(at, **ids):
    ids = {"tenant": "shop"} | ids
    return Message(id="1", text="", question="", language="en", received_at=int(at * 1000), **ids)


def test_a_flood_over_many_conversations_gets_its_allowance_and_then_templates():
    rig = Rig(ladder={"replay_share": 1})
    asked = flood(rig, 260)
    assert rig.events.count("small") == 200
    assert Counter(each.reply.cause for each in asked) == {None: 200, "customer_limit": 60}
    template, notice = policy().template("return_policy", "en"), phrase(policy(), "slow_down", "en")
    assert asked[-1].reply.text == f"{template}\n{notice}"
    assert not rig.all(Ticket) and not rig.all(ReplaySample)
    assert rig.ask() == ("small", None, None)


def test_every_round_and_every_model_counts_and_the_allowance_comes_back():
    rig, me = limited_to(3), {"customer_id": "c1"}
    assert rig.ask(HARD, **me)[0] == "large"
    script = [calls_tool("get_order", '{"order_id": "1"}')] * 2
    rig.ask("track_order", small=script, text="where is order 20270102002", **me)
    assert rig.answer.cause == "customer_limit"
    assert rig.events == ["small"] * 2
    reads = len(rig.tool_calls)
    assert rig.ask("track_order", text="我的订单 20270102003 到哪了", **me)[2] == "customer_limit"
    assert rig.answer.text.endswith(phrase(policy(), "slow_down", "zh"))
    assert len(rig.tool_calls) == reads
    rig.wait(60)
    assert rig.ask(**me)[0] == "small"


def test_a_later_round_of_the_large_model_is_limited_too():
    rig = limited_to(1)
    assert rig.ask(HARD, large=[calls_tool("nothing"), says()])[2] == "customer_limit"
    assert rig.events == ["claim", "audited", "large"]


def test_a_yes_is_honoured_past_the_limit():
    chat = Chat(limited_to(1))
    assert chat.say(CANCEL).confirm
    reply = chat.say("yes")
    assert len(chat.writes) == 1 and reply.text.startswith(phrase(policy(), "done", "en"))


def test_one_customer_leaves_half_of_a_lane_to_the_others():
    rig = Rig()
    flood(rig, 100, HARD)
    assert rig.events.count("large") < 60
    assert rig.ask(HARD)[0] == "large"


def test_greetings_from_one_customer_mint_next_to_nothing():
    rig = Rig()
    flood(rig, 300, text="hi")
    assert rig.books.requests == {"escalation": 40, "routed": 40}
    assert len(rig.books.credited["routed"][0]) == 1


def test_sensitive_words_and_faults_make_few_tickets_and_neither_uses_up_the_others():
    rig = Rig()
    rig.usual["small"] = rig.usual["large"] = lambda turns: fails()
    flood(rig, 30, None)
    asked = flood(rig, 30, text=SENSITIVE)
    causes = Counter(ticket.cause == "sensitive" for ticket in rig.all(Ticket))
    assert causes == {True: 5, False: 5}
    assert asked[-1].reply.text == phrase(policy(), "already_passed_on", "en")
    assert not rig.engine.shared.holds.is_held("shop", "c29", rig.clock())


def test_a_sensitive_message_reaches_a_person_past_the_limit_on_calls():
    rig = limited_to(1)
    flood(rig, 3)
    assert rig.ask(text=SENSITIVE, customer_id="c1") == ("human", None, "sensitive")


def test_a_person_gets_all_that_a_customer_types_to_them_and_no_flood():
    chat = Chat(Rig())
    chat.say(SENSITIVE)
    for number in range(60):
        chat.say(f"and another thing {number}", after=0.01)
    assert len(chat.rig.all(Ticket)) == 1 + 40


def test_a_write_that_went_wrong_reaches_a_person_however_many_tickets_there_were():
    chat = Chat(Rig(budget={"customer": {"tickets": {"burst": 1}}}))
    chat.say(CANCEL)
    assert chat.rig.engine.runner.customers.take("fault_ticket", message(4e9, customer_id="c1"))
    chat.rig.tool = lambda call: (None, 1000)
    chat.say("yes")
    assert len(chat.rig.all(Ticket)) == 1


@pytest.mark.parametrize(
    ("messages", "seconds_apart", "calls"),
    [(720, 5, 3), (30, 0, 6)],
    ids=["an hour of brisk chat with a tool and a judge", "a long task, scripted with no pause"],
)
def test_honest_use_meets_no_limit(messages, seconds_apart, calls):
    customers = Customers(CustomerLimits())
    for number in range(messages):
        said = message(number * seconds_apart, customer_id="c1")
        assert all(customers.take(use, said) for use in ["credit", *["call"] * calls])


def test_who_counts_as_one_customer():
    customers = Customers(CustomerLimits(model_calls={"burst": 1}))
    senders = [
        {"customer_id": "x", "conversation_id": "a"},
        {"conversation_id": "x"},
        {"conversation_id": "y"},
        {"customer_id": "x", "tenant": "other"},
    ]
    assert all(customers.take("call", message(0, **ids)) for ids in [*senders, {}, {}])
    assert not any(customers.take("call", message(0, **ids)) for ids in senders)
