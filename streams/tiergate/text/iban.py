"""Finds international bank account numbers (IBANs)."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate

from stdnum import numdb

# A lookahead, so that a rejected candidate does not consume an IBAN that starts inside it.
_CANDIDATE = re.compile(r"(?<![a-z\d])(?=([a-z]{2}\d\d(?:[ .-]?[a-z\d]){11,30})(?![a-z\d]))")
_WRONG_LENGTH = re.compile(r"[a-z]{2}\d\d(?:[ .-]?[a-z]{4})?(?:[ .-]?\d){9,30}(?!\d)")
_GROUP = re.compile(r"[a-z\d]+")
_MIN_DIGITS = 10


def find_ibans(lowercase_text: str) -> Iterator[tuple[int, int]]:
    """Yield non-overlapping spans. The checksum is ignored: a mistyped IBAN is still personal."""
    previous_end = 0
    for candidate in _CANDIDATE.finditer(lowercase_text):
        start = candidate.start()
        if start < previous_end or not (expected_length := _get_length(candidate[1][:2])):
            continue
        groups = list(_GROUP.finditer(lowercase_text, *candidate.span(1)))
        lengths = list(accumulate(len(group[0]) for group in groups))
        if expected_length in lengths:
            end = groups[lengths.index(expected_length)].end()
        elif mistyped := _WRONG_LENGTH.match(lowercase_text, start):
            end = mistyped.end()
            if mistyped[0].isalnum() and abs(end - start - expected_length) > 1:
                continue
        else:
            continue
        if sum(map(str.isdigit, lowercase_text[start:end])) >= _MIN_DIGITS:
            yield start, (previous_end := end)


@lru_cache(26 * 26)
def _get_length(country_code: str) -> int | None:
    """Return the country's IBAN length from its registered format, such as `4!a6!n8!n`."""
    layout = numdb.get("iban").info(country_code.upper())[0][1].get("bban")
    return 4 + sum(map(int, re.findall(r"\d+", layout))) if layout else None
