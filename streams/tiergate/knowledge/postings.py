"""The lexical index: each term's passages, with the BM25 score that it gives them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiergate.core.arrays import Floats

K1, B = 1.2, 0.75
# A common term keeps only the passages that it scores highest, which bounds a search's work.
LEAST_KEPT, SHARE_KEPT = 400, 0.01
# A term's rarity is reckoned as if the library had so many more passages, all without it.
# Otherwise, in a library of two pages, every word that they hold would look common.
IMAGINED_PASSAGES = 30

_POSTING = np.dtype([("row", np.int32), ("score", np.float32)])
_TERM = np.dtype([("start", np.int64), ("length", np.int32), ("rarity", np.float32)])


class Matches(NamedTuple):
    """The postings of some terms, end to end. Each term's are in order of row."""

    rows: NDArray[np.intp]
    scores: Floats
    # For each term: how many postings it has, and its rarity, which is 1 if no passage holds it.
    lengths: list[int]
    rarities: list[float]


class Postings(NamedTuple):
    # The terms' codes in rising order, and for each of them a `_TERM`.
    codes: NDArray[np.uint32]
    terms: NDArray[np.void]
    postings: NDArray[np.void]

    def familiar_share(self, codes: NDArray[np.uint32]) -> float:
        """Of these terms' rarities, the share that belongs to terms which some passage holds."""
        terms = self._look_up(codes)
        held = sum(rarity for _, length, rarity in terms if length)
        return held / sum(rarity for _, _, rarity in terms) if held else 0

    def matches(self, codes: NDArray[np.uint32]) -> Matches:
        """bm25s's own search cannot weigh terms, and reads every posting of a common one."""
        terms = self._look_up(codes)
        # Slices of a memoryview cost a third as much as an array's.
        packed = self.postings.view(np.int64).data
        found = b"".join([packed[start : start + length] for start, length, _ in terms])
        postings = np.frombuffer(found, _POSTING)
        _, lengths, rarities = map(list, zip(*terms, strict=True))
        return Matches(postings["row"].astype(np.intp), postings["score"], lengths, rarities)

    def _look_up(self, codes: NDArray[np.uint32]) -> list[tuple[int, int, float]]:
        """For each term: where its postings start, how many it has, and its rarity."""
        places = self.codes.searchsorted(codes)
        is_known = (self.codes.take(places, mode="clip") == codes).tolist()
        terms = self.terms.take(places, mode="clip").tolist()
        return [term if known else (0, 0, 1) for term, known in zip(terms, is_known, strict=True)]


def postings_of(passages: Sequence[NDArray[np.uint32]]) -> Postings:
    """Indexes passages that are given as the codes of their terms.

    Scores are in units of the weight of a term that no passage holds.
    """
    from bm25s import BM25

    nothing = np.zeros(1, np.uint32)  # bm25s needs a passage, and a term in each.
    filled = [each if len(each) else nothing for each in passages] or [nothing]
    codes, numbers = np.unique(np.concatenate(filled), return_inverse=True)
    numbered = np.split(numbers, np.cumsum([len(each) for each in filled[:-1]], dtype=int))
    # Views of the arrays, since lists of their numbers would take five times the memory.
    index = BM25(k1=K1, b=B, method="lucene", csc_backend="scipy").build_index_from_ids(
        list(range(len(codes))), [each.data for each in numbered], show_progress=False
    )
    counts = np.diff(index["indptr"])
    imagined = len(filled) + IMAGINED_PASSAGES
    rarities = _idf(counts, imagined) / _idf(np.zeros(1), imagined)
    scores = index["data"] * (rarities / _idf(counts, len(filled))).repeat(counts)

    most = max(LEAST_KEPT, int(SHARE_KEPT * len(passages)))
    kept = np.ones(len(scores), bool)
    for term in np.flatnonzero(counts > most):
        span = slice(index["indptr"][term], index["indptr"][term + 1])
        kept[span][np.argsort(-scores[span], kind="stable")[most:]] = False
    lengths = np.minimum(counts, most)
    terms = np.rec.fromarrays([lengths.cumsum() - lengths, lengths, rarities], _TERM)
    postings = np.rec.fromarrays([index["indices"][kept], scores[kept]], _POSTING)
    return Postings(codes, np.asarray(terms).view(_TERM), np.asarray(postings).view(_POSTING))


def _idf(counts: NDArray[np.number], passages: int) -> Floats:
    """Lucene's inverse document frequency, which bm25s's scores hold as a factor."""
    return np.asarray(np.log((passages + 1) / (counts + 0.5)), np.float32)
