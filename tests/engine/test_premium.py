"""The one way to the large model: a grant, then an acknowledged reason, then one call."""

import pytest

from tests.engine.rig import HANG, HARD, Rig, calls_tool, fails, says, unsure
from tiergate.budget.books import TOKEN

PAID_CALL = ["claim", "audited", "large"]


def test_a_call_follows_its_grant_and_its_acknowledged_reason():
    rig = Rig()
    assert rig.ask(small=[unsure()]) == ("large", "low_confidence", None)
    assert rig.events == ["small", *PAID_CALL]
    assert [(each.lane, each.reason) for each in rig.records] == [("escalation", "low_confidence")]
    assert (rig.books.spent_today, rig.books.unsettled) == (100 * 2.5 + 10 * 10, {})


def test_every_round_of_a_tool_loop_has_its_own_grant_and_the_rounds_are_bounded():
    rig = Rig(ladder={"max_rounds": 3})
    assert (
        rig.ask("return_eligibility", large=[calls_tool("get_order")] * 9)[2] == "too_many_rounds"
    )
    assert rig.events == [*PAID_CALL * 3, "small"]
    assert [(each.round, each.grant) for each in rig.records] == [(1, 0), (2, 1), (3, 2)]


@pytest.mark.parametrize("status", ["server_error", "throttled", "unreachable", "empty", "timeout"])
def test_a_failed_call_is_the_last_and_keeps_its_token_and_its_reservation(status):
    rig = Rig()
    assert rig.ask(HARD, large=[fails(status, seconds=9)], small=[unsure()])[2] == status
    assert rig.events == [*PAID_CALL, "small"]
    assert rig.books.tokens["routed"] // TOKEN == 99
    assert rig.books.spent_today == rig.records[0].reserved > 0


def test_with_no_usage_the_reservation_stands():
    rig = Rig()
    rig.ask(HARD, large=[says(usage=None)])
    assert rig.books.spent_today == rig.records[0].reserved


def test_fifty_at_once_share_one_token():
    rig = Rig(budget={"routed": {"burst": 1, "rate": 0}})
    waiting = [rig.start(HARD) for _ in range(50)]
    rig.run()
    assert rig.events.count("large") == 1
    assert [each.reply.cause for each in waiting].count("lane_empty") == 49


@pytest.mark.parametrize("away", ["ledger", "audit"])
def test_without_a_topic_requests_degrade_soon_then_at_once_and_recover_with_it(away):
    rig, cause = Rig(), f"{away}_unreachable"
    setattr(rig, f"{away}_seconds", HANG)
    for _ in range(10):
        assert rig.ask(HARD) == ("small", "large_intent", cause)
        assert "large" not in rig.events and rig.took < 2.2
    assert (rig.ask(HARD)[2], rig.events, rig.took) == (cause, ["small"], 0.1)
    setattr(rig, f"{away}_seconds", 0.01)
    assert rig.ask(HARD, after=2)[0] == "large"


def test_a_worker_that_stalls_with_a_grant_sends_nothing_and_is_charged_nothing():
    rig = Rig()
    rig.stall_seconds = 60
    assert rig.ask(HARD)[2] == "out_of_time"
    assert "large" not in rig.events
    assert (rig.books.spent_today, rig.books.tokens["routed"] // TOKEN) == (0, 99)


def test_a_pause_that_comes_while_a_grant_is_on_its_way_is_kept():
    rig = Rig()
    rig.scripts["large"] += [fails("throttled", 10)] * 2
    waiting = [rig.start(HARD), rig.start(HARD), rig.start(HARD, after=0.105)]
    rig.run()
    assert [each.reply.cause for each in waiting] == ["throttled"] * 3
    assert rig.events.count("large") == 2


def test_nothing_is_claimed_with_little_time():
    rig = Rig(ladder={"small_seconds": 9.9, "deadline_seconds": 10})
    assert (rig.ask(small=[unsure(seconds=9.8)])[2], rig.events) == ("out_of_time", ["small"])


def test_of_two_pauses_the_later_holds():
    rig = Rig()
    rig.scripts["large"] += [fails("throttled", 10)] * 2 + [fails("throttled", 1, seconds=0.2)]
    rig.start(HARD), rig.start(HARD), rig.start(HARD)
    rig.run()
    assert (rig.ask(HARD, after=9)[2], rig.events) == ("throttled", ["small"])
    assert rig.ask(HARD, after=1)[0] == "large"
