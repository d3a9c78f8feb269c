"""A ledger with no broker, for telling the fold a story."""

import itertools

from msgspec.structs import replace

from tiergate.budget.books import DAY, TOKEN, Books
from tiergate.budget.entries import LIVE_LANES, Claim, Credit, Settlement, Span, limits_of
from tiergate.budget.fold import fold
from tiergate.settings import Budget

# Noon on 10 March 2026, UTC.
NOON = 1_773_144_000_000
MIDNIGHT = NOON + DAY // 2


def limits(**changes):
    return replace(limits_of(Budget()), **{"routed_hourly_allowance": 0} | changes)


class Story:
    def __init__(self, **changes):
        self.books, self.now, self._ids = Books(), NOON, map(str, itertools.count())
        self._offset = 0
        self.append(limits(**changes))

    def append(self, entry):
        return fold(self.books, entry, self.now)

    def wait(self, seconds):
        self.now += round(seconds * 1000)
        self.append(Credit("routed", []))

    def credit(self, first, last, count=None, lane="escalation", at=None, partition=0):
        count, at = last - first + 1 if count is None else count, at or self.now
        self.append(Credit(lane, [Span(partition, first, last, count, at, at)]))

    def claim(
        self, reason="low_confidence", id=None, attempt="a", round=1, at=None, cost=0, **more
    ):
        id, tenant = id or next(self._ids), more.pop("tenant", "shop")
        return self.append(Claim(tenant, id, attempt, round, reason, at or self.now, cost, **more))

    def send(self, tenant, count=1):
        """The tenant's next requests earn their credit in both lanes."""
        first, self._offset = self._offset, self._offset + count
        span = Span(9, first, self._offset - 1, count, self.now, self.now, {tenant: count})
        for lane in LIVE_LANES:
            self.append(Credit(lane, [span]))

    def settle(self, verdict, cost, failed=False):
        self.append(Settlement(verdict.grant, cost, failed))

    def drain(self, reason="low_confidence", cost=0, **more):
        """How many more claims are granted."""
        return next(n for n in range(10_000) if self.claim(reason, cost=cost, **more).grant is None)

    def tokens(self, lane="escalation"):
        return self.books.tokens[lane] / TOKEN
