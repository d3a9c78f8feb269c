"""Whether each number and id in an answer was given to the model, or follows from what was."""

import re
from functools import lru_cache

from tiergate.ladder.arguments import plain
from tiergate.ladder.arithmetic import Workings

_LIST_MARKER = re.compile(r"^[^\S\n]*+\d{1,2}[.)、](?!\d)", re.MULTILINE)
# A pattern that starts with one character, not a repeat, lets `re` skip ahead to it.
_NUMBER = re.compile(r"\d\d*(?:,\d{3}(?!\d))*(?:\.\d+)?")
_CODE = re.compile(r"[A-Z][A-Z]{0,7}\d{4,}")
_RESULT = re.compile(r'^(?:<result tool="[\w-]+">)?([\[{].*[\]}])(?:</result>)?$', re.MULTILINE)
# Money, time and shares are not what a count of records gives.
_MEASURE = re.compile(
    rf"[$¥€£] ?({_NUMBER.pattern})|(?<!\d)(\d++(?:,\d{{3}}(?!\d)){{0,6}}(?:\.\d++)?)"
    r"(?:(?:-| to |到|至)\d+)?[ -]?"
    r"(?:%|[元块天日月年折]|个?(?:小时|工作日|月|星期)|分钟|周"
    r"|(?:business |working )?(?:day|hour|minute|week|month|year|dollar|yuan|euro|pound|percent))"
)


def numbers_in(text: str) -> list[str]:
    """The numbers of a text, in order and spelt one way: 08 and 8.00 are 8; 1,299 is 1299."""
    return [
        (each.rstrip("0").rstrip(".") if "." in each else each).replace(",", "").lstrip("0")
        for each in _NUMBER.findall(_LIST_MARKER.sub("", plain(text)))
    ]


def figures_in(text: str) -> set[str]:
    """The numbers and the ids that a text holds."""
    text = plain(text)
    return {*numbers_in(text), *_CODE.findall(text)}


# Most lines of a prompt are the pack's, and so are many answers. They come again and again.
_remembered_figures = lru_cache(1000)(figures_in)


def is_grounded(answer: str, given: str) -> bool:
    missing = _remembered_figures(answer)
    for line in given.splitlines():
        if not missing:
            break
        missing = missing - _remembered_figures(line)
    return not missing or _all_follow(missing, answer, given)


def _all_follow(missing: set[str], answer: str, given: str) -> bool:
    """A number that has been worked out may go into the next, as a subtotal does."""
    workings = Workings(_RESULT.findall(given), numbers_in(_RESULT.sub("", given)))
    measures = numbers_in(" ".join(a or b for a, b in _MEASURE.findall(plain(answer))))
    stated = [each for each in numbers_in(answer) if each not in missing]
    while found := [n for n in missing if workings.gives(n, stated, n not in measures)]:
        missing, stated = missing.difference(found), stated + sorted(found)
    return not missing
