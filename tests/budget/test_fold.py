"""Each rule of the ledger, by the story that would break it."""

import msgspec

from tests.budget.ledgers import MIDNIGHT, NOON, Story, limits
from tiergate.budget.books import DAY, Books
from tiergate.budget.entries import Claim
from tiergate.budget.fold import fold


def test_without_limits_nothing_is_granted():
    claim = Claim("shop", "1", "a", 1, "low_confidence", NOON, 0)
    assert fold(Books(), claim, NOON).word == "no_limits"


def test_each_lane_starts_full_and_is_its_own():
    story = Story()
    drained = [story.drain(reason) for reason in ("low_confidence", "large_intent", "replay")]
    assert drained == [50, 100, 200]
    assert story.claim("shadow").word == story.claim("error_primary").word == "lane_empty"


def test_requests_earn_their_rate_up_to_the_burst():
    story = Story()
    story.drain()
    story.credit(0, 398)
    assert story.drain() == 19
    story.credit(399, 399)
    assert story.drain() == 1
    story.credit(400, 99_999)
    assert story.drain() == 50


def test_redelivery_in_other_batches_and_junk_mint_nothing():
    story = Story()
    story.drain()
    for first, last in [(0, 99), (0, 99), (50, 149), (180, 199), (0, 199)]:
        story.credit(first, last)
    story.credit(200, 999, count=20)
    story.credit(200, 999, count=20)
    story.credit(1000, 1009, count=500)
    assert story.drain() == (200 + 20) * 0.05


def test_a_credit_redelivered_after_its_range_is_forgotten_mints_nothing():
    story = Story()
    story.drain()
    story.credit(0, 99)
    story.wait(400)
    assert story.books.credited["escalation"][0] == []
    story.credit(0, 99, at=NOON)
    assert story.drain() == 5


def test_a_topic_made_anew_earns_again_once_its_old_offsets_are_forgotten():
    story = Story()
    story.credit(0, 99_999)
    story.drain()
    earned = []
    for minute in range(7):
        story.wait(60)
        story.credit(100 * minute, 100 * minute + 99)
        earned.append(story.drain())
    assert earned == [0, 0, 0, 0, 0, 5, 5]


def test_only_one_attempt_of_a_request_is_granted_in_any_lane_and_each_round_once():
    story = Story()
    assert story.claim(id="r").word == "granted"
    assert story.claim(id="r").word == "already_granted"
    assert story.claim(id="r", attempt="b", round=2).word == "already_granted"
    assert story.claim("large_intent", id="r", attempt="b").word == "already_granted"
    assert story.claim(id="r", round=2).word == "granted"
    assert story.claim("replay", id="r", attempt="c").word == "granted"


def test_a_forgotten_request_is_too_old_even_when_the_memory_is_made_longer():
    story = Story()
    story.claim(id="r")
    story.wait(311)
    assert not story.books.granted
    story.append(limits(revision=2, memory_seconds=3600))
    story.wait(1)
    assert story.claim(id="r", attempt="b", at=NOON).word == "too_old"


def test_the_highest_revision_holds_and_no_change_refills():
    story = Story(escalation_burst=5)
    story.drain()
    story.append(limits(revision=3, escalation_burst=500, escalation_rate=0.5))
    story.append(limits(revision=2, escalation_rate=1))
    story.append(limits(revision=3, escalation_rate=1))
    assert story.drain() == 0
    story.credit(0, 99)
    assert story.tokens() == 50
    story.append(limits(revision=4, escalation_burst=7))
    assert story.drain() == 7


def test_a_quiet_day_earns_the_routed_lane_its_allowance_and_the_other_lane_nothing():
    story = Story(routed_hourly_allowance=30)
    story.drain("large_intent"), story.drain()
    story.wait(1800)
    assert (story.drain("large_intent"), story.drain()) == (15, 0)


def test_a_clock_that_steps_back_earns_no_allowance_twice():
    story = Story(routed_hourly_allowance=30)
    story.drain("large_intent")
    for seconds in (120, -120, 120):
        story.wait(seconds)
    assert story.drain("large_intent") == 1


def test_unknown_messages_leave_the_reserve_to_hard_ones_and_to_later_rounds():
    story = Story()
    story.claim("unknown_intent", id="loop")
    assert story.drain("unknown_intent") == 79
    assert story.claim("unknown_intent", id="loop", round=2).word == "granted"
    assert story.drain("large_intent") == 19


def test_a_judge_leaves_half_of_the_burst_to_escalations():
    story = Story()
    assert (story.drain("judge"), story.drain()) == (25, 25)


def test_the_minute_ceiling_slides_and_covers_every_lane():
    story = Story(calls_per_minute=10)
    assert [story.claim(reason).word for reason in ("replay", "large_intent")] == ["granted"] * 2
    story.wait(30)
    assert story.drain() == 8
    story.wait(30)
    assert story.claim("shadow").word == "minute_ceiling"
    story.wait(1)
    assert story.drain() == 2
    assert story.tokens() == 40


def test_the_worst_case_is_reserved_and_settled_once():
    story = Story(money_per_day=1000)
    first, _ = story.claim(cost=500), story.claim(cost=500)
    assert story.claim(cost=1).word == "day_ceiling"
    story.settle(first, 100)
    story.settle(first, 0)
    assert story.drain(cost=100) == 4


def test_a_failure_returns_neither_money_nor_its_token_and_an_overrun_is_charged():
    story = Story()
    story.settle(story.claim(cost=500), 0, failed=True)
    story.settle(story.claim(cost=500), 900)
    assert (story.books.spent_today, story.tokens()) == (1400, 48)


def test_midnight_renews_the_day_and_yesterdays_unused_reservation_is_not_todays():
    story = Story(money_per_day=1000, money_per_month=1500, offline_daily=1)
    story.now = MIDNIGHT - 1
    late = story.claim("replay", cost=1000)
    story.wait(1)
    story.settle(late, 700)
    assert (story.books.spent_today, story.books.spent_this_month) == (0, 700)
    assert story.claim("replay", cost=800).word == "granted"
    assert story.claim(cost=1).word == "month_ceiling"
    story.wait(21 * DAY / 1000)
    assert story.drain(cost=100) == 10


def test_the_books_stop_growing_once_the_memory_is_full():
    story, sizes = Story(memory_seconds=60, escalation_rate=1), []
    for second in range(600):
        # A hole after each credit, and a grant that nobody settles.
        story.credit(3 * second, 3 * second + 1)
        story.claim()
        story.wait(1)
        sizes.append(len(msgspec.msgpack.encode(story.books)))
    assert max(sizes[500:]) < 1.1 * max(sizes[:100])
    assert story.books.abandoned_grants > 500
