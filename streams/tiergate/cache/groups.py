"""Whether a wording belongs to a group of confirmed ones. No step here runs the transformer.

A new wording must lie between what is confirmed: it has all the words of one of the group's cores,
so it leaves out nothing that matters, and no word beyond the group's, so it adds nothing.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from tiergate.cache.guards import first_refusal
from tiergate.cache.thresholds import DEFAULT_THRESHOLD
from tiergate.policy.confirmed import Core, Group, id_of
from tiergate.text import contrasts
from tiergate.text.reading import Reading

LONGEST_WORDING = 240  # characters
# The classifier's confidence from which a wording that no model has checked may join a group. At
# this one, under 0.5% of those that joined were another intent's, on BANKING77's training split.
SURE = 0.98
# Two wordings that differ in more words than this are reworded, which the guards cannot judge.
_SMALL_CHANGE = 2
_REMEMBERED_WORDINGS = 4096
_SPEAKERS = frozenset(["i", "you", "我", "你"])


class Outline(NamedTuple):
    """What a group compares of a wording. Its words are digests, as the group stores them."""

    reading: Reading
    shape: str
    telling: tuple[str, ...]
    stems: frozenset[str]
    marks: frozenset[str]

    def has(self, core: Core) -> bool:
        """Whether the core's words are all here, and in its order."""
        if self.shape != core.shape or not self.stems.issuperset(core.stems):
            return False
        rest = iter(self.telling)
        return all(stem in rest for stem in core.stems)


@lru_cache(_REMEMBERED_WORDINGS)
def outline_of(wording: str) -> Outline:
    r = Reading(wording)
    shape = id_of(r.negations, r.numbers, sorted(r.ids), sorted(r.dates), r.selectors)
    actor = next((word.stem for word in r.words if word.stem in _SPEAKERS), None)
    grammar = [
        *(("denied", stem) for stem in r.negated),
        *((line, side) for line, side, _ in contrasts.GRAMMAR.taken_by(r.stems)),
        ("yes or no", r.asks_yes_or_no),
        ("passive", r.passive),
        ("actor", actor),
    ]
    telling = tuple(map(id_of, r.telling))
    return Outline(
        r, shape, telling, frozenset(telling), frozenset((*telling, *map(id_of, grammar)))
    )


def group_of(wording: str, groups: Iterable[Group], confidence: float) -> Group | None:
    """`confidence` is the classifier's, in the intent that these groups have."""
    fitting = None
    for group in groups:
        if wording in group.texts or wording == group.lead:
            return group
        if not fitting and confidence >= SURE and _fits(wording, group):
            fitting = group
    return fitting


def is_altered(wording: str, confirmed: str) -> bool:
    """Whether a small change to a confirmed wording has made it another question."""
    ours, theirs = outline_of(wording), outline_of(confirmed)
    if len(ours.stems ^ theirs.stems) > _SMALL_CHANGE:
        return False
    # With no word added or replaced, grammar is all that tells the two apart.
    threshold = DEFAULT_THRESHOLD if ours.stems == theirs.stems else 0
    return bool(first_refusal(ours.reading, theirs.reading, threshold))


def _fits(wording: str, group: Group) -> bool:
    if not group.cores or len(wording) > LONGEST_WORDING:
        return False
    outline = outline_of(wording)
    if not (outline.marks <= group.marks and any(map(outline.has, group.cores))):
        return False
    votes = group.votes_on(wording)
    if votes.no and not votes.confirm(1):
        return False
    return not any(is_altered(wording, text) for text in (group.lead, *group.texts) if text)
