"""The order of training: encode, score rows by models that never saw them, calibrate, fit."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiergate.core.arrays import Floats, Labels, Mask
from tiergate.core.progress import Advance, progress
from tiergate.embedding.bulk import encode_with_progress
from tiergate.embedding.encoder import Encoder
from tiergate.policy.pack import OUT_OF_SCOPE
from tiergate.routing import calibration
from tiergate.routing.classifier import Example
from tiergate.routing.features import Glance, glance_at
from tiergate.routing.fitting import MAX_KERNEL_ROWS, fit_lexical, fit_semantic, place_in_intent
from tiergate.routing.scorers import (
    LexicalScorer,
    Scores,
    SemanticScorer,
    first_guess,
    joined,
    second_guess,
    similarities,
)
from tiergate.routing.storage import TrainedModel

# A built-in off-topic message this near to an example may be on this user's topic, and is dropped.
ON_TOPIC_COSINE = 0.6
# At least this share of the off-topic messages is kept, since calibration needs some.
OFF_TOPIC_KEPT = 0.1
# Cosines are used on the default encoder's scale, where unrelated texts are this far apart or more.
UNRELATED_DISTANCE = 0.85
# More folds hold out less, which matters only where examples are few and folds are cheap.
FEW_ROWS = 3000
# Calibration has a dozen weights. With this many held-out rows, the other folds are not fitted.
ENOUGH_HELD_OUT = 10_000
# Fewer examples cannot show which doubts the transformer leaves as they are.
EXAMPLES_FOR_A_HAND_OVER = 300


class TrainingRows(NamedTuple):
    glance: Glance
    vectors: Floats
    labels: Labels
    out_of_scope: int
    """The label of out-of-scope rows, which comes after those of the intents."""
    stretch: float

    def take(self, chosen: Labels) -> TrainingRows:
        glance, vectors = self.glance.rows(chosen), self.vectors[chosen]
        return TrainingRows(glance, vectors, self.labels[chosen], self.out_of_scope, self.stretch)

    def fit(self) -> tuple[LexicalScorer, SemanticScorer]:
        return (
            fit_lexical(self.glance, self.labels, self.out_of_scope + 1),
            fit_semantic(self.vectors, self.labels, self.out_of_scope + 1, self.stretch),
        )


def fit_model(
    examples: Sequence[Example],
    off_topic: Sequence[str],
    encoder: Encoder,
    misroute_cost: float,
    version: str,
) -> TrainedModel:
    intents = tuple(sorted({example.intent for example in examples} - {OUT_OF_SCOPE}))
    rows = training_rows(examples, off_topic, intents, encoder)
    folds = 10 if len(examples) < FEW_ROWS else 5
    with progress(f"Fitting {len(intents)} intents", folds + 1) as advance:
        lexical, semantic, labels = _held_out_scores(rows, folds, advance)
        scorers = rows.fit()

    weights = calibration.traffic_weights(labels, rows.out_of_scope)
    guesses = first_guess(lexical), second_guess(lexical, semantic)
    first, second = (
        calibration.fit_confidence(prior, calibration.outcomes_of(guess, labels, weights))
        for guess, prior in zip(guesses, calibration.PRIORS, strict=True)
    )
    threshold = calibration.known_threshold(misroute_cost)
    hand_over = calibration.fit_hand_over(
        first.rate(guesses[0]),
        second.rate(guesses[1]),
        threshold,
        calibration.transformer_gate(threshold, len(examples)),
    )
    if len(examples) < EXAMPLES_FOR_A_HAND_OVER:
        hand_over = hand_over.always()
    return TrainedModel(
        version, encoder.identity, intents, *scorers, first, second, hand_over, threshold
    )


def training_rows(
    examples: Sequence[Example],
    off_topic: Sequence[str],
    intents: Sequence[str],
    encoder: Encoder,
    fitted: SemanticScorer | None = None,
) -> TrainingRows:
    """A scorer that was `fitted` to these very examples has their vectors, unless it sampled."""
    numbers = {name: number for number, name in enumerate([*intents, OUT_OF_SCOPE])}
    texts = [example.text for example in examples] + list(off_topic)
    names = [example.intent for example in examples] + [OUT_OF_SCOPE] * len(off_topic)
    labels = np.array([numbers[name] for name in names])
    if fitted and len(fitted.examples) < MAX_KERNEL_ROWS:
        vectors = np.vstack([fitted.examples[: len(examples)], encoder.encode(off_topic)])
    else:
        vectors = encode_with_progress(texts, encoder)
    unrelated = vectors[len(examples) :]
    stretch = max(1.0, UNRELATED_DISTANCE / float(np.mean(1 - unrelated @ unrelated.T)))
    nearest = similarities(unrelated, vectors[labels < len(intents)], stretch).max(axis=1)
    far = np.flatnonzero(
        nearest <= np.maximum(ON_TOPIC_COSINE, np.quantile(nearest, OFF_TOPIC_KEPT))
    )
    rows = TrainingRows(glance_at(texts, encoder), vectors, labels, len(intents), stretch)
    return rows.take(np.concatenate([np.arange(len(examples)), len(examples) + far]))


def held_in_folds(
    labels: Labels, out_of_scope: int, folds: int
) -> Iterator[tuple[Mask, NDArray[np.intp]]]:
    """For each fold, the rows that it holds out, and the intents that it hides altogether. A
    hidden intent's rows show how unknown messages score."""
    fold_of_row = (place_in_intent(labels) + labels) % folds
    fold_of_intent = np.random.default_rng(0).permutation(out_of_scope) % folds
    for fold in range(folds):
        hidden = np.flatnonzero(fold_of_intent == fold)
        yield np.isin(labels, hidden) | (fold_of_row == fold), hidden


def _held_out_scores(
    rows: TrainingRows, folds: int, advance: Advance
) -> tuple[Scores, Scores, Labels]:
    lexical, semantic, labels = [], [], []
    for fold, (held, hidden) in enumerate(held_in_folds(rows.labels, rows.out_of_scope, folds)):
        fitted, scored = rows.take(np.flatnonzero(~held)), rows.take(np.flatnonzero(held))
        advance(1)
        if len(set(fitted.labels)) < 2:  # This needs as few as two or three examples in all.
            continue
        lexical_scorer, semantic_scorer = fitted.fit()
        lexical.append(lexical_scorer.score(scored.glance))
        semantic.append(semantic_scorer.score(scored.vectors))
        labels.append(np.where(np.isin(scored.labels, hidden), calibration.HIDDEN, scored.labels))
        if sum(map(len, labels)) >= ENOUGH_HELD_OUT:
            advance(folds - fold - 1)
            break
    return joined(lexical), joined(semantic), np.concatenate(labels)
