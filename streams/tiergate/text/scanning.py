"""Looks for many patterns in one pass, at a fraction of the cost of searching for any one."""

from collections.abc import Callable

import re2

# Returns the numbers of the patterns that the text holds, in no order.
Scan = Callable[[str], list[int]]


def scanner(*patterns: str) -> Scan:
    """The patterns are RE2's, in which \\d, \\w and \\b know only ASCII."""
    compiled = re2.Set.SearchSet()
    for pattern in patterns:
        compiled.Add(pattern)
    compiled.Compile()
    # JSON can carry half of a surrogate pair, which has no UTF-8.
    return lambda text: compiled.Match(text.encode(errors="replace")) or []
