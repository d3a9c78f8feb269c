from tests.analytics.records import by_small, call, claim, denied, escalated
from tiergate.analytics.timeline import attempts, in_words
from tiergate.core.events import ToolUse


def told(*records):
    """Each attempt's steps, from when the answering stage took it up."""
    stories = []
    for attempt in attempts(list(records)):
        steps = [step.step for step in attempt.timeline]
        stories.append(steps[steps.index("waited") + 1 : -1] if attempt.outcome else steps)
    return stories


def test_a_refusal_comes_before_the_small_model_only_in_the_large_tier():
    large_tier = denied(0, tier="large", path=["rules", "exact", "classifier", "large", "small"])
    small_tier = denied(1, path=["rules", "exact", "classifier", "small", "large"])
    assert told(large_tier, small_tier) == [["claim", "small model"], ["small model", "claim"]]


def test_tools_and_claims_stand_between_the_calls_of_a_tool_loop():
    tools = [
        ToolUse(tool=name, status="ok", cached=False, milliseconds=1, after_calls=calls)
        for name, calls in (("get_order", 0), ("cancel_order", 1))
    ]
    loop = by_small(
        0,
        path=["rules", "large", "small"],
        tools=tools,
        calls=[call("large", 9, grant=4), call("small", 1)],
        claims=[claim(), claim("minute_ceiling")],
    )
    assert told(loop) == [["tool", "claim", "large model", "tool", "claim", "small model"]]
    assert "denied, minute_ceiling" in in_words(attempts([loop])[0])


def test_a_call_names_its_provider_unless_that_is_the_first_and_unnamed():
    calls = [call("small", 0, status="timeout"), call("small", 1, provider="cloud")]
    words = in_words(attempts([by_small(0, calls=calls)])[0])
    assert "the-small: timeout" in words and "the-small at cloud: ok" in words


def test_an_attempt_that_died_still_shows_its_premium_call():
    announced, _ = escalated(0, grant=3)
    retried = by_small(0, attempt="second", at=announced.at + 9_000)
    assert told(retried, announced) == [["claim", "large model", "no outcome"], ["small model"]]


def test_an_unknown_message_shows_its_nearest_intents_and_why_nothing_was_claimed():
    lost = by_small(
        0,
        id="a\nb\x1b[2J",
        path=["rules", "exact", "classifier", "large", "small"],
        intent=None,
        guess="warranty",
        confidence=0.31,
        cause="breaker_open",
    )
    words = in_words(attempts([lost])[0])
    assert "unknown (nearest warranty 0.31, then cancel_order 0.05)" in words
    assert "the large model was not asked: breaker_open" in words
    assert words.startswith("Request a�b�[2J of")
