"""No tenant takes a model or a tool from another: by its backlog, or by its failures."""

import pytest

from tests.engine.rig import HANG, HARD, Rig, fails, says
from tiergate.core.ports import ToolResult

SERVED = ("small", None, None)


def is_louds(turns):
    return "loud" in turns[-1]["content"]


def loud(rig, count, intent="return_policy", every=0, after=0, **how):
    return [
        rig.start(intent, f"loud {after} {n}", after + n * every, tenant="loud", **how)
        for n in range(count)
    ]


def test_a_quiet_tenant_gets_the_next_free_place_and_keeps_as_many_as_it_needs():
    rig = Rig(models={"small": {"max_in_flight": 4}})
    rig.usual["small"] = lambda turns: says(seconds=5 if is_louds(turns) else 0.1)
    loud(rig, 100)
    quiet = [rig.start(after=1) for _ in range(40)]
    rig.run()
    assert {each.how for each in quiet} == {SERVED}
    # The loud tenant's first calls end after 5 s, and then each tenant has two places.
    assert max(each.took for each in quiet) == 6


def test_a_quiet_tenant_gets_the_next_free_place_at_a_tool():
    rig = Rig(tools={"get_account": {"max_in_flight": 2}})
    rig.tool = lambda _: (ToolResult("ok", "{}"), 1)
    loud(rig, 100, "account_balance")
    quiet = rig.start("account_balance", after=0.5)
    rig.run()
    assert quiet.took == 1.6


def test_a_full_queue_for_the_large_model_turns_away_the_loud_tenant():
    rig = Rig(models={"large": {"max_in_flight": 1}})
    theirs, quiet = loud(rig, 5, HARD), rig.start(HARD, after=0.05)
    rig.run()
    assert quiet.reply.source == "large"
    assert [each.reply.cause for each in theirs] == [None] * 4 + ["busy"]


@pytest.fixture
def cramped(monkeypatch):
    """Dispatch holds 24 requests, and the model answers four a second."""
    monkeypatch.setattr("tiergate.engine.stages.MOST_WAITING", 20)
    rig = Rig(models={"small": {"max_in_flight": 4}})
    rig.usual["small"] = lambda _: says(seconds=1)
    return rig


def test_a_lone_tenants_backlog_waits_its_turn_in_full(cramped):
    backlog = loud(cramped, 100)
    cramped.run()
    assert {each.how for each in backlog} == {SERVED}


def test_tenants_that_are_all_alike_wait_their_turn_in_full(cramped):
    backlog = [cramped.start(tenant=f"t{number % 2}") for number in range(100)]
    cramped.run()
    assert {each.how for each in backlog} == {SERVED}


def test_a_loud_tenants_excess_degrades_so_that_the_stage_reaches_the_others(cramped):
    quiet = [cramped.start(after=seconds) for seconds in range(12)]
    backlog = loud(cramped, 300, every=0.02, after=0.5)
    cramped.run()
    assert {each.how for each in quiet} == {SERVED}
    assert max(each.took for each in quiet) <= 4
    assert {each.reply.cause for each in backlog} == {None, "overloaded"}


def test_a_newcomer_that_has_lost_its_time_behind_a_backlog_still_gets_a_place(cramped):
    loud(cramped, 20)
    newcomer = cramped.start(after=30.5, backlog=30)
    loud(cramped, 20, after=30)
    cramped.run()
    assert newcomer.how == SERVED


@pytest.mark.parametrize(
    "fault", [fails(), fails("bad_request"), fails("throttled"), says(seconds=HANG)]
)
def test_one_tenants_failing_requests_stop_a_model_for_that_tenant_alone(fault):
    rig = Rig(models={"large": None, "small": {"max_in_flight": 2000}})
    rig.usual["small"] = lambda turns: fault if is_louds(turns) else says()
    loud(rig, 200, every=0.2)
    quiet = [rig.start(after=seconds * 3) for seconds in range(14)]
    rig.run()
    assert {each.how for each in quiet} == {SERVED}
    assert sum(map(is_louds, rig.shown)) < 100
