"""How long an entry lives, and how much room it takes."""

import random

JITTER = 0.1


def jittered(seconds: float) -> float:
    """Never longer than asked. Entries made in one burst then do not all expire in one."""
    return seconds * (1 - JITTER * random.random())


def weight(text: str) -> int:
    """A long entry counts as several, so that a bound on entries bounds memory."""
    return 1 + len(text) // 1000
