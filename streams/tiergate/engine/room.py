"""How many requests the dispatch stage holds, and whose they are.

Kafka gives up its records in order, so the stage cannot reach past one tenant's backlog for another
tenant's request. It can only get through the backlog sooner, by not letting that backlog wait.
"""

import asyncio
from collections import OrderedDict
from collections.abc import Iterable
from contextlib import suppress

from tiergate.core.ports import Clock

# As shares of `ladder.queue_seconds`: how long a loud tenant's request may hold up the stage while
# there are quiet tenants, and how long a quiet tenant's may wait for a place however old it is.
LOUD_PATIENCE = 1 / 15
QUIET_PATIENCE = 1 / 2
# So many of the latest tenants are remembered.
REMEMBERED_TENANTS = 64


class Room:
    """A tenant is quiet while it holds under half as many requests as the usual request's tenant.

    So a lone tenant is never quiet, and nor are tenants that are all alike.
    """

    def __init__(self, size: int, queue_seconds: float, clock: Clock) -> None:
        self._size, self._queue_seconds, self._clock = size, queue_seconds, clock
        self._held: dict[str, int] = {}
        self._total = self._sum_of_squares = 0
        self._last_seen: OrderedDict[str, float] = OrderedDict()
        self._someone_left = asyncio.Event()

    def expect(self, tenants: Iterable[str]) -> None:
        """Notes the tenants of a batch, before the first of its requests enters."""
        now = self._clock()
        for tenant in tenants:
            self._last_seen[tenant] = now
            self._last_seen.move_to_end(tenant)
        while len(self._last_seen) > REMEMBERED_TENANTS:
            self._last_seen.popitem(last=False)

    async def enter(self, tenant: str, waiting_since: float) -> float:
        """Waits for room. Returns until when the request may then queue for places."""
        queue_until = waiting_since + self._queue_seconds
        # Twice the size is the bound on memory, whoever comes.
        while self._total >= 2 * self._size:
            await self._until_someone_leaves()
        while self._total >= self._size and not self._is_quiet(tenant):
            seconds = waiting_since + LOUD_PATIENCE * self._queue_seconds - self._clock()
            if seconds > 0.001:
                await self._until_someone_leaves(seconds)
            elif self._has_quiet_tenants() and self._total < 2 * self._size:
                queue_until = 0
                break
            else:
                await self._until_someone_leaves()
        if self._is_quiet(tenant):
            queue_until = max(queue_until, self._clock() + QUIET_PATIENCE * self._queue_seconds)
        held = self._held[tenant] = self._held.get(tenant, 0) + 1
        self._total += 1
        self._sum_of_squares += 2 * held - 1
        return queue_until

    def leave(self, tenant: str) -> None:
        held = self._held.pop(tenant)
        if held > 1:
            self._held[tenant] = held - 1
        self._total -= 1
        self._sum_of_squares -= 2 * held - 1
        self._someone_left.set()

    def _is_quiet(self, tenant: str) -> bool:
        return 0 < 2 * (self._held.get(tenant, 0) + 1) * self._total <= self._sum_of_squares

    def _has_quiet_tenants(self) -> bool:
        """Whoever has written lately may have more requests in Kafka, which cannot be seen."""
        lately = self._clock() - 2 * self._queue_seconds
        return any(at > lately and self._is_quiet(name) for name, at in self._last_seen.items())

    async def _until_someone_leaves(self, seconds: float | None = None) -> None:
        self._someone_left.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._someone_left.wait()
