"""One worker's spending on the small model and the judge.

Under a ceiling on the bill, the worker leases money from the ledger and pays for calls out of it,
with no round trip for each. A lease is charged in full when it is taken, and what is left of it is
given back. So a worker that dies wastes its leases, and cannot overspend.
"""

import asyncio
import itertools
import secrets
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from tiergate.budget.books import DAY
from tiergate.budget.ceilings import BILL_CEILING, Service, left_of_the_bill, passes_the_bill
from tiergate.budget.entries import UNREACHABLE, Lease, LeaseEnd, Limits, Spending
from tiergate.budget.ports import FollowedLedger, Patience
from tiergate.core.ports import Clock

LEASE_SECONDS = 30
# A worker's first lease covers so many calls at their worst cost. One that is used up is doubled.
FIRST_CALLS = 16
# Beyond what waiting calls need, a lease takes at most one part in so many of what is left.
PARTS = 16
REPORT_SECONDS = 0.5
# After the ledger has not answered, calls are refused for so long without asking it again.
SILENCE_SECONDS = 2


@dataclass(slots=True, eq=False)
class _Held:
    """A lease that the ledger has granted."""

    lease: Lease
    until: float
    spent: int = 0
    reserved: int = 0

    @property
    def free(self) -> int:
        return self.lease.amount - self.spent - self.reserved


# Ends a call: with its cost, or with None if that is not known and its worst cost must stand.
Settle = Callable[[int | None], None]


class Bill:
    def __init__(self, ledger: FollowedLedger, clock: Clock, grant_seconds: float) -> None:
        self._ledger, self._clock = ledger, clock
        self._patience = Patience(grant_seconds, 2 * grant_seconds)
        worker = secrets.token_hex(6)
        self._ids = (f"{worker}-{count:x}" for count in itertools.count())
        self._held: _Held | None = None
        self._next_amount = 0
        self._leasing = asyncio.Lock()
        self._wanted = 0
        self._silent_until = 0.0
        self._unreported, self._unleased = Counter[str | None](), 0
        # By tenant, what the books do not show yet: calls in flight, and reports on their way.
        self._unseen = Counter[str | None]()
        self._reports: set[asyncio.Task[None]] = set()

    async def reserve(
        self, tenant: str, has_neighbours: bool, service: Service, worst_cost: int
    ) -> Settle | str:
        """Asked before a call is sent. Returns how to settle it, or why it must not be sent."""
        held, limits = None, self._ledger.books.limits
        if worst_cost and limits and limits.caps_the_bill_of(tenant):
            covered = await self._cover(tenant, has_neighbours, service, worst_cost)
            if isinstance(covered, str):
                return covered
            held = covered
        payer = tenant if service != "offline" or self._ledger.books.knows(tenant) else None
        self._unseen[payer] += worst_cost

        def settle(cost: int | None) -> None:
            self._settle(payer, held, worst_cost, worst_cost if cost is None else cost)

        return settle

    def close(self) -> None:
        """For a worker that is stopping, once its calls have ended."""
        self._give_up(self._held)
        if spending := self._spending():
            self._ledger.append(spending)

    async def _cover(
        self, tenant: str, has_neighbours: bool, service: Service, cost: int
    ) -> _Held | str:
        self._wanted += cost
        try:
            async with self._leasing:
                while True:
                    books, held = self._ledger.books, self._held
                    assert books.limits
                    is_shared = has_neighbours or not books.is_lone(tenant)
                    # The books turn to a new day only with a record, and a lease is one.
                    is_stale = not held and self._clock() * 1000 // DAY > books.now // DAY
                    if not is_stale and passes_the_bill(
                        *(books, books.limits, tenant, is_shared, service),
                        more=cost - (held.free if held else 0),
                        more_of_its_own=cost + self._unseen[tenant],
                    ):
                        return BILL_CEILING
                    if held and cost <= held.free and self._clock() < held.until:
                        held.reserved += cost
                        return held
                    if refusal := await self._renew(books.limits, cost):
                        return refusal
        finally:
            self._wanted -= cost

    async def _renew(self, limits: Limits, cost: int) -> str | None:
        if self._clock() < self._silent_until:
            return UNREACHABLE.word
        self._give_up(self._held)
        amount = max(self._next_amount, FIRST_CALLS * cost, self._wanted)
        if (left := left_of_the_bill(self._ledger.books, limits)) is not None:
            amount = min(amount, max(cost, left // PARTS, min(self._wanted, left // 2)))
        lease = Lease(next(self._ids), amount)
        verdict = await self._ledger.petition(lease, self._patience)
        if verdict.word == "granted":
            self._held = held = _Held(lease, self._clock() + LEASE_SECONDS)
            asyncio.get_running_loop().call_later(LEASE_SECONDS, self._give_up, held)
            return None
        if verdict == UNREACHABLE:
            # The lease may yet be granted, and nothing will be spent of it.
            self._ledger.append(LeaseEnd(lease.id, 0))
            self._silent_until = self._clock() + SILENCE_SECONDS
        # Another worker may have leased meanwhile, and left enough for this one call.
        return None if verdict.word == BILL_CEILING and amount > cost else verdict.word

    def _give_up(self, held: _Held | None) -> None:
        """No further call draws on the lease. It ends when those in flight have."""
        if held and held is self._held:
            self._held, self._next_amount = None, 2 * (held.spent + held.reserved)
            self._end_if_idle(held)

    def _end_if_idle(self, held: _Held) -> None:
        if held is not self._held and not held.reserved:
            self._ledger.append(LeaseEnd(held.lease.id, held.spent))

    def _settle(self, tenant: str | None, held: _Held | None, reserved: int, cost: int) -> None:
        self._forget(tenant, reserved - cost)
        if held:
            held.reserved, held.spent = held.reserved - reserved, held.spent + cost
            self._end_if_idle(held)
        if cost:
            if not self._unreported:
                asyncio.get_running_loop().call_later(REPORT_SECONDS, self._report)
            self._unreported[tenant] += cost
            self._unleased += 0 if held else cost

    def _report(self) -> None:
        if spending := self._spending():
            self._reports.add(task := asyncio.create_task(self._await_folding(spending)))
            task.add_done_callback(self._reports.discard)

    def _spending(self) -> Spending | None:
        if not self._unreported:
            return None
        self._forget(None, self._unreported[None])
        costs = {tenant: cost for tenant, cost in self._unreported.items() if tenant is not None}
        spending = Spending(next(self._ids), costs, self._unleased)
        self._unreported, self._unleased = Counter(), 0
        return spending

    async def _await_folding(self, spending: Spending) -> None:
        await self._ledger.petition(spending, self._patience)
        for tenant, cost in spending.by_tenant.items():
            self._forget(tenant, cost)

    def _forget(self, tenant: str | None, amount: int) -> None:
        self._unseen[tenant] -= amount
        if not self._unseen[tenant]:
            del self._unseen[tenant]
