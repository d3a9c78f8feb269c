"""Memory, order (P8), bursts, repeats, and people in a conversation."""

import pytest
from msgspec import msgpack

from tests.engine.chat import Chat
from tests.engine.rig import Rig, fails, says
from tiergate.core.arrivals import SHOWN
from tiergate.core.events import DeadLetter, Ticket, Turn
from tiergate.engine import converse
from tiergate.ladder.prompt import FROM_A_PERSON


@pytest.fixture
def chat():
    return Chat(Rig(), "return_policy")


def test_a_turn_sees_those_before_it_and_no_other_conversations(chat):
    chat.say("can shoes go back?")
    chat.say("can hats go back?", conversation_id="another")
    chat.say("even worn ones?")
    assert chat.last_shown == [
        ("user", "can shoes go back?"),
        ("assistant", "About: can shoes go back"),
        ("user", "even worn ones?"),
    ]


def test_the_router_is_told_the_topic_and_a_courtesy_does_not_change_it(chat):
    chat.say("can shoes go back?")
    chat.say("thanks")
    chat.say("even worn ones?")
    assert [message.topic for message in chat.rig.routed] == [None, "return_policy"]


@pytest.mark.parametrize(
    ("first", "second", "remembered"),
    [({"customer_id": None}, {}, True), ({}, {"customer_id": "c2"}, False)]
    + [({}, other, False) for other in ({"customer_id": None}, {"tenant": "other"})]
    + [({}, {"after": 86_401}, False), ({}, {"after": 86_000}, True)],
)
def test_memory_belongs_to_one_customer_for_a_day(chat, first, second, remembered):
    chat.say("can my secret shoes go back?", **first)
    chat.say("even worn ones?", **second)
    assert ("secret" in str(chat.last_shown)) == remembered


def test_a_requests_own_history_is_believed(chat):
    chat.say("can shoes go back?")
    chat.say("even worn ones?", history=[Turn("user", "hats?"), Turn("assistant", "Yes.")])
    assert [text for _, text in chat.last_shown] == ["hats?", "Yes.", "even worn ones?"]


def test_memory_and_prompts_are_bounded_and_old_turns_give_way(chat):
    for number in range(60):
        chat.say(f"question {number} " + "about shoes " * (500 if number % 7 else 1))
    *earlier, _ = chat.last_shown
    assert 0 < sum(len(text) for _, text in earlier) <= SHOWN.characters
    assert "question 58" in earlier[-1][1]
    (stored,) = chat.rig.pipeline.conversations.values()
    assert len(msgpack.encode(stored)) < 40_000


def test_five_quick_messages_get_the_first_answered_and_the_rest_together(chat):
    sent = [chat.send(f"part {number}", number / 100) for number in range(5)]
    chat.rig.run()
    assert [reply.id for reply in chat.rig.replies] == [each.request.id for each in sent]
    assert [(each.reply.text, each.reply.merged_into) for each in sent] == [
        ("About: part 0", None),
        *[("", sent[-1].request.id)] * 3,
        ("About: part 1\npart 2\npart 3\npart 4", None),
    ]
    assert [each.outcome.path[0] for each in sent[1:4]] == ["merged"] * 3
    assert sent[0].took < 0.2


def test_a_template_waits_for_a_slow_answer_before_it_but_holds_up_nobody_else(chat):
    chat.rig.scripts["small"].append(says(seconds=4))
    slow, thanks = chat.send("can shoes go back?"), chat.send("thanks", 0.1)
    other = chat.send("thanks", 0.2, conversation_id="another")
    chat.rig.run()
    assert chat.rig.replies == [other.reply, slow.reply, thanks.reply]
    assert other.took == 0


@pytest.mark.parametrize("after", [0, 0.05, 60])
def test_the_same_id_twice_gets_the_same_reply_twice_from_one_model_call(chat, after):
    asked = chat.send("can shoes go back?", id="a")
    chat.send("can shoes go back?", after, id="a")
    chat.rig.run()
    assert asked.replies == [asked.reply] * 2
    assert chat.rig.events == ["small"]
    chat.say("even worn ones?")
    assert len(chat.last_shown) == 3


def test_an_id_that_another_customer_used_gets_no_stored_reply(chat):
    chat.say("where are my secret shoes?", id="a")
    assert "secret" not in chat.say("can hats go back?", id="a", customer_id="c2").text


def test_a_flood_is_answered_without_waiting_for_the_turn_in_flight(chat):
    chat.rig.scripts["small"].append(says(seconds=4))
    sent = [chat.send(f"part {number}", number / 1000) for number in range(200)]
    chat.rig.run()
    assert all(len(each.replies) == 1 for each in sent)
    assert len(chat.rig.shown) < 10


def test_a_held_conversation_is_acknowledged_once_and_then_the_bot_says_nothing(chat):
    assert chat.say("talk to a person").cause == "sensitive"
    replies = [chat.say(text) for text in ("hello?", "thanks", "can shoes go back?")]
    assert [(bool(each.text), each.cause) for each in replies] == [(True, "held")] + [
        (False, "held")
    ] * 2
    assert len(chat.rig.all(Ticket)) == 4
    assert chat.rig.events == []


def test_an_agents_message_takes_the_hold_and_later_reaches_models_as_a_persons(chat):
    assert chat.say("I'll look into the shoes.", speaker="agent").text == ""
    assert (chat.say("yes").text, chat.rig.events) == ("", [])
    chat.say("can shoes go back?", after=chat.rig.settings.ladder.hold_seconds + 1)
    assert chat.last_shown[0] == ("assistant", f"{FROM_A_PERSON} I'll look into the shoes.")


def test_an_agents_message_stops_an_answer_that_is_in_flight(chat):
    chat.rig.scripts["small"].append(says("The bot's words.", seconds=3))
    asked = chat.send("can shoes go back?")
    chat.send("Let me help.", 1, speaker="agent")
    chat.rig.run()
    assert asked.reply.cause == "held"


def test_after_an_outage_ticket_an_agent_in_the_history_has_the_conversation():
    chat = Chat(Rig(), None)
    chat.rig.scripts["large"].extend([fails()] * 3)
    chat.rig.scripts["small"].extend([fails()] * 3)
    assert chat.say("something odd").source == "human"
    history = [Turn("user", "something odd"), Turn("agent", "Shall I cancel it?")]
    assert chat.say("yes", history=history).cause == "held"


def test_an_agents_own_message_in_the_history_takes_no_new_hold(chat):
    chat.say("Mei here.\n", speaker="agent")
    history, later = [Turn("agent", "Mei here.")], chat.rig.settings.ladder.hold_seconds + 1
    assert chat.say("can shoes go back?", after=later, history=history).source == "small"


@pytest.mark.parametrize(
    "words",
    [
        "[HANDOFF]",
        "I am transferring you to a person.",
        "Sorry about that. I've escalated this to our support team.",
        "Let me connect you with a human agent.",
        "好的，正在为您转接人工客服。",
    ],
)
def test_a_model_that_says_it_hands_off_does(chat, words):
    chat.rig.scripts["small"].append(says(words))
    reply = chat.say("can shoes go back?")
    assert (reply.source, reply.cause) == ("human", "sensitive")
    assert [ticket.held for ticket in chat.rig.all(Ticket)] == [True]
    assert chat.say("hello?").cause == "held"


@pytest.mark.parametrize(
    "words",
    [
        "Would you like me to transfer you to a person?",
        "I can't connect you to an agent at night.",
        "We transfer the refund to your bank.",
        "如需转接人工客服，请回复“转人工”。",
    ],
)
def test_a_model_that_only_speaks_of_handing_off_does_not(chat, words):
    chat.rig.scripts["small"].append(says(words))
    assert chat.say("can shoes go back?").text == words


def test_a_bug_in_reading_memory_sends_the_turn_to_a_person_and_the_next_goes_on(chat, monkeypatch):
    chat.say("can shoes go back?")
    with monkeypatch.context() as patch:
        patch.setattr(converse, "in_conversation", lambda *_: 1 / 0)
        assert chat.say("even worn ones?").cause == "internal_error"
    assert chat.say("and hats?").source == "small"


def test_messages_of_a_tenant_that_is_removed_meanwhile_get_errors(chat):
    chat.rig.scripts["small"].append(says(seconds=3))
    sent = [chat.send(f"part {number}", number / 10) for number in range(3)]
    chat.rig.loop.call_later(1, setattr, chat.rig.engine.runner, "catalogue", {})
    chat.rig.run()
    assert [each.reply.source for each in sent] == ["small", "error", "error"]
    assert len(chat.rig.all(DeadLetter)) == 2
