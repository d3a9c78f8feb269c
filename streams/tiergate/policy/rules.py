"""A pack's patterns, all tried in one pass over the normalised message."""

import re
from functools import lru_cache
from itertools import islice
from typing import Literal, NamedTuple
from weakref import WeakValueDictionary

import re2

from tiergate.policy.mentions import common_sensitive_words, is_only_mentioned
from tiergate.policy.pack import Pack
from tiergate.text.characters import HAN, fold
from tiergate.text.scanning import scanner

_CHINESE = re.compile(f"[{HAN}]+")
# A sensitive word that is said more often than this counts, which bounds the work on one message.
_MOST_MENTIONS = 4
# Three stages match each message, and short ones come again and again.
_REMEMBERED_LENGTH, _REMEMBERED_QUESTIONS = 200, 16_384


class Match(NamedTuple):
    kind: Literal["sensitive", "faq", "fragment"]
    intent: str | None


# Each match with its pattern, in order of precedence.
_Table = tuple[tuple[Match, str], ...]


class Rules:
    def __init__(self, table: _Table) -> None:
        self._matches = [match for match, _ in table]
        # Messages arrive in lower case and simplified, however a pattern was typed.
        self._sources = [
            "(?i)" + _CHINESE.sub(lambda run: fold(run[0]), pattern) for _, pattern in table
        ]
        self._scan = scanner(*self._sources)

    def match(self, question: str) -> Match | None:
        """Sensitive words that the message only mentions, as in "not a complaint", do not count."""
        is_short = len(question) <= _REMEMBERED_LENGTH
        return (_remembered_match if is_short else Rules._match)(self, question)

    def _match(self, question: str) -> Match | None:
        for row in self._rows(question):
            match = self._matches[row]
            if match.kind != "sensitive":
                return match
            places = self._places(row, question)
            if places[_MOST_MENTIONS:] or not all(is_only_mentioned(question, *p) for p in places):
                return match
        return None

    def without_mentions(self, question: str) -> str:
        """For the classifier, which would take "I don't need a human" for a request for one."""
        rows = [row for row in self._rows(question) if self._matches[row].kind == "sensitive"]
        places = [place for row in rows for place in self._places(row, question)]
        places += common_sensitive_words(question)[:_MOST_MENTIONS]
        gone = {at for p in places if is_only_mentioned(question, *p) for at in range(*p)}
        if not gone:
            return question
        return " ".join("".join(c for at, c in enumerate(question) if at not in gone).split())

    def _rows(self, question: str) -> list[int]:
        return sorted(self._scan(question))

    def _places(self, row: int, question: str) -> list[tuple[int, int]]:
        found = re2.finditer(self._sources[row], question)
        return [each.span() for each in islice(found, _MOST_MENTIONS + 1)]


_remembered_match = lru_cache(_REMEMBERED_QUESTIONS)(Rules._match)
_in_use: WeakValueDictionary[_Table, Rules] = WeakValueDictionary()


def rules_of(pack: Pack) -> Rules:
    """Packs with the same patterns share one compiled set, which is freed with the last of them."""
    general, whole = pack.general, "^(?:{})$".format
    # A threat outranks the FAQ that it is attached to.
    rows = [
        (Match("sensitive", name), pattern)
        for name, patterns in general.sensitive.items()
        for pattern in patterns
    ]
    for name, intent in pack.intents.items():
        rows += [(Match("faq", name), whole(pattern)) for pattern in intent.patterns]
    rows += [(Match("fragment", None), whole(each)) for each in ("", *general.fragments)]
    table = tuple(rows)
    return _in_use.get(table) or _in_use.setdefault(table, Rules(table))
