"""How tenants share a lane.

A lane is one bucket, which alone bounds the grants. Beside it each tenant has a balance: what its
requests earned, less what it was granted. A balance holds no tokens, so a new name mints none. It
decides how deep into the bucket the tenant may reach:

1. A tenant that has saved a token may take the bucket's last.
2. Any other borrows, and must leave the savings of two tenants, and more the more it owes.
3. A lone tenant has nobody to leave anything to.
"""

from tiergate.budget.books import DAY, TOKEN, Account, Books
from tiergate.budget.entries import Limits
from tiergate.core.events import Lane

MOST_ACCOUNTS = 25_000
# Room is made for so many at once, since it takes a sort.
CLOSED_AT_ONCE = 2_500
IDLE_FOR = 7 * DAY


def most_saved(burst: int) -> int:
    return max(1, burst // 10) * TOKEN


def left_by_a_borrower(burst: int, debt: int) -> int:
    """A fifth of the burst at first, and half at the greatest debt, which is one burst. The rise
    is steep at first, so that a tenant that is briefly ahead reaches well below a flood."""
    return min(2 * most_saved(burst) + debt, (4 * burst * TOKEN + debt) // 10)


def account_of(books: Books, limits: Limits, tenant: str) -> Account:
    if (account := books.accounts.get(tenant)) is None:
        if len(books.accounts) >= MOST_ACCOUNTS:
            _make_room(books, limits)
        account = books.accounts[tenant] = Account()
    account.seen_at = books.now
    return account


def earn(books: Books, limits: Limits, lane: Lane, requests: dict[str, int]) -> int:
    """Credits each tenant's balance. Returns what their own, lower rates keep out of the bucket."""
    usual, most, forgone = int(limits.rate(lane) * TOKEN), most_saved(limits.burst(lane)), 0
    for tenant, count in requests.items():
        account, earned = account_of(books, limits, tenant), count * usual
        if tenant in limits.tenants:
            earned = count * int(limits.rate(lane, tenant) * TOKEN)
            forgone += count * usual - earned
        if lane == "routed":
            account.routed = min(account.routed + earned, most)
        else:
            account.escalation = min(account.escalation + earned, most)
            account.requests += count
    return forgone


def draw(account: Account, lane: Lane, burst: int) -> None:
    balance = min(account.balance(lane), most_saved(burst))
    setattr(account, lane, max(balance - TOKEN, -burst * TOKEN))


def close_idle_accounts(books: Books, now: int) -> None:
    """An account with spend stays for its month, since the month's ceilings count that spend."""
    books.accounts = {
        tenant: account
        for tenant, account in books.accounts.items()
        if account.seen_at >= now - IDLE_FOR or account.bill_this_month
    }


def _make_room(books: Books, limits: Limits) -> None:
    """A flood of new names closes its own accounts before any that has savings or ceilings."""

    def worth(tenant: str) -> tuple[bool, bool, int, int]:
        account = books.accounts[tenant]
        has_saved = max(account.escalation, account.routed) >= TOKEN
        return tenant in limits.tenants, has_saved, account.bill_today, account.seen_at

    for tenant in sorted(books.accounts, key=worth)[:CLOSED_AT_ONCE]:
        if tenant not in limits.tenants:
            del books.accounts[tenant]
