"""The credit that requests hold while the models work on them."""

from collections import OrderedDict
from collections.abc import Sequence

from tiergate.budget.carry import pass_on
from tiergate.budget.entries import LIVE_LANES, Claim, Credit, Entry, Span, Verdict
from tiergate.budget.ports import Ledger, Patience
from tiergate.core.events import Lane
from tiergate.core.ports import Clock

# A straggler has waited this many times as long as a request that is answered now.
OVERTAKEN = 3


class Purse:
    """The ledger as one request sees it: its credit goes in just ahead of its first claim."""

    __slots__ = ("_ledger", "clock", "has_claimed", "lane", "opened_at", "spans", "tenant")

    clock: Clock

    def __init__(self, ledger: Ledger, lane: Lane, spans: list[Span], tenant: str = "") -> None:
        self.tenant = tenant
        self._ledger, self.lane, self.spans = ledger, lane, spans
        self.opened_at, self.has_claimed = 0.0, False

    @property
    def seconds_open(self) -> float:
        return self.clock() - self.opened_at

    def append(self, entry: Entry) -> None:
        self._ledger.append(entry)

    async def claim(self, claim: Claim, patience: Patience) -> Verdict:
        self.has_claimed = True
        self.pay_in()
        return await self._ledger.claim(claim, patience)

    def pay_in(self) -> None:
        if self.spans:
            self._ledger.append(Credit(self.lane, self.spans))
            self.spans = []


class Purses:
    """Deals out the purses of the dispatch stage, and keeps credit back for its stragglers.

    A request whose small model times out claims seconds after its neighbours have ended. If the
    traffic has ebbed by then, their credit has overflowed the bucket and none follows. So they
    hand a token's worth to it, if it is of their own tenant.
    """

    def __init__(self, ledger: Ledger, escalation_rate: float) -> None:
        self._ledger = ledger
        self.escalation_rate = escalation_rate
        # By tenant, the open purses of the escalation lane that are short of a token, oldest first.
        self._short: dict[str, OrderedDict[Purse, None]] = {}

    def deal(
        self, credits: Sequence[list[Span]], claimants: Sequence[tuple[str, Lane]]
    ) -> list[Purse]:
        """A purse for each request of a batch, given its tenant and the lane in which it may claim.

        A routed claim comes at once, and an escalation only after the small model. So each lane's
        share of the credit goes with the requests that may claim in that lane.
        """
        dealt = {}
        for lane in LIVE_LANES:
            travellers = [tenant if its == lane else None for tenant, its in claimants]
            carried, left_over = pass_on(credits, travellers)
            Purse(self._ledger, lane, left_over).pay_in()
            dealt[lane] = iter(carried)
        return [Purse(self._ledger, lane, next(dealt[lane]), tenant) for tenant, lane in claimants]

    def open(self, purse: Purse, clock: Clock) -> None:
        """`clock` must leave out time in queues. All wait there alike, which hides stragglers."""
        purse.clock, purse.opened_at = clock, clock()
        if purse.lane == "escalation" and self.escalation_rate:
            if purse.tenant not in self._short:
                self._short[purse.tenant] = OrderedDict()
            self._short[purse.tenant][purse] = None

    def close(self, purse: Purse) -> None:
        """Its request has ended. Credit that it still holds goes to a straggler or the ledger."""
        if purse.lane == "escalation" and (short := self._short.get(purse.tenant)):
            short.pop(purse, None)
            if straggler := _straggler_beside(purse, short):
                straggler.spans, purse.spans = straggler.spans + purse.spans, []
                if sum(span.count for span in straggler.spans) * self.escalation_rate >= 1:
                    del short[straggler]
            if not short:
                del self._short[purse.tenant]
        purse.pay_in()
        # The clock is the request's, which holds this purse: a cycle that nothing else would end.
        del purse.clock


def _straggler_beside(ended: Purse, short: OrderedDict[Purse, None]) -> Purse | None:
    while short:
        oldest = next(iter(short))
        if not oldest.has_claimed:
            overtaken = oldest.seconds_open > OVERTAKEN * ended.seconds_open
            return oldest if overtaken else None
        del short[oldest]
    return None
