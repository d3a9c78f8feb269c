"""All that the fold knows, and the units that it counts in."""

from datetime import UTC, datetime

from msgspec import Struct

from tiergate.budget.entries import Limits
from tiergate.budget.ranges import Ranges
from tiergate.core.events import Lane

HOUR = 3_600_000
DAY = 24 * HOUR
# Tokens are counted in these units, so no rounding builds up, even in an hourly allowance.
TOKEN = 1000 * HOUR


class Granted(Struct, array_like=True, frozen=True, gc=False):
    attempt: str
    round: int
    at: int


class Reservation(Struct, array_like=True, frozen=True, gc=False):
    cost: int
    at: int
    # None for a lease, and for a grant of format 1.
    tenant: str | None = None


class Account(Struct, array_like=True, gc=False):
    """What the ledger knows of one tenant. Snapshots store it, so add fields only at the end."""

    # In each live lane, what it has saved, or below zero what it has borrowed.
    escalation: int = 0
    routed: int = 0
    seen_at: int = 0
    requests: int = 0
    grants: int = 0
    denials: int = 0
    # On the large model.
    spent_today: int = 0
    spent_this_month: int = 0
    # On all models.
    bill_today: int = 0
    bill_this_month: int = 0

    def balance(self, lane: Lane) -> int:
        return self.routed if lane == "routed" else self.escalation


class Books(Struct):
    """The state of the budget. Snapshots store it, so add fields only with defaults."""

    limits: Limits | None = None
    opened_at: int = 0
    now: int = 0
    horizon: int = 0
    swept_at: int = 0
    tokens: dict[Lane, int] = {}
    credited: dict[Lane, dict[int, Ranges]] = {}
    requests: dict[Lane, int] = {}
    grants: dict[Lane, int] = {}
    granted: dict[bytes, Granted] = {}
    grants_by_second: dict[int, int] = {}
    unsettled: dict[int, Reservation] = {}
    abandoned_grants: int = 0
    month_began: int = 0
    offline_today: int = 0
    spent_today: int = 0
    spent_this_month: int = 0
    spent_yesterday: int = 0
    accounts: dict[str, Account] = {}
    # Kept only under a ceiling on calls.
    tenant_grants_by_second: dict[int, dict[str, int]] = {}
    leases: dict[str, Reservation] = {}
    # On the small model and the judge, with each open lease in full. `spent` is the large model's.
    cheap_today: int = 0
    cheap_this_month: int = 0

    @property
    def bill_today(self) -> int:
        return self.spent_today + self.cheap_today

    @property
    def bill_this_month(self) -> int:
        return self.spent_this_month + self.cheap_this_month

    def knows(self, tenant: str) -> bool:
        """Offline work under any other name opens no account, so a lone tenant stays alone."""
        return tenant in self.accounts or bool(self.limits and tenant in self.limits.tenants)

    def is_lone(self, tenant: str) -> bool:
        return len(self.accounts) == (tenant in self.accounts)


def month_start(at: int) -> int:
    moment = datetime.fromtimestamp(at // 1000, UTC)
    return int(datetime(moment.year, moment.month, 1, tzinfo=UTC).timestamp()) * 1000
