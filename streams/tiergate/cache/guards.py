"""The semantic cache's guards: reasons why two like questions must not share an answer."""

from collections.abc import Callable, Sequence
from functools import lru_cache

from tiergate.cache.alignment import roles_swapped
from tiergate.cache.difference import Difference, difference_between
from tiergate.cache.thresholds import WORDING_MATTERS_FROM
from tiergate.embedding.encoder import Encoder
from tiergate.text import contrasts
from tiergate.text.reading import Reading
from tiergate.text.words import Word, WordKind

# Bars for the cosine of the differing words alone.
_SYNONYMS = 0.95  # where wording matters: 退货 and 退款 score 0.92
_RELATED = 0.45  # under a low threshold: keeps out another subject, such as food for shoes
# Several loose words score lower than one pair, even when they mean the same.
_SLACK_A_WORD = 0.05
_MOST_REPLACED_WORDS = 4
_REMEMBERED_READINGS = 4096
_REMEMBERED_DIFFERENCES = 512

# The words that only the asked question has, the stored one's, and the cosine that they need.
_Replacement = tuple[str, str, float]
# Each finalist is compared twice: by the guards, and for its replaced words.
_difference = lru_cache(_REMEMBERED_DIFFERENCES)(difference_between)


class Guards:
    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._read = lru_cache(_REMEMBERED_READINGS)(Reading)

    def refusal(self, asked: str, stored: str, threshold: float) -> str | None:
        """The code of the first guard that refuses. Never runs the transformer."""
        return first_refusal(self._read(asked), self._read(stored), threshold, self._is_name)

    def replaced_words_agree(self, pairs: Sequence[tuple[str, str, float]]) -> list[bool]:
        """Judge the differing words alone, since shared words hide them in a whole question.

        Each of `pairs` is the asked question, the stored one, and the threshold.
        """
        tests = [self._replacement(*pair) for pair in pairs]
        phrases = [phrase for test in tests if test for phrase in test[:2]]
        vector = dict(zip(phrases, self._encoder.encode(phrases), strict=True)) if phrases else {}
        return [not test or bool(vector[test[0]] @ vector[test[1]] >= test[2]) for test in tests]

    def _replacement(self, asked: str, stored: str, threshold: float) -> _Replacement | None:
        difference = _difference(self._read(asked), self._read(stored))
        if not all(difference):
            return None
        ours, theirs = (" ".join(word.text for word in side) for side in difference)
        bar = _SYNONYMS if threshold >= WORDING_MATTERS_FROM else _RELATED
        return ours, theirs, bar - _SLACK_A_WORD * (difference.size - 2)

    def _is_name(self, word: Word) -> bool:
        if word.kind is not WordKind.CONTENT or not word.text.isascii():
            return word.kind is WordKind.NAME
        # Normalising lost the capitals, but a cased vocabulary has "Austria" and not "austria".
        tokens_of = self._encoder.tokens.ids
        return len(tokens_of(word.text.title())) < len(tokens_of(word.text))


def first_refusal(
    ours: Reading,
    theirs: Reading,
    threshold: float,
    is_name: Callable[[Word], bool] = lambda word: word.kind is WordKind.NAME,
) -> str | None:
    if code := _facts_differ(ours, theirs):
        return code
    if contrasts.clash(ours.sides, theirs.sides):
        return "opposite"
    if ours.asks and theirs.asks and ours.asks.isdisjoint(theirs.asks):
        return "question"
    if ours.selectors != theirs.selectors or ours.narrows(theirs) or theirs.narrows(ours):
        return "which"
    difference = _difference(ours, theirs)
    if threshold >= WORDING_MATTERS_FROM and _detail_differs(ours, theirs, difference):
        return "detail"
    if _opposite_in_form(difference):
        return "opposite"
    if _names_differ(ours, theirs, difference, is_name):
        return "name"
    if _negation_moved(ours, theirs):
        return "negation"
    if _direction_reversed(ours, theirs) or roles_swapped(ours.words, theirs.words):
        return "roles"
    return None


def _names_differ(
    ours: Reading, theirs: Reading, difference: Difference, is_name: Callable[[Word], bool]
) -> bool:
    if any(map(is_name, difference.ours + difference.theirs)):
        return True
    return all(
        any(word.text in reading.where_places_stand for word in side)
        for reading, side in zip((ours, theirs), difference, strict=True)
    )


def _facts_differ(ours: Reading, theirs: Reading) -> str | None:
    if ours.language != theirs.language:
        return "language"
    if ours.numbers != theirs.numbers:
        return "number"
    if ours.ids != theirs.ids:
        return "id"
    if ours.dates != theirs.dates:
        return "date"
    if ours.negations != theirs.negations:
        return "negation"
    return None


def _opposite_in_form(difference: Difference) -> bool:
    return any(
        not contrasts.opposites_by_form(word.text).isdisjoint(other.stem for other in others)
        for side, others in (difference, difference[::-1])
        for word in side
    )


def _negation_moved(ours: Reading, theirs: Reading) -> bool:
    """Whether each question denies something that the other one mentions and does not deny."""
    return bool(ours.negations) and all(
        any(stem in other.stems for stem in one.negated - other.negated)
        for one, other in ((ours, theirs), (theirs, ours))
    )


def _direction_reversed(ours: Reading, theirs: Reading) -> bool:
    only_ours = {stem for stem, _ in ours.directions - theirs.directions}
    if any(stem in only_ours for stem, _ in theirs.directions - ours.directions):
        return True
    # "A pays B" and "A is paid by B": the voice turned, and the words did not.
    return ours.passive != theirs.passive and ours.telling == theirs.telling


def _detail_differs(ours: Reading, theirs: Reading, difference: Difference) -> bool:
    """Whether one question adds detail, replaces many words, or changes person, tense or mood."""
    if bool(difference.ours) != bool(difference.theirs) or difference.size > _MOST_REPLACED_WORDS:
        return True
    if ours.asks_yes_or_no != theirs.asks_yes_or_no:
        return True
    return contrasts.clash(*(contrasts.GRAMMAR.taken_by(r.stems) for r in (ours, theirs)))
