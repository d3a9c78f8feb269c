"""Print the routing table: python tests/bench/routing.py DATA_FOLDER

DATA_FOLDER holds banking77/, massive_zh/ and hint3/ as JSON Lines. The baseline is the nearest
intent centroid of the same encoder's vectors, with a cosine floor. Everything runs on one thread.
"""

import argparse
import random
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import tiergate.routing.recipe  # noqa: F401  Loads SciPy's BLAS, so that the thread limit finds it.
from tiergate.embedding.encoder import load_encoder, unit_rows
from tiergate.policy.pack import OUT_OF_SCOPE
from tiergate.routing.classifier import Prediction
from tiergate.routing.evaluation import LabelledPrediction, evaluate
from tiergate.routing.labelled import as_examples, read_labelled
from tiergate.routing.training import train
from tiergate.text.normalise import normalise

SETS = {
    "BANKING77": "banking77/{}.jsonl",
    "MASSIVE zh": "massive_zh/{}.jsonl",
    "HINT3 curekart": "hint3/curekart_{}.jsonl",
}
CENTROID_FLOOR = 0.6
BATCHES = (1024, 64, 1)
FEW = 10
COLUMNS = (
    "Set", "Classifier", "Accuracy", "OOS recall", "Overall", "Best overall",
    "Calibration error", "Transformer", "CPU ms", "Fit s",
)  # fmt: skip


class NearestCentroid:
    def __init__(self, examples, encoder):
        self.encoder = encoder
        self.intents = sorted({intent for _, intent in examples} - {OUT_OF_SCOPE})
        vectors = encoder.encode([text for text, _ in examples])
        labels = np.array([intent for _, intent in examples])
        self.centroids = unit_rows(np.stack([vectors[labels == i].sum(0) for i in self.intents]))

    def classify(self, texts):
        cosines = self.encoder.encode(texts) @ self.centroids.T
        return [
            Prediction(self.intents[best], float(cosine), cosine >= CENTROID_FLOOR, "", 0, True)
            for best, cosine in zip(cosines.argmax(1), cosines.max(1), strict=True)
        ]


def run(classifier, encoder, messages, batch):
    """Predictions, and CPU ms a message from raw text to prediction with nothing remembered."""
    encoder._memo.clear()
    predictions = []
    started = time.process_time()
    for start in range(0, len(messages), batch):
        texts = [normalise(text) for text, _ in messages[start : start + batch]]
        predictions += classifier.classify(texts)
    milliseconds = 1000 * (time.process_time() - started) / len(messages)
    return [
        LabelledPrediction(*row, p) for row, p in zip(messages, predictions, strict=True)
    ], milliseconds


def few_of_each(examples):
    by_intent = defaultdict(list)
    for example in random.Random(0).sample(examples, len(examples)):
        by_intent[example.intent].append(example)
    return [example for group in by_intent.values() for example in group[:FEW]]


def compare(name, examples, messages, encoder):
    """Print a row for each classifier, and return them."""
    classifiers = {}
    for label, fit in (("Tiergate", train), ("nearest centroid", NearestCentroid)):
        encoder._memo.clear()
        started = time.process_time()
        classifiers[label] = fit(examples, encoder)
        seconds = time.process_time() - started
        outcomes, milliseconds = run(classifiers[label], encoder, messages, BATCHES[0])
        result = evaluate(outcomes)
        shares = [
            result.accuracy,
            result.oos_recall,
            result.overall_accuracy,
            result.best_overall_accuracy if result.oos_rows else None,
            result.calibration_error if fit is train else None,
            result.transformer_share,
        ]
        cells = ["" if share is None else f"{100 * share:.1f}" for share in shares]
        print_row(name, label, *cells, f"{milliseconds:.2f}", f"{seconds:.0f}")
    return classifiers


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    folder = parser.parse_args().data
    encoder = load_encoder()
    print_row(*COLUMNS)
    print_row(*["---"] * len(COLUMNS))
    by_batch = []
    for name, pattern in SETS.items():
        examples = as_examples(read_labelled(folder / pattern.format("train")).messages)
        messages = read_labelled(folder / pattern.format("test")).messages
        # Files are sorted by intent, and traffic is not.
        random.Random(0).shuffle(messages)
        classifiers = compare(name, examples, messages, encoder)
        if name == "BANKING77":
            for label, classifier in classifiers.items():
                times = [run(classifier, encoder, messages, size)[1] for size in BATCHES]
                by_batch.append([label, *(f"{ms:.2f}" for ms in times)])
        if len(examples) > 5000:
            compare(f"{name}, {FEW} an intent", few_of_each(examples), messages, encoder)
    print()
    print_row("BANKING77, CPU ms a message", *(f"batch of {size}" for size in BATCHES))
    print_row(*["---"] * (1 + len(BATCHES)))
    for row in by_batch:
        print_row(*row)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
