"""`tiergate discover`: cluster unlabelled messages into candidate intents."""

import csv
import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tiergate.cli.options import (
    DEFAULT_ENCODING,
    AsJson,
    Config,
    FileEncoding,
    broker_settings_from,
    settings_from,
)
from tiergate.cli.running import run_async
from tiergate.core.errors import TiergateError
from tiergate.text.cells import as_cell

if TYPE_CHECKING:
    from tiergate.routing.discovery import CandidateIntent

EXAMPLES_SHOWN = 5
CANDIDATES_SHOWN = 30
MESSAGES_READ = 100_000


def discover(
    file: Annotated[
        Path | None,
        typer.Argument(help="Rows with a text column. Without it, recent unknown traffic."),
    ] = None,
    hours: Annotated[float, typer.Option(min=0, help="How far back to look in the traffic.")] = 24,
    tenant: Annotated[str | None, typer.Option(help="Only this tenant's traffic.")] = None,
    out: Annotated[
        Path | None, typer.Option(help="A new .csv of the grouped messages, to label and train on.")
    ] = None,
    similarity: Annotated[
        float, typer.Option(min=0, max=1, help="Higher gives more and narrower candidates.")
    ] = 0.6,
    min_size: Annotated[int, typer.Option(min=1, help="The fewest messages in a candidate.")] = 5,
    encoding: FileEncoding = DEFAULT_ENCODING,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Cluster unlabelled messages into candidate intents, with examples to label."""
    from tiergate.routing.configured import configured_encoder
    from tiergate.routing.discovery import discover_intents
    from tiergate.routing.labelled import read_texts

    if out and out.suffix.lower() != ".csv":
        raise TiergateError(f"--out must end in .csv, not {out.name}")
    if out and out.exists():
        raise TiergateError(f"{out} exists and may hold labels; choose another name for --out")
    settings = settings_from(config)
    texts = read_texts(file, encoding) if file else _unknown_traffic(config, hours, tenant)
    candidates = discover_intents(texts, configured_encoder(settings), similarity, min_size)
    named = {f"candidate_{number}": found for number, found in enumerate(candidates, 1)}
    if out:
        _write_for_labelling(named, out)
    typer.echo((_as_json if as_json else _in_words)(named, texts))


def _unknown_traffic(config: Path | None, hours: float, tenant: str | None) -> list[str]:
    from tiergate.analytics.exchanges import latest_exchanges
    from tiergate.analytics.period import Period

    kafka, period = (
        broker_settings_from(config).kafka,
        Period(int(max(0, time.time() - hours * 3600) * 1000)),
    )
    exchanges = run_async(latest_exchanges(kafka, period, tenant, MESSAGES_READ))
    if texts := [each.text for each in exchanges if each.was_unknown]:
        return texts
    raise TiergateError(f"no message of the last {hours:g} hours was unknown")


def _write_for_labelling(named: dict[str, CandidateIntent], path: Path) -> None:
    # Without the byte order mark, Excel garbles Chinese.
    with path.open("x", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["text", "intent"])
        for name, candidate in named.items():
            writer.writerows([as_cell(text), name] for text in candidate.wordings)


def _as_json(named: dict[str, CandidateIntent], texts: Sequence[str]) -> str:
    candidates = [
        {"name": name, "messages": found.messages, "examples": found.wordings[:EXAMPLES_SHOWN]}
        for name, found in named.items()
    ]
    ungrouped = len(texts) - sum(found.messages for found in named.values())
    report = {"messages": len(texts), "ungrouped": ungrouped, "candidates": candidates}
    return json.dumps(report, ensure_ascii=False)


def _in_words(named: dict[str, CandidateIntent], texts: Sequence[str]) -> str:
    if not named:
        return f"No candidates in {len(texts):,} messages. Try a lower --similarity or --min-size."
    grouped = sum(found.messages for found in named.values())
    lines = [f"{len(named)} candidates hold {grouped:,} of {len(texts):,} messages."]
    for name, found in list(named.items())[:CANDIDATES_SHOWN]:
        lines += ["", f"{name}: {found.messages:,} messages"]
        lines += [f"  {text[:100]!r}" for text in found.wordings[:EXAMPLES_SHOWN]]
    if len(named) > CANDIDATES_SHOWN:
        lines += ["", f"and {len(named) - CANDIDATES_SHOWN} more, which --json and --out list"]
    return "\n".join(lines)
