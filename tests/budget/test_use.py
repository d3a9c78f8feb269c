"""Safe is not enough: a lane must also grant what it can afford. The benchmark has every pace."""

from tests.bench.budget_use import PACES, on_virtual_time

REQUESTS = 12_000


def test_when_demand_exceeds_a_lane_nine_tenths_of_its_rate_is_granted():
    for granted, _ in on_virtual_time(PACES["backlog"], 1.5, REQUESTS).values():
        assert 0.9 <= granted <= 1


def test_at_half_the_rate_under_one_claim_in_a_hundred_of_a_backlog_is_denied():
    for _, denied in on_virtual_time(PACES["backlog"], 0.5, REQUESTS).values():
        assert denied < 0.01


def test_timeouts_that_claim_after_a_rush_has_ended_are_paid_for_by_it():
    # About 50 timeouts claim after the rush, and the bucket holds only 25 tokens.
    _, denied = on_virtual_time(PACES["5,000 a second"], 0.5, 20_000, burst=25)["escalation"]
    assert denied < 0.01
