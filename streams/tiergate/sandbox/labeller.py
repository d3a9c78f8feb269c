"""The simulated teacher. It understands nothing: a message gets the intent whose examples share
the most of its rarer runs of characters."""

import math
import re
from collections import Counter, defaultdict
from functools import lru_cache

from msgspec import json

from tiergate.learning.labeller import INSTRUCTIONS
from tiergate.policy.pack import OUT_OF_SCOPE, load_pack
from tiergate.sandbox.starter import HERE
from tiergate.text.normalise import normalise

# Under this cosine with every intent, none fits.
LEAST_LIKENESS = 0.04

Weights = dict[str, float]


def label_messages(prompt: str, material: str) -> str:
    intents, rarity = _profiles(prompt)
    unseen, labels = max(rarity.values()), {}
    for key, text in json.decode(material).items():
        weights = _unit({run: rarity.get(run, unseen) for run in _runs(text)})
        likeness, name = max(
            (sum(weight * its.get(run, 0) for run, weight in weights.items()), name)
            for name, its in intents.items()
        )
        topic = max(re.findall("[a-z]+", text), key=len, default="")
        labels[key] = name if likeness >= LEAST_LIKENESS else f"{OUT_OF_SCOPE}:{topic}"
    return json.encode(labels).decode()


@lru_cache(4)
def _profiles(prompt: str) -> tuple[dict[str, Weights], Weights]:
    """A real model knows more than its prompt shows. This one knows the sample pack."""
    described = json.decode(prompt.removeprefix(INSTRUCTIONS).partition("\n")[0])
    shown = [(text, name) for name, its in described.items() for text in its["examples"]]
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for text, name in {*shown, *load_pack(HERE / "pack").examples()}:
        if name in described:
            counts[name].update(_runs(normalise(text)))
    spread = Counter(run for its in counts.values() for run in its)
    rarity = {run: math.log((1 + len(counts)) / among) for run, among in spread.items()}
    return {
        name: _unit({run: math.sqrt(count) * rarity[run] for run, count in its.items()})
        for name, its in counts.items()
    }, rarity


def _runs(text: str) -> set[str]:
    sizes, text = (4,) if text.isascii() else (1, 2), f" {re.sub('[0-9]', '', text)} "
    return {text[at : at + size] for size in sizes for at in range(len(text) - size + 1)}


def _unit(weights: Weights) -> Weights:
    length = math.hypot(*weights.values()) or 1
    return {run: weight / length for run, weight in weights.items()}
