"""What a premium call needs from the broker: a grant from the ledger, and an audit record."""

from collections.abc import Awaitable, Callable
from typing import Protocol

from msgspec import Struct

from tiergate.budget.books import Books
from tiergate.budget.entries import Claim, Entry, Petition, Verdict
from tiergate.core.events import PremiumCall


class Patience(Struct, frozen=True, gc=False):
    """The seconds that the broker may be silent, and that a busy worker may wait in all."""

    silence: float
    at_most: float


# True once the broker has acknowledged the record.
RecordCall = Callable[[PremiumCall, int, Patience], Awaitable[bool]]


class Ledger(Protocol):
    def append(self, entry: Entry) -> None: ...

    async def claim(self, claim: Claim, patience: Patience) -> Verdict: ...


class FollowedLedger(Ledger, Protocol):
    @property
    def books(self) -> Books:
        """As of the last record that this worker has read."""

    async def petition(self, petition: Petition, patience: Patience) -> Verdict: ...
