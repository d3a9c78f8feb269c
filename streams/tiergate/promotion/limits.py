"""Names the setting behind a simulation's failure, so that its reader knows what to change."""

from collections import Counter
from functools import reduce
from typing import Any

from tiergate.core.events import Reply
from tiergate.promotion.promises import lane_of
from tiergate.promotion.sightings import Sightings
from tiergate.promotion.visits import Visit
from tiergate.settings import Settings

# For each cause of a degraded reply, the settings that can be behind it. LANE is the request's.
SETTINGS_BEHIND = {
    "lane_empty": ("budget.LANE.rate", "budget.LANE.burst"),
    "minute_ceiling": ("budget.calls_per_minute",),
    "day_ceiling": ("budget.money_per_day",),
    "month_ceiling": ("budget.money_per_month",),
    "bill_ceiling": ("budget.bill_per_day", "budget.bill_per_month"),
    "too_old": ("budget.memory_seconds",),
    "customer_limit": ("budget.customer.model_calls.burst",),
    "busy": ("models.large.max_in_flight",),
    "overloaded": ("models.small.max_in_flight", "ladder.queue_seconds"),
    "timeout": ("ladder.deadline_seconds",),
    "out_of_time": ("ladder.deadline_seconds",),
    "too_many_rounds": ("ladder.max_rounds",),
}
SMALL_FAULTS = ("error_primary", "timeout_primary")
LARGE_FAULTS = ("throttled", "breaker_open", "server_error")


def stated(settings: object, name: str) -> str | None:
    """A setting with its value, or None if it is not set."""
    value: Any = reduce(lambda table, part: getattr(table, part, None), name.split("."), settings)
    return None if value is None else f"{name} = {value:,.12g}"


def limits_met(replies: dict[Visit, Reply], settings: Settings) -> Counter[str]:
    """How many of these replies each limit degraded."""
    kinds = Counter(
        (str(reply.cause), reply.reason, lane_of(visit), visit.tenant)
        for visit, reply in replies.items()
        if reply.degraded
    )
    limits = Counter[str]()
    for kind, count in kinds.items():
        limits[_limit(settings, *kind)] += count
    return limits


def dearest_limit(seen: Sightings, settings: Settings) -> str:
    """What bounds the greatest part of the spend."""
    costs = Counter({"": seen.cost_of_other_models})
    for call in seen.calls:
        costs[lane_of(call.visit)] += call.cost
    [(lane, _)] = costs.most_common(1)
    if lane:
        return f"the {lane} lane costs most, under {stated(settings, f'budget.{lane}.rate')}"
    return "the small model costs most, and only budget.bill_per_day or bill_per_month bounds it"


def _limit(settings: Settings, cause: str, reason: str | None, lane: str, tenant: str) -> str:
    if cause in LARGE_FAULTS:
        return f"{cause} at the large model: see models.large.providers"
    names = [name.replace("LANE", lane) for name in SETTINGS_BEHIND.get(cause, ())]
    found = [stated(settings, name) for name in names]
    if own := settings.tenants.get(tenant):
        found += [it and f"tenants.{tenant}.{it}" for it in (stated(own, name) for name in names)]
    limit = " and ".join(filter(None, found)) or cause
    if reason in SMALL_FAULTS:
        return f"{limit}, after the small model failed: see models.small.providers"
    return limit
