"""Learns from held-out guesses how far to trust a guess, and when the transformer is worth it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from tiergate.core.arrays import Doubles, Floats
from tiergate.routing.confidence import (
    ConfidenceModel,
    HandOver,
    Rated,
    hand_over_signals,
)
from tiergate.routing.scorers import Guess

# The label of a row whose whole intent was hidden from the model that scored it.
HIDDEN = -1
# Examples say nothing of how much traffic is unknown, so it is assumed: this share asks for an
# intent that is missing from the examples, and as much again is off topic.
UNKNOWN_SHARE = 0.05

# Where the weights rest when there are few examples, in the order of the signals: a constant, the
# best score, its margin, the out-of-scope score, then familiarity. Only the constant may change
# sign, so that a stranger message is never trusted more.
FIRST_PRIOR = (-1.2, 2.2, 2.0, -0.7, 1.5)
SECOND_PRIOR = (-2.6, 2.5, 2.0, -0.7, 0.7, 1.5)
PRIORS = FIRST_PRIOR, SECOND_PRIOR
PRIOR_STRENGTH = 10.0

HALF_TRUSTED_EXAMPLES = 2500
# The transformer is worth its time from this chance that it changes a decision.
LIKELY_CHANGE = 0.1
# Another best guess with less confidence than this is as unknown as the one that it replaces.
WORTH_A_CHANGE = 0.3
# The hand-over's signals are small and alike, so its weights need a looser prior.
HAND_OVER_ROW_WEIGHT = 30.0


def traffic_weights(
    labels: NDArray[np.intp], out_of_scope: int, hidden_share: float = UNKNOWN_SHARE
) -> Doubles:
    """Weigh the rows as the assumed traffic, with the in-scope ones at 1."""
    weights = np.ones(len(labels))
    unknown = ((labels == HIDDEN, hidden_share), (labels == out_of_scope, UNKNOWN_SHARE))
    in_scope = len(labels) - sum(int(kind.sum()) for kind, _ in unknown)
    for kind, share in unknown:
        weights[kind] = (
            share / (1 - hidden_share - UNKNOWN_SHARE) * in_scope / max(int(kind.sum()), 1)
        )
    return weights


class Outcomes(NamedTuple):
    """Guesses on rows that their model never saw, and the chance that each guess is right."""

    signals: Floats
    best: Doubles
    runner_up: Doubles
    weights: Doubles


def outcomes_of(guess: Guess, labels: NDArray[np.intp], weights: Doubles) -> Outcomes:
    return Outcomes(
        guess.signals, 1.0 * (guess.best == labels), 1.0 * (guess.runner_up == labels), weights
    )


def fit_confidence(prior: Sequence[float], *evidence: Outcomes) -> ConfidenceModel:
    signals, best, runner_up, weights = map(np.concatenate, zip(*evidence, strict=True))
    signs = [(0 if weight > 0 else None, 0 if weight < 0 else None) for weight in prior]
    signs[0] = None, None
    if_not_best = np.minimum(1, runner_up / np.maximum(1 - best, 1e-6))
    return ConfidenceModel(
        _logistic(signals, best, weights, np.array(prior), signs),
        _logistic(signals, if_not_best, weights * (1 - best), np.zeros(len(prior)), None),
    )


def fit_hand_over(first: Rated, second: Rated, threshold: float, gate: float) -> HandOver:
    """From both steps' guesses on the same rows. It needs no labels."""
    (guess, confidence, _), (better, better_confidence, _) = first, second
    changed = (confidence >= threshold) != (better_confidence >= threshold)
    changed |= (guess.best != better.best) & (better_confidence >= WORTH_A_CHANGE)
    signals = hand_over_signals(guess, confidence)
    prior = np.zeros(signals.shape[1])
    weights = _logistic(
        signals, 1.0 * changed, np.where(confidence < gate, HAND_OVER_ROW_WEIGHT, 0), prior, None
    )
    weights[0] -= logit(LIKELY_CHANGE)
    return HandOver(gate, weights)


def _logistic(
    signals: Floats,
    outcomes: Doubles,
    weights: Doubles,
    prior: Doubles,
    bounds: Sequence[tuple[int | None, int | None]] | None,
) -> Floats:
    from scipy.optimize import minimize  # Slow to import, and a worker only loads classifiers.

    def loss_and_slope(coefficients: Doubles) -> tuple[float, Doubles]:
        logits, drift = signals @ coefficients, coefficients - prior
        loss = weights @ (np.logaddexp(0, logits) - outcomes * logits)
        slope = (weights * (expit(logits) - outcomes)) @ signals
        return float(loss + PRIOR_STRENGTH * (drift @ drift) / 2), slope + PRIOR_STRENGTH * drift

    fitted = minimize(loss_and_slope, prior, jac=True, method="L-BFGS-B", bounds=bounds)
    return np.asarray(fitted.x, np.float32)


def known_threshold(misroute_cost: float) -> float:
    """Where the expected cost of routing, (1 - p) × misroute_cost, meets that of not: p × 1."""
    return misroute_cost / (1 + misroute_cost)


def transformer_gate(threshold: float, examples: int) -> float:
    """The confidence from which the first step never hands over.

    Few examples cover few of the words that customers use, which held-out examples cannot show.
    So the fewer there are, the less doubt the first step may keep to itself.
    """
    return 1 - (1 - threshold) * examples / (examples + HALF_TRUSTED_EXAMPLES)
