"""What a group's confirmed wordings have in common, so that new wordings can join it unchecked."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Set

from tiergate.cache.groups import Outline, outline_of
from tiergate.policy.confirmed import Core, Group

# Stands for the writer of a pack's examples.
SHOP = "the shop"
# One customer's wordings add no word and no core. One of the shop's may.
LEAST_WRITERS = 2
# A word may be left out if this share of the wordings with it have a shorter one without it.
OPTIONAL_FROM = 0.5
# A core is dropped if the model refused more than this share of the wordings that it lets in.
MOST_REFUSED = 0.1


def generalise(group: Group, confirmed: Mapping[str, Set[str]], refused: list[str]) -> None:
    """Adds to the group's marks and cores. `confirmed` has the writers of each wording."""
    outlines = [(outline_of(text), writers) for text, writers in confirmed.items()]
    users: dict[str, set[str]] = defaultdict(set)
    for outline, writers in outlines:
        for mark in outline.marks:
            users[mark] |= writers
    group.marks |= {mark for mark, writers in users.items() if _are_enough(writers)}

    optional = _optional_stems([outline for outline, _ in outlines])
    cores = {
        Core(outline.shape, tuple(stem for stem in outline.telling if stem in stems))
        for outline, _ in outlines
        if (stems := outline.stems - optional or outline.stems) and stems <= group.marks
    }
    wrong = [outline for outline in map(outline_of, refused) if outline.marks <= group.marks]
    for core in cores | group.cores:
        right = [writers for outline, writers in outlines if outline.has(core)]
        mistakes = sum(outline.has(core) for outline in wrong)
        if mistakes > MOST_REFUSED * (mistakes + len(right)):
            group.cores.discard(core)
        elif _are_enough(set().union(*right)):
            group.cores.add(core)


def _are_enough(writers: Set[str]) -> bool:
    return len(writers) >= LEAST_WRITERS or SHOP in writers


def _optional_stems(outlines: list[Outline]) -> set[str]:
    distinct = {outline.stems for outline in outlines}
    uses = Counter(stem for stems in distinct for stem in stems)
    spared = Counter(
        stem
        for stems in distinct
        for stem in set().union(*(stems - shorter for shorter in distinct if shorter < stems))
    )
    return {stem for stem, count in spared.items() if count >= OPTIONAL_FROM * uses[stem]}
