"""Which cached things are out of date. Nothing is searched for: an entry is checked when read."""

from typing import Literal

from msgspec import Struct

from tiergate.state.erasures import Erasures

MOST_SUBJECTS = 100_000

# The tool results that a cached thing was made from: none, only one customer's own, or some that
# every customer sees, such as stock.
Basis = Literal["none", "personal", "public"]

# A tenant, and one of its customers or one kind of its tool results.
_Subject = tuple[str | None, str, str]


class Invalidation(Struct, tag="invalidation", frozen=True):
    """Ends cached things that were begun by `at`.

    An operator's names a tenant, an intent, both or neither, and ends all that falls under them.
    A write's ends the things of `customer_id`, and the tenant's things that rest on `bases`.
    """

    at: float
    tenant: str | None = None
    intent: str | None = None
    customer_id: str | None = None
    bases: tuple[Basis, ...] = ()


def after_write(at: float, tenant: str, customer_id: str | None) -> Invalidation:
    """Any write may change stock. One that names no customer may change anyone's order, too."""
    bases: tuple[Basis, ...] = ("public",) if customer_id else ("public", "personal")
    return Invalidation(at, tenant, customer_id=customer_id, bases=bases)


class Invalidations:
    def __init__(self) -> None:
        self._by_operators: dict[tuple[str | None, str | None], float] = {}
        # Writes are many, so they are kept in two generations, and the older one is dropped whole.
        self._recent: dict[_Subject, float] = {}
        self._earlier: dict[_Subject, float] = {}
        self._latest_dropped = 0.0
        self.erasures = Erasures()

    def apply(self, notice: Invalidation) -> None:
        subjects = [(notice.tenant, "basis", str(basis)) for basis in notice.bases]
        if notice.customer_id is not None:
            subjects.append((notice.tenant, "customer", notice.customer_id))
        if not subjects:
            named = notice.tenant, notice.intent
            self._by_operators[named] = max(notice.at, self._by_operators.get(named, 0))
        if len(self._recent) >= MOST_SUBJECTS:
            self._latest_dropped = max([self._latest_dropped, *self._earlier.values()])
            self._earlier, self._recent = self._recent, {}
        for subject in subjects:
            self._recent[subject] = max(notice.at, self._recent.get(subject, 0))

    def latest(
        self, tenant: str, intent: str | None, customer_id: str | None, basis: Basis
    ) -> float:
        """When a cached thing of this description was last ended, or 0."""
        latest = self.erasures.time_of(tenant, customer_id) / 1000 if customer_id else 0.0
        if self._by_operators:
            named = (None, None), (tenant, None), (None, intent), (tenant, intent)
            latest = max(latest, *(self._by_operators.get(each, 0) for each in named))
        if self._recent and customer_id is not None:
            latest = max(latest, self._last_write((tenant, "customer", customer_id)))
        if self._recent and basis != "none":
            latest = max(latest, self._last_write((tenant, "basis", basis)))
        return latest

    def _last_write(self, subject: _Subject) -> float:
        remembered = self._recent.get(subject, 0), self._earlier.get(subject, 0)
        return max(self._latest_dropped, *remembered)
