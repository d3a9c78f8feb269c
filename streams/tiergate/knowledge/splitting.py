"""From a page's headings and blocks to passages of bounded size."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from math import ceil

from tiergate.core.passage import Passage
from tiergate.knowledge.markup import LONGEST_HEADING, TextBlock

# In bytes of UTF-8, which follow a model's tokens across scripts better than characters do.
MAX_PASSAGE_BYTES = 1800
_LONGEST_ANCHOR = 60
# Text is cut at the first of these that gives small enough pieces.
_BREAKS = [
    re.compile(pattern)
    for pattern in (r"(?<=\n)", r"(?<=[.!?] )|(?<=[。！？])", r"(?<=[ ，；、])", r"(?<=.)")
]


def passages_of(name: str, blocks: Iterable[TextBlock], title: str = "") -> list[Passage]:
    """A section's passages share its source. `title` heads text that has no heading of its own."""
    passages = []
    taken: Counter[str] = Counter()
    for number, (headings, text) in enumerate(_sections(blocks)):
        source = name
        if headings and (number or len(headings) > 1):
            anchor = anchor_of(headings[-1])
            taken[anchor] += 1
            source += ("/" if "#" in name else "#") + anchor
            source += f"-{taken[anchor]}" if taken[anchor] > 1 else ""
        heading = _joined(headings or [title])
        passages += [Passage(source, heading, part) for part in parts_of(text)]
    return passages


def anchor_of(heading: str) -> str:
    return "-".join(re.findall(r"\w+", heading.lower().replace("'", "")))[:_LONGEST_ANCHOR] or "-"


def parts_of(text: str) -> list[str]:
    """The text in parts of about equal size, so that no scrap is left at the end."""
    left = len(text.encode())
    parts, size = [""], 0
    for piece in _pieces(text, 0):
        added = len(piece.encode())
        share = left / ceil(left / MAX_PASSAGE_BYTES)
        if size and (size + added > MAX_PASSAGE_BYTES or size >= share):
            parts.append("")
            left, size = left - size, 0
        parts[-1] += piece
        size += added
    return [part.strip() for part in parts if part.strip()]


def _pieces(text: str, depth: int) -> Iterator[str]:
    for piece in filter(None, _BREAKS[depth].split(text)):
        if len(piece.encode()) <= MAX_PASSAGE_BYTES / 3:
            yield piece
        else:
            yield from _pieces(piece, depth + 1)


def _joined(headings: list[str]) -> str:
    return " > ".join(dict.fromkeys(headings))[-2 * LONGEST_HEADING :]


def _sections(blocks: Iterable[TextBlock]) -> Iterator[tuple[list[str], str]]:
    above: dict[int, str] = {}
    lines: list[str] = []
    last_level = None
    for text, level in [*blocks, TextBlock("", 1)]:
        if level is None:
            lines.append(text)
        else:
            # A heading with nothing under it may be a notice, such as "Closed on 1 May" in bold.
            if not lines and last_level is not None and level <= last_level:
                lines.append(above.pop(last_level))
            if lines:
                yield list(above.values()), "\n".join(lines)
            lines = []
            above = {higher: heading for higher, heading in above.items() if higher < level}
            if text:
                above[level] = text
        last_level = level if text else None
