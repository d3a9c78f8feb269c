"""A report for the terminal."""

from collections.abc import Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from tiergate.analytics.figures import Report
from tiergate.analytics.sections import (
    Listing,
    breakdown,
    feedback,
    headlines,
    overview,
    subtitle,
    warnings,
)

MOST_ROWS = 15
# A table with more columns than this fits 80 characters only with one space between them.
ROOMY_COLUMNS = 7


def print_report(report: Report, by: Sequence[str], console: Console) -> None:
    console.print(Text(subtitle(report)))
    for warning in warnings(report):
        console.print(Text(warning, "yellow"))
    if not report.by_window:
        return
    grid = Table.grid(padding=(0, 2))
    for name, figure, remark in headlines(report):
        grid.add_row(Text(name), Text(figure, "bold", justify="right"), Text(remark, "dim"))
    console.print(Text(), grid)
    groups = [breakdown(report, each, MOST_ROWS) for each in by]
    for section in (*overview(report), *feedback(report, MOST_ROWS), *groups):
        if section.rows:
            console.print(Text(f"\n{section.title}", "bold"))
            console.print(_table(section))
            if section.note:
                console.print(Text(section.note, "dim"))


def _table(section: Listing) -> Table:
    crowded = len(section.header) > ROOMY_COLUMNS
    table = Table(box=None, pad_edge=False, collapse_padding=crowded, header_style="dim")
    # A cut figure would be a wrong one, so a narrow terminal folds the cells instead.
    for number, name in enumerate(section.header):
        table.add_column(name, justify="right" if number else "left", overflow="fold")
    for row in section.rows:
        table.add_row(*map(Text, row))
    return table
