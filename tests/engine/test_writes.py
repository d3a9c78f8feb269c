"""Which writes a model is offered, several on one yes, and those that fail or are refused."""

import pytest

from tests.engine.chat import CANCEL, DONE, ORDER, OTHER, THIRD, ScriptedChat, cancel
from tests.engine.rig import Rig, calls_tools, fails, policy, says
from tiergate.core.events import Turn, Write
from tiergate.core.ports import ToolResult

ALL_THREE = f"cancel {ORDER}, {OTHER} and {THIRD}"
SHIPPED = ToolResult("declined", '{"refused":{"reason":"already shipped"}}')


def test_several_writes_run_on_one_yes_each_with_its_own_key():
    chat = ScriptedChat()
    assert len(chat.turn(ALL_THREE, calls_tools(cancel(), cancel(OTHER), cancel())).confirm) == 2
    assert chat.turn("yes", says("I've cancelled both.")).text == "I've cancelled both."
    assert chat.writes == [cancel(), cancel(OTHER)]
    assert len({call.idempotency_key for call in chat.rig.tool_calls} - {None}) == 2


def test_one_wrong_write_holds_back_the_others():
    chat = ScriptedChat()
    assert not chat.turn(CANCEL, calls_tools(cancel(), cancel(OTHER))).confirm
    assert "another write was wrong" in chat.told[0] and "nobody gave" in chat.told[1]


@pytest.mark.parametrize(
    ("status", "fate"), [("timeout", "Not known whether"), ("forbidden", "Not done:")]
)
def test_a_fault_stops_the_rest_and_each_writes_fate_is_told(status, fate):
    chat = ScriptedChat()
    chat.results["cancel_order", OTHER] = ToolResult(status)
    chat.turn(ALL_THREE, calls_tools(cancel(), cancel(OTHER), cancel(THIRD)))
    first, second, third, _ = chat.say("yes").text.splitlines()
    assert first.startswith(f"Done: Cancel order {ORDER}")
    assert second.startswith(fate) and OTHER in second
    assert third.startswith(f"Not done: Cancel order {THIRD}")
    assert (len(chat.writes), len(chat.tickets)) == (2, 1)


@pytest.mark.parametrize(
    ("words", "is_sent"),
    [
        (f"I've cancelled {OTHER}, but {ORDER} has already shipped.", True),
        ("I've cancelled both orders.", False),
        (f"I have cancelled {ORDER} and {OTHER}.", False),
        ("All done!", False),
        ("两个订单都已为您取消。", False),
    ],
)
def test_a_refusal_stops_no_other_write_and_cannot_be_passed_off_as_done(words, is_sent):
    chat = ScriptedChat()
    chat.results["cancel_order", ORDER] = SHIPPED
    chat.turn(ALL_THREE, calls_tools(cancel(), cancel(OTHER)))
    reply = chat.turn("yes", says(words))
    assert reply.text.startswith(f"Not done: Cancel order {ORDER}")
    assert f"\nDone: Cancel order {OTHER}" in reply.text and "already shipped" in reply.text
    assert (words in reply.text, reply.degraded, chat.tickets) == (is_sent, False, [])


def test_a_no_in_the_body_of_a_success_is_no_success():
    chat = ScriptedChat()
    chat.results["cancel_order"] = ToolResult("ok", '{"done":false}')
    chat.turn(CANCEL, calls_tools(cancel()))
    assert chat.turn("yes", says("It is cancelled.")).text.startswith("Not done:")


def test_after_a_refusal_the_model_explains_and_offers_another_write():
    chat, move = ScriptedChat(), ("change_address", {"order_id": ORDER, "address": "1 Elm Road"})
    chat.results["cancel_order"] = SHIPPED
    chat.turn(CANCEL, calls_tools(cancel()))
    reply = chat.turn("yes", calls_tools(move, text="It has left, but I can redirect it."))
    assert "already shipped" in chat.prompt
    assert "\nIt has left, but I can redirect it.\nSend order" in reply.text
    assert (reply.confirm, chat.writes) == ([Write(*move)], [cancel()])
    chat.say("yes")
    assert chat.writes == [cancel(), move]


def test_refusals_open_no_breaker_and_make_no_ticket_even_with_the_models_down():
    rig = Rig(tools={"cancel_order": {"confirm": False}})
    rig.tool = lambda call: (SHIPPED if call.idempotency_key else DONE, 0)
    for _ in range(12):
        rig.ask("cancel_order", [calls_tools(cancel())], text=CANCEL)
    assert not rig.engine.ladder.toolboxes.admissions["cancel_order"].breaker.is_open
    rig.ask("cancel_order", [calls_tools(cancel()), fails(), fails()], [fails()], text=CANCEL)
    assert "(already shipped)" in rig.answer.text and rig.answer.source == "faq"


def test_a_claim_with_no_write_is_sent_by_neither_model_whatever_the_signals():
    rig, lie = Rig(confidence={"signals": ["logprobs"]}), [says("I have cancelled it.")]
    assert rig.ask("cancel_order", lie, lie) == ("faq", "verifier_reject", "false_claim")
    assert "I have cancelled" not in rig.answer.text


def test_a_write_of_an_earlier_turn_bears_out_a_claim_about_that_order_alone():
    chat = ScriptedChat()
    chat.turn(CANCEL, calls_tools(cancel()))
    chat.say("yes")
    assert chat.turn("is it done?", says("Yes, I've cancelled it.")).source == "small"
    assert chat.turn(f"cancel {OTHER} too", says("I've cancelled it.")).source == "large"


@pytest.mark.parametrize("text", ["yes, and also when do refunds come?", "好的，另外退款多久到账"])
def test_a_yes_with_a_further_question_runs_nothing_and_keeps_the_offer(text):
    chat = ScriptedChat()
    offer = chat.turn(CANCEL, calls_tools(cancel()))
    reply = chat.turn(text, says("Soon."))
    assert "have NOT been made" in chat.prompt
    assert (reply.text, reply.confirm, chat.writes) == (f"Soon.\n{offer.text}", offer.confirm, [])
    chat.say("yes")
    assert chat.writes == [cancel()]


def test_a_yes_with_a_further_write_is_offered_both_and_a_yes_but_only_the_new_one():
    for text, orders in [("yes and also", [ORDER, OTHER]), ("yes but rather", [OTHER])]:
        chat = ScriptedChat()
        chat.turn(CANCEL, calls_tools(cancel()))
        reply = chat.turn(f"{text} cancel {OTHER}", calls_tools(cancel(OTHER)))
        assert reply.confirm == [Write(*cancel(each)) for each in orders]


def test_an_offer_from_the_small_model_stands_when_the_large_one_is_denied():
    chat = ScriptedChat(None, settings={"budget": {"calls_per_minute": 0}})
    assert chat.turn(CANCEL, calls_tools(cancel())).degraded
    chat.say("yes")
    assert chat.writes == [cancel()]


@pytest.mark.parametrize(
    ("intent", "text", "reaches"),
    [
        ("track_order", f"where is order {ORDER}", False),
        ("return_policy", "what is your return policy", False),
        ("track_order", f"where is {ORDER}? if it is late, cancel it", True),
        ("track_order", "还没发货的话就取消吧", True),
        ("change_address", "forget the address", True),
        (None, "hmm, about that thing", True),
    ],
)
def test_a_plain_question_gets_its_own_tools_and_any_other_message_all(intent, text, reaches):
    chat = ScriptedChat(intent)
    chat.say(text)
    own = policy().intent(intent).tools if intent else []
    assert "cancel_order" in chat.rig.offered if reaches else chat.rig.offered == own


def test_a_write_that_needs_no_yes_is_offered_to_its_own_intent_alone():
    chat = ScriptedChat("change_address", settings={"tools": {"cancel_order": {"confirm": False}}})
    chat.turn(CANCEL, calls_tools(cancel()))
    assert (chat.writes, "not available" in chat.told[0]) == ([], True)


def test_no_cached_answer_stands_in_for_a_write_that_another_intent_reached():
    chat = ScriptedChat("track_order")
    offer = chat.turn(CANCEL, calls_tools(cancel()))
    history = [Turn("user", CANCEL), Turn("assistant", offer.text)]
    chat.say("yes", history=history, conversation_id="another")
    chat.say("yes")
    assert chat.writes == [cancel()]
