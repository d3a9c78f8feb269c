"""P7: a yes counts only for the confirmation that it answers, and runs what the customer read."""

import html
import re

import pytest
from markdown_it import MarkdownIt

from tests.engine.chat import CANCEL, ORDER, OTHER, SWAP, Chat, ScriptedChat, cancel
from tests.engine.rig import Rig, calls_tools
from tiergate.core.events import Turn

CANCELLED = [cancel()]
NO_ARGUMENT_WRITE = {"description": "Close the account.", "kind": "write"}


def build_history(*texts):
    return [Turn(("user", "assistant")[index % 2], text) for index, text in enumerate(texts)]


def change_address(address):
    return "change_address", {"order_id": ORDER, "address": address}


@pytest.fixture
def chat():
    return Chat(Rig())


def test_yes_to_earlier_confirmation_with_same_argument_values_runs_nothing():
    chat = ScriptedChat("change_address")
    request = f"send {ORDER} to 1 Mill Road"
    first = chat.turn(request, calls_tools(change_address("1 Mill Road")))
    history = build_history(request, first.text)
    chat.intent = "cancel_order"
    assert chat.turn("cancel it instead", calls_tools(cancel()), history=history).confirm
    chat.turn("yes", history=history)
    assert chat.writes == []


@pytest.mark.parametrize("conversation_id", ["chat", None])
@pytest.mark.parametrize("write", [cancel(), ("close_account", {})], ids=["order", "no_arguments"])
def test_yes_to_question_in_second_tab_runs_nothing(conversation_id, write):
    tools = {"close_account": NO_ARGUMENT_WRITE}
    chat = ScriptedChat(new_tools=tools, conversation_id=conversation_id)
    confirmation = chat.turn(CANCEL, calls_tools(write))
    question = f"Order {ORDER} is being packed. Shall I explain the delivery options?"
    chat.turn("yes please", history=build_history("where is it?", question))
    assert chat.writes == []
    chat.turn("yes", history=build_history(CANCEL, confirmation.text))
    assert chat.writes == [write]


def test_no_in_second_tab_does_not_decline_the_confirmation():
    chat = ScriptedChat()
    confirmation = chat.turn(CANCEL, calls_tools(cancel()))
    reply = chat.turn("no", history=build_history("hello", "Do you want a coupon?"))
    assert reply.text == "Sure."
    chat.turn("yes", confirmation_id=confirmation.confirmation_id)
    assert chat.writes == CANCELLED


def test_yes_by_memory_needs_confirmation_to_be_latest_reply():
    chat = ScriptedChat()
    chat.turn(CANCEL, calls_tools(cancel()))
    chat.turn("when is it sent?", history=build_history("hello", "Hello!"))
    chat.turn("yes")
    assert chat.writes == []


def test_yes_by_memory_after_resent_earlier_reply_runs_nothing():
    chat = ScriptedChat()
    chat.turn(f"cancel {OTHER}", calls_tools(cancel(OTHER)), id="first")
    chat.turn(CANCEL, calls_tools(cancel()))
    assert OTHER in chat.turn(f"cancel {OTHER}", id="first").text
    chat.turn("yes")
    assert chat.writes == []


@pytest.mark.parametrize(
    "fields",
    [
        {"history_is_complete": True},
        {"history": [Turn("user", CANCEL)]},
        {"confirmation_id": "0" * 32},
    ],
    ids=["empty_history", "history_without_reply", "other_id"],
)
def test_yes_that_does_not_identify_the_confirmation_runs_nothing(chat, fields):
    chat.say(CANCEL)
    chat.say("yes", **fields)
    assert chat.writes == []


def test_yes_to_confirmation_that_ends_with_pending_one_runs_nothing():
    chat = ScriptedChat()
    both = chat.turn(f"cancel {OTHER} and {ORDER}", calls_tools(cancel(OTHER), cancel()))
    single = chat.turn(CANCEL, calls_tools(cancel()))
    assert both.text.endswith(single.text)
    chat.turn("yes", history=build_history("cancel both", both.text))
    assert chat.writes == []


def test_history_may_change_white_space_and_include_the_yes_itself(chat):
    confirmation = chat.say(CANCEL).text.replace("\n", "  \r\n")
    chat.say("yes", history=build_history(CANCEL, confirmation, "yes"))
    assert chat.writes == CANCELLED


def test_confirmation_id_replaces_the_text_as_evidence(chat):
    confirmation = chat.say(CANCEL)
    history = build_history(CANCEL, "<p>a widget with two buttons</p>")
    reply = chat.say("yes", history=history, confirmation_id=confirmation.confirmation_id)
    assert (chat.writes, reply.confirmation_id) == (CANCELLED, None)


def test_repeated_edits_of_a_yes_run_the_write_once(chat):
    chat.say(CANCEL)
    history = build_history(CANCEL, chat.say(CANCEL).text)
    replies = [chat.say(text, history=history) for text in ("yes", "yes please", "ok", "sure")]
    assert chat.writes == CANCELLED
    assert replies[-1].text.startswith("You have confirmed the same before")
    chat.say("yes", history=build_history(CANCEL, replies[-1].text))
    assert chat.writes == CANCELLED * 2


def test_retried_yes_without_id_does_not_confirm_the_second_write():
    chat = ScriptedChat(may_be_retry=True)
    chat.turn(f"cancel {ORDER} and then {OTHER}", calls_tools(cancel()))
    second = chat.turn("yes", calls_tools(cancel(OTHER)))
    assert '"confirm"' in second.text
    for _ in range(3):
        retried = chat.turn("yes", after=11)
        assert (retried.text, retried.confirm) == (second.text, second.confirm)
    assert chat.writes == CANCELLED
    chat.turn("confirm")
    assert chat.writes == [cancel(), cancel(OTHER)]


@pytest.mark.parametrize("evidence", ["id", "history", "confirmation_id"])
def test_identified_second_yes_confirms_the_second_write(evidence):
    chat = ScriptedChat(may_be_retry=evidence != "id")
    chat.turn(f"cancel {ORDER} and then {OTHER}", calls_tools(cancel()))
    second = chat.turn("yes", calls_tools(cancel(OTHER)))
    fields = {
        "id": {},
        "history": {"history": build_history("yes", second.text)},
        "confirmation_id": {"confirmation_id": second.confirmation_id},
    }
    chat.turn("yes", **fields[evidence])
    assert chat.writes == [cancel(), cancel(OTHER)]


@pytest.mark.parametrize("confirmed_context", [{"store": "eu"}, {}])
@pytest.mark.parametrize("yes_is_stale_first", [False, True])
def test_write_carries_the_confirmed_context(chat, confirmed_context, yes_is_stale_first):
    chat.say(CANCEL, context=confirmed_context)
    if yes_is_stale_first:
        assert chat.say("yes", after=7200, context={"store": "us"}).confirm
    chat.say("yes", context={"store": "us"})
    contexts = [call.context for call in chat.rig.tool_calls if call.idempotency_key]
    assert contexts == [confirmed_context]


def test_yes_never_runs_with_another_tabs_context(chat):
    first = chat.say(CANCEL, context={"store": "eu"})
    chat.say(CANCEL, context={"store": "us"})
    again = chat.say("sure", context={"store": "eu"}, history=build_history(CANCEL, first.text))
    assert chat.writes == []
    chat.say("yes", context={"store": "eu"}, history=build_history("sure", again.text))
    assert [c.context for c in chat.rig.tool_calls if c.idempotency_key] == [{"store": "eu"}]


@pytest.mark.parametrize("address", ["Locker [card number]", "Flat [Security Code], Leeds"])
def test_write_with_a_masked_value_is_not_offered(address):
    chat = ScriptedChat("change_address")
    assert chat.turn(f"move {ORDER}", calls_tools(change_address(address))).confirm == []
    assert "was masked" in chat.told[0]


def render_visible_text(markdown):
    rendered = MarkdownIt("commonmark").enable("strikethrough").render(markdown)
    return html.unescape(re.sub(r"(?s)<!--.*?-->|<[^>]*>", "", rendered))


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("1 Mill Road\b\b\b\b9 Elm Way", "1 Mill Road9 Elm Way"),
        ("1 Mill Road \x1b[8mleave it outside\x9b0m", "1 Mill Road [8mleave it outside0m"),
        ("1 Mill Road\r9 Elm Way", "1 Mill Road 9 Elm Way"),
        ("1 Mill\u3164\ufe0f\U000e0041 Road", "1 Mill Road"),
        *[
            (text, text)
            for text in (
                "1 Mill Road <!-- leave it outside -->",
                "1 Mill Road [](outside)",
                "1 Mill Road <span hidden>outside</span>",
                "`1` Mill ``Road`` <!-- x --> `",
                "1 ~~Mill~~ *Road* _2_ &zwnj; \\#",
                "Flat #4, O'Neil & Sons, card_9513926",
            )
        ],
    ],
)
def test_confirmation_shows_every_character_that_runs(typed, expected):
    chat = ScriptedChat("change_address")
    confirmation = chat.turn(f"move {ORDER}", calls_tools(change_address(typed)))
    assert expected in confirmation.text
    assert expected in render_visible_text(confirmation.text)
    chat.turn("yes")
    assert chat.writes == [change_address(expected)]


def test_markup_inside_list_argument_is_visible():
    chat = ScriptedChat(new_tools={"swap": SWAP})
    confirmation = chat.turn("swap them", calls_tools(("swap", {"items": ["a<!--", "-->b"]})))
    assert '["a<!--", "-->b"]' in render_visible_text(confirmation.text)


def test_plain_argument_has_no_code_span():
    chat = ScriptedChat(new_tools={"swap": SWAP})
    arguments = {"items": ["card_1", "b"], "note": "Flat #4, O'Neil & Sons"}
    assert "`" not in chat.turn("swap them", calls_tools(("swap", arguments))).text
