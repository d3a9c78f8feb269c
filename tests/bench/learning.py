"""What a refit gains: `python -m tests.bench.learning DATA_FOLDER [--only NAME] [--hide SHARE]`.

Ten training rows of each intent are the examples, and the rest of the training split is traffic.
The teacher is simulated: it labels a tenth of the traffic, and 15% of its labels are random.
HINT3 has few training rows, so all are examples, and half of its test split is the traffic.
"""

import random
import time
from pathlib import Path
from typing import Annotated

import typer
from threadpoolctl import threadpool_limits

from tests.bench.routing import SETS, few_of_each, print_row
from tiergate.embedding.encoder import load_encoder
from tiergate.learning.evidence import Label, TrafficRow
from tiergate.learning.refit import least_sure, refit
from tiergate.policy.pack import OUT_OF_SCOPE
from tiergate.promotion.learning_curve import TEACHER_ACCURACY
from tiergate.routing.classifier import DEFAULT_MISROUTE_COST, Example
from tiergate.routing.evaluation import LabelledPrediction, evaluate
from tiergate.routing.labelled import as_examples, read_labelled
from tiergate.routing.training import classifier_for

COLUMNS = (
    "Set", "Learnt from", "Accuracy", "Rejection", "Overall", "Calibration error", "Transformer",
    "Replaces", "CPU s",
)  # fmt: skip


def split(folder, pattern, hide):
    """The examples, the traffic and the test rows. Hidden intents are out of scope."""
    train, test = (
        as_examples(read_labelled(folder / pattern.format(part)).messages)
        for part in ("train", "test")
    )
    intents = sorted({row.intent for row in train})
    hidden = set(random.Random(0).sample(intents, round(hide * len(intents))))
    if len(train) < 1000:
        random.Random(0).shuffle(test)
        examples, traffic, test = train, test[::2], test[1::2]
    else:
        examples = few_of_each(train)
        traffic = sorted(set(train) - set(examples))

    def masked(rows):
        return [Example(text, OUT_OF_SCOPE if name in hidden else name) for text, name in rows]

    return [row for row in examples if row.intent not in hidden], masked(traffic), masked(test)


def simulated_labels(classifier, traffic, truth):
    chance = random.Random(0)
    for row in least_sure(classifier, traffic, len(traffic) // 10):
        is_right = chance.random() < TEACHER_ACCURACY
        intent = truth[row.text] if is_right else chance.choice(classifier.intents)
        yield Label(row.text, intent, "model", row.writer)


def figures(classifier, test):
    predictions = classifier.classify([text for text, _ in test])
    found = evaluate(
        [LabelledPrediction(*row, p) for row, p in zip(test, predictions, strict=True)]
    )
    shares = (
        found.accuracy,
        found.oos_recall,
        found.overall_accuracy,
        found.calibration_error,
        found.transformer_share,
    )
    return ["" if share is None else f"{100 * share:.1f}" for share in shares]


def main(
    folder: Path,
    only: Annotated[str, typer.Option(help="A part of a set's name.")] = "",
    hide: Annotated[float, typer.Option(help="The share of intents that have no examples.")] = 0,
):
    encoder = load_encoder()
    print_row(*COLUMNS)
    print_row(*["---"] * len(COLUMNS))
    for name, pattern in (SETS | {"Bitext": "bitext/{}.jsonl"}).items():
        if only.lower() not in name.lower():
            continue
        examples, rest, test = split(folder, pattern, hide)
        traffic = [TrafficRow(text, text) for text, _ in rest]
        plain = classifier_for(examples, encoder)
        print_row(name, "Examples", *figures(plain, test), "", "")
        for source in ("Traffic", "Traffic and teacher"):
            began = time.process_time()
            labels = [] if source == "Traffic" else [*simulated_labels(plain, traffic, dict(rest))]
            new, compared = refit(
                examples, traffic, labels, plain, encoder, DEFAULT_MISROUTE_COST, ()
            )
            seconds = f"{time.process_time() - began:.0f}"
            print_row(
                name, source, *figures(new, test), "yes" if compared.is_better else "no", seconds
            )


if __name__ == "__main__":
    with threadpool_limits(1):
        typer.run(main)
