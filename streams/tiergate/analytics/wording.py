"""Figures and users' text, as they are shown to a person."""

import unicodedata

from tiergate.analytics.figures import BadRecords

# Controls, and the marks that reorder what follows them.
_UNSAFE = frozenset({"Cc", "Cf", "Cs", "Zl", "Zp"})


def inert(text: str) -> str:
    """Replace what would let a tenant or an id drive the terminal, or pass for another line."""
    return "".join("�" if unicodedata.category(each) in _UNSAFE else each for each in text)


def money(amount: float, total: float | None = None) -> str:
    """Shows cents, or more places for a small amount. Parts of one total get the same places."""
    size = abs(amount) if total is None else total / 100
    return f"{amount:,.{2 if size >= 1 or not size else 4 if size >= 0.001 else 6}f}"


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def share_of(part: float, whole: float) -> str:
    return percent(part / whole if whole else None)


def bad_feedback(bad: BadRecords) -> str:
    return f"Feedback left out as {bad.cause}: {bad.count:,}. The first is {inert(bad.first)}"


def counted(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.items()) or "none"
