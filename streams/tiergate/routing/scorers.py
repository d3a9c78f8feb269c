"""The two models that score intents, and the signals that confidence is read from.

Both give a column for each intent and a last one for "out of scope". Each column is fitted against
all the rest, so a message unlike any example scores low everywhere.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiergate.core.arrays import Floats
from tiergate.routing.features import Glance, Vocabulary

KERNEL_SHARPNESS = 3.0
# The weight of the lexical scores in the second step. They span twice the semantic scores' range.
LEXICAL_WEIGHT = 0.4
# What a first step that has learnt from traffic also predicts of a message: how well real labels
# support it, how sure the teacher would be of it, and how like the traffic it is.
LEARNT_MEASURES = 3
# Where the first and the last of them stand among the signals of either step's guess.
SUPPORT_SIGNAL, LIKENESS_TO_TRAFFIC_SIGNAL = 5, 7


class Scores(NamedTuple):
    columns: Floats
    familiarity: Floats
    """How like the examples each message is, by one measure or by a column for each of several."""

    def rows(self, chosen: NDArray[np.intp]) -> Scores:
        return Scores(self.columns[chosen], self.familiarity[chosen])


class LexicalScorer(NamedTuple):
    """The first step: a linear SVM on n-grams and static vectors."""

    vocabulary: Vocabulary
    ngram_weights: Floats
    static_weights: Floats
    bias: Floats
    learnt: bool = False
    """Whether it was fitted on traffic, which makes its own scores high for strangers too. Its
    weights then have more columns: those of an SVM of real labels alone, then `LEARNT_MEASURES`."""

    def score(self, glance: Glance) -> Scores:
        features = self.vocabulary.features(glance.ngrams)
        columns = features @ self.ngram_weights + glance.static @ self.static_weights + self.bias
        if self.learnt:
            width = (columns.shape[1] - LEARNT_MEASURES) // 2
            best = columns[:, : width - 1].argmax(axis=1)
            # Of the second SVM only its score for that intent is kept, next to the measures.
            columns[:, 2 * width - 1] = columns[np.arange(len(best)), width + best]
            return Scores(columns[:, :width], columns[:, 2 * width - 1 :])
        seen = np.add.reduceat(features.indices != 0, features.indptr[:-1], dtype=np.float32)
        return Scores(columns, seen / np.diff(features.indptr).astype(np.float32))


class SemanticScorer(NamedTuple):
    """The second step: kernel ridge regression on the transformer's vectors of the examples."""

    examples: Floats
    weights: Floats
    in_scope: NDArray[np.bool_]
    stretch: float

    def score(self, vectors: Floats) -> Scores:
        cosines = similarities(vectors, self.examples, self.stretch)
        nearest = (cosines * self.in_scope).max(axis=1, initial=0)
        return Scores(kernel(cosines) @ self.weights, nearest)


def similarities(first: Floats, second: Floats, stretch: float) -> Floats:
    """Cosines, with their distance from 1 stretched for encoders that crowd all texts together."""
    cosines: Floats = first @ second.T
    if stretch != 1:
        cosines *= stretch
        cosines += 1 - stretch
    return cosines


def kernel(cosines: Floats) -> Floats:
    """The Gaussian kernel of unit vectors. In place: in training this is the largest array."""
    cosines -= 1
    cosines *= KERNEL_SHARPNESS
    return np.exp(cosines, out=cosines)


class Guess(NamedTuple):
    best: NDArray[np.intp]
    runner_up: NDArray[np.intp]
    signals: Floats

    @property
    def top(self) -> Floats:
        return self.signals[:, 1]

    @property
    def out_of_scope(self) -> Floats:
        return self.signals[:, 3]

    @property
    def off_topic(self) -> NDArray[np.bool_]:
        return self.out_of_scope > self.top

    def rows(self, chosen: NDArray[np.intp]) -> Guess:
        return Guess(self.best[chosen], self.runner_up[chosen], self.signals[chosen])


def joined[Rows: tuple[NDArray[Any], ...]](parts: Sequence[Rows]) -> Rows:
    return type(parts[0])(*(np.concatenate(field) for field in zip(*parts, strict=True)))


def first_guess(lexical: Scores) -> Guess:
    return guess_from(lexical.columns, lexical.familiarity)


def second_guess(lexical: Scores, semantic: Scores) -> Guess:
    return guess_from(second_columns(lexical, semantic), lexical.familiarity, semantic.familiarity)


def second_columns(lexical: Scores, semantic: Scores) -> Floats:
    return semantic.columns + LEXICAL_WEIGHT * lexical.columns


def guess_from(columns: Floats, *familiarities: Floats) -> Guess:
    best, runner_up, top, margin = _rank(columns)
    signals = [np.ones_like(top), top, margin, columns[:, -1], *familiarities]
    return Guess(best, runner_up, np.column_stack(signals))


def _rank(columns: Floats) -> tuple[NDArray[np.intp], NDArray[np.intp], Floats, Floats]:
    order = np.argsort(-columns[:, :-1], axis=1, kind="stable")[:, :2]
    top, second = np.take_along_axis(columns, order, axis=1).T
    return order[:, 0], order[:, 1], top, top - second
