"""`tiergate train`: fit the intent classifier and write it to one file."""

import json
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from tiergate.cli.options import (
    DEFAULT_ENCODING,
    AsJson,
    Config,
    FileEncoding,
    Unlabelled,
    settings_from,
)
from tiergate.core.errors import TiergateError

ENOUGH_EXAMPLES = 10


def train(
    file: Annotated[
        Path | None,
        typer.Argument(help="Rows of text and intent. Without it, the pack's examples."),
    ] = None,
    out: Annotated[Path, typer.Option(help="Where to write.")] = Path("classifier.safetensors"),
    with_pack: Annotated[
        bool, typer.Option("--with-pack", help="Add the pack's examples to the file's.")
    ] = False,
    unlabelled: Unlabelled = None,
    encoding: FileEncoding = DEFAULT_ENCODING,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Fit intents from labelled messages, and write a versioned classifier."""
    from tiergate.learning.refit import fit_with_traffic
    from tiergate.learning.traffic_file import read_traffic
    from tiergate.policy.pack import load_pack
    from tiergate.routing.configured import configured_encoder, misroute_cost
    from tiergate.routing.labelled import as_examples, pack_tiers, read_labelled, sensitive_intents
    from tiergate.routing.pack_check import compute_example_digests
    from tiergate.routing.storage import write_model

    settings = settings_from(config)
    pack = settings.folder / settings.pack
    tiers = pack_tiers(pack)
    messages: list[tuple[str, str]] = []
    if file:
        messages, own_tiers = read_labelled(file, encoding, tiers)
        tiers |= own_tiers
    inputs = [path for path in (file, unlabelled) if path and path.exists()]
    if out.is_dir() or (out.exists() and any(map(out.samefile, inputs))):
        raise TiergateError(f"--out must name a new file or an earlier classifier, not {out}")
    pack_digests = None
    if with_pack or not file:
        loaded_pack = load_pack(pack)
        messages += loaded_pack.examples()
        pack_digests = compute_example_digests(loaded_pack)
    examples = as_examples(messages)
    traffic = read_traffic(unlabelled, encoding) if unlabelled else []
    encoder, cost = configured_encoder(settings), misroute_cost(settings)
    classifier = fit_with_traffic(examples, traffic, [], encoder, cost, sensitive_intents(tiers))
    write_model(classifier.model._replace(pack_digests=pack_digests), out)

    counts = Counter(example.intent for example in set(examples))
    labels_of_text = Counter(example.text for example in set(examples))
    thin = [name for name in classifier.intents if counts[name] < ENOUGH_EXAMPLES]
    conflicts = sorted(text for text, labels in labels_of_text.items() if labels > 1)
    if as_json:
        report = {
            "path": str(out),
            "version": classifier.version,
            "examples": counts.total(),
            "unlabelled": len(traffic),
            "intents": {name: counts[name] for name in classifier.intents},
            "threshold": classifier.threshold,
            "thin_intents": thin,
            "conflicting_texts": conflicts,
        }
        typer.echo(json.dumps(report, ensure_ascii=False))
        return
    typer.echo(
        f"Wrote {out}: version {classifier.version}, {len(classifier.intents)} intents "
        f"from {counts.total():,} distinct examples."
    )
    if traffic:
        typer.echo(f"It also learnt from {len(traffic):,} unlabelled messages.")
    if thin:
        typer.echo(f"Fewer than {ENOUGH_EXAMPLES} examples, so often unknown: {_some(thin)}")
    if conflicts:
        typer.echo(f"Labelled with more than one intent: {_some(conflicts)}")


def _some(names: list[str], shown: int = 5) -> str:
    more = f" and {len(names) - shown} more" if len(names) > shown else ""
    return ", ".join(map(repr, names[:shown])) + more
