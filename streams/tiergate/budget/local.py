"""A ledger in memory, for an engine that runs without a broker. The fold is the production one."""

from collections.abc import Mapping

from tiergate.budget.books import Books
from tiergate.budget.entries import Claim, Entry, Petition, Verdict, limits_of
from tiergate.budget.fold import fold
from tiergate.budget.ports import Patience
from tiergate.core.ports import Clock
from tiergate.settings import Budget
from tiergate.settings.spending import TenantBudget


class LocalLedger:
    def __init__(
        self, budget: Budget, clock: Clock, tenants: Mapping[str, TenantBudget] | None = None
    ) -> None:
        self.books, self._clock = Books(), clock
        self.append(limits_of(budget, tenants))

    def append(self, entry: Entry) -> None:
        fold(self.books, entry, int(self._clock() * 1000))

    async def claim(self, claim: Claim, patience: Patience) -> Verdict:
        return self._verdict_on(claim)

    async def petition(self, petition: Petition, patience: Patience) -> Verdict:
        return self._verdict_on(petition)

    def _verdict_on(self, entry: Claim | Petition) -> Verdict:
        verdict = fold(self.books, entry, int(self._clock() * 1000))
        assert verdict
        return verdict
