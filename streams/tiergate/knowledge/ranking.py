"""Ranks passages by BM25 and by static vectors, for a message and the turns before it."""

import re
from bisect import bisect_left, insort
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, chain, count, repeat
from math import log, sqrt
from operator import mul
from typing import NamedTuple

import numpy as np
from msgspec import msgpack
from numpy.typing import NDArray

from tiergate.core.arrays import Floats
from tiergate.core.events import Turn
from tiergate.embedding.encoder import Encoder
from tiergate.knowledge.entry import IndexEntry
from tiergate.knowledge.evidence import Evidence
from tiergate.knowledge.index import VECTOR_LENGTH, Index
from tiergate.knowledge.terms import Wording, codes_of, is_slight, wording_of

MAX_PASSAGES = 3
# So many characters are read of the message, and of each earlier turn.
MESSAGE_READ, TURN_READ = 600, 240
TURNS_READ = 6
# An ordinary term of the message weighs 1.
PHRASE_WEIGHT, SLIGHT_WEIGHT = 0.4, 0.5
# The weights of a term in the customer's last two turns, and in the last reply.
CUSTOMER_WEIGHTS, REPLY_WEIGHT = (0.2, 0.1), 0.15
# Earlier turns may add as much as the message's own best score, or this much if that is less. So a
# vague follow-up stays on its topic, and a new question leaves it.
LEAST_FOR_TOPIC = 0.4
# Where no passage scores this much for each unit of the message, the graph adds its nearest.
DOUBT_BELOW, NEAREST = 0.2, 4
CANDIDATES, LEAD_OVER = 12, 8
# What is left of the score of a section's second passage, and of a passage in another language.
SAME_SECTION, OTHER_LANGUAGE, OTHER_SCRIPT = 0.8, 0.7, 0.9
# A passage with less than this share of the best one's score is left out.
LEAST_SHARE = 0.5
REMEMBERED_WORDS = 32_768
# Up to this many passages, one matrix product is quicker than the graph.
EXACT_UP_TO = 256

_STRIPES = 32
_entry = msgpack.Decoder(IndexEntry).decode
_asks = re.compile(r"[?？吗]|怎么|多少|如何|\b(?:how|what|which|why)\b", re.IGNORECASE).search


class Ranking(NamedTuple):
    entries: Sequence[IndexEntry] = ()
    evidence: Evidence = Evidence()


class Ranker:
    def __init__(self, index: Index, encoder: Encoder) -> None:
        self.size = len(index.keys)
        self._index, self._tokens = index, encoder.tokens
        self._ids_of = lru_cache(REMEMBERED_WORDS)(encoder.tokens.ids)
        self._rows_by_key = np.argsort(index.keys)
        self._sorted_keys = index.keys[self._rows_by_key]
        self._languages = index.contents.languages
        self._few_vectors = index.vectors.astype(np.float32) if self.size <= EXACT_UP_TO else None
        self._averages = {
            language: np.frombuffer(average, np.float32)
            for language, average in index.contents.averages.items()
        }

    def entry(self, row: int) -> IndexEntry:
        return _entry(self._index.contents.entries[row])

    def rank(
        self, text: str, history: Sequence[Turn], language: str | None, least_familiar: float
    ) -> Ranking:
        """Gives up on a message whose `Evidence.familiar` is under `least_familiar`."""
        history = history[-TURNS_READ:]
        wording = wording_of(text[:MESSAGE_READ])
        if wording.terms and self.size:
            familiar = self._index.postings.familiar_share(codes_of(set(wording.terms)))
            if familiar < least_familiar:
                return Ranking()
            entries, evidence = self._rank(wording, _topic_of(history), language)
            return Ranking(entries, evidence._replace(familiar=familiar))
        if not _asks(text[:MESSAGE_READ]):
            return Ranking()
        # "How much is it?" has no term of its own, and asks about the customer's last subject.
        for at in reversed(range(len(history))):
            if history[at].is_customers:
                entries, evidence = self.rank(
                    history[at].text, history[:at], language, least_familiar
                )
                return Ranking(entries, evidence._replace(covered=0))
        return Ranking()

    def _rank(self, wording: Wording, topic: dict[str, float], language: str | None) -> Ranking:
        terms, phrases = list(dict.fromkeys(wording.terms)), list(dict.fromkeys(wording.phrases()))
        rows, scores, lengths, rarities = self._index.postings.matches(
            codes_of([*terms, *phrases, *topic])
        )
        weights = [SLIGHT_WEIGHT if is_slight(term) else 1.0 for term in terms]
        rarities = list(map(mul, weights, rarities, strict=False))
        weights += [PHRASE_WEIGHT] * len(phrases) + list(topic.values())
        scores = scores * np.array(weights, np.float32).repeat(lengths)
        starts = [0, *accumulate(lengths)]
        own_end = starts[len(terms) + len(phrases)]
        own, own_best = self._totals(rows[:own_end], scores[:own_end])
        lexical, earlier_best, scale = own, 0.0, 1.0
        if own_end < len(rows):
            lexical, earlier_best = self._totals(rows[own_end:], scores[own_end:])
            scale = min(1, max(own_best, LEAST_FOR_TOPIC) / earlier_best)
            lexical *= scale
            lexical += own

        weight, vector = sum(rarities), self._vector_of(wording.words)
        candidates = _best_rows(lexical)
        if own_best < DOUBT_BELOW * weight and vector.any():
            candidates = list(dict.fromkeys(candidates + self._nearest(vector)))
        if not candidates:
            return Ranking()
        by_terms = lexical.take(candidates).tolist()
        cosines = (self._index.vectors.take(candidates, 0).astype(np.float32).dot(vector)).tolist()
        best = max(*by_terms, 1e-9)
        fused = [score / best + cosine for score, cosine in zip(by_terms, cosines, strict=True)]
        chosen = self._choose(candidates, fused, language)

        row = candidates[first := next(iter(chosen))]
        listed, matched, repeated = rows.data, 0.0, 0.0
        for term, rarity, start, end in zip(terms, rarities, starts, starts[1:], strict=False):
            if (place := bisect_left(listed, row, start, end)) < end and listed[place] == row:
                matched += rarity
            if term in topic:
                repeated += rarity
        own_score = own.item(row)
        earlier_score = (by_terms[first] - own_score) / scale
        also_ran = by_terms[LEAD_OVER - 1] if len(candidates) >= LEAD_OVER else 0
        evidence = Evidence(
            support=(own_score + min(earlier_score, 2 * own_score)) / (weight + 0.5),
            lead=log((best + 0.3) / (also_ran + 0.3)),
            repeated=repeated / weight,
            on_topic=earlier_score / earlier_best if earlier_best else 0,
            nearness=cosines[first] - float(self._averages[self._languages[row]].dot(vector)),
            matched=matched,
            covered=matched / weight,
        )
        return Ranking(list(chosen.values()), evidence)

    def _totals(self, rows: NDArray[np.intp], scores: Floats) -> tuple[Floats, float]:
        """Every passage's score, padded to whole stripes, and the highest of them."""
        totals = np.zeros(self.size + -self.size % _STRIPES, np.float32)
        np.add.at(totals, rows, scores)
        return totals, totals.item(totals.argmax())

    def _vector_of(self, words: list[str]) -> Floats:
        """Its product with a vector of the index is their cosine."""
        ids = np.fromiter(chain.from_iterable(map(self._ids_of, words)), np.int64)
        total: Floats = np.add.reduce(self._tokens.vectors(ids))
        return total / (VECTOR_LENGTH * sqrt(total.dot(total)) or 1)

    def _nearest(self, vector: Floats) -> list[int]:
        if self._few_vectors is not None:
            return list((-self._few_vectors.dot(vector)).argsort()[:NEAREST].tolist())
        as_bytes = (vector * (127 / np.abs(vector).max())).astype(np.int8)
        keys = self._index.graph.search(as_bytes, NEAREST, threads=1).keys
        return list(self._rows_by_key[self._sorted_keys.searchsorted(keys)].tolist())

    def _choose(
        self, rows: list[int], fused: list[float], wanted: str | None
    ) -> dict[int, IndexEntry]:
        """The passages to give, best first, by their places in `rows`."""
        if len(self._averages) > 1:
            shares = map(_share_for, map(self._languages.__getitem__, rows), repeat(wanted))
            fused = list(map(mul, fused, shares, strict=True))
        # Places are negated, so that the earlier of two equal passages leaves the queue first.
        queue = sorted(zip(fused, count(0, -1)))
        least = min(queue[-1][0], queue[-1][0] * LEAST_SHARE)
        chosen: dict[int, IndexEntry] = {}
        set_back = set()
        while queue and len(chosen) < MAX_PASSAGES and queue[-1][0] >= least:
            score, negated = queue.pop()
            entry = self.entry(rows[-negated])
            above = [other.passage for other in chosen.values()]
            if entry.passage.text in [passage.text for passage in above]:
                continue
            if negated in set_back or entry.passage.source not in [each.source for each in above]:
                chosen[-negated] = entry
            else:
                set_back.add(negated)
                insort(queue, (score * SAME_SECTION, negated))
        return chosen


def _topic_of(history: Sequence[Turn]) -> dict[str, float]:
    """The terms of the last turns, with their weights."""
    asked = [turn.text for turn in reversed(history) if turn.is_customers]
    replies = [turn.text for turn in reversed(history) if not turn.is_customers]
    topic: dict[str, float] = {}
    turns = *zip(asked, CUSTOMER_WEIGHTS, strict=False), *((r, REPLY_WEIGHT) for r in replies[:1])
    for text, weight in turns:
        for term in _terms_of_turn(text[:TURN_READ]):
            topic[term] = topic.get(term, 0) + weight
    return topic


@lru_cache(4096)
def _terms_of_turn(text: str) -> tuple[str, ...]:
    """Remembered, since each turn is read again for the next ones."""
    return tuple(dict.fromkeys(wording_of(text).terms))


def _best_rows(scores: Floats) -> list[int]:
    """The rows with the highest scores, best first. Stripes' peaks bound them without a sort."""
    peaks = np.maximum.reduce(scores.reshape(_STRIPES, -1), 1)
    peaks.sort()
    rows = (scores >= (peaks.item(-CANDIDATES) or 1e-9)).nonzero()[0]
    return list(rows.take((-scores.take(rows)).argsort(kind="stable")[:CANDIDATES]).tolist())


@lru_cache(maxsize=256)
def _share_for(written: str, wanted: str | None) -> float:
    if written == wanted or not (written and wanted):
        return 1
    return OTHER_SCRIPT if written.partition("-")[0] == wanted.partition("-")[0] else OTHER_LANGUAGE
