"""Prints the reports of the budget and the promotion gate."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import typer
from msgspec import json

if TYPE_CHECKING:
    from tiergate.promotion.agreement import Share

SIMULATED = "The models are simulated, so this says nothing of real answers."


def show(report: object, lines: Iterable[str], as_json: bool, passed: bool = True) -> None:
    typer.echo(json.encode(report).decode() if as_json else "\n".join(lines))
    if not passed:
        raise typer.Exit(1)


def columns(rows: Sequence[Sequence[str]], left: int = 1) -> list[str]:
    """Aligns a table as lines that no terminal cuts. The first `left` columns are set left."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            cell.ljust(width) if number < left else cell.rjust(width)
            for number, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    ]


def with_interval(share: Share) -> str:
    if share.share is None:
        return "none to count"
    interval = f"95% interval {share.low:.1%} to {share.high:.1%}"
    return f"{share.count:,} of {share.of:,}, {share.share:.1%} ({interval})"


def verdict(what: str, failures: Sequence[str]) -> list[str]:
    if not failures:
        return [typer.style(f"{what} passed.", fg="green")]
    return [typer.style(f"{what} failed:", fg="red"), *(f"  {each}" for each in failures)]
