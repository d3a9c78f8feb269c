"""P1 to P4 and P9, checked against what was seen from outside. Each check says what broke."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime

from tiergate.budget.entries import LANE_OF, LIVE_LANES, MILLION
from tiergate.budget.fold import TOKEN
from tiergate.budget.shares import most_saved
from tiergate.core.events import Lane
from tiergate.engine.room import QUIET_PATIENCE
from tiergate.promotion.sightings import Attempt, BilledCall, Sightings
from tiergate.promotion.virtual_broker import ROUND_TRIP_SECONDS
from tiergate.promotion.virtual_models import WRONG
from tiergate.promotion.virtual_time import START
from tiergate.promotion.visits import LOUD, Visit
from tiergate.settings import Budget, Settings

ROUNDING = 0.001
# The bounds are on stretches of the ledger, and the provider sees each call a little later.
GRANT_TO_CALL = 2 * ROUND_TRIP_SECONDS + 2 * ROUNDING
# The causes by which one tenant can cost another a model, and the share of its claims that may.
TAKEN_BY_OTHERS = frozenset({"lane_empty", "busy", "overloaded", "throttled"})
MOST_LOST = 0.01


def broken_promises(seen: Sightings, settings: Settings) -> dict[str, str | None]:
    checks = {
        "P1": _unbounded(seen, settings),
        "P2": _fed_back(seen),
        "P3": _unexplained(seen),
        "P4": _ungraceful(seen, settings),
    }
    if any(visit.tenant == LOUD for visit in seen.visits):
        checks["P9"] = _unfair(seen, settings)
    return {promise: next(faults, None) for promise, faults in checks.items()}


def lane_of(visit: Visit) -> Lane:
    return "routed" if visit.question and visit.question.route.tier == "large" else "escalation"


def _unbounded(seen: Sightings, settings: Settings) -> Iterator[str]:
    budget = settings.budget
    stays = ((each.ended or each.began) - each.visit.at for each in seen.attempts)
    stay = max(stays, default=0) + GRANT_TO_CALL
    lanes = (
        ("escalation", budget.escalation.rate, budget.escalation.burst, 0),
        ("routed", budget.routed.rate, budget.routed.burst, budget.routed.hourly_allowance),
    )
    arrived = [visit.at for visit in seen.visits]
    for lane, rate, burst, hourly in lanes:
        calls = [call.at for call in seen.calls if lane_of(call.visit) == lane]
        excess = _worst_stretch(calls, arrived, rate, hourly, stay) - burst
        if excess > ROUNDING:
            yield f"the {lane} lane made {excess:,.0f} calls more than its bound"
    yield from _over_a_ceiling(seen.calls, budget, GRANT_TO_CALL)


def _worst_stretch(
    calls: list[float], arrived: list[float], rate: float, hourly: int, lag: float
) -> float:
    """The most by which the calls of any stretch pass what it earned."""

    def earned(by: float) -> float:
        return rate * bisect_right(arrived, by) + hourly * max(0, by - START) / 3600

    worst = lowest = 0.0
    for before, at in enumerate(calls):
        lowest = min(lowest, before - earned(at - lag))
        worst = max(worst, before + 1 - earned(at) - lowest)
    return worst


def _over_a_ceiling(calls: list[BilledCall], budget: Budget, lag: float) -> Iterator[str]:
    if budget.calls_per_minute is not None:
        times = [call.at for call in calls]
        in_a_minute = (bisect_left(times, at + 60 - lag) - n for n, at in enumerate(times))
        if (most := max(in_a_minute, default=0)) > budget.calls_per_minute:
            yield f"{most:,} calls in a minute, and the ceiling is {budget.calls_per_minute:,}"
    periods = ("%Y-%m-%d", budget.money_per_day), ("%Y-%m", budget.money_per_month)
    for period, ceiling in periods:
        if ceiling is None:
            continue
        spent = Counter[str]()
        for call in calls:
            # A call just after midnight may have been granted before it, and counts in neither.
            moments = max(START, call.at - lag), call.at
            names = {datetime.fromtimestamp(at, UTC).strftime(period) for at in moments}
            if len(names) == 1:
                spent[names.pop()] += call.cost
        for _, most in spent.most_common(1):
            if most > round(ceiling * MILLION):
                yield f"{most / MILLION:,.2f} spent under a ceiling of {ceiling:,.2f}"


def _fed_back(seen: Sightings) -> Iterator[str]:
    failed, after_a_failure = set[Visit](), 0
    for call in seen.calls:
        after_a_failure += call.visit in failed
        if call.failed:
            failed.add(call.visit)
    if after_a_failure:
        yield f"{after_a_failure:,} calls followed a failed call for the same request"


def _unexplained(seen: Sightings) -> Iterator[str]:
    grants = {
        record.grant
        for call in seen.calls
        if (record := call.record)
        and record.id == str(call.visit.number)
        and LANE_OF[record.reason] == record.lane == lane_of(call.visit)
    }
    if unexplained := len(seen.calls) - len(grants):
        yield f"{unexplained:,} calls had no acknowledged reason and grant of their own"


def _ungraceful(seen: Sightings, settings: Settings) -> Iterator[str]:
    asked = sum(visit.question is not None for visit in seen.visits)
    if unanswered := asked - len(seen.first_replies()):
        yield f"{unanswered:,} requests got no reply"
    faults = Counter(filter(None, (_fault_in_reply(each, settings) for each in seen.attempts)))
    for fault, count in faults.most_common():
        yield f"{count:,} replies {fault}"


def _unfair(seen: Sightings, settings: Settings) -> Iterator[str]:
    """Only the requests count that their own tenant's earlier requests have paid for."""
    replies, last_calls = seen.first_replies(), {call.visit: call for call in seen.calls}
    calls = Counter(call.visit for call in seen.calls if not call.throttled)
    lanes = {name: getattr(settings.budget, name) for name in LIVE_LANES}
    saved, owed, lost = defaultdict[tuple[str, str], float](float), 0, Counter[tuple[str, str]]()
    for visit in (each for each in seen.visits if each.tenant != LOUD):
        its = settings.tenants.get(visit.tenant)
        for name, lane in lanes.items():
            own_rate = getattr(its.budget, name).rate if its else None
            tokens = saved[visit.tenant, name] + (lane.rate if own_rate is None else own_rate)
            saved[visit.tenant, name] = min(tokens, most_saved(lane.burst) / TOKEN)
        reply, call, purse = (
            replies.get(visit),
            last_calls.get(visit),
            (visit.tenant, lane_of(visit)),
        )
        cause = "throttled" if call and call.throttled else (reply.cause or "") if reply else ""
        if (call or cause in TAKEN_BY_OTHERS) and saved[purse] >= max(
            1, calls[visit] + bool(cause)
        ):
            owed += 1
            lost.update([(cause, purse[1])] if cause in TAKEN_BY_OTHERS else [])
        saved[purse] -= calls[visit]
    if lost.total() > max(1, MOST_LOST * owed):
        [((cause, where), _)] = lost.most_common(1)
        why = f"budget.{where}.burst is too small to share" if cause == "lane_empty" else cause
        yield f"quiet tenants lost {lost.total():,} of {owed:,} calls of their own: {why}"


def _fault_in_reply(attempt: Attempt, settings: Settings) -> str | None:
    answer, question = attempt.reply, attempt.visit.question
    if not (answer and question and attempt.ended):
        return None
    if not answer.text:
        return "were empty"
    limits, visit = settings.ladder, attempt.visit
    taken_up_at = visit.at + attempt.seconds_queued
    of_the_quiet = QUIET_PATIENCE * limits.queue_seconds
    if taken_up_at > max(attempt.began + of_the_quiet, visit.at + limits.queue_seconds) + ROUNDING:
        return "were queued for too long"
    if attempt.ended - taken_up_at > limits.deadline_seconds + 2 * ROUNDING:
        return "came after the deadline"
    confidence = settings.confidence
    if WRONG in answer.text and "rules" in confidence.signals and confidence.combine == "all":
        return "gave an answer that the rules reject"
    wanted = attempt.wanted_large or answer.reason or question.route.tier == "large"
    if not wanted or attempt.large_answered or answer.confirm:
        return None
    notice = question.policy.messages.degraded[question.language]
    if not (
        answer.degraded and answer.cause and (answer.source == "human" or notice in answer.text)
    ):
        return "did without the large model and did not say so"
    # A tool that fails needs a person, whatever a model has drafted.
    if attempt.sound_draft and attempt.sound_draft not in answer.text:
        return None if answer.cause.startswith("tool_") else "dropped a usable answer"
    return None
