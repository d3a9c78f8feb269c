"""Splits field and column names into words, whatever their naming convention."""

import re
import unicodedata

_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])")
_WORD = re.compile(r"[^\W_]+")


def split_identifier(name: str) -> list[str]:
    """Return the lower-case words of `name`: `Customer Id`, `customer-id` and `customerID` all give
    `["customer", "id"]`."""
    return _WORD.findall(_CASE_BOUNDARY.sub(" ", unicodedata.normalize("NFKC", name)).lower())
