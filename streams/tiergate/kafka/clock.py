"""The local clock, corrected to the broker's. Requests, turns and erasures carry broker time."""

import logging
import time
from functools import cache

log = logging.getLogger(__name__)

MAX_SILENT_OFFSET_SECONDS = 1


class BrokerClock:
    def __init__(self) -> None:
        self.offset_seconds = self._logged_offset_seconds = 0.0

    def get_time(self) -> float:
        return time.time() + self.offset_seconds

    def get_time_ms(self) -> int:
        return int(self.get_time() * 1000)

    def apply_ack(self, sent_at: float, appended_at_ms: int, acked_at: float) -> None:
        """Correct the offset from one produce request. `sent_at` and `acked_at` are local times.

        The broker appended the record between those two, which bounds the offset. It moves only as
        far as the bounds require, so a slow round trip adds no noise to a clock that is right.
        """
        lowest, highest = appended_at_ms / 1000 - acked_at, (appended_at_ms + 1) / 1000 - sent_at
        self.offset_seconds = offset = min(max(self.offset_seconds, lowest), highest)
        if abs(offset - self._logged_offset_seconds) > MAX_SILENT_OFFSET_SECONDS:
            self._logged_offset_seconds = offset
            direction = "behind" if offset > 0 else "ahead of"
            message = "this machine's clock is %.1f s %s the broker's; using the broker's time"
            log.warning(message, abs(offset), direction)


@cache
def get_broker_clock(servers: str) -> BrokerClock:
    """Return the cluster's clock, which every producer of this process corrects."""
    return BrokerClock()
