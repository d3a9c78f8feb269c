"""Intent in two steps: n-grams for every message, the transformer for those they leave unsure."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tiergate.core.errors import TiergateError
from tiergate.embedding.encoder import Encoder
from tiergate.routing.features import glance_at
from tiergate.routing.scorers import Guess, Scores, first_guess, second_guess
from tiergate.routing.storage import TrainedModel, read_model, write_model

# The cost of a wrong confident route, in wasted premium calls.
DEFAULT_MISROUTE_COST = 2.0


class Example(NamedTuple):
    text: str
    intent: str


class Prediction(NamedTuple):
    intent: str
    """The best in-scope guess, given even when the message is not known."""
    confidence: float
    """The probability that `intent` is right."""
    known: bool
    """False when the message is unknown or too unsure, and so belongs to the large tier."""
    runner_up: str
    runner_up_confidence: float
    transformer: bool
    """Whether the second step ran."""
    off_topic: bool = False
    """Whether the message is more like the out-of-scope examples than like any intent's."""
    wants_transformer: bool = False
    """Whether the second step was skipped, and is likely to change this prediction."""


class Classifier:
    """Takes normalised text. Safe to call from several threads."""

    def __init__(self, model: TrainedModel, encoder: Encoder) -> None:
        self.version = model.version
        # Equal to `training.examples_version` of its examples. None for a file from 0.3.0.
        self.examples_version = model.examples_version
        self.intents = model.intents
        self.threshold = model.threshold
        # From this confidence, the first step never hands over to the second.
        self.gate = model.hand_over.gate
        self.model = model
        self.encoder = encoder

    def classify(self, texts: Sequence[str], shed: bool = False) -> list[Prediction]:
        """With `shed` the transformer is skipped, and what needed it to be known is not known."""
        lexical = self.model.lexical.score(glance_at(texts, self.encoder))
        predictions = self._predict(first_guess(lexical), False)
        unsure = [row for row, first in enumerate(predictions) if first.wants_transformer]
        if unsure and not shed:
            seconds = self._second([texts[row] for row in unsure], lexical.rows(np.array(unsure)))
            for row, second in zip(unsure, seconds, strict=True):
                predictions[row] = second
        return predictions

    def second_step(self, texts: Sequence[str]) -> list[Prediction]:
        """Runs the transformer on every text, whether or not the first step wants it."""
        return self._second(texts, self.model.lexical.score(glance_at(texts, self.encoder)))

    def save(self, path: Path) -> None:
        write_model(self.model, path)

    def _second(self, texts: Sequence[str], lexical: Scores) -> list[Prediction]:
        semantic = self.model.semantic.score(self.encoder.encode(texts))
        return self._predict(second_guess(lexical, semantic), True)

    def _predict(self, guess: Guess, transformer: bool) -> list[Prediction]:
        model, names = self.model, self.intents
        sure, also = (model.second_confidence if transformer else model.first_confidence).of(guess)
        wants = (
            np.zeros(len(sure), bool) if transformer else model.hand_over.wants(guess, sure, also)
        )
        columns = (
            guess.best,
            guess.runner_up,
            sure,
            model.knows(guess, sure),
            also,
            guess.off_topic,
            wants,
        )
        rows = zip(*(column.tolist() for column in columns), strict=True)
        return [
            Prediction(names[best], sure, known, names[other], also, transformer, off, wants)
            for best, other, sure, known, also, off, wants in rows
        ]


def load_classifier(path: Path, encoder: Encoder) -> Classifier:
    model = read_model(path)
    if model.encoder != encoder.identity:
        raise TiergateError(
            f"{path} was trained with another encoder: use that one, or run `tiergate train` again."
        )
    return Classifier(model, encoder)
