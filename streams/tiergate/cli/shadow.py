"""`tiergate shadow`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tiergate.cli.ask import read_requests
from tiergate.cli.options import (
    DEFAULT_ENCODING,
    AsJson,
    Config,
    FileEncoding,
    broker_settings_from,
)
from tiergate.cli.running import run_async
from tiergate.cli.verdicts import SIMULATED, columns, show, verdict, with_interval

if TYPE_CHECKING:
    from tiergate.promotion.shadow import Shadow

Candidate = Annotated[
    str | None,
    typer.Option(help="The candidate model.", show_default="gate.candidate, or the small model"),
]
BaseUrl = Annotated[str | None, typer.Option(help="The candidate's address. No key is sent there.")]
MessagesFile = Annotated[
    Path | None, typer.Option(help="Messages, as for `send`.", show_default="the requests topic")
]
Samples = Annotated[
    int | None, typer.Option(min=1, help="Answers to compare.", show_default="gate.samples")
]
Seed = Annotated[int | None, typer.Option(help="The sampling's seed.", show_default="random")]


def shadow(
    model: Candidate = None,
    base_url: BaseUrl = None,
    provider: Annotated[
        str | None, typer.Option(help="The small model's provider that is the candidate.")
    ] = None,
    file: MessagesFile = None,
    encoding: FileEncoding = DEFAULT_ENCODING,
    samples: Samples = None,
    seed: Seed = None,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Try a candidate small model on sampled traffic. No customer is answered."""
    from tiergate.promotion.shadow import shadow as run
    from tiergate.promotion.shadow import with_candidate, with_provider_as_candidate

    settings = broker_settings_from(config)
    settings = with_provider_as_candidate(settings, provider) if provider else settings
    settings = with_candidate(settings, model, base_url)
    given = read_requests(file, encoding, {}) if file else None
    report = run_async(run(settings, given, samples or settings.gate.samples, seed))
    show(report, shadow_in_words(report), as_json, report.passed)


def shadow_in_words(report: Shadow) -> Iterator[str]:
    yield f"{report.candidate} against the large model, on requests from {report.traffic}\n"
    rows = [
        ["agreement", with_interval(report.agreement)],
        ["needed", f"{1 - report.tolerance:.1%} at the interval's low end"],
        ["disagreements caught", with_interval(report.caught)],
        ["would escalate", with_interval(report.doubted)],
        ["counted against it", f"{report.unanswered:,} unanswered, {report.undecided:,} undecided"],
        ["skipped", f"{report.skipped:,}"],
        ["premium calls", f"{report.premium_calls:,}, costing {report.premium_cost:,.4f}"],
    ]
    yield from columns(rows + ([["stopped", report.stopped]] if report.stopped else []), left=2)
    yield f"\n{SIMULATED}" if report.simulated else ""
    yield from verdict("The shadow run", report.failures)
