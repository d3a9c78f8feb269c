"""Print the cache table: python tests/bench/cache.py DATA_FOLDER [PAIRS_FILE]

DATA_FOLDER holds paws/, gptcache_mock/, banking77/, bitext/ and massive_zh/ as JSON Lines. The
baseline is what GPTCache does by default: the same model, the raw text, and one cosine threshold.
"""

import argparse
import random
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

from tiergate.cache.evaluation import Pair, judge, recommend
from tiergate.cache.neighbours import Neighbours
from tiergate.cache.semantic import CANDIDATES, INDEXED_A_CALL, Query, SemanticIndex
from tiergate.cache.thresholds import DEFAULT_THRESHOLD
from tiergate.cli.eval_cache import read_pairs
from tiergate.embedding.encoder import load_encoder
from tiergate.routing.classifier import Example
from tiergate.routing.training import classifier_for
from tiergate.rows import read_rows
from tiergate.text.normalise import normalise

PLAIN_THRESHOLD = 0.95
WRONG_HIT_RATE = 0.015
# The least confidence in the intent, and one threshold for all intents or None to recommend each.
STREAM_SETTINGS = [(0, None), (0.9, None), (0, 0.7), (0.9, 0.7), (0.95, 0.5), (0.97, 0.5)]
FOLDS = 4
ENTRIES = 100_000


def pair_row(name, path, encoder):
    pairs = read_pairs(path)
    same = np.array([pair.same for pair in pairs])
    ours = np.array([judge(pair, encoder, DEFAULT_THRESHOLD).refused_by is None for pair in pairs])
    plain = np.array([np.dot(*encoder.encode(pair[:2])) >= PLAIN_THRESHOLD for pair in pairs])
    for kind, rows in (("different", ~same), ("same", same)):
        if rows.any():
            shares = (f"{hits[rows].mean():.1%}" for hits in (ours, plain))
            show(f"{name}: {rows.sum():,} {kind} pairs, accepted", *shares)


def stream_rows(data, encoder):
    train = [normalised(example) for example in shuffled(data / "banking77/train.jsonl")]
    raw = shuffled(data / "banking77/test.jsonl")
    test = [normalised(example) for example in raw]
    predictions = classifier_for(train, encoder).classify([example.text for example in test])
    held_out, plain = held_out_pairs(train, encoder), replay_plain(raw, encoder)
    for confidence, threshold in STREAM_SETTINGS:
        by_intent = defaultdict(list)
        for intent, lower_confidence, verdict in held_out:
            if lower_confidence >= confidence:
                by_intent[intent].append(verdict)
        thresholds = {
            intent: threshold or recommend(verdicts, WRONG_HIT_RATE) or DEFAULT_THRESHOLD
            for intent, verdicts in by_intent.items()
        }
        scopes = [p.intent if p.known and p.confidence >= confidence else None for p in predictions]
        name = f"confidence {confidence or 'any'}, threshold {threshold or 'recommended'}"
        show(f"BANKING77 stream: {name}", replay(test, scopes, thresholds, encoder), plain)


def held_out_pairs(train, encoder):
    """Pair each training message with the nearest earlier one that is given the same intent."""
    judged = []
    for fold in range(FOLDS):
        rest = [example for row, example in enumerate(train) if row % FOLDS != fold]
        stream = train[fold::FOLDS]
        texts = [example.text for example in stream]
        predictions, vectors = classifier_for(rest, encoder).classify(texts), encoder.encode(texts)
        earlier = defaultdict(list)
        for row, prediction in enumerate(predictions):
            if not prediction.known:
                continue
            if rows := earlier[prediction.intent]:
                other = rows[np.argmax(vectors[rows] @ vectors[row])]
                pair = Pair(texts[other], texts[row], stream[other].intent == stream[row].intent)
                confidence = min(prediction.confidence, predictions[other].confidence)
                verdict = judge(pair, encoder, DEFAULT_THRESHOLD)
                judged.append((prediction.intent, confidence, verdict))
            rows.append(row)
    return judged


def replay(stream, scopes, thresholds, encoder):
    index, right = SemanticIndex(encoder), []
    for row, (example, scope) in enumerate(zip(stream, scopes, strict=True)):
        if scope is None:
            continue
        query = Query(scope.encode(), example.text, thresholds.get(scope, DEFAULT_THRESHOLD))
        [found] = index.find([query], now=0)
        if found and found.refused_by is None:
            right.append(stream[int(found.key)].intent == example.intent)
        else:
            index.add(query.scope, example.text, b"%d" % row, expires_at=1)
    return hits_in_words(right, stream)


def replay_plain(stream, encoder):
    vectors, stored, right = encoder.encode([example.text for example in stream]), [0], []
    for row in range(1, len(stream)):
        cosines = vectors[stored] @ vectors[row]
        if cosines.max() >= PLAIN_THRESHOLD:
            right.append(stream[stored[cosines.argmax()]].intent == stream[row].intent)
        else:
            stored.append(row)
    return hits_in_words(right, stream)


def hits_in_words(right, stream):
    return f"{len(right) / len(stream):.1%} hits, {1 - np.mean(right):.1%} of them another intent's"


def lookup_rows(data, encoder):
    def texts(*names):
        return [normalise(e.text) for name in names for e in shuffled(data / f"{name}.jsonl")]

    rng = random.Random(0)
    real = texts("banking77/train", "bitext/train", "massive_zh/train")
    asked = rng.sample(texts("banking77/test", "massive_zh/test"), 2000)
    entries = dict.fromkeys(real)
    while len(entries) < ENTRIES:  # there are too few real messages, so the rest join two
        first, second = rng.sample(real, 2)
        if first.isascii() == second.isascii():
            entries[normalise(f"{first} {second}")] = None
    entries = rng.sample(list(entries), ENTRIES)

    vectors, queries, graph = encoder.static(entries), encoder.static(asked), Neighbours()
    graph.add(list(range(ENTRIES)), vectors)
    started = time.thread_time()
    found = [[label for label, _ in graph.nearest(query, CANDIDATES)] for query in queries]
    search = (time.thread_time() - started) / len(asked)
    exact = (vectors @ query for query in queries)
    recall = np.mean(
        [c[rows].max() >= c.max() - 1e-6 for c, rows in zip(exact, found, strict=True)]
    )
    show(f"Search among {ENTRIES:,}", f"{1000 * search:.2f} ms, exact nearest in {recall:.1%}", "")

    timed = TimedEncoder(encoder)
    index = SemanticIndex(timed, ENTRIES)
    for row, entry in enumerate(entries):
        index.add(b"scope", entry, b"%d" % row, expires_at=1)
    for _ in range(ENTRIES // INDEXED_A_CALL + 1):
        index.find([Query(b"scope", "", DEFAULT_THRESHOLD)], now=0)
    timed.seconds, started = 0, time.thread_time()
    for question in asked:
        index.find([Query(b"scope", question, DEFAULT_THRESHOLD)], now=0)
    total = time.thread_time() - started
    without, within = (1000 * s / len(asked) for s in (total - timed.seconds, timed.seconds))
    show("The same with guards", f"{without:.2f} ms, and {within:.2f} ms in the encoder", "")


class TimedEncoder:
    def __init__(self, encoder):
        self.tokens, self.seconds = encoder.tokens, 0
        for name in ("encode", "static", "reads_whole"):
            setattr(self, name, self._timed(getattr(encoder, name)))

    def _timed(self, method):
        def call(argument):
            started = time.thread_time()
            result = method(argument)
            self.seconds += time.thread_time() - started
            return result

        return call


def shuffled(path):
    rows = read_rows(path, ["text", "intent"])
    examples = [Example(row.fields["text"], row.fields["intent"]) for row in rows]
    return random.Random(0).sample(examples, len(examples))


def normalised(example):
    return example._replace(text=normalise(example.text))


def show(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("pairs", type=Path, nargs="?", help="more pairs, for the first rows")
    parser.add_argument("--only", choices=["pairs", "stream", "lookup"])
    arguments = parser.parse_args()
    data, encoder = arguments.data, load_encoder()
    show("Measure", "Tiergate", f"Plain cosine {PLAIN_THRESHOLD}")
    show("---", "---", "---")
    if arguments.only in (None, "pairs"):
        if arguments.pairs:
            pair_row(arguments.pairs.name, arguments.pairs, encoder)
        pair_row("model-written traps", Path(__file__).with_name("cache_traps.tsv"), encoder)
        pair_row("PAWS-X zh", data / "paws/zh_dev.jsonl", encoder)
        pair_row("PAWS en", data / "paws/en_dev.jsonl", encoder)
        pair_row("gptcache_mock", data / "gptcache_mock/all.jsonl", encoder)
    if arguments.only in (None, "stream"):
        stream_rows(data, encoder)
    if arguments.only in (None, "lookup"):
        lookup_rows(data, encoder)


if __name__ == "__main__":
    main()
