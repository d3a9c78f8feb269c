"""The order of a refit: teach in folds, calibrate the teacher, fit the students, calibrate them."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from tiergate.core.arrays import Doubles, Floats, Labels, Mask
from tiergate.core.progress import progress
from tiergate.learning import teacher
from tiergate.learning.course import Classroom, Course
from tiergate.learning.material import Material, Provenance
from tiergate.learning.safeguards import (
    Guesses,
    trial_of,
    with_least_hand_over,
    with_rejection,
    with_rejection_of_traffic,
    with_sensitive_recall,
    with_support_growth,
)
from tiergate.routing import calibration
from tiergate.routing.calibration import Outcomes, fit_confidence, outcomes_of
from tiergate.routing.recipe import held_in_folds
from tiergate.routing.scorers import (
    SUPPORT_SIGNAL,
    Guess,
    Scores,
    first_guess,
    joined,
    second_guess,
)
from tiergate.routing.storage import TrainedModel, Trial

FOLDS = 5
# In calibration, one message of the traffic weighs at most as much as this many examples.
MOST_TRAFFIC_WEIGHT = 5
# A guess at the share of missing intents is rough, and lowers every confidence, so it has a cap.
MOST_MISSING_SHARE = 0.1
# A message is strange if it has as little support as this share of the hidden intents' examples.
STRANGE_SHARE = 0.75
# As `calibration.PRIORS`, with a learnt first step's four measures in place of its familiarity.
PRIORS = (-1.5, 0.5, 1.0, -0.5, 1.0, 1.5, 1.5, 0), (-2.6, 1.5, 1.5, -0.7, 0.5, 1.0, 1.0, 0, 1.0)


class Refitted(NamedTuple):
    model: TrainedModel
    trial: Trial
    plain_trial: Trial
    """How the classifier of the examples alone fares in the same folds."""
    weights: Doubles
    """Of the trials' rows, so that they hold as many unknown messages as the traffic seems to."""


def fit_on_traffic(material: Material, plain: TrainedModel, sensitive: Collection[str]) -> Refitted:
    """`plain` is the model of the examples alone."""
    rows, nothing = material.rows, np.empty(0, np.intp)
    unseen = material.of_kind(Provenance.HELD_OUT)
    unseen_rows = rows.take(unseen)
    with progress(f"Learning from {len(rows.labels):,} messages", 2 * FOLDS + 3) as advance:
        room = Classroom(material)
        advance(1)
        folds, labels = [], nothing
        for held, hidden, truth in _folds(material):
            folds.append((Course(room, held, hidden), held, hidden))
            labels = np.append(labels, truth)
            advance(1)
        whole = Course(room, nothing, nothing)
        advance(1)
        taught = joined([course.guess.rows(held) for course, held, _ in folds])
        traffic = whole.guess.rows(material.of_kind(Provenance.UNLABELLED, Provenance.HELD_OUT))
        missing = _missing_share(taught, labels, traffic, rows.out_of_scope)
        weights = calibration.traffic_weights(labels, rows.out_of_scope, missing)
        alone = joined([course.own_guess.rows(held) for course, held, _ in folds])
        sureness = (
            fit_confidence(teacher.PRIOR, outcomes_of(taught, labels, weights)),
            fit_confidence(calibration.SECOND_PRIOR, outcomes_of(alone, labels, weights)),
        )
        scored, plainly_scored, supports, comparable = [], [], [], []
        for course, held, hidden in folds:
            lexical, semantic = course.students(sureness)
            scored.append(teacher.scores_of(rows.take(held), lexical, semantic))
            shown = np.flatnonzero(~np.isin(whole.guess.best[unseen], hidden))
            guess = first_guess(lexical.score(unseen_rows.glance))
            supports.append(guess.signals[shown, SUPPORT_SIGNAL])
            comparable.append(shown)
            plainly_scored.append([scores.rows(held) for scores in course.plain_scores])
            advance(1)
        lexical, semantic = whole.students(sureness)

    on_examples = _guesses(scored)
    on_traffic = _guesses([teacher.scores_of(unseen_rows, lexical, semantic)])
    weight = min(MOST_TRAFFIC_WEIGHT, weights.sum() / max(len(unseen), 1))
    first, second = (
        fit_confidence(
            prior,
            outcomes_of(on_examples[step], labels, weights),
            _expected_outcomes(on_traffic[step], whole.chances(sureness)[unseen], weight),
        )
        for step, prior in enumerate(PRIORS)
    )
    hand_over = calibration.fit_hand_over(
        first.rate(joined([on_examples[0], on_traffic[0]])),
        second.rate(joined([on_examples[1], on_traffic[1]])),
        plain.threshold,
        plain.hand_over.gate,
    )
    wary = tuple(number for number, name in enumerate(plain.intents) if name in sensitive)
    model = plain._replace(
        lexical=lexical,
        semantic=semantic,
        first_confidence=first,
        second_confidence=second,
        hand_over=hand_over._replace(wary=wary),
    )
    plain_trial = trial_of(plain, _guesses(plainly_scored), labels)
    texts = len(rows.labels) - len(material.of_kind(Provenance.EXAMPLE))
    labelled = len(material.of_kind(Provenance.PERSON, Provenance.MODEL))
    model = with_least_hand_over(model, on_examples, plain_trial, on_traffic[0], texts, labelled)
    model = with_sensitive_recall(model, on_examples, plain_trial)
    alarm = float(np.interp(missing, (calibration.UNKNOWN_SHARE, MOST_MISSING_SHARE), (0, 1)))
    model = with_rejection(model, on_examples, plain_trial, alarm)
    trial = trial_of(model, on_examples, labels)

    final_supports = on_traffic[0].signals[np.concatenate(comparable), SUPPORT_SIGNAL]
    model = with_support_growth(model, np.concatenate(supports), final_supports)
    plainly = _guesses([[scores.rows(unseen) for scores in whole.plain_scores]])
    is_strange = _are_strange(whole.guess.rows(unseen), taught, labels)
    plain_on_traffic = trial_of(plain, plainly, rows.labels[unseen])
    model = with_rejection_of_traffic(model, on_traffic, plain_on_traffic, is_strange, alarm)
    return Refitted(model, trial, plain_trial, weights)


def _folds(material: Material) -> list[tuple[Labels, Labels, Labels]]:
    """Each fold's held examples, its hidden intents, and the held examples' true labels."""
    labels, folds = material.rows.labels[material.of_kind(Provenance.EXAMPLE)], []
    for held, hidden in held_in_folds(labels, material.rows.out_of_scope, FOLDS):
        if len(set(labels[~held])) >= 2:
            truth = np.where(np.isin(labels, hidden), calibration.HIDDEN, labels)
            folds.append((np.flatnonzero(held), hidden, truth[held]))
    return folds


def _guesses(scored: Sequence[Sequence[Scores]]) -> Guesses:
    lexical, semantic = (joined(parts) for parts in zip(*scored, strict=True))
    return first_guess(lexical), second_guess(lexical, semantic)


def _expected_outcomes(guess: Guess, chances: Floats, weight: float) -> Outcomes:
    """Traffic has no true labels. A student's guess there is as likely to be right as the teacher
    thinks it, and the teacher's confidence was fitted on true labels alone."""
    each = np.arange(len(chances))
    best, runner_up = chances[each, np.stack([guess.best, guess.runner_up])].astype(np.float64)
    return Outcomes(guess.signals, best, runner_up, np.full(len(each), weight))


def _are_strange(traffic: Guess, examples: Guess, labels: Labels) -> Mask:
    hidden = examples.signals[labels == calibration.HIDDEN, teacher.SUPPORT]
    bar = np.quantile(hidden, STRANGE_SHARE) if len(hidden) else -np.inf
    return np.asarray(traffic.signals[:, teacher.SUPPORT] < bar)


def _missing_share(examples: Guess, labels: Labels, traffic: Guess, out_of_scope: int) -> float:
    """How much of the traffic asks for intents that the examples lack. Half of such messages have
    less support than the median example of a hidden intent, and few other messages do."""
    support = examples.signals[:, teacher.SUPPORT]
    hidden, seen = (
        support[labels == calibration.HIDDEN],
        support[(labels >= 0) & (labels < out_of_scope)],
    )
    if not (len(hidden) and len(seen) and len(traffic.best)):
        return calibration.UNKNOWN_SHARE
    bar = np.median(hidden)
    usual, found = np.mean(seen < bar), np.mean(traffic.signals[:, teacher.SUPPORT] < bar)
    share = (found - usual) / max(0.5 - usual, 0.1)
    return float(np.clip(share, calibration.UNKNOWN_SHARE, MOST_MISSING_SHARE))
