"""`tiergate report`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Literal

import typer
from msgspec import json

from tiergate.cli.options import AsJson, Config, broker_settings_from
from tiergate.cli.running import run_async
from tiergate.core.errors import TiergateError


def report(
    since: Annotated[
        str | None,
        typer.Option(help="2027-01-31, 2027-01-31T20:00+08:00, or how long ago: 90m, 7d."),
    ] = None,
    until: Annotated[str | None, typer.Option(help="Up to, and not including, this.")] = None,
    tenant: Annotated[str | None, typer.Option(help="Only this tenant's requests.")] = None,
    window: Annotated[
        str | None, typer.Option(help="A window's length, such as 1h.", show_default="to fit")
    ] = None,
    by: Annotated[
        list[Literal["window", "tenant", "intent", "reason"]] | None,
        typer.Option(help="The terminal's tables.", show_default="window, tenant, intent"),
    ] = None,
    csv: Annotated[Path | None, typer.Option(help="Write every group's figures here.")] = None,
    premium_calls: Annotated[
        Path | None, typer.Option(help="Write a CSV here: each premium call, its reason and cost.")
    ] = None,
    html: Annotated[Path | None, typer.Option(help="Write a page with charts here.")] = None,
    review: Annotated[
        Path | None,
        typer.Option(help="Write a new CSV here: recent questions and answers, to correct."),
    ] = None,
    review_rows: Annotated[int, typer.Option(min=1, help="The most questions to review.")] = 1000,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Show where the money went: by window, tenant, intent, reason and model; and feedback."""
    from rich.console import Console

    from tiergate.analytics.page import report_page
    from tiergate.analytics.period import period_of, seconds_in
    from tiergate.analytics.report import read_report
    from tiergate.analytics.spreadsheet import export_review, premium_call_sheet, write_report
    from tiergate.analytics.terminal import print_report

    settings, seconds = broker_settings_from(config), None if window is None else seconds_in(window)
    # A shell can pass bytes that are not text.
    tenant = tenant and tenant.encode(errors="replace").decode()
    files = [file for file in (csv, premium_calls, html, review) if file]
    _check_places(files)
    if review and review.suffix.lower() != ".csv":
        raise TiergateError(f"--review must end in .csv, not {review.name}")
    if review and review.exists():
        raise TiergateError(f"{review} exists and may hold corrections; choose another name")
    with ExitStack() as stack:
        sheet = stack.enter_context(premium_call_sheet(premium_calls)) if premium_calls else None
        figures = run_async(read_report(settings, since, until, tenant, seconds, on_part=sheet))
    if csv:
        write_report(figures, csv)
    if html:
        html.write_text(report_page(figures), encoding="utf-8")
    wrote = f"Wrote {', '.join(map(str, files))}: {figures.total.requests:,} requests"
    if review:
        export = export_review(settings.kafka, period_of(since, until), tenant, review_rows, review)
        wrote += f", {run_async(export):,} questions to review"
    if as_json:
        typer.echo(json.encode(figures).decode())
    elif files:
        typer.echo(wrote)
    else:
        print_report(figures, by or ["window", "tenant", "intent"], Console())


def _check_places(files: list[Path]) -> None:
    """Refuse bad output paths before the audit log is read, which may take minutes."""
    for file in files:
        if file.is_dir() or not file.parent.is_dir():
            raise TiergateError(f"cannot write {file}: name a file in a folder that exists")
    if len({file.resolve() for file in files}) < len(files):
        raise TiergateError(
            "--csv, --premium-calls, --html and --review each need a file of their own"
        )
