"""Keeps the number of series bounded where a label's values are not: tenants, and their tools."""

from collections import Counter
from collections.abc import Callable

from tiergate.core.ports import Clock

OTHER = "(other)"
MOST_TENANTS = 50
MOST_TOOLS = 100
# Prometheus keeps a series long after its last sample, so few labels change hands, and seldom.
REVIEW_SECONDS = 60
SWAPS_A_REVIEW = 2
# A tenant takes the label of one that has had less than this share of its requests.
MUCH_QUIETER = 0.25
MOST_COUNTED = 2_000


class TenantLabels:
    """The busiest tenants go by their names. `forget` is told of one that has lost its label."""

    def __init__(self, clock: Clock, forget: Callable[[str], object]) -> None:
        self._clock, self._forget = clock, forget
        # Requests since the last review.
        self._labelled, self._others = Counter[str](), Counter[str]()
        self._review_at = clock() + REVIEW_SECONDS

    def of(self, tenant: str) -> str:
        return tenant if tenant in self._labelled else OTHER

    def count(self, tenant: str, requests: int) -> str:
        """Notes the tenant's requests, and returns its label."""
        if tenant in self._labelled or (len(self._labelled) < MOST_TENANTS and tenant != OTHER):
            self._labelled[tenant] += requests
            return tenant
        self._others[tenant] += requests
        if len(self._others) > MOST_COUNTED:
            self._others = Counter(dict(self._others.most_common(MOST_TENANTS)))
        if self._clock() >= self._review_at:
            self._review()
        return self.of(tenant)

    def _review(self) -> None:
        del self._others[OTHER]
        quietest = reversed(self._labelled.most_common())
        busiest = self._others.most_common(SWAPS_A_REVIEW)
        for (new, more), (old, fewer) in zip(busiest, quietest, strict=False):
            if fewer + 1 < MUCH_QUIETER * more:
                del self._labelled[old]
                self._labelled[new] = 0
                self._forget(old)
        self._labelled, self._others = Counter(dict.fromkeys(self._labelled, 0)), Counter()
        self._review_at = self._clock() + REVIEW_SECONDS


_tools: set[str] = set()


def tool_label(name: str) -> str:
    """Each tenant may declare tools of its own. The first to be seen go by their names."""
    if len(_tools) < MOST_TOOLS:
        _tools.add(name)
    return name if name in _tools else OTHER
