"""What workers append to the ledger. Times are broker milliseconds; money is in millionths."""

from collections.abc import Mapping
from typing import Annotated

from msgspec import Meta, Struct

from tiergate.core.events import Lane, Reason
from tiergate.settings import Budget
from tiergate.settings.spending import TenantBudget

LANE_OF: dict[Reason, Lane] = {
    "low_confidence": "escalation",
    "verifier_reject": "escalation",
    "timeout_primary": "escalation",
    "error_primary": "escalation",
    "judge": "escalation",
    "large_intent": "routed",
    "unknown_intent": "routed",
    "replay": "offline",
    "shadow": "offline",
    "learn": "offline",
}
LIVE_LANES: tuple[Lane, ...] = ("escalation", "routed")
MILLION = 1_000_000
# A rate is checked when its record is read: a NaN would stop every worker there, for ever.
_Rate = Annotated[float, Meta(ge=0, le=1)]
_Amount = Annotated[int, Meta(ge=0, le=10**18)]


class Span(Struct, array_like=True, frozen=True, gc=False):
    """Offsets `first` to `last` of one partition of requests, of which `count` earn credit."""

    partition: int
    first: int
    last: int
    count: int
    oldest: int
    newest: int
    # How many of them each tenant sent. A span of format 1 names none.
    earners: dict[str, int] = {}


class Credit(Struct, array_like=True, tag=1, gc=False):
    lane: Lane
    spans: list[Span]


class Claim(Struct, array_like=True, tag=2, gc=False):
    tenant: str
    id: str
    attempt: str
    round: int
    reason: Reason
    received_at: int
    worst_cost: int
    # True if the settings name other tenants, of which the ledger may not have heard yet.
    has_neighbours: bool = False
    # True if the customer has had more than their allowance of premium calls.
    is_heavy: bool = False


class Settlement(Struct, array_like=True, tag=3, gc=False):
    grant: int
    cost: int
    failed: bool


class TenantLimits(Struct, array_like=True, frozen=True, gc=False):
    escalation_rate: _Rate | None = None
    routed_rate: _Rate | None = None
    money_per_day: int | None = None
    money_per_month: int | None = None
    bill_per_day: int | None = None
    bill_per_month: int | None = None


class Limits(Struct, tag=4, array_like=True, frozen=True):
    revision: int
    escalation_rate: _Rate
    escalation_burst: int
    routed_rate: _Rate
    routed_burst: int
    routed_hourly_allowance: int
    routed_reserve: _Rate
    offline_daily: int
    calls_per_minute: int | None
    money_per_day: int | None
    money_per_month: int | None
    memory_seconds: int
    bill_per_day: int | None = None
    bill_per_month: int | None = None
    # Only the tenants that have limits of their own.
    tenants: dict[str, TenantLimits] = {}

    def rate(self, lane: Lane, tenant: str | None = None) -> float:
        usual = self.routed_rate if lane == "routed" else self.escalation_rate
        if tenant is None or not (its := self.tenants.get(tenant)):
            return usual
        own = its.routed_rate if lane == "routed" else its.escalation_rate
        return usual if own is None else min(own, usual)

    def caps_the_bill_of(self, tenant: str) -> bool:
        tables = self, self.tenants.get(tenant, self)
        return any(t.bill_per_day is not None or t.bill_per_month is not None for t in tables)

    def burst(self, lane: Lane) -> int:
        return self.routed_burst if lane == "routed" else self.escalation_burst


class Lease(Struct, array_like=True, tag=5, gc=False):
    """Money for one worker's calls to the small model and the judge."""

    id: str
    amount: _Amount


class LeaseEnd(Struct, array_like=True, tag=6, gc=False):
    lease: str
    spent: _Amount


class Spending(Struct, array_like=True, tag=7, gc=False):
    """What calls to the small model and the judge have cost, and how much of it had no lease."""

    id: str
    by_tenant: dict[str, _Amount]
    unleased: _Amount = 0


class Amendment(Struct, array_like=True, tag=8):
    """New limits that need no higher revision, if the digest of those in force is `replaces`."""

    id: str
    replaces: bytes
    limits: Limits


# The entries other than a claim whose writer may wait for a verdict.
Petition = Lease | Spending | Amendment
Entry = Credit | Claim | Settlement | Limits | LeaseEnd | Petition


class Verdict(Struct, frozen=True, gc=False):
    """The answer to a claim: `word` is "granted" or a reason. `grant` is a serial number."""

    word: str
    grant: int | None = None


# The verdict on a claim that was not read back in time. If the fold granted it, the grant is lost.
UNREACHABLE = Verdict("ledger_unreachable")


def limits_of(budget: Budget, tenants: Mapping[str, TenantBudget] | None = None) -> Limits:
    own = {name: _tenant_limits(table) for name, table in sorted((tenants or {}).items())}
    return Limits(
        revision=budget.revision,
        escalation_rate=budget.escalation.rate,
        escalation_burst=budget.escalation.burst,
        routed_rate=budget.routed.rate,
        routed_burst=budget.routed.burst,
        routed_hourly_allowance=budget.routed.hourly_allowance,
        routed_reserve=budget.routed.reserve,
        offline_daily=budget.offline.daily,
        calls_per_minute=budget.calls_per_minute,
        money_per_day=_millionths(budget.money_per_day),
        money_per_month=_millionths(budget.money_per_month),
        memory_seconds=budget.memory_seconds,
        bill_per_day=_millionths(budget.bill_per_day),
        bill_per_month=_millionths(budget.bill_per_month),
        tenants={name: its for name, its in own.items() if its != TenantLimits()},
    )


def _tenant_limits(table: TenantBudget) -> TenantLimits:
    money = table.money_per_day, table.money_per_month, table.bill_per_day, table.bill_per_month
    return TenantLimits(table.escalation.rate, table.routed.rate, *map(_millionths, money))


def _millionths(money: float | None) -> int | None:
    return None if money is None else round(money * MILLION)
