"""The words in which two questions differ."""

from collections import Counter
from typing import NamedTuple

from tiergate.text.characters import is_chinese
from tiergate.text.reading import Reading
from tiergate.text.words import Word, WordKind


class Difference(NamedTuple):
    """What each question has that the other lacks, grammar aside."""

    ours: list[Word]
    theirs: list[Word]

    @property
    def size(self) -> int:
        return len(self.ours) + len(self.theirs)


def difference_between(ours: Reading, theirs: Reading) -> Difference:
    return Difference(_missing(ours, theirs), _missing(theirs, ours))


def _missing(one: Reading, other: Reading) -> list[Word]:
    """A word that stands twice in one question and once in the other is missing once."""
    seen: Counter[str] = Counter()
    missing = []
    for word in one.words:
        if word.kind is WordKind.GRAMMAR:
            continue
        seen[word.stem] += 1
        there = other.stems[word.stem]
        if there < seen[word.stem] and is_chinese(word.stem):
            # The other question may have the same characters, cut into other words.
            there = other.question.count(word.text)
        if there < seen[word.stem]:
            missing.append(word)
    return missing
