"""Sets a refitted model's bars so that it does as well as the examples' own classifier, in the
same folds. What the bars cannot make up for, the comparison shows."""

import numpy as np

from tiergate.core.arrays import Floats, Labels, Mask
from tiergate.learning.comparison import LEAST_ACCURACY_LOSS, handed_off, is_clearly_higher
from tiergate.routing.calibration import HIDDEN
from tiergate.routing.confidence import hand_over_signals
from tiergate.routing.scorers import LIKENESS_TO_TRAFFIC_SIGNAL, SUPPORT_SIGNAL, Guess
from tiergate.routing.storage import TrainedModel, Trial

# The share of distinct messages that may have the transformer falls from the first of these to the
# second as the labelled share rises, since labels teach the first step what it would have added.
TRANSFORMER_SHARES, LABELLED_SHARES = (0.13, 0.085), (0, 0.08)
# With little traffic the first step has learnt little, so the share is this many texts of it.
TRANSFORMER_TEXTS = 150
# While accuracy is lower than with the examples alone, the share grows by this factor.
SHARE_GROWTH = 1.3
# The first step has learnt nothing new of messages that are unlike the traffic, such as those in
# another language. They are so much readier to be handed over, in log odds.
UNLIKE_TRAFFIC = 10.0
# In log odds, the lifts that a sensitive intent's confidence may get.
LIFTS = (0.0, 0.15, 0.3, 0.45, 0.6)
# The intents that a pack really lacks may be harder to reject than those that the folds hide.
REJECTION_MARGIN = 0.03

Guesses = tuple[Guess, Guess]
"""The first step's and the second's, on the same rows."""


def trial_of(model: TrainedModel, guesses: Guesses, labels: Labels) -> Trial:
    first = model.first_confidence.rate(guesses[0])
    second = model.second_confidence.rate(guesses[1])
    wanted = model.hand_over.wants(*first)
    best = np.where(wanted, second.guess.best, first.guess.best)
    confidence = np.where(wanted, second.confidence, first.confidence)
    return Trial(labels, best, confidence, model.knows(first.guess, confidence))


def with_least_hand_over(
    model: TrainedModel, examples: Guesses, plain: Trial, traffic: Guess, texts: int, labelled: int
) -> TrainedModel:
    """`traffic` has the first step's guesses on the held-out part of so many `texts`, of which
    so many are `labelled`."""
    cautious = model._replace(hand_over=model.hand_over.always())
    if not len(traffic.best):
        return cautious
    weights = model.hand_over.weights.copy()
    weights[0] += UNLIKE_TRAFFIC
    weights[LIKENESS_TO_TRAFFIC_SIGNAL] -= UNLIKE_TRAFFIC
    confidence = model.first_confidence.of(traffic)[0]
    urges = hand_over_signals(traffic, confidence) @ weights * (confidence < model.hand_over.gate)
    in_scope = (plain.labels >= 0) & (plain.labels < len(model.intents))
    allowed = float(np.interp(labelled / texts, LABELLED_SHARES, TRANSFORMER_SHARES))
    share = max(allowed, TRANSFORMER_TEXTS / texts)
    while share < 1:
        raised = weights.copy()
        raised[0] -= max(0, float(np.quantile(urges, 1 - share)))
        candidate = model._replace(hand_over=model.hand_over._replace(weights=raised))
        trials = plain, trial_of(candidate, examples, plain.labels)
        before, after = ((trial.best == trial.labels)[in_scope] for trial in trials)
        if not is_clearly_higher(before, after, LEAST_ACCURACY_LOSS):
            return candidate
        share *= SHARE_GROWTH
    return cautious


def with_sensitive_recall(model: TrainedModel, examples: Guesses, plain: Trial) -> TrainedModel:
    """Sensitive messages are rare in traffic, so learning from it wears their confidence down."""
    sensitive = model.hand_over.wary
    is_sensitive = np.isin(np.arange(len(model.intents)), sensitive).astype(np.float32)
    for lift in LIFTS:
        model = model._replace(
            first_confidence=model.first_confidence._replace(lifts=lift * is_sensitive),
            second_confidence=model.second_confidence._replace(lifts=lift * is_sensitive),
        )
        trial = trial_of(model, examples, plain.labels)
        if handed_off(trial, sensitive).sum() >= handed_off(plain, sensitive).sum():
            break
    return model


def with_rejection(
    model: TrainedModel, examples: Guesses, plain: Trial, alarm: float
) -> TrainedModel:
    """Traffic makes a classifier surer, of missing intents too. The least support rises until as
    many of the hidden intents' examples are unknown as without the traffic. A higher threshold
    would do that too, but would reject many more messages that are in scope.

    `alarm`, from 0 to 1, is how clearly the traffic asks for intents that the examples lack."""
    hidden = plain.labels == HIDDEN
    accepted = hidden & trial_of(model, examples, plain.labels).known
    allowed = plain.known[hidden].sum() - alarm * REJECTION_MARGIN * hidden.sum()
    return _accepting_at_most(allowed, accepted, model, examples[0])


def with_support_growth(model: TrainedModel, in_folds: Floats, final: Floats) -> TrainedModel:
    """The final model has had more examples than a fold's, and finds more support for the same
    messages, of missing intents too. A bar that was set in the folds rises by as much."""
    if model.least_support is None or not len(final):
        return model
    growth = max(0.0, float(np.median(final - in_folds)))
    return model._replace(least_support=model.least_support + growth)


def with_rejection_of_traffic(
    model: TrainedModel, traffic: Guesses, plain: Trial, is_strange: Mask, alarm: float
) -> TrainedModel:
    """Only the traffic has the intents that the pack really lacks. Of its strange held-out
    messages, no more may be known than with the examples alone, give or take a standard error.
    Without `alarm`, they are taken for rare wordings of the pack's own intents."""
    accepted = is_strange & trial_of(model, traffic, plain.labels).known
    before = is_strange & plain.known
    allowed = before.sum() + (accepted != before).sum() ** 0.5
    allowed += (1 - alarm) * max(0, accepted.sum() - allowed)
    return _accepting_at_most(allowed, accepted, model, traffic[0])


def _accepting_at_most(
    allowed: float, accepted: Mask, model: TrainedModel, guess: Guess
) -> TrainedModel:
    if (excess := accepted.sum() - max(0, int(allowed))) <= 0:
        return model
    supports = np.sort(guess.signals[accepted, SUPPORT_SIGNAL])
    return model._replace(least_support=float(supports[excess - 1]) + 1e-4)
