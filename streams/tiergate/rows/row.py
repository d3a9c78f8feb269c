"""What every format is read into, and the names of its fields."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from tiergate.core.events import Request
from tiergate.text.identifiers import split_identifier

# The columns that a table must have. A tuple lists the names that one column goes by.
Required = Sequence[str | tuple[str, ...]]
# How an import template marks the columns that must be filled.
_TEMPLATE_MARK = re.compile(r"[(（](?:required|optional|必填|选填)[^()（）]*+[)）]$", re.IGNORECASE)
# Names of several words, by their spelling with no separator, such as `CUSTOMERID`.
_COMPOUND_NAMES = {
    name.replace("_", ""): name for name in (*Request.__struct_fields__, "received_at", "知识id")
}


class Row(NamedTuple):
    """One record. Names are in snake case, and empty values are left out."""

    line: int  # 1-based line or sheet row, for error messages
    fields: dict[str, Any]  # cells of tables are strings; JSON values stay as parsed


class BadFile(Exception):
    """A cause, and its line if it has one. `read_rows` adds the file's name."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause)
        self.line = line


def filled_lines(text: str) -> Iterator[tuple[int, str]]:
    # Not splitlines: it also breaks at characters that a message may hold, such as U+2028.
    return ((n, line.strip()) for n, line in enumerate(text.split("\n"), 1) if line.strip())


def column_names(cells: Iterable[str]) -> list[str]:
    return [_normalise_column_name(cell.strip()) for cell in cells]


def _normalise_column_name(cell: str) -> str:
    """Return `cell` in snake case. A leading `_`, `@` or `$` is significant: exports of document
    stores have both `_id` and `id`."""
    words = split_identifier(_TEMPLATE_MARK.sub("", cell))
    if not words or cell.startswith(("_", "@", "$")):
        return cell.lower()
    return _COMPOUND_NAMES.get("".join(words), "_".join(words))


def refuse_duplicates(names: Iterable[str], line: int) -> None:
    for name, count in Counter(names).items():
        if name and count > 1:
            raise BadFile(f"column {name!r} appears more than once", line)
