"""The questions that have a stored answer: by scope, bounded, and forgotten when they expire."""

import heapq
from collections import OrderedDict
from dataclasses import dataclass, field
from itertools import count, islice

from tiergate.cache.neighbours import EXACT_UP_TO, Neighbours
from tiergate.core.arrays import Floats
from tiergate.embedding.encoder import Encoder

# This limit in characters bounds the guards' work. The encoder's limit in tokens does not, since
# a run of unknown characters is one token.
LONGEST_QUESTION = 512


@dataclass(slots=True)
class Stored:
    scope: bytes
    question: str
    key: bytes
    expires_at: float
    label: int = 0
    vector: Floats | None = None  # the transformer's vector, once a lookup has needed it


@dataclass(slots=True)
class _ScopeIndex:
    entries: dict[int, Stored] = field(default_factory=dict)
    # Most scopes expire without ever being searched, so vectors wait for the first search.
    unindexed: dict[int, Stored] = field(default_factory=dict)
    neighbours: Neighbours | None = None
    largest: int = 0


class StoredQuestions:
    """Only one thread may use the store, though any may ask whether a scope is `in` it."""

    def __init__(self, encoder: Encoder, capacity: int) -> None:
        self._encoder = encoder
        self._capacity = capacity
        self._by_key: OrderedDict[bytes, Stored] = OrderedDict()  # least recently used first
        self._scopes: dict[bytes, _ScopeIndex] = {}
        self._expiries: list[tuple[float, bytes]] = []  # a heap, with stale items after renewals
        self._labels = count()

    def __contains__(self, scope: bytes) -> bool:
        return scope in self._scopes

    def can_read(self, question: str) -> bool:
        return 0 < len(question) <= LONGEST_QUESTION and self._encoder.reads_whole(question)

    def put(self, new: Stored) -> None:
        old = self._by_key.get(new.key)
        if old and (old.scope, old.question) == (new.scope, new.question):
            old.expires_at = new.expires_at
            self.touch(old)
        else:
            new.label = next(self._labels)
            if (scope := self._scopes.get(new.scope)) is None:
                scope = self._scopes[new.scope] = _ScopeIndex()
            scope.entries[new.label] = scope.unindexed[new.label] = new
            if old:
                self._remove(old)
            self._by_key[new.key] = new
        heapq.heappush(self._expiries, (new.expires_at, new.key))
        if len(self._by_key) > self._capacity:
            self._remove(next(iter(self._by_key.values())))
        if len(self._expiries) > 2 * self._capacity:
            self._expiries = sorted((e.expires_at, e.key) for e in self._by_key.values())

    def touch(self, entry: Stored) -> None:
        self._by_key.move_to_end(entry.key)

    def expire(self, now: float) -> None:
        while self._expiries and self._expiries[0][0] <= now:
            entry = self._by_key.get(heapq.heappop(self._expiries)[1])
            if entry and entry.expires_at <= now:
                self._remove(entry)

    def index(self, scope_id: bytes, at_most: int) -> None:
        """Make a scope's newest questions searchable."""
        scope = self._scopes[scope_id]
        readable = []
        for entry in list(islice(reversed(scope.unindexed.values()), at_most)):
            if self.can_read(entry.question):
                readable.append(scope.unindexed.pop(entry.label))
            else:
                self._forget(entry)  # not _remove: a rebuild now would index this batch twice
        if readable:
            vectors = self._encoder.static([entry.question for entry in readable])
            scope.neighbours = scope.neighbours or Neighbours()
            scope.neighbours.add([entry.label for entry in readable], vectors)
            scope.largest = max(scope.largest, len(scope.entries) - len(scope.unindexed))

    def nearest(self, scope_id: bytes, vector: Floats, count: int) -> list[tuple[Stored, float]]:
        scope = self._scopes.get(scope_id)
        if scope is None or scope.neighbours is None:
            return []
        found = scope.neighbours.nearest(vector, count)
        return [(scope.entries[label], cosine) for label, cosine in found]

    def _remove(self, entry: Stored) -> None:
        scope = self._scopes[entry.scope]
        self._forget(entry)
        # A graph never gives memory back, so one that has mostly emptied is built again.
        if scope.largest > max(EXACT_UP_TO, 4 * len(scope.entries)):
            scope.entries, scope.unindexed = dict(scope.entries), dict(scope.entries)
            scope.neighbours, scope.largest = None, 0

    def _forget(self, entry: Stored) -> None:
        scope = self._scopes[entry.scope]
        del self._by_key[entry.key], scope.entries[entry.label]
        if not scope.entries:
            del self._scopes[entry.scope]
        elif scope.unindexed.pop(entry.label, None) is None and scope.neighbours:
            scope.neighbours.remove(entry.label)
