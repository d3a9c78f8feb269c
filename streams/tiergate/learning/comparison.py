"""Whether a refitted classifier should replace the current one."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from tiergate.core.arrays import Doubles, Mask
from tiergate.learning.evidence import Label
from tiergate.policy.pack import OUT_OF_SCOPE
from tiergate.routing.classifier import Classifier, Prediction
from tiergate.routing.evaluation import calibration_error
from tiergate.routing.handling import SENSITIVE_OPENER
from tiergate.routing.storage import Trial

# A difference counts if it is this large, and also so many standard errors from none.
LEAST_DIFFERENCE = 0.01
STANDARD_ERRORS = 2
# A classifier that is fitted to the traffic may lose so much on examples that are unlike it.
LEAST_ACCURACY_LOSS = 0.02
# Calibration is worse if its error has grown by the first, and is over the second.
CALIBRATION_GROWTH, TOLERABLE_CALIBRATION = 0.03, 0.08
LEAST_TRANSFORMER_SAVING = 0.03


class Figures(Struct, frozen=True):
    """One classifier's results, as fractions. A figure is None where no row could tell."""

    # These four are on the examples, each scored by a fit that lacked it.
    accuracy: float | None = None
    rejection: float | None = None
    sensitive_recall: float | None = None
    calibration_error: float | None = None
    # On the held-out traffic.
    transformer_share: float | None = None
    # With the held-out labels of a model, which may themselves be wrong.
    model_agreement: float | None = None
    # With people's labels. The new classifier was trained on these, so they show no accuracy.
    corrections_followed: float | None = None


class Comparison(Struct, frozen=True):
    old: Figures
    new: Figures
    # What the figures rest on: the pack's examples, labels by kind, and held-out messages.
    examples: int
    model_labels: int
    person_labels: int
    traffic_rows: int
    is_better: bool
    reasons: list[str]


class Results(NamedTuple):
    """What one classifier got right. Two classifiers' flags are for the same rows."""

    right: dict[str, Mask]
    """For each of the `Figures` that is a share of rows done right."""
    calibration_error: float | None
    transformer_share: float | None = None

    def figures(self) -> Figures:
        shares = {name: _share(flags) for name, flags in self.right.items()}
        return Figures(
            calibration_error=self.calibration_error,
            transformer_share=self.transformer_share,
            **shares,
        )


def results_on_examples(
    trial: Trial, weights: Doubles, intents: Sequence[str], sensitive: Collection[str]
) -> Results:
    labels, best, confidence, known = trial
    in_scope = (labels >= 0) & (labels < len(intents))
    numbers = [number for number, name in enumerate(intents) if name in sensitive]
    right = {
        "accuracy": (best == labels)[in_scope],
        "rejection": ~known[~in_scope],
        "sensitive_recall": handed_off(trial, numbers),
    }
    return Results(right, calibration_error(confidence, best == labels, weights))


def handed_off(trial: Trial, sensitive: Sequence[int]) -> Mask:
    """For each example of a sensitive intent, whether it would reach a person."""
    flags = np.isin(trial.best, sensitive) & (trial.confidence >= SENSITIVE_OPENER)
    return np.asarray(flags[np.isin(trial.labels, sensitive)])


def with_traffic(
    results: Results, classifier: Classifier, unseen: Sequence[str], labels: Sequence[Label]
) -> Results:
    """Adds the results on held-out messages, and on labels that are held out or a person's."""
    predictions = classifier.classify([label.text for label in labels])
    agrees = np.array(list(map(_agrees, predictions, labels, strict=True)), bool)
    by_person = np.array([label.by == "person" for label in labels], bool)
    right = {"model_agreement": agrees[~by_person], "corrections_followed": agrees[by_person]}
    wanted = np.array([p.wants_transformer for p in classifier.classify(unseen, shed=True)])
    return results._replace(right=results.right | right, transformer_share=_share(wanted))


def losses(old: Results, new: Results, than: str) -> Iterator[str]:
    for name, flags in old.right.items():
        least = LEAST_ACCURACY_LOSS if name == "accuracy" else LEAST_DIFFERENCE
        if is_clearly_higher(flags, new.right[name], least):
            yield _change(name, _share(flags), _share(new.right[name]), f"worse than {than}")
    before, after = old.calibration_error or 0, new.calibration_error or 0
    noise = max(len(old.right["accuracy"]) + len(old.right["rejection"]), 1) ** -0.5
    if after > max(before + max(CALIBRATION_GROWTH, noise), TOLERABLE_CALIBRATION):
        yield _change("calibration_error", before, after, f"worse than {than}")


def gains(old: Results, new: Results) -> Iterator[str]:
    for name, flags in old.right.items():
        after = new.right[name]
        # One correction is a fact to follow, not a sample.
        follows_more = name == "corrections_followed" and after.sum() > flags.sum()
        if follows_more or is_clearly_higher(after, flags):
            yield _change(name, _share(flags), _share(after), "better")
    if (old.transformer_share or 0) - (new.transformer_share or 0) >= LEAST_TRANSFORMER_SAVING:
        yield _change("transformer_share", old.transformer_share, new.transformer_share, "better")


def _agrees(prediction: Prediction, label: Label) -> bool:
    return (
        not prediction.known if label.intent == OUT_OF_SCOPE else prediction.intent == label.intent
    )


def is_clearly_higher(first: Mask, second: Mask, least: float = LEAST_DIFFERENCE) -> bool:
    """McNemar's test: only the rows on which the two differ say anything."""
    lead, differing = int(first.sum() - second.sum()), int((first != second).sum())
    return lead > max(least * len(first), STANDARD_ERRORS * differing**0.5)


def _change(name: str, before: float | None, after: float | None, verdict: str) -> str:
    return f"{name.replace('_', ' ').capitalize()} is {verdict}: {before:.1%} to {after:.1%}."


def _share(flags: Mask) -> float | None:
    return float(flags.mean()) if len(flags) else None
