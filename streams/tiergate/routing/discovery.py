"""Groups unlabelled messages into candidate intents."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from tiergate.core.arrays import Floats
from tiergate.embedding.bulk import encode_with_progress
from tiergate.embedding.encoder import Encoder
from tiergate.text.normalise import normalise

# Clustering needs memory for every pair of wordings. Those past this many join the nearest group.
MAX_CLUSTERED = 5000
UNGROUPED = -1


class CandidateIntent(NamedTuple):
    messages: int
    """How many messages the candidate holds, counting repeats."""
    wordings: list[str]
    """Each distinct message as first written, the most typical first."""


def discover_intents(
    texts: Sequence[str],
    encoder: Encoder,
    similarity: float,
    min_size: int,
) -> list[CandidateIntent]:
    """Groups of `min_size` messages or more whose mean cosine is `similarity`, largest first.

    Takes messages as customers wrote them, and normalises them itself.
    """
    repeats: dict[str, list[str]] = defaultdict(list)
    for text in texts:
        if key := normalise(text):
            repeats[key].append(text)
    if not repeats:
        return []
    keys = sorted(repeats)
    vectors = encode_with_progress(keys, encoder)
    groups = _group(vectors, similarity)
    candidates = []
    for group in np.unique(groups[groups != UNGROUPED]):
        rows = np.flatnonzero(groups == group)
        typical_first = rows[np.argsort(-vectors[rows] @ vectors[rows].sum(axis=0), kind="stable")]
        members = [repeats[keys[row]] for row in typical_first]
        candidates.append(CandidateIntent(sum(map(len, members)), [same[0] for same in members]))
    large = [candidate for candidate in candidates if candidate.messages >= min_size]
    return sorted(large, key=lambda candidate: -candidate.messages)


def _group(vectors: Floats, similarity: float) -> NDArray[np.intp]:
    groups = np.zeros(len(vectors), np.intp)
    if len(vectors) == 1:
        return groups
    sample, rest = np.split(np.random.default_rng(0).permutation(len(vectors)), [MAX_CLUSTERED])
    distances = squareform(1 - vectors[sample] @ vectors[sample].T, checks=False).clip(0)
    tree = linkage(distances, "average")
    groups[sample] = fcluster(tree, 1 - similarity, "distance") - 1
    if len(rest):
        # The means are not scaled to unit length, so a product with one is a mean cosine.
        means = np.stack(
            [vectors[sample[groups[sample] == n]].mean(axis=0) for n in range(groups.max() + 1)]
        )
        for rows in np.array_split(rest, len(rest) // MAX_CLUSTERED + 1):
            cosines = vectors[rows] @ means.T
            groups[rows] = np.where(cosines.max(1) >= similarity, cosines.argmax(1), UNGROUPED)
    return groups
