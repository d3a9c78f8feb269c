"""The ceilings on calls and money, and what each tenant must leave of them to the others.

Beside other tenants, a tenant must leave unspent as much as it has itself spent, times the part of
the day or month that is still to come. So whoever has spent least is stopped last, and a steady
pace is not stopped early.
"""

from typing import Literal

from tiergate.budget.books import DAY, Account, Books, month_start
from tiergate.budget.entries import Limits, TenantLimits

Service = Literal["offline", "large", "judge", "small"]

BILL_CEILING = "bill_ceiling"
# The percentage of a ceiling on the bill at which each service stops.
STOPS_AT: dict[Service, int] = {"offline": 80, "large": 90, "judge": 95, "small": 100}
# However late it is, a tenant leaves this much of its own spend. So alone it takes at most 80% of
# a ceiling, and cannot bring the bill to where the others lose the large model.
LEAST_LEFT = 0.25


def premium_refusal(
    books: Books, limits: Limits, tenant: str | None, is_shared: bool, cost: int
) -> str | None:
    """Which of the large model's own ceilings forbids a grant, if any does."""
    if (calls := limits.calls_per_minute) is not None:
        seconds = books.tenant_grants_by_second.values() if is_shared else ()
        own = sum(each.get(tenant or "", 0) for each in seconds)
        if sum(books.grants_by_second.values()) + int(LEAST_LEFT * own) >= calls:
            return "minute_ceiling"
    account, its = _own(books, limits, tenant)
    today, this_month = account.spent_today, account.spent_this_month
    if limits.money_per_day is not None:
        left = int(today * _of_the_day(books)) if is_shared else 0
        if books.spent_today + left + cost > limits.money_per_day:
            return "day_ceiling"
    if limits.money_per_month is not None:
        left = int(this_month * _of_the_month(books)) if is_shared else 0
        if books.spent_this_month + left + cost > limits.money_per_month:
            return "month_ceiling"
    if its.money_per_day is not None and today + cost > its.money_per_day:
        return "day_ceiling"
    if its.money_per_month is not None and this_month + cost > its.money_per_month:
        return "month_ceiling"
    return None


def passes_the_bill(
    books: Books,
    limits: Limits,
    tenant: str | None,
    is_shared: bool,
    service: Service,
    *,
    more: int,
    more_of_its_own: int,
) -> bool:
    """Whether the service must stop, were the whole bill and the tenant's so much higher."""
    account, its = _own(books, limits, tenant)
    today = account.bill_today + more_of_its_own
    this_month = account.bill_this_month + more_of_its_own
    bills = [(today, its.bill_per_day), (this_month, its.bill_per_month)]
    if limits.bill_per_day is not None:
        left = int(today * _of_the_day(books)) if is_shared else 0
        bills.append((books.bill_today + more + left, limits.bill_per_day))
    if limits.bill_per_month is not None:
        left = int(this_month * _of_the_month(books)) if is_shared else 0
        bills.append((books.bill_this_month + more + left, limits.bill_per_month))
    return any(most is not None and 100 * bill > STOPS_AT[service] * most for bill, most in bills)


def left_of_the_bill(books: Books, limits: Limits) -> int | None:
    """What the nearer of the two ceilings on the whole bill leaves, if either is set."""
    bills = (limits.bill_per_day, books.bill_today), (limits.bill_per_month, books.bill_this_month)
    return min((most - bill for most, bill in bills if most is not None), default=None)


def _own(books: Books, limits: Limits, tenant: str | None) -> tuple[Account, TenantLimits]:
    if tenant is None:
        return Account(), TenantLimits()
    return books.accounts.get(tenant) or Account(), limits.tenants.get(tenant) or TenantLimits()


def _of_the_day(books: Books) -> float:
    return max(LEAST_LEFT, 1 - books.now % DAY / DAY)


def _of_the_month(books: Books) -> float:
    ends = month_start(books.month_began + 32 * DAY)
    return max(LEAST_LEFT, (ends - books.now) / (ends - books.month_began))
