"""Chooses the messages that a teacher should label."""

import heapq
from collections.abc import Iterator, Sequence

import numpy as np

from tiergate.embedding.bulk import encode_with_progress
from tiergate.learning.teacher import neighbour_graph
from tiergate.routing.classifier import Classifier
from tiergate.routing.features import count_vocabulary, glance_at

# Once a message is chosen, this much is left of the doubt about its neighbours.
DOUBT_LEFT = 0.4


def most_telling(classifier: Classifier, texts: Sequence[str]) -> Iterator[str]:
    """First the doubtful messages among doubtful neighbours, since their labels settle many. The
    least sure alone would be oddities, and many of one kind."""
    if len(texts) < 2:
        yield from texts
        return
    vectors = encode_with_progress(texts, classifier.encoder)
    ngrams = glance_at(texts, classifier.encoder).ngrams
    graph = neighbour_graph(vectors, count_vocabulary(ngrams).features(ngrams)[:, 1:])
    neighbours = np.split(graph.indices, graph.indptr[1:-1])
    doubt = np.array([1 - prediction.confidence for prediction in classifier.classify(texts)])

    def rank(row: int) -> tuple[float, int]:
        return -doubt[row] * (doubt[row] + doubt[neighbours[row]].sum()), row

    # Doubt only falls, so a row whose fresh rank still leads the heap is the best.
    heap = sorted(map(rank, range(len(texts))))
    while heap:
        fresh = rank(row := heapq.heappop(heap)[1])
        if heap and fresh > heap[0]:
            heapq.heappush(heap, fresh)
            continue
        yield texts[row]
        doubt[neighbours[row]] *= DOUBT_LEFT
        doubt[row] = 0
