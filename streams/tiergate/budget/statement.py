"""What is left of the budget, and how long the month's money will last."""

from datetime import UTC, date, datetime

from msgspec import Struct, msgpack

from tiergate.budget.books import DAY, TOKEN, Account, Books, month_start
from tiergate.budget.entries import LIVE_LANES, MILLION, Limits, TenantLimits
from tiergate.budget.fold import fold

SHORTEST_PACE = 60_000


class LaneLeft(Struct, kw_only=True):
    """`size` is the burst, or the offline lane's daily number. The counts are for all time."""

    left: int
    size: int
    rate: float | None = None
    requests: int | None = None
    grants: int


class Ceiling(Struct):
    used: float
    limit: float | None
    left: float | None


class Unsettled(Struct):
    grants: int
    reserved: float
    # Grants that were never settled, whose reservations stay spent.
    abandoned: int


class TenantStatement(Struct, kw_only=True):
    """The counts are since the ledger opened the tenant's account."""

    requests: int
    grants: int
    denials: int
    # In each live lane, the tokens that it has saved, or below zero those that it has borrowed.
    balances: dict[str, float]
    rates: dict[str, float]
    ceilings: dict[str, Ceiling]


class Statement(Struct, kw_only=True):
    revision: int
    lanes: dict[str, LaneLeft]
    ceilings: dict[str, Ceiling]
    unsettled: Unsettled
    spend_per_day: float
    # None with no monthly ceiling, or when the money outlasts the month.
    runs_out_on: date | None
    # The part of the bill that workers hold as leases, and may yet give back.
    leased: float
    # Those that have spent most this month come first.
    tenants: dict[str, TenantStatement]


def statement(books: Books, now: int) -> Statement:
    books, limits = msgpack.decode(msgpack.encode(books), type=Books), books.limits
    assert limits
    # Folding the same limits again changes no limit, but brings the books up to this moment.
    fold(books, limits, now)
    pace, last_minute = _pace(books, limits), sum(books.grants_by_second.values())
    return Statement(
        revision=limits.revision,
        lanes=_lanes(books, limits),
        ceilings={
            "calls_per_minute": _ceiling(last_minute, limits.calls_per_minute),
            **_money_ceilings(books, limits),
        },
        unsettled=Unsettled(
            len(books.unsettled),
            sum(each.cost for each in books.unsettled.values()) / MILLION,
            books.abandoned_grants,
        ),
        spend_per_day=round(pace) / MILLION,
        runs_out_on=_runs_out_on(books, limits, pace),
        leased=sum(each.cost for each in books.leases.values()) / MILLION,
        tenants=_tenants(books, limits),
    )


def _money_ceilings(spend: Books | Account, limits: Limits | TenantLimits) -> dict[str, Ceiling]:
    return {
        "money_per_day": _ceiling(spend.spent_today, limits.money_per_day, MILLION),
        "money_per_month": _ceiling(spend.spent_this_month, limits.money_per_month, MILLION),
        "bill_per_day": _ceiling(spend.bill_today, limits.bill_per_day, MILLION),
        "bill_per_month": _ceiling(spend.bill_this_month, limits.bill_per_month, MILLION),
    }


def _tenants(books: Books, limits: Limits) -> dict[str, TenantStatement]:
    accounts = {name: Account() for name in limits.tenants} | books.accounts
    ranked = sorted(accounts.items(), key=lambda each: (-each[1].bill_this_month, -each[1].grants))
    return {
        name: TenantStatement(
            requests=account.requests,
            grants=account.grants,
            denials=account.denials,
            balances={lane: round(account.balance(lane) / TOKEN, 2) for lane in LIVE_LANES},
            rates={lane: limits.rate(lane, name) for lane in LIVE_LANES},
            ceilings=_money_ceilings(account, limits.tenants.get(name) or TenantLimits()),
        )
        for name, account in ranked
    }


def _lanes(books: Books, limits: Limits) -> dict[str, LaneLeft]:
    lanes: dict[str, LaneLeft] = {
        lane: LaneLeft(
            left=tokens // TOKEN,
            size=limits.burst(lane),
            rate=limits.rate(lane),
            requests=books.requests.get(lane, 0),
            grants=books.grants.get(lane, 0),
        )
        for lane, tokens in books.tokens.items()
    }
    left = max(0, limits.offline_daily - books.offline_today)
    offline = LaneLeft(left=left, size=limits.offline_daily, grants=books.grants.get("offline", 0))
    return lanes | {"offline": offline}


def _ceiling(used: int, limit: int | None, unit: int = 1) -> Ceiling:
    def shown(amount: int) -> float:
        return amount if unit == 1 else amount / unit

    if limit is None:
        return Ceiling(shown(used), None, None)
    return Ceiling(shown(used), shown(limit), shown(max(0, limit - used)))


def _pace(books: Books, limits: Limits) -> float:
    """Spend a day since yesterday began. The month's mean would hide a regression for weeks."""
    since = max(books.opened_at, (books.now // DAY - 1) * DAY)
    pace = (books.spent_yesterday + books.spent_today) * DAY / max(books.now - since, SHORTEST_PACE)
    return pace if limits.money_per_day is None else min(pace, limits.money_per_day)


def _runs_out_on(books: Books, limits: Limits, pace: float) -> date | None:
    if limits.money_per_month is None:
        return None
    left = max(0, limits.money_per_month - books.spent_this_month)
    if left > 31 * pace:
        return None
    at = books.now + (int(left / pace * DAY) if left else 0)
    if month_start(at) != books.month_began:
        return None
    return datetime.fromtimestamp(at // 1000, UTC).date()
