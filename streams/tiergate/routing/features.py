"""The first step's view of a message: its n-grams and its mean static token vector."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import chain, pairwise, repeat
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from tiergate.core.arrays import Floats
from tiergate.embedding.encoder import Encoder

MAX_CHARACTERS = 1000
MAX_NGRAMS = 100_000
# Token n-grams are far fewer than character n-grams, and say as much.
TOKEN_WEIGHT = 1.5

_DENSE_SCRIPT = "\u2e80-\u9fff\uac00-\ud7af"
_RUN = re.compile(f"[{_DENSE_SCRIPT}]+|[^\\s{_DENSE_SCRIPT}]+")
_NUMBER = re.compile(r"\d+")


class Glance(NamedTuple):
    """What can be seen of some messages without the transformer."""

    ngrams: list[list[str]]
    static: Floats

    def rows(self, chosen: NDArray[np.intp]) -> Glance:
        return Glance([self.ngrams[row] for row in chosen], self.static[chosen])


def glance_at(texts: Sequence[str], encoder: Encoder) -> Glance:
    # Every order number is new, which must not make its message look unfamiliar.
    masked = [_NUMBER.sub("0", text[:MAX_CHARACTERS]) for text in texts]
    tokens = encoder.tokens.ids_of_each(masked)
    return Glance(list(map(_ngrams, masked, tokens, strict=True)), encoder.static_of(tokens))


def _ngrams(text: str, tokens: list[int]) -> list[str]:
    """Distinct n-grams, in a fixed order. A tab marks those made of tokens."""
    ids = [f"\t{token}" for token in tokens]
    found = ids + [first + second for first, second in pairwise(["\t^", *ids, "\t$"])]
    for run in _RUN.findall(text):
        found += _word_ngrams(run) if run < "\u2e80" and len(run) < 16 else _run_ngrams(run)
    return list(dict.fromkeys(found))


def _run_ngrams(run: str) -> list[str]:
    """N-grams of 1 or 2 characters in scripts where one is nearly a word, else of 2 to 4."""
    dense = "\u2e80" <= run[0] <= "\u9fff" or "\uac00" <= run[0] <= "\ud7af"
    text, sizes = (run, (1, 2)) if dense else (f" {run} ", (2, 3, 4))
    return [text[at : at + size] for size in sizes for at in range(len(text) - size + 1)]


_word_ngrams = lru_cache(maxsize=4096)(_run_ngrams)


class Vocabulary:
    """Numbers n-grams from 1. Column 0 stands for every n-gram that training did not see."""

    def __init__(self, known: Sequence[str], rarity: Floats) -> None:
        self.known = known
        self.rarity = rarity
        self._columns = {ngram: column for column, ngram in enumerate(known, 1)}

    def features(self, messages: Sequence[Sequence[str]]) -> csr_array:
        """A unit row for each message. Unseen n-grams take a share of it, and weaken its scores."""
        starts = np.cumsum([0, *map(len, messages)], dtype=np.int32)
        found = map(self._columns.get, chain.from_iterable(messages), repeat(0))
        columns = np.fromiter(found, np.int32, starts[-1])
        values = self.rarity[columns]
        values /= np.sqrt(np.add.reduceat(values * values, starts[:-1])).repeat(np.diff(starts))
        return csr_array((values, columns, starts), (len(messages), len(self.rarity)))


def count_vocabulary(
    messages: Sequence[Sequence[str]], allowed: Callable[[str], bool] | None = None
) -> Vocabulary:
    common = Counter(filter(allowed, chain.from_iterable(messages))).most_common(MAX_NGRAMS)
    counts = np.array([0, *(count for _, count in common)])
    rarity = 1 + np.log((1 + len(messages)) / (1 + counts))
    rarity[1:] *= [TOKEN_WEIGHT if ngram[0] == "\t" else 1 for ngram, _ in common]
    return Vocabulary([ngram for ngram, _ in common], rarity.astype(np.float32))
