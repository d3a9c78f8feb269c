"""L3: what read tools returned, by tenant, customer, tool and arguments."""

from collections.abc import Awaitable, Callable, Collection

from cachebox import LRUCache
from msgspec import Struct

from tiergate.cache.flights import Flight
from tiergate.cache.lifetime import jittered, weight
from tiergate.core.digest import digest
from tiergate.core.ports import Clock, ToolCall, ToolResult
from tiergate.state.erasures import customer_name
from tiergate.state.invalidations import Basis, Invalidations

NOTHING_FOUND_SECONDS = 5.0


class Read(Struct, frozen=True, gc=False):
    result: ToolResult
    expires_at: float
    cached: bool
    key: bytes = b""
    # The name of the customer whose it is, by which an erasure finds it.
    whose: bytes = b""


def basis_of(call: ToolCall) -> Basis:
    return "public" if call.customer_id is None else "personal"


class ToolResults:
    def __init__(self, capacity: int, invalidations: Invalidations, clock: Clock) -> None:
        self._kept: LRUCache[bytes, Read] = LRUCache(
            capacity, getsizeof=lambda _, read: min(capacity, weight(read.result.body))
        )
        self._flights: dict[bytes, Flight[Read]] = {}
        self._invalidations = invalidations
        self._clock = clock
        invalidations.erasures.listeners.append(self._drop_results_of)

    def key_of(self, call: ToolCall) -> bytes:
        """With the last invalidation in the key, a read that began before a write is never found
        or joined after it."""
        era = self._invalidations.latest(call.tenant, None, call.customer_id, basis_of(call))
        return digest(era, call.tenant, call.customer_id, call.context, call.tool, call.arguments)

    async def read(
        self,
        call: ToolCall,
        ttl_seconds: float,
        fetch: Callable[[], Awaitable[ToolResult]],
        seconds: float,
    ) -> Read:
        """The kept result, or that of the same call under way if it ends within `seconds`, or else
        what `fetch` returns."""
        began = self._clock()
        if not ttl_seconds:
            return Read(await fetch(), began, cached=False)
        key = self.key_of(call)
        kept = self._kept.get(key)
        if kept and kept.expires_at > began:
            return kept
        if flight := self._flights.get(key):
            if not await flight.join(seconds):
                return Read(ToolResult("out_of_time"), began, cached=False)
            if flight.result:
                return flight.result
        with Flight(self._flights, key) as flight:
            result = await fetch()
            lives = {"ok": ttl_seconds, "not_found": min(ttl_seconds, NOTHING_FOUND_SECONDS)}
            expires_at = began + jittered(lives.get(result.status, 0))
            # A fault may be the leader's alone, so those who joined it try for themselves.
            if result.status in lives:
                whose = customer_name(call.tenant, call.customer_id) if call.customer_id else b""
                self._kept[key] = flight.result = Read(result, expires_at, True, key, whose)
        return Read(result, expires_at, cached=False, key=key)

    def _drop_results_of(self, names: Collection[bytes]) -> None:
        for key in [read.key for read in self._kept.values() if read.whose in names]:
            del self._kept[key]
