"""`tiergate eval routing`: the classifier's quality on the user's own labelled messages."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tiergate.cli.options import (
    DEFAULT_ENCODING,
    AsJson,
    Config,
    FileEncoding,
    Unlabelled,
    settings_from,
)

if TYPE_CHECKING:
    from tiergate.routing.evaluation import Evaluation

BATCH = 1024


def eval_routing(
    train: Annotated[Path, typer.Option(help="Rows of text, intent and, if you like, tier.")],
    test: Annotated[Path, typer.Option(help="As --train. The intent oos is out of scope.")],
    unlabelled: Unlabelled = None,
    encoding: FileEncoding = DEFAULT_ENCODING,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Train on one file and measure on another: accuracy, rejection and the worst confusions."""
    from tiergate.core.progress import progress
    from tiergate.learning.refit import fit_with_traffic
    from tiergate.learning.traffic_file import read_traffic
    from tiergate.policy.pack import OUT_OF_SCOPE
    from tiergate.routing.configured import configured_encoder, misroute_cost
    from tiergate.routing.evaluation import LabelledPrediction, evaluate
    from tiergate.routing.labelled import as_examples, pack_tiers, read_labelled, sensitive_intents
    from tiergate.routing.predictions import gist
    from tiergate.text.normalise import normalise

    settings = settings_from(config)
    tiers = pack_tiers(settings.folder / settings.pack)
    training = read_labelled(train, encoding, known_intents=tiers)
    testing = read_labelled(test, encoding, [*tiers, *(intent for _, intent in training.messages)])
    tiers |= testing.tiers | training.tiers
    examples = as_examples(training.messages)
    traffic = read_traffic(unlabelled, encoding) if unlabelled else []
    encoder, cost = configured_encoder(settings), misroute_cost(settings)
    classifier = fit_with_traffic(examples, traffic, [], encoder, cost, sensitive_intents(tiers))

    texts = [normalise(text) for text, _ in testing.messages]
    predictions = []
    with progress(f"Classifying {len(texts):,} messages", len(texts)) as advance:
        for start in range(0, len(texts), BATCH):
            predictions += classifier.classify(texts[start : start + BATCH])
            advance(BATCH)
    rows = [
        LabelledPrediction(*row, p) for row, p in zip(testing.messages, predictions, strict=True)
    ]
    result = evaluate(rows, tiers if tiers.keys() >= set(classifier.intents) else None)

    trained_texts = {example.text for example in examples}
    repeated = sum(text in trained_texts for text in texts)
    overlap = len({row.text for row in traffic} & set(map(gist, texts)))
    untrained = sorted({row.intent for row in rows} - {*classifier.intents, OUT_OF_SCOPE})
    if as_json:
        report = result._asdict() | {
            "confusions": [confusion._asdict() for confusion in result.confusions],
            "threshold": classifier.threshold,
            "version": classifier.version,
            "rows_also_in_train": repeated,
            "texts_also_in_unlabelled": overlap,
            "intents_not_in_train": untrained,
        }
        typer.echo(json.dumps(report, ensure_ascii=False))
        return
    typer.echo(_in_words(result, classifier.threshold))
    if repeated:
        typer.echo(f"\nTest rows that are also in {train}, and flatter these figures: {repeated:,}")
    if overlap:
        typer.echo(f"\nTest texts that are also in {unlabelled}: {overlap:,}")
    if untrained:
        typer.echo(f"\nCounted as wrong, since {train} lacks them: {', '.join(untrained)}")


def _in_words(result: Evaluation, threshold: float) -> str:
    no_tiers = "needs a tier for every intent, from the pack or a tier column"
    figures = [
        ("accuracy in scope, with no rejection", result.accuracy, "no rows"),
        ("in scope and known", result.known_share, "no rows"),
        ("right when known", result.known_accuracy, "no rows"),
        ("out of scope and rejected", result.oos_recall, "no rows"),
        (f"overall, at the threshold {threshold:.2f}", result.overall_accuracy, ""),
        ("overall, at the best threshold", result.best_overall_accuracy, ""),
        ("sent to too weak a tier", result.too_weak_share, no_tiers),
        ("calibration error", result.calibration_error, ""),
        ("needed the transformer", result.transformer_share, ""),
    ]
    lines = [f"{result.rows:,} test rows, {result.oos_rows:,} of them out of scope:"]
    for label, share, if_missing in figures:
        lines.append(f"  {label:38}{if_missing if share is None else f'{share:6.1%}'}")
    if result.confusions:
        lines += ["", "Worst confusions:"]
    for intent, predicted, count, example in result.confusions:
        lines.append(f"  {count:4}  {intent} taken for {predicted}: {example[:80]!r}")
    return "\n".join(lines)
