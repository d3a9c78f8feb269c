"""Scores traffic offline, with what would be too slow or too private to serve: the transformer's
vector of every message, every labelled message as an example, and each message's neighbours."""

import numpy as np
from scipy import linalg, sparse
from scipy.special import softmax

from tiergate.core.arrays import Floats, Mask
from tiergate.core.digest import digest
from tiergate.embedding.encoder import unit_rows
from tiergate.learning.material import Material, Provenance
from tiergate.routing.recipe import TrainingRows
from tiergate.routing.scorers import (
    Guess,
    LexicalScorer,
    Scores,
    SemanticScorer,
    guess_from,
    joined,
    second_columns,
)

NEIGHBOURS = 10
# How much of a message's scores comes from its neighbours.
NEIGHBOURS_SHARE = 0.7
SPREADING_ROUNDS = 12
SHARPNESS = 8
# An intent's centre is found so many times, each from the guesses that the last one improved.
CENTRING_ROUNDS = 2
# A real label pulls its intent's centre as hard as so many unanimous guesses.
LABEL_PULL = 2
SHRINKAGE = 0.1
# The signal of the teacher's guess that says how well real labels support a message.
SUPPORT = 4
# Where the teacher's calibration rests, in the order of `calibration.SECOND_PRIOR`.
PRIOR = (-3.0, 2.0, 1.5, -1.0, 2.0, 1.5)
# Rows are compared and scored so many at a time, which bounds the memory.
CHUNK = 512
# A label is doubted if its intent scores this far below the best, on a scale of about 0 to 1.4.
IMPLAUSIBLE = 0.6
# From this score, a message is usually known.
CLEAR = 0.5
CHECKING_FOLDS = 3


def neighbour_graph(vectors: Floats, ngrams: sparse.csr_array) -> sparse.csr_array:
    """Links messages that are alike in meaning and in wording. Each row sums to 1."""
    centred, count = unit_rows(vectors - vectors.mean(axis=0)), len(vectors)
    each = min(NEIGHBOURS, count - 1)
    by_ngram = ngrams.T.tocsr()
    nearest = np.empty((count, each), np.intp)
    for start in range(0, count, CHUNK):
        chunk = slice(start, start + CHUNK)
        likeness = centred[chunk] @ centred.T + (ngrams[chunk] @ by_ngram).toarray()
        np.fill_diagonal(likeness[:, start:], -np.inf)
        nearest[chunk] = np.argpartition(-likeness, each - 1, axis=1)[:, :each]
    starts = np.arange(count + 1) * each
    links = sparse.csr_array(
        (np.ones(nearest.size, np.float32), nearest.ravel(), starts), (count, count)
    )
    links += links.T
    return sparse.csr_array(links / links.sum(axis=1)[:, None])


def scores_of(
    rows: TrainingRows, lexical: LexicalScorer, semantic: SemanticScorer
) -> tuple[Scores, Scores]:
    starts = range(0, max(len(rows.labels), 1), CHUNK)
    parts = [semantic.score(rows.vectors[start : start + CHUNK]) for start in starts]
    return lexical.score(rows.glance), joined(parts)


def spread_guess(
    lexical: Scores,
    semantic: Scores,
    labelled: Mask,
    graph: sparse.csr_array,
    nearness: Floats | float = 0,
) -> Guess:
    """A guess for every row, from a vote of its own scores and its neighbours'. `nearness` to each
    intent's centre sways the choice of intent, and never makes a message look more in scope."""
    columns = second_columns(lexical, semantic)
    votes = softmax(SHARPNESS * columns, axis=1)
    swayed = softmax(SHARPNESS * (columns[:, :-1] + nearness), axis=1)
    votes[:, :-1] = np.where(labelled[:, None], votes[:, :-1], (1 - votes[:, -1:]) * swayed)
    # Votes sum to 1 however strange a message is, so two measures of familiarity go with them.
    own = spread = np.column_stack([votes, columns[:, :-1].max(axis=1), semantic.familiarity])
    share = np.where(labelled, 0, NEIGHBOURS_SHARE).astype(np.float32)[:, None]
    for _ in range(SPREADING_ROUNDS):
        spread = share * (graph @ spread) + (1 - share) * own
    return guess_from(spread[:, :-2], spread[:, -2], spread[:, -1])


def nearness_to_centres(rows: TrainingRows, labelled: Mask, guess: Guess) -> Floats | float:
    """Linear discriminant analysis of the labels and guesses: 0 for a row's nearest intent, and
    about -1 for most others. Traffic shows which directions vary within an intent, such as the
    names of goods, and a few examples cannot."""
    labels = np.where(labelled, rows.labels, guess.best)
    in_scope = labels != rows.out_of_scope
    points = np.hstack([rows.vectors, rows.glance.static])
    if in_scope.sum() < points.shape[1]:  # Too few to estimate a covariance.
        return 0
    points -= points.mean(axis=0)
    shares = np.zeros((len(labels), rows.out_of_scope), np.float32)
    shares[in_scope, labels[in_scope]] = np.where(labelled, LABEL_PULL, guess.top)[in_scope]
    sizes = shares.sum(axis=0)
    centres = shares.T @ points / np.maximum(sizes, 1e-6)[:, None]
    offsets = points[in_scope] - centres[labels[in_scope]]
    covariance = offsets.T @ offsets / len(offsets)
    covariance.flat[:: len(covariance) + 1] += SHRINKAGE * covariance.diagonal().mean() + 1e-6
    directions = linalg.solve(covariance, centres.T, assume_a="pos")
    nearness = points @ directions - (centres.T * directions).sum(axis=0) / 2
    nearness -= nearness[:, sizes > 0].max(axis=1, keepdims=True)
    nearness /= max(-nearness[:, sizes > 0].mean(), 1e-6)
    return np.asarray(np.where(sizes > 0, nearness, -1), np.float32)


def check_labels(material: Material) -> tuple[Mask, Mask]:
    """The rows whose label is far from what the examples and other writers' labels suggest, and
    those of them that clearly have another intent. Two writers' corrections are believed."""
    rows, given = material.rows, material.of_kind(Provenance.PERSON, Provenance.MODEL)
    writers = (material.labellers[row].encode(errors="replace") for row in given)
    fold_of = np.array([digest(writer)[0] % CHECKING_FOLDS for writer in writers])
    doubted, is_clear = np.zeros((2, len(rows.labels)), bool)
    for fold in np.unique(fold_of):
        checked = given[fold_of == fold]
        others = np.concatenate([material.of_kind(Provenance.EXAMPLE), given[fold_of != fold]])
        columns = second_columns(*scores_of(rows.take(checked), *rows.take(others).fit()))
        own = columns[np.arange(len(checked)), rows.labels[checked]]
        doubted[checked] = columns.max(axis=1) - own > IMPLAUSIBLE
        is_clear[checked] = columns[:, :-1].max(axis=1) > CLEAR
    doubted &= ~material.seconded
    return doubted, doubted & is_clear
