"""Fits the two steps that serve, on real labels and on the teacher's guesses at the rest."""

from typing import NamedTuple

import numpy as np
from scipy import linalg
from sklearn.linear_model import ridge_regression

from tiergate.core.arrays import Doubles, Floats, Labels
from tiergate.routing.fitting import LexicalInputs, fit_svm, place_in_intent
from tiergate.routing.scorers import LexicalScorer, SemanticScorer, kernel, similarities

# The share of the intents' scores that comes from the SVM of real labels alone.
REAL_SHARE = 0.15
MEASURES_RIDGE = 1.0
SEMANTIC_RIDGE = 0.1
# The second step's correction is made of so many examples' vectors, which bounds its fit.
MOST_LANDMARKS = 1000


class Targets(NamedTuple):
    """The rows to learn from, and for each its label and how far to go by it."""

    rows: Labels
    labels: Labels
    trust: Doubles
    chance: Floats
    """The probability that the label is right."""


def fit_intents(inputs: LexicalInputs, lesson: Targets, columns: int) -> tuple[Floats, Floats]:
    return fit_svm(inputs.matrix[lesson.rows], lesson.labels, columns, lesson.trust)


def fit_first_step(
    inputs: LexicalInputs, lesson: Targets, real: Targets, measures: Floats, columns: int
) -> LexicalScorer:
    """Fitted on guesses, an SVM is as sure of a stranger as of any message. So that this step can
    say "unknown" by itself, it also learns the `real` labels alone and the teacher's `measures`."""
    taught, alone = (np.vstack(fit_intents(inputs, each, columns)) for each in (lesson, real))
    # With no bias, a message of unseen words measures nothing.
    measured = ridge_regression(
        inputs.matrix[lesson.rows], measures[lesson.rows], MEASURES_RIDGE, solver="lsqr", tol=1e-3
    )
    blended = (1 - REAL_SHARE) * taught + REAL_SHARE * alone
    # The last row holds the biases.
    whole = np.hstack([blended, alone, np.pad(measured.T, ((0, 1), (0, 0)))], dtype=np.float32)
    return inputs.scorer(whole[:-1], whole[-1])._replace(learnt=True)


def fit_second_step(
    plain: SemanticScorer, plain_columns: Floats, vectors: Floats, lesson: Targets
) -> SemanticScorer:
    """Corrects the weights of the examples' own scorer, and adds no vector to it: a customer's
    message can be read back from its vector."""
    labels_of_examples = plain.weights.argmax(axis=1)
    chosen = np.argsort(place_in_intent(labels_of_examples), kind="stable")[:MOST_LANDMARKS]
    landmarks, root = plain.examples[chosen], np.sqrt(lesson.trust, dtype=np.float32)[:, None]
    shortfall = -plain_columns[lesson.rows]
    shortfall[np.arange(len(shortfall)), lesson.labels] += lesson.chance
    features = root * kernel(similarities(vectors[lesson.rows], landmarks, plain.stretch))
    precise = features.astype(np.float64)
    matrix = precise.T @ precise
    matrix += SEMANTIC_RIDGE * kernel(similarities(landmarks, landmarks, plain.stretch))
    matrix.flat[:: len(matrix) + 1] += 1e-3  # Two examples may have the same vector.
    weights = plain.weights.copy()
    weights[chosen] += linalg.solve(matrix, precise.T @ (root * shortfall), assume_a="pos")
    return plain._replace(weights=weights)
