"""Everything about one question that the second check compares."""

import re
from collections import Counter
from functools import cached_property
from itertools import pairwise

from tiergate.text import contrasts
from tiergate.text.characters import is_chinese
from tiergate.text.language import language_of
from tiergate.text.selectors import selectors_in
from tiergate.text.words import ASKS_EITHER_WAY, WordKind, words_of

_ASKS = re.compile(
    r"(?P<amount>\bhow (?:much|many)\b|多少钱)|(?P<time>\bhow (?:long|soon)\b|^when\b|\bwhat time\b"
    r"|\bwhen(?= (?:is|are|will|do|does|did|can|was)\b)"
    r"|什么时候|啥时候?|何时|多久|多长时间|几[天点号])"
    r"|(?P<place>\bwheres?\b|哪(?![个些种款天一家]))|(?P<reason>\bwhy\b|为什么|为啥|为何)"
    r"|(?P<person>^whos?\b|谁)"
)
_ASKS_YES_OR_NO = re.compile(
    r"^(?:am|is|are|was|were|do|does|did|has|have|can|could|may|will|would|should|must) |吗"
)
_DIRECTIONS = {
    "from": "from",
    "从": "from",
    "to": "to",
    "into": "to",
    "到": "to",
    "往": "to",
    "至": "to",
}
_PLACE_AFTER = re.compile(
    r"\b(?:in|from|near|(?:ship|deliver|send|sent|post|mail|fl[yi]|go|travel|mov)[a-z]*"
    r"(?: it| this| them)? to) ([a-z]+)"
)
_QUALIFIER = re.compile(r"(?:\b(?:my|our) (?:[a-z]+ ){1,2}|我们?的.{1,4}|[^我们]的)$")


class Reading:
    """Most candidates fail an early guard, so what later guards need is worked out on demand."""

    def __init__(self, question: str) -> None:
        self.question = question
        self.language = language_of(question)
        self.words = words_of(question)
        self.numbers = self._sorted(WordKind.NUMBER)
        self.ids = set(self._sorted(WordKind.ID))
        self.dates = set(self._sorted(WordKind.DATE))
        self.negations = len(self._sorted(WordKind.NEGATION))

    @cached_property
    def stems(self) -> Counter[str]:
        return Counter(word.stem for word in self.words)

    @cached_property
    def asks(self) -> set[str | None]:
        """What kinds of answer the question words call for: a time, a place, a reason."""
        return {found.lastgroup for found in _ASKS.finditer(self.question)}

    @cached_property
    def selectors(self) -> list[str]:
        return selectors_in(self.question)

    @cached_property
    def owned(self) -> set[str]:
        """The words that come straight after "my": the "order" of "my order"."""
        return {word.text for owner, word in pairwise(self.words) if owner.stem in ("my", "我")}

    def narrows(self, other: Reading) -> bool:
        """Whether this says "my gift order" where the other says only "my order"."""
        things = other.owned - self.owned
        return any(
            _QUALIFIER.search(self.question.partition(word.text)[0])
            for word in self.words
            if word.kind is WordKind.CONTENT and word.text in things
        )

    @cached_property
    def sides(self) -> frozenset[contrasts.Side]:
        english = [word.stem for word in self.words if word.stem.isascii()]
        chinese = [] if self.question.isascii() else list(filter(is_chinese, self.question))
        return contrasts.OPPOSITES.taken_by([*english, *chinese, *map("".join, pairwise(chinese))])

    @cached_property
    def telling(self) -> list[str]:
        """The stems in order, grammar aside."""
        return [word.stem for word in self.words if word.kind is not WordKind.GRAMMAR]

    @property
    def asks_yes_or_no(self) -> bool:
        return bool(_ASKS_YES_OR_NO.search(self.question) or ASKS_EITHER_WAY.search(self.question))

    @property
    def passive(self) -> bool:
        return "by" in self.stems or "被" in self.question

    @cached_property
    def negated(self) -> set[str]:
        """The first word with a meaning of its own after each negation."""
        telling = (word for word in self.words if word.kind is not WordKind.GRAMMAR)
        return {after.stem for word, after in pairwise(telling) if word.kind is WordKind.NEGATION}

    @cached_property
    def directions(self) -> set[tuple[str, str]]:
        """Pairs such as ("paris", "from"), for each word that is a source or a goal."""
        found, direction = set(), None
        for word in self.words:
            if direction and word.kind is not WordKind.GRAMMAR:
                found.add((word.stem, direction))
                direction = None
            else:
                direction = _DIRECTIONS.get(word.stem) or _DIRECTIONS.get(word.stem[-1], direction)
        return found

    @cached_property
    def where_places_stand(self) -> set[str]:
        """English words such as the X of "deliver to X", which is how an unknown town shows."""
        return set(_PLACE_AFTER.findall(self.question))

    def _sorted(self, kind: WordKind) -> list[str]:
        return sorted([word.stem for word in self.words if word.kind is kind])
