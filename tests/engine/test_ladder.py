"""The steps, their share of one deadline, and the tools on the way."""

import pytest

from tests.engine.rig import (
    HANG,
    HARD,
    Rig,
    calls_tool,
    fails,
    policy,
    says,
    unsure,
    writing_at_once,
)
from tiergate.core.ports import ToolResult
from tiergate.state.holds import Hold

NOTICE = policy().messages.degraded["en"]
CANCEL = {"intent": "cancel_order", "text": "cancel 20270102002", "customer_id": "c1"}


def cancelling(arguments='{"order_id": "20270102002"}'):
    return calls_tool("cancel_order", arguments)


def test_the_small_model_is_retried_once_for_an_error_and_never_for_its_own_fault():
    rig = Rig()
    assert (rig.ask(small=[fails()])[0], rig.events) == ("small", ["small"] * 2)
    assert (rig.ask(small=[fails()] * 3)[1], rig.events.count("small")) == ("error_primary", 2)
    rig.ask(small=[fails("bad_request")])
    assert rig.events.count("small") == 1


def test_when_both_models_hang_each_step_leaves_time_for_the_next():
    rig, hangs = Rig(), [says(seconds=HANG)]
    assert (rig.ask(small=hangs)[1], rig.took) == ("timeout_primary", 10.12)
    assert (rig.ask(small=hangs, large=hangs), rig.took) == (
        ("faq", "timeout_primary", "timeout"),
        30,
    )
    assert (rig.ask(HARD, large=hangs), rig.took) == (("small", "large_intent", "timeout"), 20.1)
    assert (rig.ask(None, small=hangs, large=hangs)[0], rig.took) == ("human", 30)


def test_with_an_empty_budget_the_fall_is_small_then_faq_then_a_person():
    rig, down = Rig(budget={"calls_per_minute": 0}), [fails()] * 2
    assert rig.ask(small=[unsure()]) == ("small", "low_confidence", "minute_ceiling")
    assert rig.answer.text == f"Perhaps.\n{NOTICE}"
    assert rig.answer.degraded
    assert rig.ask(small=[says("It takes 99 days.")])[0] == "faq"
    assert "99 days" not in rig.answer.text and rig.answer.text.endswith(NOTICE)
    assert rig.ask(None, small=down) == ("human", "unknown_intent", "minute_ceiling")


def test_a_conversation_taken_over_meanwhile_gets_no_grant_no_write_and_no_answer():
    rig = Rig()
    for script, how in [([unsure()], {}), ([says()], {}), ([cancelling()], CANCEL)]:
        conversation = str(rig.clock())
        rig.loop.call_later(
            0.05, rig.engine.shared.learn, Hold("shop", conversation, rig.clock() + 60)
        )
        assert rig.ask(small=script, conversation_id=conversation, **how) == ("human", None, "held")
        assert rig.events == ["small"]
    assert [call.tool for call in rig.tool_calls] == ["get_order"]


def test_a_write_runs_once_and_an_escalation_is_offered_no_other():
    rig = Rig(tools=writing_at_once())
    rig.ask(small=[cancelling(), cancelling(), unsure()], **CANCEL)
    assert [call.tool for call in rig.tool_calls] == ["get_order", "cancel_order"]
    assert rig.answer.source == "large" and not {"cancel_order", "change_address"} & {*rig.offered}
    assert rig.tool_calls[1].idempotency_key and rig.tool_calls[1].customer_id == "c1"


@pytest.mark.parametrize(
    "arguments",
    [
        '{"order_id": "2027',
        "[]",
        "{}",
        '{"order_id": "20270102002", "customer_id": "c2"}',
        '{"order_id": "20270102009"}',
        '{"order_id": "the last one"}',
    ],
)
def test_broken_or_invented_arguments_reach_no_tool(arguments):
    rig = Rig()
    assert rig.ask(small=[cancelling(arguments)], **CANCEL)[0] == "small"
    assert [call.tool for call in rig.tool_calls] == ["get_order"]


@pytest.mark.parametrize("typed", ["202701020019", "920270102001", "２０２７０１０２００１９"])
def test_a_part_of_a_longer_number_was_never_given(typed):
    rig = Rig(tools={"get_order": {"parameters": {"order_id": {"pattern": r"20\d{9}"}}}})
    rig.ask("cancel_order", [cancelling('{"order_id": "20270102001"}')], text=f"cancel {typed}")
    assert [(call.tool, call.arguments) for call in rig.tool_calls] == [("get_order", {})]


def test_a_zero_is_an_argument():
    rig = Rig(tools=writing_at_once())
    moving = calls_tool("change_address", '{"order_id": 20270102002, "address": 0}')
    rig.ask("change_address", text="move 20270102002", small=[moving])
    assert rig.tool_calls[-1].arguments == {"order_id": "20270102002", "address": "0"}


def test_a_tool_that_fails_hands_off_and_no_model_guesses():
    rig = Rig()
    rig.tool = lambda call: (ToolResult("server_error"), 0)
    assert (rig.ask("track_order"), rig.events) == (("human", None, "tool_server_error"), [])


def test_a_throttled_provider_is_left_alone_and_no_grant_is_wasted_on_it():
    rig = Rig()
    rig.usual["large"], calls = fails("throttled", 600), 0
    for _ in range(4):
        assert rig.ask(HARD) == ("small", "large_intent", "throttled") and rig.answer.degraded
        calls += rig.events.count("large")
    # One sender's refusal alone pauses nobody else.
    assert calls == 2
    assert rig.last.outcome.claims == []


def test_with_no_large_model_nothing_is_marked_degraded_for_that():
    rig = Rig(models={"large": None})
    rig.usual["small"] = unsure()
    for intent in ("return_policy", HARD, "return_policy"):
        assert rig.ask(intent, text=f"a question on {intent}") == ("small", None, None)
        assert not rig.answer.degraded
