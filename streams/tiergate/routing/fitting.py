"""Fits the two scorers to labelled rows."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse
from sklearn.svm import LinearSVC

from tiergate.core.arrays import Floats, Labels
from tiergate.routing.features import Glance, Vocabulary, count_vocabulary
from tiergate.routing.scorers import LexicalScorer, SemanticScorer, kernel, similarities

SVM_COST = 1.5
# Dense columns are what the SVM spends its time on, so it sees only their main directions.
STATIC_DIRECTIONS = 128
STATIC_WEIGHT = 0.8
RIDGE = 0.1
# With this many rows, the kernel matrix takes 576 MB and a few seconds to solve.
MAX_KERNEL_ROWS = 12_000


class LexicalInputs:
    """Messages as the first step's linear models read them. Several fits can share one."""

    def __init__(self, glance: Glance, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._centre = glance.static.mean(axis=0)
        centred = glance.static - self._centre
        directions = np.linalg.eigh(centred.T @ centred)[1][:, -STATIC_DIRECTIONS:]
        self._projection = STATIC_WEIGHT * directions
        static = sparse.csr_array(centred @ self._projection)
        self.ngrams = _ngram_matrix(glance.ngrams, vocabulary)
        self.matrix = sparse.hstack([self.ngrams, static], "csr")

    def scorer(self, weights: Floats, bias: Floats) -> LexicalScorer:
        """From weights that have a row for each column of `matrix`."""
        ngram_weights, projected = np.split(weights, [len(self._vocabulary.rarity)])
        static = self._projection @ projected
        return LexicalScorer(self._vocabulary, ngram_weights, static, bias - self._centre @ static)


def fit_lexical(glance: Glance, labels: Labels, columns: int) -> LexicalScorer:
    inputs = LexicalInputs(glance, count_vocabulary(glance.ngrams))
    return inputs.scorer(*fit_svm(inputs.matrix, labels, columns, balance(labels)))


def fit_svm(
    matrix: sparse.csr_array, labels: Labels, columns: int, trust: NDArray[np.float64]
) -> tuple[Floats, Floats]:
    """Weights and biases. `trust` weighs each row."""
    svm = LinearSVC(C=SVM_COST, dual=True, tol=0.05, max_iter=10_000, random_state=0)
    svm.fit(matrix, labels, sample_weight=trust)

    # A column with no examples in these rows keeps the score of a sure "no".
    weights = np.zeros((svm.n_features_in_, columns), np.float32)
    bias = np.full(columns, -1, np.float32)
    sides = np.array([-1, 1]) if len(svm.classes_) == 2 else 1  # Two classes share one hyperplane.
    weights[:, svm.classes_] = svm.coef_.T * sides
    bias[svm.classes_] = svm.intercept_ * sides
    return weights, bias


def _ngram_matrix(messages: Sequence[Sequence[str]], vocabulary: Vocabulary) -> sparse.csr_array:
    matrix = vocabulary.features(messages).astype(np.float64)
    matrix.data[matrix.indices == 0] = 0
    matrix.eliminate_zeros()
    return matrix


def fit_semantic(vectors: Floats, labels: Labels, columns: int, stretch: float) -> SemanticScorer:
    kept = np.sort(np.argsort(place_in_intent(labels), kind="stable")[:MAX_KERNEL_ROWS])
    vectors, labels = vectors[kept], labels[kept]
    matrix = kernel(similarities(vectors, vectors, stretch))
    matrix.flat[:: len(matrix) + 1] += RIDGE / balance(labels)
    # The matrix is symmetric, and LAPACK takes its transpose without a copy.
    factor = linalg.cho_factor(matrix.T, overwrite_a=True, check_finite=False)
    targets = np.eye(columns, dtype=np.float32)[labels]
    weights = np.ascontiguousarray(linalg.cho_solve(factor, targets, check_finite=False))
    return SemanticScorer(vectors, weights, labels != columns - 1, stretch)


def balance(labels: Labels) -> NDArray[np.float64]:
    """Weights that partly even out the intents: few examples need not mean few askers."""
    counts = np.bincount(labels)
    return np.asarray(np.clip(counts[counts > 0].mean() / counts[labels], 0.5, 3) ** 0.5)


def place_in_intent(labels: Labels) -> Labels:
    """Each row's place in a fixed shuffle of its intent's rows."""
    places = np.empty_like(labels)
    shuffle = np.random.default_rng(0)
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        places[rows] = shuffle.permutation(len(rows))
    return places
