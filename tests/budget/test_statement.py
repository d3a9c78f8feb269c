from datetime import date

from tests.budget.ledgers import NOON, Story
from tiergate.budget.books import DAY, HOUR
from tiergate.budget.entries import MILLION, TenantLimits
from tiergate.budget.statement import Ceiling, Unsettled, statement
from tiergate.cli import budget as command


def spending(story, *daily):
    for money in daily:
        story.wait(DAY / 1000)
        story.settle(story.claim(cost=money * MILLION), money * MILLION)
    return statement(story.books, story.now + DAY // 2 - 1)


def test_it_shows_what_is_left_and_what_is_unsettled():
    story = Story(calls_per_minute=10, money_per_day=5 * MILLION)
    story.settle(story.claim(cost=MILLION), MILLION // 4)
    story.claim("replay", cost=MILLION)
    left = statement(story.books, NOON)
    assert [lane.left for lane in left.lanes.values()] == [49, 100, 199]
    assert list(left.ceilings.values()) == [
        Ceiling(2, 10, 8),
        Ceiling(1.25, 5, 3.75),
        *[Ceiling(1.25, None, None)] * 3,
    ]
    assert (left.unsettled, left.runs_out_on) == (Unsettled(1, 1, 0), None)


def test_it_is_as_of_now_however_long_the_ledger_has_been_quiet():
    story = Story(routed_hourly_allowance=1)
    story.drain("large_intent", cost=1000)
    left = statement(story.books, NOON + 24 * HOUR)
    assert (left.lanes["routed"].left, left.ceilings["money_per_day"].used) == (24, 0)
    assert story.books.now == NOON


def test_a_regression_brings_the_last_day_forward_within_two_days():
    story = Story(money_per_month=300 * MILLION)
    assert spending(story, 10, 10, 10).runs_out_on is None
    # By the end of 15 March, 110 is spent, at 40 a day of late.
    assert spending(story, 40, 40).runs_out_on == date(2026, 3, 20)


def test_money_that_is_gone_ran_out_today_and_money_that_is_idle_lasts():
    assert statement(Story(money_per_month=0).books, NOON).runs_out_on == date(2026, 3, 10)
    assert statement(Story(money_per_month=1).books, NOON).runs_out_on is None


def test_tenants_are_shown_by_their_spend_with_their_own_ceilings(monkeypatch):
    monkeypatch.setattr(command, "TENANTS_SHOWN", 2)
    story = Story(tenants={"b": TenantLimits(money_per_day=2 * MILLION)})
    story.send("a", 40), story.send("\x1b[2J"), story.send("b", 20)
    story.drain(cost=MILLION, tenant="b"), story.claim(cost=1, tenant="\x1b[2J")
    left = statement(story.books, NOON)
    assert left.tenants["a"].balances == {"escalation": 2, "routed": 4}
    lines = [" ".join(line.split()) for line in command._in_words(left)]
    assert "b 20 2 1 -1.0 +2.0 2.0000 of 2 2.0000 2.0000 2.0000" in lines
    assert "and 1 more, which --json lists" in lines and "\x1b" not in "".join(lines)
