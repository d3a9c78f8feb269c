"""The conditions that a policy is simulated under."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Regime:
    name: str
    # How many times more often than usual the small model is not good enough.
    worse: float = 1
    # The large model takes half of an ordinary day's demand, and answers the rest with 429.
    throttled: bool = False
    # One more tenant sends half of all requests, and wants the large model for most of them.
    noisy: bool = False
    # For the middle fifth of the run, each model's first provider hangs, and then fails at once.
    outage: bool = False
    # The shares of premium calls that end in an error or a hang, of requests that are delivered
    # twice, and of claims and audit records that the broker leaves without an answer.
    large_failing: float = 0.002
    redelivered: float = 0.002
    unanswered: float = 0.0


NORMAL = Regime("normal")
REGIMES = (
    NORMAL,
    Regime("3x degraded", worse=3),
    Regime("10x degraded", worse=10),
    Regime("throttled", throttled=True),
    Regime("10x and throttled", worse=10, throttled=True),
    Regime("noisy neighbour", noisy=True),
    Regime("provider outage", outage=True),
)
