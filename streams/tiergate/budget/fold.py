"""The ledger's rules. Every worker folds the same log through them, and so agrees on each verdict.

Nothing here reads a clock or draws a number: the only time is the broker's, on each record.

1. A valid request earns each live lane its rate in tokens, once. Buckets start full, once.
2. A grant takes one token and reserves its worst cost. Nothing ever gives the token back.
3. Only one attempt of a request is granted, and each of its rounds once.
4. Whatever is older than the horizon is refused, which is why it may be forgotten.
5. The highest revision of the limits holds, or an amendment to it, and a change refills nothing.
6. A lease is charged in full. Only its own end gives back what was not spent.

shares.py and ceilings.py say what a tenant must leave to the others.
"""

from tiergate.budget import shares
from tiergate.budget.books import DAY, TOKEN, Account, Books, Granted, Reservation, month_start
from tiergate.budget.ceilings import (
    BILL_CEILING,
    Service,
    left_of_the_bill,
    passes_the_bill,
    premium_refusal,
)
from tiergate.budget.entries import (
    LANE_OF,
    LIVE_LANES,
    Amendment,
    Claim,
    Credit,
    Entry,
    Lease,
    LeaseEnd,
    Limits,
    Petition,
    Settlement,
    Spending,
    Verdict,
)
from tiergate.budget.ranges import mark_credited
from tiergate.core.digest import digest
from tiergate.core.events import Lane

__all__ = ["TOKEN", "Books", "fold"]

SWEEP_EVERY = 10_000
# A lease that has not ended after this long is forgotten, and stays charged in full.
LEASE_LOST_AFTER = 600_000
# The share of a burst that a judge or a heavy customer cannot take. A judge is asked about every
# answer, and would otherwise leave no token for the escalations that it calls for.
KEPT_FROM_THE_GREEDY = 0.5


def fold(books: Books, entry: Entry, at: int, by_tenant: bool = True) -> Verdict | None:
    """Apply one entry that the broker appended at `at`. A claim or a petition has a verdict.

    Format 1 knew no tenants. Its claims are folded without `by_tenant`, so that they get the
    verdicts that their writers acted on, and leave the books that its snapshots hold.
    """
    if isinstance(entry, Limits):
        _revise(books, entry, at)
        return None
    limits = books.limits
    if limits is None:
        return Verdict("no_limits") if isinstance(entry, Claim | Petition) else None
    if at > books.now:
        _advance(books, limits, at)
    match entry:
        case Credit():
            _credit(books, limits, entry)
        case Claim():
            is_offline = LANE_OF[entry.reason] == "offline"
            has_account = by_tenant and (not is_offline or books.knows(entry.tenant))
            account = shares.account_of(books, limits, entry.tenant) if has_account else None
            return _decide(books, limits, entry, account)
        case Settlement():
            _settle(books, entry)
        case Lease():
            return _lease(books, limits, entry)
        case LeaseEnd():
            _end_lease(books, entry)
        case Spending():
            return _note_spending(books, limits, entry)
        case Amendment():
            return _amend(books, limits, entry)
    return None


def _revise(books: Books, limits: Limits, at: int) -> None:
    if books.limits is None:
        books.opened_at = books.now = at
        books.month_began = month_start(at)
        books.tokens = {lane: limits.burst(lane) * TOKEN for lane in LIVE_LANES}
    _advance(books, books.limits or limits, max(at, books.now))
    if books.limits is None or limits.revision > books.limits.revision:
        _enact(books, limits)


def _amend(books: Books, held: Limits, amendment: Amendment) -> Verdict:
    limits = amendment.limits
    follows = limits.revision == held.revision and amendment.replaces == digest(held)
    if not (follows or limits.revision > held.revision or limits == held):
        return Verdict("superseded")
    _enact(books, limits)
    return Verdict("granted")


def _enact(books: Books, limits: Limits) -> None:
    books.limits = limits
    for lane in books.tokens:
        _fill(books, limits, lane, 0)


def _advance(books: Books, limits: Limits, now: int) -> None:
    _fill(books, limits, "routed", (now - books.now) * limits.routed_hourly_allowance * 1000)
    if now // DAY != books.now // DAY:
        _begin_day(books, now)
    if now // 1000 != books.now // 1000:
        since = now // 1000 - 60
        books.grants_by_second = {s: n for s, n in books.grants_by_second.items() if s >= since}
        by_tenant = books.tenant_grants_by_second.items()
        books.tenant_grants_by_second = {s: counts for s, counts in by_tenant if s >= since}
    books.now = now
    books.horizon = max(books.horizon, now - limits.memory_seconds * 1000)
    if now - books.swept_at >= SWEEP_EVERY:
        _forget(books)


def _begin_day(books: Books, now: int) -> None:
    books.spent_yesterday = books.spent_today if now // DAY == books.now // DAY + 1 else 0
    books.offline_today = books.spent_today = books.cheap_today = 0
    if is_new_month := month_start(now) != books.month_began:
        books.month_began = month_start(now)
        books.spent_this_month = books.cheap_this_month = 0
    for account in books.accounts.values():
        account.spent_today = account.bill_today = 0
        if is_new_month:
            account.spent_this_month = account.bill_this_month = 0
    shares.close_idle_accounts(books, now)


def _forget(books: Books) -> None:
    horizon, books.swept_at = books.horizon, books.now
    books.granted = {key: each for key, each in books.granted.items() if each.at >= horizon}
    open_now = {grant: each for grant, each in books.unsettled.items() if each.at >= horizon}
    books.abandoned_grants += len(books.unsettled) - len(open_now)
    books.unsettled = open_now
    lost = books.now - LEASE_LOST_AFTER
    books.leases = {id: each for id, each in books.leases.items() if each.at >= lost}
    for partitions in books.credited.values():
        for ranges in partitions.values():
            ranges[:] = [each for each in ranges if each[2] >= horizon]


def _fill(books: Books, limits: Limits, lane: Lane, amount: int) -> None:
    books.tokens[lane] = min(books.tokens[lane] + amount, limits.burst(lane) * TOKEN)


def _credit(books: Books, limits: Limits, credit: Credit) -> None:
    lane = credit.lane
    if lane == "offline":
        return
    partitions = books.credited.setdefault(lane, {})
    requests, earners = 0, dict[str, int]()
    for span in credit.spans:
        if span.oldest < books.horizon or not 0 <= span.count <= span.last - span.first + 1:
            continue
        # A span of format 1 always counted a request.
        if not (span.count or span.earners):
            continue
        fresh = mark_credited(partitions.setdefault(span.partition, []), span)
        requests += fresh
        # Whose requests were credited before is not known, so each tenant bears all of them.
        repeated = span.count - fresh
        for tenant, count in span.earners.items():
            if repeated < count <= span.count:
                earners[tenant] = earners.get(tenant, 0) + count - repeated
    books.requests[lane] = books.requests.get(lane, 0) + requests
    forgone = shares.earn(books, limits, lane, earners)
    _fill(books, limits, lane, max(0, requests * int(limits.rate(lane) * TOKEN) - forgone))


def _decide(books: Books, limits: Limits, claim: Claim, account: Account | None) -> Verdict:
    lane = LANE_OF[claim.reason]
    # Replay and shadow ask about a request that may have had its live grant already.
    request = digest(claim.tenant, claim.id, claim.reason if lane == "offline" else "")
    if refusal := _refusal(books, limits, claim, books.granted.get(request), account):
        if account:
            account.denials += 1
        return Verdict(refusal)
    if lane == "offline":
        books.offline_today += 1
    else:
        books.tokens[lane] -= TOKEN
    grant = sum(books.grants.values())
    books.grants[lane] = books.grants.get(lane, 0) + 1
    books.granted[request] = Granted(claim.attempt, claim.round, max(books.now, claim.received_at))
    second = books.now // 1000
    books.grants_by_second[second] = books.grants_by_second.get(second, 0) + 1
    if account:
        account.grants += 1
        if lane != "offline":
            shares.draw(account, lane, limits.burst(lane))
        if limits.calls_per_minute is not None:
            counts = books.tenant_grants_by_second.setdefault(second, {})
            counts[claim.tenant] = counts.get(claim.tenant, 0) + 1
    tenant = claim.tenant if account else None
    reservation = Reservation(max(0, claim.worst_cost), books.now, tenant)
    books.unsettled[grant] = reservation
    _charge(books, reservation, reservation.cost)
    return Verdict("granted", grant)


def _refusal(
    books: Books, limits: Limits, claim: Claim, earlier: Granted | None, account: Account | None
) -> str | None:
    if claim.received_at < books.horizon:
        return "too_old"
    if earlier and (earlier.attempt != claim.attempt or earlier.round >= claim.round):
        return "already_granted"
    lane, cost = LANE_OF[claim.reason], claim.worst_cost
    tenant = claim.tenant if account else None
    is_shared = bool(account) and (claim.has_neighbours or not books.is_lone(claim.tenant))
    if refusal := premium_refusal(books, limits, tenant, is_shared, cost):
        return refusal
    service: Service = "offline" if lane == "offline" else "large"
    if limits.caps_the_bill_of(claim.tenant) and passes_the_bill(
        books, limits, tenant, is_shared, service, more=cost, more_of_its_own=cost
    ):
        return BILL_CEILING
    if lane == "offline":
        return "lane_empty" if books.offline_today >= limits.offline_daily else None
    left = _out_of_reach(limits, claim, earlier) * TOKEN
    if account and is_shared:
        left = _left_to_others(limits.burst(lane), account.balance(lane), claim.is_heavy, left)
    return "lane_empty" if books.tokens[lane] < TOKEN + left else None


def _out_of_reach(limits: Limits, claim: Claim, earlier: Granted | None) -> int:
    """The tokens that this claim must leave in its lane to its own tenant's other claims."""
    kept = 0.0
    if claim.reason == "unknown_intent" and not earlier:
        kept = limits.routed_reserve
    if claim.reason == "judge" or claim.is_heavy:
        kept = max(kept, KEPT_FROM_THE_GREEDY)
    return int(kept * limits.burst(LANE_OF[claim.reason]))


def _left_to_others(burst: int, balance: int, is_heavy: bool, left_to_its_own: int) -> int:
    """What a claim must leave in a lane that tenants share. A full bucket refuses nobody."""
    if balance >= TOKEN and not is_heavy:
        return 0
    debt = min(max(0, TOKEN - balance), burst * TOKEN)
    return min(left_to_its_own + shares.left_by_a_borrower(burst, debt), (burst - 1) * TOKEN)


def _settle(books: Books, settlement: Settlement) -> None:
    if reservation := books.unsettled.pop(settlement.grant, None):
        # A failure that freed money would buy more calls than a success does.
        cost = max(settlement.cost, reservation.cost if settlement.failed else 0)
        _charge(books, reservation, cost - reservation.cost)


def _charge(books: Books, reservation: Reservation, change: int) -> None:
    today, this_month = _by_period(books, reservation, change)
    books.spent_today += today
    books.spent_this_month += this_month
    if reservation.tenant is not None and (account := books.accounts.get(reservation.tenant)):
        account.spent_today += today
        account.bill_today += today
        account.spent_this_month += this_month
        account.bill_this_month += this_month


def _by_period(books: Books, reservation: Reservation, change: int) -> tuple[int, int]:
    """What a change to a reservation does to today's spend, and to this month's. What yesterday
    reserved and did not use is not today's to spend; an overrun always counts."""
    return (
        change if change > 0 or reservation.at // DAY == books.now // DAY else 0,
        change if change > 0 or reservation.at >= books.month_began else 0,
    )


def _lease(books: Books, limits: Limits, lease: Lease) -> Verdict:
    if lease.id in books.leases:
        return Verdict("already_granted")
    if (left := left_of_the_bill(books, limits)) is not None and lease.amount > left:
        return Verdict(BILL_CEILING)
    books.leases[lease.id] = Reservation(lease.amount, books.now)
    _charge_cheap(books, lease.amount, lease.amount)
    return Verdict("granted")


def _end_lease(books: Books, end: LeaseEnd) -> None:
    if lease := books.leases.pop(end.lease, None):
        _charge_cheap(books, *_by_period(books, lease, end.spent - lease.cost))


def _note_spending(books: Books, limits: Limits, spending: Spending) -> Verdict:
    _charge_cheap(books, spending.unleased, spending.unleased)
    for tenant, cost in spending.by_tenant.items():
        account = shares.account_of(books, limits, tenant)
        account.bill_today += cost
        account.bill_this_month += cost
    return Verdict("granted")


def _charge_cheap(books: Books, today: int, this_month: int) -> None:
    books.cheap_today += today
    books.cheap_this_month += this_month
