"""Guests who sign in through a tool."""

import pytest

from tests.engine.chat import CANCEL, ScriptedChat, cancel
from tests.engine.rig import Rig, calls_tools, policy, says
from tiergate.core.message import Route
from tiergate.core.ports import ToolResult

WHO = {"description": "Who?", "kind": "read", "signs_in": True, "parameters": {"email": {}}}


def guest(**ids):
    chat = ScriptedChat("track_order", {"who": WHO}, **{"customer_id": None} | ids)
    chat.results["who"] = ToolResult("not_found", '{"error":"not found"}')
    chat.results["who", "ann"] = ToolResult("ok", '"c1"')
    chat.results["who", "bob"] = ToolResult("ok", '{"customer_id":"c2"}')
    return chat


def who(*emails):
    return calls_tools(*(("who", {"email": each}) for each in emails))


def test_a_tool_signs_a_guest_in_for_that_conversation_alone():
    chat = guest()
    chat.say("where is my order")
    assert chat.rig.offered == ["find_product", "who"] and "not signed in" in chat.prompt
    assert chat.turn(f"ann. {CANCEL}", who("ann"), calls_tools(cancel())).confirm
    assert "not signed in" not in chat.prompt
    chat.say("yes")
    assert (chat.writes, chat.rig.tool_calls[-1].customer_id) == ([cancel()], "c1")
    chat.turn("where is my order", who("ann"), conversation_id="another")
    assert "get_order" not in {call.tool for call in chat.rig.tool_calls}
    assert [call.tool for call in chat.rig.tool_calls].count("who") == 2


@pytest.mark.parametrize(("customer_id", "writes"), [("c1", [cancel()]), ("c2", [])])
def test_a_yes_counts_if_the_front_end_has_begun_to_name_that_very_guest(customer_id, writes):
    chat = guest()
    assert chat.turn(f"ann. {CANCEL}", who("ann"), calls_tools(cancel())).confirm
    chat.say("yes", customer_id=customer_id)
    assert chat.writes == writes
    chat.say("and now?", customer_id=customer_id)
    assert (CANCEL in str(chat.rig.shown[-1])) == bool(writes)


@pytest.mark.parametrize("customer_id", [None, "c1"])
def test_no_tool_gives_a_conversation_a_second_identity(customer_id):
    chat = guest(customer_id=customer_id)
    chat.intent = "cancel_order"
    chat.turn("I am ann, and bob", who("ann", "bob", "eve"))
    assert chat.told[1] == chat.told[2] and "c2" not in chat.told[1]
    chat.say("where is my order", after=60)
    assert chat.rig.tool_calls[-1].customer_id == "c1"


@pytest.mark.parametrize(("customer_id", "goes_on"), [("c1", True), ("c2", False)])
def test_another_customer_id_starts_afresh_and_signing_out_leaves_a_guest(customer_id, goes_on):
    chat = guest()
    chat.turn("I am ann", who("ann"))
    chat.say("where is my order", customer_id=customer_id)
    assert (("user", "I am ann") in chat.last_shown) == goes_on
    assert chat.rig.tool_calls[-1].customer_id == customer_id
    chat.say("where is my order")
    assert "get_order" not in chat.rig.offered


def test_failed_sign_ins_are_counted_within_a_round_and_across_turns():
    chat = guest()
    chat.turn("try these", who("a", "b", "c"))
    last_try = chat.turn("and these", who("d", "e", "ann"))
    assert len(chat.rig.tool_calls) == 5
    assert last_try.text.endswith(policy().messages.sign_in["en"])
    chat.say("I am ann")
    assert "who" not in chat.rig.offered


def test_a_guest_gets_the_intents_answer_only_as_an_opener_and_is_asked_once_to_sign_in():
    chat = ScriptedChat("track_order", customer_id=None)
    general, request = policy().template("track_order", "en"), policy().messages.sign_in["en"]
    assert chat.say("where is my order").text == f"{general}\n{request}" and not chat.rig.shown
    assert chat.turn("ok, I will try that", says("Good luck.")).text == "Good luck."
    assert general in chat.prompt and "neither see nor change" in chat.prompt
    assert not chat.rig.tool_calls


@pytest.mark.parametrize(
    "route",
    [
        Route("large", "faulty_item", guess="faulty_item", confidence=0.6),
        Route("large", "faulty_item", guess="thanks", confidence=0.99),
        Route("large", "faulty_item", guess="faulty_item", confidence=0.99, also=("invoice",)),
    ],
)
def test_a_guest_gets_no_template_for_an_intent_that_is_in_doubt(route):
    rig = Rig(find_routes=lambda _, asked: [route] * len(asked))
    # The second guest shows that no cache has kept the first one's answer.
    for _ in range(2):
        source, *_ = rig.ask(text="the box is gone", customer_id=None, small=[says("Fine.")])
        assert source == "small"
        assert rig.answer.text == f"Fine.\n{policy().messages.sign_in['en']}"


def test_a_ticket_names_the_guest_who_signed_in():
    chat = guest()
    chat.turn("I am ann", who("ann"), says("[HANDOFF]"))
    assert chat.tickets[0].customer_id == "c1"
