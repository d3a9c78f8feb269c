"""Users' files of messages, as the routing commands read them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from tiergate.core.errors import TiergateError
from tiergate.policy.pack import OUT_OF_SCOPE, load_pack
from tiergate.routing.classifier import Example
from tiergate.routing.evaluation import TIERS_BY_STRENGTH
from tiergate.rows import read_rows, text_in
from tiergate.text.characters import fold
from tiergate.text.normalise import normalise

_GAP = re.compile(r"(?P<between_digits>(?<=\d)[\s_-]+(?=\d))|[\s_-]+")
_STRAY_PUNCTUATION = ".,;:!?'\""


class Labelled(NamedTuple):
    messages: list[tuple[str, str]]
    """Each row's text, as written, and its intent."""
    tiers: dict[str, str]
    """Each intent's tier, from the optional `tier` column."""


def read_labelled(
    path: Path, encoding: str = "utf-8-sig", known_intents: Iterable[str] = ()
) -> Labelled:
    """Labels that differ only in spelling are one intent, spelt as in `known_intents` if there."""
    rows = read_rows(path, ["text", "intent"], encoding)
    labels = [text_in(path, row, "intent") for row in rows]
    intents_of = intents_of_labels(labels, known_intents)
    labelled = Labelled([], {})
    for row, label in zip(rows, labels, strict=True):
        place, (intent, *others) = f"{path}, line {row.line}", intents_of[label]
        if others:
            raise TiergateError(f"{place}: {label!r} could be the intent {intent} or {others[0]}")
        labelled.messages.append((text_in(path, row, "text"), intent))
        if "tier" not in row.fields or intent == OUT_OF_SCOPE:
            continue
        tier = fold(text_in(path, row, "tier"))
        if tier not in TIERS_BY_STRENGTH:
            choices = ", ".join(TIERS_BY_STRENGTH)
            raise TiergateError(f"{place}: the tier must be one of {choices}, not {tier[:40]!r}")
        if (earlier := labelled.tiers.setdefault(intent, tier)) != tier:
            raise TiergateError(f"{place}: {intent} has the tier {tier} here and {earlier} above")
    return labelled


def intents_of_labels(labels: Iterable[str], known_intents: Iterable[str]) -> dict[str, list[str]]:
    """The intents that each label may mean: several only where known intents are spelt alike."""
    known, by_key = {*known_intents, OUT_OF_SCOPE}, defaultdict(list)
    for name in sorted(known):
        by_key[_spelling_key(name)].append(name)
    # The plainest spelling names a new intent, so that the order of the rows makes no difference.
    plainest_first = sorted(set(labels), key=lambda name: (name != fold(name), " " in name, name))
    return {
        label: [label] if label in known else by_key.setdefault(_spelling_key(label), [label])
        for label in plainest_first
    }


def _spelling_key(label: str) -> str:
    # A gap between digits stays, because 1-11 and 11-1 are different labels.
    key = _GAP.sub(lambda gap: " " if gap["between_digits"] else "", fold(label).casefold())
    return key.strip(_STRAY_PUNCTUATION) or label


def read_texts(path: Path, encoding: str = "utf-8-sig") -> list[str]:
    return [text_in(path, row, "text") for row in read_rows(path, ["text"], encoding)]


def pack_tiers(folder: Path) -> dict[str, str]:
    """The tier of each intent of the pack in `folder`. The routing commands need no pack."""
    if not (folder / "pack.toml").exists():
        return {}
    return {name: intent.tier for name, intent in load_pack(folder).intents.items()}


def sensitive_intents(tiers: Mapping[str, str]) -> set[str]:
    return {name for name, tier in tiers.items() if tier == "human"}


def as_examples(messages: Iterable[tuple[str, str]]) -> list[Example]:
    return [Example(normalise(text), intent) for text, intent in messages]
