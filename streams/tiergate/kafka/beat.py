"""Gathers work into batches under load, and delays nothing after a quiet spell.

A round trip to Kafka costs as much as answering twenty messages, whatever it carries.
"""

import asyncio
import math
from typing import NamedTuple

# After a fetch of this many records, the wait for the next is twice the least.
DOUBLING_RECORDS = 50


class Pace(NamedTuple):
    """Seconds between fetches. The busier a stage is, the more latency it trades for CPU."""

    least: float
    most: float

    def after(self, records: int) -> float:
        return min(self.most, self.least * (1 + records / DOUBLING_RECORDS))


class Beat:
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._last = -math.inf
        self._waiters: list[asyncio.Future[None]] = []

    def wait(self) -> asyncio.Future[None]:
        """Callers go through together, at most once in so many seconds."""
        loop = asyncio.get_running_loop()
        if not self._waiters:
            self._last = max(loop.time(), self._last + self.seconds)
            loop.call_at(self._last, self._strike)
        self._waiters.append(loop.create_future())
        return self._waiters[-1]

    def _strike(self) -> None:
        waiters, self._waiters = self._waiters, []
        for waiter in waiters:
            if not waiter.cancelled():
                waiter.set_result(None)
