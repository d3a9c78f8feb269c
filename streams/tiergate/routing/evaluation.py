"""How well a classifier's predictions match labelled messages."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tiergate.policy.pack import OUT_OF_SCOPE
from tiergate.routing.classifier import Prediction

TIERS_BY_STRENGTH = ("faq", "small", "large", "human")
CONFUSIONS_KEPT = 10


class LabelledPrediction(NamedTuple):
    """A test message, the intent that it is labelled with, and what the classifier made of it."""

    text: str
    intent: str
    prediction: Prediction

    @property
    def guessed_right(self) -> bool:
        return self.prediction.intent == self.intent


class Confusion(NamedTuple):
    intent: str
    predicted: str
    rows: int
    example: str


class Evaluation(NamedTuple):
    """A classifier's figures on test rows. A share is None where no row could tell."""

    rows: int
    oos_rows: int
    accuracy: float | None
    """The share of in-scope rows whose best guess is right, known or not."""
    oos_recall: float | None
    overall_accuracy: float | None
    """The share of all rows that are known and right, or out of scope and not known."""
    best_overall_accuracy: float
    """Overall accuracy at the threshold that suits these very rows, so a flattering figure."""
    known_share: float | None
    """The share of in-scope rows that are known."""
    known_accuracy: float | None
    """The share of known rows that are right."""
    transformer_share: float | None
    too_weak_share: float | None
    calibration_error: float
    confusions: list[Confusion]


def evaluate(
    rows: Sequence[LabelledPrediction], tiers: Mapping[str, str] | None = None
) -> Evaluation:
    """`tiers` must cover every intent that can be predicted. Other labels need the large tier."""
    inside = [row for row in rows if row.intent != OUT_OF_SCOPE]
    outside = [row for row in rows if row.intent == OUT_OF_SCOPE]
    rejected = [not row.prediction.known for row in outside]
    routed_right = [row.prediction.known and row.guessed_right for row in inside]
    return Evaluation(
        rows=len(rows),
        oos_rows=len(outside),
        accuracy=_share([row.guessed_right for row in inside]),
        oos_recall=_share(rejected),
        overall_accuracy=_share(routed_right + rejected),
        best_overall_accuracy=best_overall_accuracy(rows),
        known_share=_share([row.prediction.known for row in inside]),
        known_accuracy=_share([row.guessed_right for row in rows if row.prediction.known]),
        transformer_share=_share([row.prediction.transformer for row in rows]),
        too_weak_share=_share([_too_weak(row, tiers) for row in rows]) if tiers else None,
        calibration_error=calibration_error(
            [row.prediction.confidence for row in rows], [row.guessed_right for row in rows]
        ),
        confusions=_confusions(rows),
    )


def best_overall_accuracy(rows: Sequence[LabelledPrediction]) -> float:
    # Start by rejecting everything, then admit rows from the surest down. Ties go in together.
    best = right = sum(row.intent == OUT_OF_SCOPE for row in rows)
    ranked = sorted(rows, key=lambda row: -row.prediction.confidence)
    for _, tied in groupby(ranked, key=lambda row: row.prediction.confidence):
        right += sum(row.guessed_right - (row.intent == OUT_OF_SCOPE) for row in tied)
        best = max(best, right)
    return best / len(rows)


def calibration_error(
    confidence: ArrayLike, right: ArrayLike, weights: ArrayLike | None = None
) -> float:
    """The mean gap between confidence and accuracy, over ten bins of confidence."""
    sure = np.asarray(confidence)
    shares = np.ones(len(sure)) if weights is None else np.asarray(weights)
    gaps = np.bincount(np.minimum(10 * sure, 9).astype(int), shares * (sure - np.asarray(right)))
    return float(np.abs(gaps).sum() / max(shares.sum(), 1e-9))


def _too_weak(row: LabelledPrediction, tiers: Mapping[str, str]) -> bool:
    routed = tiers[row.prediction.intent] if row.prediction.known else "large"
    needed = tiers.get(row.intent, "large")
    return TIERS_BY_STRENGTH.index(routed) < TIERS_BY_STRENGTH.index(needed)


def _confusions(rows: Sequence[LabelledPrediction]) -> list[Confusion]:
    wrong = [
        row
        for row in rows
        if not row.guessed_right and (row.intent != OUT_OF_SCOPE or row.prediction.known)
    ]
    wrong.sort(key=lambda row: row.prediction.confidence)
    surest = {(row.intent, row.prediction.intent): row.text for row in wrong}
    counts = Counter((row.intent, row.prediction.intent) for row in wrong)
    return [Confusion(*pair, n, surest[pair]) for pair, n in counts.most_common(CONFUSIONS_KEPT)]


def _share(flags: Sequence[bool]) -> float | None:
    return sum(flags) / len(flags) if flags else None
