"""One pass of teaching, on all the examples or on a fold of them."""

import numpy as np

from tiergate.core.arrays import Floats, Labels, Mask
from tiergate.learning.material import Material, Provenance
from tiergate.learning.student import Targets, fit_first_step, fit_second_step
from tiergate.learning.teacher import (
    CENTRING_ROUNDS,
    SUPPORT,
    check_labels,
    nearness_to_centres,
    neighbour_graph,
    scores_of,
    spread_guess,
)
from tiergate.routing.confidence import ConfidenceModel
from tiergate.routing.fitting import LexicalInputs
from tiergate.routing.scorers import LexicalScorer, SemanticScorer, joined, second_guess

# How much a row weighs in a fit, by its `Provenance`. A guess whose vote was split weighs less.
TRUST = np.array([1.0, 2.0, 1.0, 0.6, 0.0])
# The least and the most by which a row's weight is scaled for the size of its intent.
SIZE_WEIGHTS = 1, 3

Sureness = tuple[ConfidenceModel, ConfidenceModel]
"""Calibrates the teacher's guess with its neighbours, and its guess without them."""


class Classroom:
    """What every pass shares."""

    def __init__(self, material: Material) -> None:
        self.material = material
        self.inputs = LexicalInputs(material.rows.glance, material.vocabulary)
        self.graph = neighbour_graph(material.rows.vectors, self.inputs.ngrams)
        self.doubted, self.contradicted = check_labels(material)


class Course:
    """The teacher's guesses without the `held` examples, and with the `hidden` intents unknown."""

    def __init__(self, room: Classroom, held: Labels, hidden: Labels) -> None:
        rows, kinds = room.material.rows, room.material.kinds.copy()
        kinds[held] = Provenance.HELD_OUT
        kinds[room.contradicted | (room.doubted & (kinds == Provenance.MODEL))] = (
            Provenance.UNLABELLED
        )
        # Whoever labels a message of an intent that the pack lacks says that none fits.
        labels = np.where(np.isin(rows.labels, hidden), rows.out_of_scope, rows.labels)
        self._room, self._kinds, self._rows = room, kinds, rows._replace(labels=labels)
        # Any other doubted correction is learnt for its own wording, and is not passed on.
        self._teaching = (kinds <= Provenance.MODEL) & ~room.doubted
        plain = self._rows.take(np.flatnonzero(kinds == Provenance.EXAMPLE)).fit()
        self._plain_semantic = plain[1]
        self.plain_scores = scores = scores_of(rows, *plain)
        if (self._teaching & (kinds != Provenance.EXAMPLE)).any():
            scores = scores_of(rows, *self._rows.take(np.flatnonzero(self._teaching)).fit())
        self.guess = spread_guess(*scores, self._teaching, room.graph)
        for _ in range(CENTRING_ROUNDS):
            nearness = nearness_to_centres(self._rows, self._teaching, self.guess)
            self.guess = spread_guess(*scores, self._teaching, room.graph, nearness)
        self.own_guess = second_guess(*scores)

    def chances(self, sureness: Sureness) -> Floats:
        """For each row and intent, the chance that it is right, by the surer of the two guesses.
        Neighbours that disagree are common in traffic, and rare among examples."""
        found = np.zeros((len(self._kinds), self._rows.out_of_scope), np.float32)
        each = np.arange(len(found))
        for guess, model in zip((self.guess, self.own_guess), sureness, strict=True):
            for intents, chance in zip((guess.best, guess.runner_up), model.of(guess), strict=True):
                found[each, intents] = np.maximum(found[each, intents], chance)
        return found

    def students(self, sureness: Sureness) -> tuple[LexicalScorer, SemanticScorer]:
        room, rows, kinds = self._room, self._rows, self._kinds
        columns, taught = rows.out_of_scope + 1, kinds != Provenance.HELD_OUT
        is_guess, sure = kinds == Provenance.UNLABELLED, self.chances(sureness).max(axis=1)
        lesson = self._lesson(taught, sure)
        measures = np.column_stack(
            [
                self.guess.signals[:, SUPPORT],
                np.where(is_guess, sure, rows.labels != rows.out_of_scope),
                kinds != Provenance.EXAMPLE,
            ]
        )
        real = self._lesson(taught & ~is_guess, sure)
        return (
            fit_first_step(room.inputs, lesson, real, measures, columns),
            fit_second_step(
                self._plain_semantic, self.plain_scores[1].columns, rows.vectors, lesson
            ),
        )

    def _lesson(self, chosen: Mask, sure: Floats) -> Targets:
        rows, kinds, guess = self._rows, self._kinds, self.guess
        is_guess, votes = kinds == Provenance.UNLABELLED, np.maximum(guess.top, guess.out_of_scope)
        guessed = np.where(guess.off_topic, rows.out_of_scope, guess.best)
        labels = np.where(is_guess, guessed, rows.labels)
        trust = TRUST[kinds] * np.where(is_guess, votes, 1)
        # Small intents weigh more, or their large neighbours would swallow them.
        sizes = np.bincount(labels[chosen])
        trust[chosen] *= np.clip(sizes.mean() / sizes[labels[chosen]], *SIZE_WEIGHTS)
        chance = np.where(is_guess, np.where(guess.off_topic, votes, sure), 1)
        taught = Targets(np.flatnonzero(chosen), labels[chosen], trust[chosen], chance[chosen])
        # Many a message that looks off topic is not, so it also teaches its likeliest intent.
        torn = np.flatnonzero(chosen & is_guess & guess.off_topic)
        likeliest = Targets(
            torn, guess.best[torn], TRUST[kinds[torn]] * guess.top[torn], sure[torn]
        )
        return joined([taught, likeliest])
