"""Nearest neighbours among the static vectors of one scope."""

import numpy as np
from numpy.typing import NDArray
from usearch.index import Index

from tiergate.core.arrays import Floats

# Up to this many vectors, one matrix product is faster than a graph and costs no more memory.
EXACT_UP_TO = 256


class Neighbours:
    """Searches a small scope exactly, as nearly all are, and a large one by a USearch graph."""

    __slots__ = ("_graph", "_labels", "_vectors")

    def __init__(self) -> None:
        self._labels: list[int] = []
        self._vectors: Floats | None = None
        self._graph: Index | None = None

    def add(self, labels: list[int], vectors: Floats) -> None:
        if self._vectors is not None:
            labels, vectors = self._labels + labels, np.vstack([self._vectors, vectors])
        if self._graph is None and len(labels) <= EXACT_UP_TO:
            self._labels, self._vectors = labels, vectors
            return
        if self._graph is None:
            self._labels, self._vectors = [], None
            self._graph = _new_graph(vectors.shape[1])
        self._graph.add(np.array(labels, np.uint64), _as_bytes(vectors), threads=1)

    def remove(self, label: int) -> None:
        if self._graph is not None:
            self._graph.remove(label)
        elif self._vectors is not None:
            row = self._labels.index(label)
            del self._labels[row]
            self._vectors = np.delete(self._vectors, row, axis=0)

    def nearest(self, vector: Floats, count: int) -> list[tuple[int, float]]:
        """Labels with their cosines, nearest first."""
        if self._graph is not None:
            found = self._graph.search(_as_bytes(vector), count, threads=1)
            return list(zip(found.keys.tolist(), (1 - found.distances).tolist(), strict=True))
        if self._vectors is None:
            return []
        cosines = self._vectors @ vector
        rows = np.argsort(-cosines, kind="stable")[:count].tolist()
        return [(self._labels[row], float(cosines[row])) for row in rows]


def _new_graph(width: int) -> Index:
    # Denser than USearch's defaults, which miss one nearest neighbour in forty among 100,000.
    return Index(
        ndim=width,
        metric="cos",
        dtype="i8",
        connectivity=48,
        expansion_add=400,
        expansion_search=64,
    )


def _as_bytes(vectors: Floats) -> NDArray[np.int8]:
    """Use the whole range of a byte. USearch's own cast leaves a unit vector a few levels."""
    peaks = np.abs(vectors).max(axis=-1, keepdims=True, initial=1e-12)
    return np.asarray(np.rint(vectors * (127 / peaks)), np.int8)
