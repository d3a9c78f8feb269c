"""Whether the best passage of a search is likely to help, and whether it clearly answers.

Every sign is relative to the message or to the library, so that one rule serves any library.
"""

from math import log
from typing import NamedTuple


class Evidence(NamedTuple):
    """Scores and terms' weights are in units of a term that no other passage holds."""

    # The passage's score, for each unit of weight in the message.
    support: float = 0
    # The logarithm of how far the best score stands above that of the eighth passage.
    lead: float = 0
    # The share of the message that the turns before it held too, which `support` counts twice.
    repeated: float = 0
    # How well the passage fits the earlier turns, where the one that fits best has 1.
    on_topic: float = 0
    # How much nearer its vector is to the message's than the average passage's is.
    nearness: float = 0
    # The weight of the message's terms that the passage holds, and their share of all its terms.
    matched: float = 0
    covered: float = 0
    # The share of the message's weight that is in terms which any passage holds.
    familiar: float = 0

    def signs(self) -> tuple[float, ...]:
        return (*self[:5], log(0.1 + self.matched))

    @property
    def log_odds(self) -> float:
        return BIAS + sum(weight * sign for weight, sign in zip(WEIGHTS, self.signs(), strict=True))

    @property
    def is_likely_to_help(self) -> bool:
        return self.familiar >= LEAST_FAMILIAR and self.log_odds >= HELPS_FROM

    @property
    def is_clear(self) -> bool:
        return self.log_odds >= CLEAR_FROM and self.covered >= CLEAR_COVER


# A logistic regression, which `python -m tests.bench.knowledge DATA fit` fits and prints.
WEIGHTS = 7.47, 2.76, -3.90, 1.35, 6.41, 0.40
BIAS = -4.88
HELPS_FROM = -0.66
# Most of a real chat is under this share, and then needs no search.
LEAST_FAMILIAR = 0.1
CLEAR_FROM, CLEAR_COVER = 2.0, 0.5
