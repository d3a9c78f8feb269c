"""Service steps down in order as the bill nears its ceiling."""

import pytest
from pydantic import ValidationError

from tests.engine.rig import HARD, Rig, policy, sample_settings, says, unsure
from tiergate.budget.entries import Claim, Spending
from tiergate.core.events import Ticket
from tiergate.policy.phrases import phrase

JUDGE = {"model": "a judge", "price": {"input": 0.1, "output": 0.1}}


def rig_at(percent):
    rig = Rig(
        budget={"bill_per_day": 100}, models={"judge": JUDGE}, confidence={"signals": ["judge"]}
    )
    rig.usual["judge"] = lambda turns: says("YES")
    rig.append(Spending("earlier", {}, percent * 1_000_000))
    return rig


@pytest.mark.parametrize(
    ("percent", "left"),
    [
        (79, {"offline", "large", "judge", "small"}),
        (80, {"large", "judge", "small"}),
        (90, {"judge", "small"}),
        (95, {"small"}),
        (100, set()),
    ],
)
def test_the_order(percent, left):
    rig, used = rig_at(percent), set()
    for intent in (HARD, "return_policy"):
        rig.ask(intent)
        used |= {*rig.events} - {"claim", "audited"}
    replay = Claim("shop", "old", "a", 1, "replay", int(rig.clock() * 1000), 100)
    used |= {"offline"} if rig._verdict_on(replay).word == "granted" else set()
    assert used == left


@pytest.mark.parametrize("intent", [HARD, "return_policy", None])
def test_at_the_ceiling_a_customer_is_told_politely_and_no_ticket_is_made(intent):
    rig = rig_at(100)
    source, _, cause = rig.ask(intent, text="这个问题怎么处理比较好呢")
    assert (source, cause) == ("faq", "bill_ceiling") and rig.answer.degraded
    assert rig.answer.text.endswith(phrase(policy(), "resting", "zh"))
    assert rig.answer.text.startswith(policy().template(intent, "zh") or "")
    assert not rig.all(Ticket)
    assert rig.events.count("claim") == (intent != "return_policy")


def test_the_large_models_ceilings_do_not_count_or_stop_the_small_one():
    rig = Rig(budget={"money_per_day": 0})
    assert rig.ask(small=[unsure()]) == ("small", "low_confidence", "day_ceiling")
    rig.wait(1)
    assert rig.books.spent_today == 0 < rig.books.bill_today == rig.last.outcome.cost


@pytest.mark.parametrize(
    ("budget", "fault"),
    [
        ({"bill_per_day": 1}, r"needs models\.judge\.price"),
        ({"routed": {"rate": 0.2}}, r"tenants\.a\.budget\.routed\.rate is above"),
    ],
)
def test_a_limit_that_could_not_hold_is_refused(budget, fault):
    with pytest.raises(ValidationError, match=fault):
        sample_settings(
            models={"judge": {"model": "j"}}, tenants={"a": {"pack": "pack", "budget": budget}}
        )
