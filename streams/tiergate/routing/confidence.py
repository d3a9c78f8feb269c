"""Turns a guess's signals into probabilities, and into the choice to run the transformer."""

from typing import NamedTuple

import numpy as np

from tiergate.core.arrays import Floats, Mask
from tiergate.routing.scorers import Guess

# From this chance that a message is sensitive, the transformer has a look.
REAL_CHANCE = 0.2


class Rated(NamedTuple):
    guess: Guess
    confidence: Floats
    runner_up_confidence: Floats


class ConfidenceModel(NamedTuple):
    """Two logistic models: that the best guess is right, and if not, that the runner-up is."""

    best: Floats
    runner_up: Floats
    lifts: Floats | None = None
    """For each intent, what is added to the log odds that it is right."""

    def of(self, guess: Guess) -> tuple[Floats, Floats]:
        lift = 0 if self.lifts is None else self.lifts[guess.best]
        best = _sigmoid(guess.signals @ self.best + lift)
        return best, np.minimum(best, (1 - best) * _sigmoid(guess.signals @ self.runner_up))

    def rate(self, guess: Guess) -> Rated:
        return Rated(guess, *self.of(guess))


class HandOver(NamedTuple):
    """Picks the first step's guesses that the transformer is likely to change."""

    gate: float
    """From this confidence, the first step's guess always stands."""
    weights: Floats
    """Of `hand_over_signals`. Under the gate, a message is handed over if their sum is positive."""
    wary: tuple[int, ...] = ()
    """Intents that are too costly to miss: any real doubt about one is handed over."""

    def always(self) -> HandOver:
        """The rule that hands over everything under the gate."""
        return self._replace(weights=np.eye(len(self.weights), dtype=np.float32)[0])

    def wants(self, guess: Guess, confidence: Floats, runner_up_confidence: Floats) -> Mask:
        wanted = hand_over_signals(guess, confidence) @ self.weights > 0
        for intent in self.wary:
            wanted |= (guess.best == intent) & (confidence >= REAL_CHANCE)
            wanted |= (guess.runner_up == intent) & (runner_up_confidence >= REAL_CHANCE)
        return np.asarray(wanted & (confidence < self.gate), bool)


def hand_over_signals(guess: Guess, confidence: Floats) -> Floats:
    """Powers of the confidence let both a sure "yes" and a sure "unknown" stand."""
    return np.column_stack([guess.signals, confidence, confidence**2, np.sqrt(confidence)])


def _sigmoid(logits: Floats) -> Floats:
    return np.asarray((1 + np.tanh(logits / 2)) / 2, np.float32)
