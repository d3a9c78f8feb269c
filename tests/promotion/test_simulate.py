import json
from functools import partial

import pytest
from typer.testing import CliRunner

from tests.engine.rig import sample_settings
from tiergate.budget import fold
from tiergate.cli.main import app
from tiergate.core.errors import TiergateError
from tiergate.core.message import Answer
from tiergate.ladder import steps
from tiergate.ladder.premium import Premium
from tiergate.promotion.regimes import REGIMES
from tiergate.promotion.simulate import simulate
from tiergate.promotion.virtual_broker import VirtualBroker

SMALL_BURSTS = {"escalation": {"burst": 5}, "routed": {"burst": 10}}
MIDDLING_BURSTS = {"escalation": {"burst": 20}, "routed": {"burst": 30}}
BY_NAME = {regime.name: regime for regime in REGIMES}
WORST, NOISY, OUTAGE = "10x and throttled", "noisy neighbour", "provider outage"


def run(regime, requests=600, **changes):
    settings = sample_settings(**{"budget": SMALL_BURSTS} | changes)
    return simulate(settings, requests, regimes=[BY_NAME[regime]])


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return partial(CliRunner().invoke, app, catch_exceptions=False)


def test_the_sample_policy_passes_where_the_naive_router_fails_and_a_seed_repeats():
    simulation = run(WORST, 2000)
    (worst,) = simulation.regimes
    assert simulation.passed and not any(worst.naive.promises.values())
    assert worst.naive.premium_share > 0.15 > worst.tiergate.premium_share
    assert sum(worst.tiergate.calls_by_reason.values()) == worst.tiergate.premium_calls
    assert run(WORST, 200) == run(WORST, 200)


@pytest.mark.parametrize("tenants", [{}, {"named": {"pack": "pack"}}])
def test_a_noisy_neighbour_takes_the_naive_routers_provider_and_nothing_of_ours(tenants):
    simulation = run(NOISY, 1500, tenants=tenants, budget=MIDDLING_BURSTS)
    (noisy,) = simulation.regimes
    assert simulation.passed and noisy.tiergate.promises["P9"]
    assert not noisy.naive.promises["P1"] and not noisy.naive.promises["P9"]
    assert noisy.tiergate.premium_share > 0.12, "the loud tenant may use what the others leave"


def test_further_providers_carry_an_outage_and_without_them_the_gate_asks_for_one():
    slow = {"max_degraded_share_under_stress": 0.05, "traffic": {"requests_per_second": 5}}
    backups = {size: {"providers": {"backup": {"model": size}}} for size in ("small", "large")}
    carried = run(OUTAGE, 1000, gate=slow, models=backups)
    assert carried.passed and not carried.regimes[0].naive.promises["P2"]
    assert "models.small.providers" in run(OUTAGE, 1000, gate=slow).failures[0]


def test_the_command_prints_a_table_or_json_and_its_exit_code_is_the_verdict(command):
    table = command(["simulate", "--requests", "300"])
    assert table.exit_code == 0 and all(name in table.stdout for name in BY_NAME)
    strict = {"TIERGATE_GATE__MAX_MONTHLY_SPEND": "1"}
    failed = command(["simulate", "--requests", "100", "--json"], env=strict)
    report = json.loads(failed.stdout)
    assert (failed.exit_code, report["passed"]) == (1, False)
    assert "gate.max_monthly_spend" in report["failures"][0]
    assert "budget.routed.rate = 0.1" in report["failures"][0]


def test_a_failure_says_when_the_pace_is_only_the_default(command):
    strict = {"TIERGATE_GATE__MAX_MONTHLY_SPEND": "1"}
    stated = strict | {"TIERGATE_GATE__TRAFFIC__REQUESTS_PER_SECOND": "50"}
    for env, is_told in (strict, True), (stated, False):
        failed = command(["simulate", "--requests", "30"], env=env)
        assert failed.exit_code == 1
        assert ("is only the default" in failed.stdout) is is_told


def test_regimes_that_share_two_cores_give_the_result_of_one(monkeypatch):
    monkeypatch.setattr("tiergate.promotion.simulate.WORTH_A_PROCESS", 1)
    two = partial(simulate, sample_settings(), 100, regimes=[BY_NAME[WORST], BY_NAME[NOISY]])
    assert two(cores=2) == two()


@pytest.mark.parametrize("ceiling", ["money_per_day", "bill_per_day"])
def test_a_ceiling_that_the_run_is_too_short_to_reach_still_counts_for_the_month(ceiling):
    free, capped = run("normal"), run("normal", budget=SMALL_BURSTS | {ceiling: 10})
    free, normal = free.regimes[0].tiergate, capped.regimes[0].tiergate
    assert normal.degraded_share == free.degraded_share < 0.05 < normal.projected_degraded_share
    assert normal.projected_monthly_spend < free.projected_monthly_spend
    assert f"by budget.{ceiling} = 10" in capped.failures[0]


@pytest.mark.parametrize(
    ("changes", "limit"),
    [
        ({"budget": {"routed": {"rate": 0.001, "burst": 1}}}, "budget.routed.rate = 0.001"),
        ({"budget": {"calls_per_minute": 1}}, "budget.calls_per_minute = 1"),
        (
            {"tenants": {"a": {"pack": "pack", "budget": {"money_per_month": 0}}}},
            "tenants.a.budget.money_per_month = 0",
        ),
    ],
)
def test_a_failure_names_the_limit_that_caused_it(changes, limit):
    assert limit in run("normal", 200, gate={"max_degraded_share": 0.01}, **changes).failures[0]


def test_a_run_too_easy_for_the_naive_router_proves_nothing():
    assert "too easy" in run("normal", 1).failures[-1]


def test_a_spending_limit_needs_every_providers_prices():
    unpriced = {"large": {"providers": {"backup": {"model": "m"}}}}
    with pytest.raises(TiergateError, match=r"needs models\.large\.providers\.backup\.price"):
        run("normal", models=unpriced, gate={"max_monthly_spend": 1})


def never_empty(limits, claim, earlier):
    return -(10**6)


async def retrying(self, case, *call, once=Premium._ask):
    completion = await once(self, case, *call)
    if not case.fell_from_large:
        return completion
    case.fell_from_large = False
    return await once(self, case, *call)


async def not_waiting(self, record, partition, patience):
    return True


def saying_nothing(case, text, source, reason, cause):
    return Answer(text=text, source=source, reason=reason)


@pytest.mark.parametrize(
    ("promise", "sabotage"),
    [
        ("P1", (fold, "_out_of_reach", never_empty)),
        ("P2", (Premium, "_ask", retrying)),
        ("P3", (VirtualBroker, "record_call", not_waiting)),
        ("P4", (steps, "_degraded", saying_nothing)),
        ("P9", (fold, "_left_to_others", lambda *_: 0)),
    ],
)
def test_it_runs_the_production_code_and_notices_when_that_breaks(monkeypatch, promise, sabotage):
    monkeypatch.setattr(*sabotage)
    monkeypatch.setattr("tiergate.ladder.breaker.Breaker.refusal", lambda *_: None)
    regime, requests = {"P1": ("10x degraded", 600), "P9": (NOISY, 1500)}.get(promise, (WORST, 300))
    simulation = run(regime, requests, gate={"traffic": {"doubt_share": 0.05}})
    assert not simulation.passed and not simulation.regimes[0].tiergate.promises[promise]
