"""Stored answers, each found by its key. The semantic index finds the keys of like questions."""

from collections.abc import Collection

from cachebox import LRUCache
from msgspec import Struct, structs

from tiergate.cache.lifetime import weight
from tiergate.cache.scopes import Scope
from tiergate.cache.semantic import SemanticIndex
from tiergate.core.message import Message, Route
from tiergate.core.passage import Passage
from tiergate.core.ports import Clock
from tiergate.state.erasures import customer_name
from tiergate.state.invalidations import Basis, Invalidations


class Freshness(Struct, frozen=True, gc=False):
    """What ends an answer: its expiry, or an invalidation after `began_at` that covers it."""

    began_at: float
    expires_at: float
    basis: Basis = "none"


class CachedAnswer(Struct, frozen=True, kw_only=True, gc=False):
    """Shared ones are stored in the answers topic: add fields only with defaults."""

    key: bytes
    neighbourhood: bytes
    tenant: str
    customer_id: str | None
    question: str
    route: Route
    text: str
    began_at: float
    expires_at: float
    request_id: str | None = None
    basis: Basis = "none"


def cached_answer(
    message: Message, route: Route, scope: Scope, text: str, freshness: Freshness
) -> CachedAnswer:
    if route.passages:
        # A hit names the sources, and needs none of their text.
        names = tuple(Passage(each.source, "", "") for each in route.passages)
        route = structs.replace(route, passages=names)
    return CachedAnswer(
        key=scope.key,
        neighbourhood=scope.neighbourhood(route.intent),
        tenant=message.tenant,
        customer_id=scope.customer_id,
        question=message.question,
        route=route,
        text=text,
        began_at=freshness.began_at,
        expires_at=freshness.expires_at,
        request_id=message.id,
        basis=freshness.basis,
    )


class Answers:
    """`index` is None in a worker that does not run the lookup stage."""

    def __init__(
        self, capacity: int, index: SemanticIndex | None, invalidations: Invalidations, clock: Clock
    ) -> None:
        self._entries: LRUCache[bytes, CachedAnswer] = LRUCache(
            capacity, getsizeof=lambda _, entry: min(capacity, weight(entry.question + entry.text))
        )
        self.index = index
        self._invalidations = invalidations
        self._clock = clock
        invalidations.erasures.listeners.append(self._drop_answers_of)

    def add(self, entry: CachedAnswer) -> None:
        if entry.expires_at <= self._clock() or self._entries.get(entry.key) == entry:
            return
        self._entries[entry.key] = entry
        if self.index and entry.route.intent and entry.route.tier != "faq":
            self.index.add(entry.neighbourhood, entry.question, entry.key, entry.expires_at)

    def get(self, key: bytes) -> CachedAnswer | None:
        """The entry, unless it has expired or been invalidated."""
        entry = self._entries.get(key)
        if not entry or entry.expires_at <= self._clock():
            return None
        ended_at = self._invalidations.latest(
            entry.tenant, entry.route.intent, entry.customer_id, entry.basis
        )
        return entry if entry.began_at > ended_at else None

    def _drop_answers_of(self, names: Collection[bytes]) -> None:
        for entry in list(self._entries.values()):
            if entry.customer_id and customer_name(entry.tenant, entry.customer_id) in names:
                del self._entries[entry.key]
                if self.index:
                    self.index.add(entry.neighbourhood, entry.question, entry.key, expires_at=0)
