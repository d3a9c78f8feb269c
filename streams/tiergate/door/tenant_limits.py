"""How much one tenant may ask of one door, so that no tenant can crowd out another."""

from collections.abc import Iterator
from contextlib import contextmanager

from tiergate.door.refusals import Refused
from tiergate.settings.serve import Serve


class Throttle:
    def __init__(self, limits: Serve) -> None:
        self._limits = limits
        self._burst = self._tokens = max(1.0, limits.requests_per_second)
        self._counted_at = 0.0
        self._calls = self._streams = 0

    @contextmanager
    def call(self, now: float) -> Iterator[None]:
        rate, most = self._limits.requests_per_second, self._limits.max_in_flight
        self._tokens = min(self._burst, self._tokens + (now - self._counted_at) * rate)
        self._counted_at = now
        if self._tokens < 1:
            raise _too_many(
                "rate_limit_exceeded", f"{rate:g} calls a second", "requests_per_second"
            )
        if self._calls >= most:
            raise _too_many("too_many_in_flight", f"{most} calls in flight", "max_in_flight")
        self._tokens -= 1
        self._calls += 1
        try:
            yield
        finally:
            self._calls -= 1

    @contextmanager
    def stream(self) -> Iterator[None]:
        """Streams have no rate, since all of a dead door's streams come back in one moment."""
        if self._streams >= (most := self._limits.max_streams):
            raise _too_many("too_many_streams", f"{most} open streams", "max_streams")
        self._streams += 1
        try:
            yield
        finally:
            self._streams -= 1


def _too_many(code: str, limit: str, setting: str) -> Refused:
    return Refused(429, code, f"the tenant is at its limit of {limit} (serve.{setting})")
