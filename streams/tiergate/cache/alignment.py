"""Whether two questions put the words that they share into different roles.

Moving a phrase ("on Friday, can you deliver") keeps the meaning. Two phrases that trade places
around a third ("Paris to Rome") do not, and the encoder hardly sees the difference.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

from tiergate.text.characters import is_chinese
from tiergate.text.words import Word, WordKind

_PEOPLE = frozenset(["i", "you", "he", "she", "they", "my", "your", "我", "你", "他", "她"])
_TO_BE = frozenset(["be", "is", "are", "was", "were", "been"])
_BY = frozenset(["by", "被", "由"])
_CONJUNCTIONS = frozenset(["and", "or", "和", "与", "及", "或"])
_SHORT_PHRASE = 3  # words, or Chinese characters
# Aligning is quadratic in repeated units and cubic in stretches, so a pair with more is refused.
_MOST_PAIRINGS = 1024
_MOST_STRETCHES = 24


class _Stretch(NamedTuple):
    """Units that stand together in both questions, and where they start in each."""

    ours: int
    theirs: int
    length: int


def roles_swapped(ours: Sequence[Word], theirs: Sequence[Word]) -> bool:
    our_units, fills_a_role = _units(ours)
    their_units, _ = _units(theirs)
    # The usual case, and far quicker than aligning: what they share stands in the same order.
    in_both = set(our_units).intersection(their_units).__contains__
    if [*filter(in_both, our_units)] == [*filter(in_both, their_units)]:
        return False
    if sum(map(Counter(their_units).__getitem__, our_units)) > _MOST_PAIRINGS:
        return True
    stretches = _shared_stretches(our_units, their_units)
    if len(stretches) > _MOST_STRETCHES:
        return True
    phrases = [each for each in stretches if any(fills_a_role[each.ours : each.ours + each.length])]
    new_subject = any(each.theirs < phrases[0].theirs for each in phrases)

    def trade_places(first: _Stretch, second: _Stretch) -> bool:
        our_gap = range(first.ours + first.length, second.ours)
        their_gap = range(second.theirs + second.length, first.theirs)
        if not our_gap and not their_gap:  # "milk chocolate"
            short = max(first.length, second.length) <= _SHORT_PHRASE
            return short and all(fills_a_role[first.ours : second.ours + second.length])
        our_link = set(our_units[our_gap.start : our_gap.stop])
        their_link = set(their_units[their_gap.start : their_gap.stop])
        if new_subject and _voice(our_link) != _voice(their_link):  # "A pays B", "B is paid by A"
            return False
        if our_link | their_link <= _CONJUNCTIONS:
            return False
        between = [(each.ours in our_gap, each.theirs in their_gap) for each in stretches]
        if (True, True) in between:
            return True
        # The link was replaced as well: "medium for large", "large with medium".
        return bool(our_gap and their_gap) and not any(map(any, between))

    return any(trade_places(a, b) for a, b in combinations(phrases, 2) if a.theirs > b.theirs)


def _voice(link: set[str]) -> tuple[bool, bool]:
    return link.isdisjoint(_TO_BE), link.isdisjoint(_BY)


def _units(words: Sequence[Word]) -> tuple[list[str], list[bool]]:
    """The units to align, and whether each could fill a role, which a grammar word cannot."""
    units: list[str] = []
    fills_a_role: list[bool] = []
    for _, stem, kind in words:
        fills = kind is not WordKind.GRAMMAR or stem in _PEOPLE
        # Chinese goes by character, because the cut into words shifts with the neighbours.
        if not stem.isascii() and kind is not WordKind.DATE and is_chinese(stem):
            units += stem
            fills_a_role += [fills] * len(stem)
        else:
            units.append(stem)
            fills_a_role.append(fills)
    return units, fills_a_role


def _shared_stretches(ours: list[str], theirs: list[str]) -> list[_Stretch]:
    """Pairs equal units, longest and least displaced stretches first. Sorted as in `ours`."""
    places = defaultdict(list)
    for j, unit in enumerate(theirs):
        places[unit].append(j)
    pairs = [(i, j) for i, unit in enumerate(ours) for j in places.get(unit, ())]
    starts: dict[tuple[int, int], tuple[int, int]] = {}
    lengths: dict[tuple[int, int], int] = defaultdict(int)
    for i, j in pairs:
        start = starts[i, j] = starts.get((i - 1, j - 1), (i, j))
        lengths[start] += 1
    pairs.sort(key=lambda pair: (-lengths[starts[pair]], abs(pair[0] - pair[1])))
    partners: dict[int, int] = {}
    taken = set()
    for i, j in pairs:
        if i not in partners and j not in taken:
            partners[i] = j
            taken.add(j)
    stretches: list[_Stretch] = []
    for i, j in sorted(partners.items()):
        if partners.get(i - 1) == j - 1:
            stretches[-1] = stretches[-1]._replace(length=stretches[-1].length + 1)
        else:
            stretches.append(_Stretch(i, j, 1))
    return stretches
