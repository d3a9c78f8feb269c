"""Runs a policy through each regime, beside the naive router, and says whether it may ship."""

import gc
import logging
import multiprocessing
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial

from msgspec import Struct

from tiergate.budget.ceilings import STOPS_AT
from tiergate.budget.entries import LIVE_LANES, MILLION
from tiergate.core.errors import TiergateError
from tiergate.core.progress import progress
from tiergate.policy.catalogue import load_catalogue
from tiergate.promotion.limits import dearest_limit, limits_met, stated
from tiergate.promotion.naive import run_naive
from tiergate.promotion.promises import broken_promises, lane_of
from tiergate.promotion.regimes import NORMAL, REGIMES, Regime
from tiergate.promotion.sightings import Sightings
from tiergate.promotion.virtual_workers import run_tiergate
from tiergate.promotion.visits import LOUD, visits, with_a_loud_tenant
from tiergate.settings import DAY_SECONDS, Budget, Settings
from tiergate.settings.upstreams import table_of

MONTH_DAYS = 30
NAIVE_MUST_BREAK = ("P1", "P2")
# A failure names each limit that is behind this share of the degraded replies.
WORTH_NAMING = 0.2
# Fewer requests than this are simulated sooner than a process starts.
WORTH_A_PROCESS = 5000


class Measured(Struct, kw_only=True):
    """One router in one regime. Shares are of all requests, but a loud tenant's own degraded
    replies are left out. What is projected is for a month."""

    promises: dict[str, bool]
    violations: list[str]
    premium_calls: int
    premium_share: float
    calls_by_lane: dict[str, int]
    calls_by_reason: dict[str, int]
    degraded_share: float
    projected_degraded_share: float
    projected_monthly_spend: float | None
    # The limits behind the projected degraded share, each with its part of it, greatest first.
    degraded_by: dict[str, float]
    spend_bounded_by: str


class RegimeReport(Struct):
    name: str
    requests: int
    tiergate: Measured
    naive: Measured


class Simulation(Struct, kw_only=True):
    passed: bool
    failures: list[str]
    naive_failed: bool
    requests_per_second: float
    # Whether `requests_per_second` is only the default, which may be far from this shop's.
    pace_is_assumed: bool
    seed: int
    regimes: list[RegimeReport]


def simulate(
    settings: Settings,
    requests: int,
    seed: int = 0,
    regimes: Sequence[Regime] = REGIMES,
    cores: int = 1,
) -> Simulation:
    """The result is the same however many `cores` share the regimes."""
    _check_settings(settings)
    traffic, reports = settings.gate.traffic, []
    run = partial(_report, settings, requests, seed)
    doing = f"Simulating {requests:,} requests in each of {len(regimes)} regimes"
    with ExitStack() as stack:
        advance = stack.enter_context(progress(doing, len(regimes)))
        made: Iterator[RegimeReport] = map(run, regimes)
        processes = min(cores, len(regimes), requests * len(regimes) // WORTH_A_PROCESS)
        if processes > 1:
            pool = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"))
            stack.callback(pool.shutdown, cancel_futures=True)
            made = pool.map(run, regimes)
        for report in made:
            reports.append(report)
            advance(1)
    failures = [
        f"{regime.name}: {failure}"
        for regime, report in zip(regimes, reports, strict=True)
        for failure in _failures(report.tiergate, regime, settings)
    ]
    # The naive router keeps no audit log, so its breaking P3 would prove nothing.
    naive_failed = not all(each.naive.promises[p] for each in reports for p in NAIVE_MUST_BREAK)
    if not naive_failed:
        failures.append("the naive router kept P1 and P2, so this run was too easy to tell")
    return Simulation(
        passed=not failures,
        failures=failures,
        naive_failed=naive_failed,
        requests_per_second=traffic.requests_per_second,
        pace_is_assumed="requests_per_second" not in traffic.model_fields_set,
        seed=seed,
        regimes=reports,
    )


def _report(settings: Settings, requests: int, seed: int, regime: Regime) -> RegimeReport:
    catalogue = load_catalogue(settings)
    if regime.noisy:
        settings, catalogue, coming = with_a_loud_tenant(settings, catalogue, requests, seed)
    else:
        coming = visits(catalogue, settings.gate.traffic, requests, seed)
    with _undisturbed():
        seen = run_tiergate(settings, catalogue, regime, coming, seed)
        ours = _measure(seen, settings, settings.budget)
        naive = _measure(run_naive(settings, regime, coming, seed), settings, None)
    return RegimeReport(regime.name, requests, ours, naive)


def _check_settings(settings: Settings) -> None:
    for size, model in settings.models:
        if not model and size != "judge":
            raise TiergateError(f"settings: models.{size} is missing, so nothing can be simulated")
    for size, provider in settings.models.every_provider():
        if not provider.price and settings.gate.max_monthly_spend is not None:
            table = table_of(size, provider)
            raise TiergateError(f"settings: gate.max_monthly_spend needs {table}.price")


@contextmanager
def _undisturbed() -> Iterator[None]:
    log, thresholds = logging.getLogger("tiergate.ladder"), gc.get_threshold()
    level = log.level
    # Simulated breakers open all the time, and that is no news.
    log.setLevel(logging.CRITICAL)
    # A run keeps all that it sees, which the collector would search again and again.
    gc.set_threshold(200_000)
    try:
        yield
    finally:
        log.setLevel(level)
        gc.set_threshold(*thresholds)


def _measure(seen: Sightings, settings: Settings, ceilings: Budget | None) -> Measured:
    requests, broken = len(seen.visits), broken_promises(seen, settings)
    answers = {visit: it for visit, it in seen.first_replies().items() if visit.tenant != LOUD}
    counted = max(1, sum(visit.tenant != LOUD for visit in seen.visits))
    degraded_by = limits_met(answers, settings)
    degraded = degraded_by.total() / counted
    shares = defaultdict(float, {limit: count / counted for limit, count in degraded_by.items()})
    whole = Counter[str](each.source for each in answers.values() if not each.degraded)
    to_a_month = settings.gate.traffic.requests_per_second * DAY_SECONDS * MONTH_DAYS / requests
    wanted = sum(call.cost for call in seen.calls) * to_a_month / MILLION
    others = seen.cost_of_other_models * to_a_month / MILLION
    # A run is shorter than a month, in which a ceiling would turn more requests away.
    spend = {"large": wanted, "small": others}
    for source, name, most in _monthly_ceilings(ceilings, wanted, others):
        if most < spend[source]:
            turned_away = (spend[source] - most) / (wanted if source == "large" else others)
            shares[str(stated(settings, f"budget.{name}"))] += turned_away * whole[source] / counted
            spend[source] = most
    lanes, large = Counter(lane_of(call.visit) for call in seen.calls), settings.models.large
    return Measured(
        promises={promise: fault is None for promise, fault in broken.items()},
        violations=[f"{promise}: {fault}" for promise, fault in broken.items() if fault],
        premium_calls=len(seen.calls),
        premium_share=len(seen.calls) / requests,
        calls_by_lane={lane: lanes[lane] for lane in LIVE_LANES},
        calls_by_reason=Counter(call.record.reason for call in seen.calls if call.record),
        degraded_share=degraded,
        projected_degraded_share=sum(shares.values()),
        projected_monthly_spend=round(sum(spend.values()), 2) if large and large.price else None,
        degraded_by=dict(sorted(shares.items(), key=lambda each: -each[1])),
        spend_bounded_by=dearest_limit(seen, settings),
    )


def _monthly_ceilings(
    budget: Budget | None, large: float, others: float
) -> list[tuple[str, str, float]]:
    """Which model each ceiling stops, its name, and what it leaves that model. Tightest first."""
    found = []
    for period, a_month in (("day", MONTH_DAYS), ("month", 1)):
        if (money := getattr(budget, name := f"money_per_{period}", None)) is not None:
            found.append(("large", name, money * a_month))
            large = min(large, money * a_month)
    for period, a_month in (("day", MONTH_DAYS), ("month", 1)):
        if (
            large + others
            and (bill := getattr(budget, name := f"bill_per_{period}", None)) is not None
        ):
            # Both models spend at their own pace, until the bill reaches the large one's stop.
            left = min(large, STOPS_AT["large"] / 100 * bill * a_month * large / (large + others))
            found += [("large", name, left), ("small", name, bill * a_month - left)]
    return sorted(found, key=lambda each: each[2])


def _failures(run: Measured, regime: Regime, settings: Settings) -> Iterator[str]:
    yield from run.violations
    name = "max_degraded_share" if regime is NORMAL else "max_degraded_share_under_stress"
    if (degraded := run.projected_degraded_share) > (limit := getattr(settings.gate, name)):
        main = [each for each in run.degraded_by.items() if each[1] >= WORTH_NAMING * degraded]
        why = "; ".join(f"{share:.1%} by {it}" for it, share in main or run.degraded_by.items())
        yield f"{degraded:.1%} degraded, and gate.{name} is {limit:.1%}: {why}"
    spend, most = run.projected_monthly_spend, settings.gate.max_monthly_spend
    if spend is not None and most is not None and spend > most:
        why = run.spend_bounded_by
        yield f"{spend:,.2f} a month, and gate.max_monthly_spend is {most:,.2f}: {why}"
