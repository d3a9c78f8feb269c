"""Detects feedback that would move messages out of a sensitive intent.

Feedback can come from any customer, under any number of ids, so no count of votes is trusted here.
"""

from collections.abc import Collection, Iterable

from tiergate.policy.policy import Policy
from tiergate.routing.classifier import Classifier
from tiergate.routing.disputes import is_dispute
from tiergate.routing.handling import SENSITIVE_OPENER

# Far below the confidence for a handoff, since a label also moves the texts that resemble its own.
MIN_SENSITIVE_CONFIDENCE = 0.1
# Any refit moves a confidence a little, so a text at the threshold can cross it with no cause.
MAX_CONFIDENCE_NOISE = 0.05


def find_sensitive_texts(
    texts: Collection[str], classifiers: Iterable[Classifier], policy: Policy
) -> set[str]:
    """Return those of `texts` that a rule or a classifier connects with a handoff."""
    intents, sensitive = policy.sensitive_intents, set[str]()
    for text in texts:
        match = policy.rules.match(text)
        if (match and match.kind == "sensitive") or is_dispute(text):
            sensitive.add(text)
    ordered_texts = sorted(texts)
    for classifier in classifiers:
        for predictions in (
            classifier.classify(ordered_texts),
            classifier.second_step(ordered_texts),
        ):
            sensitive.update(
                text
                for text, prediction in zip(ordered_texts, predictions, strict=True)
                if prediction.intent in intents
                or (
                    prediction.runner_up in intents
                    and prediction.runner_up_confidence >= MIN_SENSITIVE_CONFIDENCE
                )
            )
    return sensitive


def find_lost_handoffs(
    texts: Collection[str], old: Classifier, new: Classifier, intents: Collection[str]
) -> list[str]:
    """Return those of `texts` that `old` hands to a person and `new` does not. `intents` names the
    sensitive intents."""
    old_confidences = _compute_handoff_confidences(list(texts), old, intents)
    handed_off = [text for text, value in old_confidences.items() if value >= SENSITIVE_OPENER]
    return [
        text
        for text, value in _compute_handoff_confidences(handed_off, new, intents).items()
        if value < min(SENSITIVE_OPENER, old_confidences[text] - MAX_CONFIDENCE_NOISE)
    ]


def _compute_handoff_confidences(
    texts: list[str], classifier: Classifier, intents: Collection[str]
) -> dict[str, float]:
    return {
        text: (prediction.intent in intents)
        * (
            prediction.confidence
            + (prediction.runner_up in intents) * prediction.runner_up_confidence
        )
        for text, prediction in zip(texts, classifier.classify(texts), strict=True)
    }
