"""The examples, labels and traffic of one refit, as rows of the same arrays."""

from collections import defaultdict
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiergate.core.arrays import Labels, Mask
from tiergate.embedding.bulk import encode_with_progress
from tiergate.learning.selection import SEVERAL_WRITERS, Selection
from tiergate.learning.writers import merge_anonymous
from tiergate.policy.pack import OUT_OF_SCOPE
from tiergate.routing.classifier import Classifier, Example
from tiergate.routing.features import Glance, Vocabulary, count_vocabulary, glance_at
from tiergate.routing.recipe import TrainingRows, training_rows
from tiergate.routing.training import off_topic_texts


class Provenance(IntEnum):
    """Where a row's label comes from."""

    EXAMPLE = 0
    PERSON = 1
    MODEL = 2
    UNLABELLED = 3
    HELD_OUT = 4


class Material(NamedTuple):
    intents: tuple[str, ...]
    rows: TrainingRows
    """The examples come first. A row's label means nothing if its kind has none."""
    kinds: NDArray[np.intp]
    labellers: list[str]
    """For each row, the writer whom its label counts for, if it has one."""
    seconded: Mask
    vocabulary: Vocabulary

    def of_kind(self, *kinds: Provenance) -> Labels:
        return np.flatnonzero(np.isin(self.kinds, kinds))


def gather(examples: Sequence[Example], selection: Selection, plain: Classifier) -> Material:
    """`plain` is the classifier of the examples alone."""
    encoder = plain.encoder
    writers, labels, seconded = selection
    intents = tuple(sorted({example.intent for example in examples} - {OUT_OF_SCOPE}))
    numbers = {name: number for number, name in enumerate([*intents, OUT_OF_SCOPE])}
    public = training_rows(examples, off_topic_texts(), intents, encoder, plain.model.semantic)
    texts = list(writers)
    glance = glance_at(texts, encoder)
    given = [numbers[labels[text].intent] if text in labels else 0 for text in texts]
    rows = public._replace(
        glance=Glance(
            public.glance.ngrams + glance.ngrams, np.vstack([public.glance.static, glance.static])
        ),
        vectors=np.vstack([public.vectors, encode_with_progress(texts, encoder)]),
        labels=np.array([*public.labels, *given]),
    )
    kinds = [Provenance.EXAMPLE] * len(public.labels) + [_kind(text, selection) for text in texts]
    labellers = [""] * len(public.labels) + [
        merge_anonymous(labels[text].writer) if text in labels else "" for text in texts
    ]
    keepable = _widely_written(glance, list(writers.values())).union(*public.glance.ngrams)
    vocabulary = count_vocabulary(rows.glance.ngrams, keepable.__contains__)
    agreed = np.array([False] * len(public.labels) + [text in seconded for text in texts])
    return Material(intents, rows, np.array(kinds), labellers, agreed, vocabulary)


def _kind(text: str, selection: Selection) -> Provenance:
    if selection.is_unseen(text):
        return Provenance.HELD_OUT
    if label := selection.labels.get(text):
        return Provenance.PERSON if label.by == "person" else Provenance.MODEL
    return Provenance.UNLABELLED


def _widely_written(glance: Glance, writers: Sequence[set[str]]) -> set[str]:
    """The n-grams that a classifier file may keep. A rarer one may be a name or an address."""
    seen_from: dict[str, set[str]] = defaultdict(set)
    for ngrams, its_writers in zip(glance.ngrams, writers, strict=True):
        authors = set(map(merge_anonymous, its_writers))
        for ngram in ngrams:
            if len(seen_from[ngram]) < SEVERAL_WRITERS:
                seen_from[ngram] |= authors
    return {ngram for ngram, found in seen_from.items() if len(found) >= SEVERAL_WRITERS}
