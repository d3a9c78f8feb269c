"""Which of the first step's predictions are worth the transformer, given the conversation."""

import re

from tiergate.policy.policy import Policy
from tiergate.routing.classifier import Classifier, Prediction
from tiergate.routing.confidence import REAL_CHANCE
from tiergate.routing.handling import FOLLOW_UP_BYTES, PLAUSIBLE, is_cheap_doubt

# Under this, the second step seldom makes a message known.
NEARLY_KNOWN = 0.5

_MONEY = re.compile(r"退款|钱|扣[款费]|\b(?:refund|money|charg(?:e[ds]?\b|ing)|paid)", re.ASCII)


def opener_needs_second_step(
    text: str, first: Prediction, classifier: Classifier, policy: Policy
) -> bool:
    """An unknown opener goes to the large tier, and the transformer costs far less than that."""
    if first.wants_transformer:
        return _may_hide_a_dispute(text) or not is_cheap_doubt(first, policy, classifier.gate)
    is_placed = first.known or is_cheap_doubt(first, policy, classifier.threshold)
    return not (is_placed or first.off_topic) and first.confidence >= PLAUSIBLE


def later_turn_needs_second_step(
    text: str, first: Prediction, classifier: Classifier, policy: Policy
) -> bool:
    """An unknown later turn keeps the open topic, so it matters only whether the turn is sensitive
    or starts a topic of its own."""
    if not first.wants_transformer:
        return False
    if _may_hide_a_dispute(text):
        return True
    if is_cheap_doubt(first, policy, classifier.gate):
        return False
    chances = (first.intent, first.confidence), (first.runner_up, first.runner_up_confidence)
    sensitive = sum(chance for name, chance in chances if policy.pack.intents[name].tier == "human")
    return first.confidence >= NEARLY_KNOWN or sensitive >= REAL_CHANCE


def _may_hide_a_dispute(text: str) -> bool:
    """A story about money has the n-grams of routine questions on refunds and deliveries, so the
    first step may give no hint that it is a dispute."""
    return len(text.encode()) > FOLLOW_UP_BYTES and bool(_MONEY.search(text))
