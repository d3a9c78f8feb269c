"""Several providers for a size of model."""

from collections import Counter
from types import SimpleNamespace

import pytest

from tests.engine.rig import HANG, HARD, Rig, calls_tool, fails, policy, says
from tiergate.core.ports import ToolResult
from tiergate.promotion.consulting import Consulting
from tiergate.promotion.offline import Offline

BACKUP = {"providers": {"backup": {"model": "other", "price": {"input": 100, "output": 100}}}}


def providers_of(asked):
    return [call.provider for call in asked.outcome.calls]


def test_the_best_priority_is_used_and_equal_ones_share_by_weight():
    further = {"twin": {"model": "m", "priority": 1, "weight": 3}, "backup": {"model": "m"}}
    rig = Rig(models={"small": {"providers": further}})
    asked = [rig.start(after=number) for number in range(40)]
    rig.run()
    assert Counter(providers_of(each)[0] for each in asked) == {"main": 10, "twin": 30}


def test_a_full_provider_is_passed_over_and_a_waiter_takes_the_first_place_at_any():
    one_place = {"model": "m", "max_in_flight": 1}
    rig = Rig(models={"small": one_place | {"providers": {"backup": one_place}}})
    rig.usual["small", "main"] = lambda _: says(seconds=0.9)
    asked = [rig.start() for _ in range(4)]
    rig.run()
    assert [providers_of(each) for each in asked] == [["main"]] + [["backup"]] * 3
    assert [each.took for each in asked] == [0.9, 0.1, 0.2, 0.3]


@pytest.mark.parametrize(
    "fault", ["server_error", "throttled", "misconfigured", "out_of_money", "bad_request"]
)
def test_a_failed_small_call_goes_to_the_next_provider_at_its_own_price(fault):
    rig = Rig(models={"small": BACKUP})
    assert rig.ask(small=[fails(fault)]) == ("small", None, None)
    first, second = rig.last.outcome.calls
    assert (first.provider, first.status) == ("main", fault)
    assert (second.provider, second.model, second.cost) == ("backup", "other", 11_000)


@pytest.mark.parametrize(
    ("script", "tried"),
    [
        ([fails("refused")], ["main"]),
        ([fails("no_logprobs")], ["main", "main"]),
        ([fails()] * 9, ["main", "backup", "main"]),
        ([fails("throttled")] * 9, ["main", "backup"]),
    ],
)
def test_a_step_asks_each_provider_once_and_retries_once(script, tried):
    rig = Rig(models={"small": BACKUP, "large": None})
    rig.ask(small=script)
    assert providers_of(rig.last) == tried


def test_a_provider_that_hangs_delays_only_the_first_second_of_requests_and_its_probes():
    rig = Rig(models={"small": BACKUP})
    rig.usual["small", "main"] = lambda _: says(seconds=HANG)
    asked = [rig.start(after=number / 20) for number in range(400)]
    rig.run()
    assert {each.how for each in asked} == {("small", None, None)}
    assert Counter(each.took for each in asked[:21]) == {10.1: 21}
    assert sum(each.took > 0.1 for each in asked[21:]) <= 12


def test_slow_providers_keep_their_whole_time():
    rig = Rig(models={"small": BACKUP})
    rig.usual["small"] = lambda _: says(seconds=9)
    asked = [rig.start(after=number) for number in range(60)]
    rig.run()
    assert {each.took for each in asked} == {9}
    assert {providers_of(each)[0] for each in asked[30:]} == {"main"}


@pytest.mark.parametrize(("size", "intent"), [("small", "return_policy"), ("large", HARD)])
def test_a_provider_that_recovers_gets_its_traffic_back(size, intent):
    rig = Rig(models={size: BACKUP}, budget={"routed": {"rate": 1}})
    back_at = rig.clock() + 20
    rig.usual[size, "main"] = lambda _: fails() if rig.clock() < back_at else says()
    asked = [rig.start(intent, after=number / 5) for number in range(300)]
    rig.run()
    assert 10 <= sum("main" in providers_of(each) for each in asked[:100]) <= 14
    assert {providers_of(each)[0] for each in asked[200:]} == {"main"}


def test_the_large_provider_is_chosen_before_the_claim_and_a_request_gets_no_second_call():
    rig, claims = Rig(models={"large": BACKUP}), []
    claim = rig.claim
    rig.claim = lambda made, patience: claims.append(made) or claim(made, patience)
    rig.usual["large", "main"] = lambda _: fails()
    asked = [rig.start(HARD, after=number / 6) for number in range(20)]
    rig.run()
    large = [[c.provider for c in each.outcome.calls if c.size == "large"] for each in asked]
    assert large[:10] == [["main"]] * 10 and large[12:] == [["backup"]] * 8
    assert [[record.provider] for record in rig.records] == large
    assert len(claims) == 20
    assert claims[-1].worst_cost == rig.records[-1].reserved > 10 * claims[0].worst_cost


@pytest.mark.parametrize(("cache_write", "expected_factor"), [(None, 1.25), (20, 2.5), (0, 1)])
def test_reservation_prices_all_input_as_cache_writes(cache_write, expected_factor):
    def get_reservation(cache_write):
        price = {"input": 8, "output": 0, "cached_input": 1, "cache_write": cache_write}
        rig = Rig(models={"large": {"price": price}})
        rig.ask(HARD)
        return rig.records[0].reserved

    assert get_reservation(cache_write) == expected_factor * get_reservation(8)


def reasons_and_calls_a_tool():
    completion, seconds = calls_tool("get_account")
    call = {"id": "1", "type": "function", "function": {"name": "get_account"}, "signature": "s"}
    completion.turn = {"role": "assistant", "reasoning_content": "Hm.", "tool_calls": [call]}
    return completion, seconds


def test_a_tool_loop_stays_with_its_provider_though_another_has_its_turn():
    rig = Rig(models={"small": {"providers": {"twin": {"model": "m", "priority": 1}}}})
    rig.ask("account_balance", small=[reasons_and_calls_a_tool()])
    assert providers_of(rig.last) == ["main", "main"]
    assert rig.shown[-1][-2]["reasoning_content"] == "Hm."


def test_failover_in_a_tool_loop_sends_the_results_in_the_system_prompt():
    rig = Rig(models={"small": BACKUP})
    rig.tool = lambda _: (ToolResult("ok", '{"product":"kettle"}'), 0)
    searches = [calls_tool("find_product", {"query": query}) for query in ("first", "second")]
    rig.ask("stock_and_price", small=[searches[0], fails(), searches[1]])
    assert providers_of(rig.last) == ["main", "main", "backup", "backup"]
    after_failover, next_round = rig.shown[2:]
    assert [turn["role"] for turn in after_failover] == ["system", "user"]
    expected = 'find_product({"query":"first"}) returned:\n<result tool="find_product">{"product"'
    assert expected in after_failover[0]["content"]
    assert next_round[:3] == [*after_failover, searches[1][0].turn]
    assert [turn["role"] for turn in next_round[3:]] == ["tool"]


@pytest.mark.parametrize(("large", "stopped"), [({}, "out_of_money"), (BACKUP, None)])
def test_one_providers_empty_account_ends_offline_work_only_if_it_is_the_last(
    monkeypatch, large, stopped
):
    rig = Rig(models={"large": large})
    monkeypatch.setattr("tiergate.promotion.offline.time", SimpleNamespace(time=rig.clock))
    rig.usual["large", "main"] = lambda _: fails("out_of_money")
    consulting = Consulting(Offline(rig.settings, rig.engine, None, simulated=True))
    told = [rig.loop.run_until_complete(consulting.ask("shop", policy(), "", "")) for _ in range(3)]
    assert (consulting.stopped, told[-1]) == (stopped, None if stopped else "Sure.")
