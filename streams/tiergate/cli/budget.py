"""`tiergate budget`."""

import time
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

from tiergate.cli.options import AsJson, Config, broker_settings_from
from tiergate.cli.running import run_async
from tiergate.cli.verdicts import columns, show
from tiergate.core.errors import TiergateError

if TYPE_CHECKING:
    from tiergate.budget.statement import Ceiling, Statement

TENANTS_SHOWN = 20


def budget(config: Config = None, as_json: AsJson = False) -> None:
    """Show what is left in each lane and ceiling, each tenant's part, and how long money lasts."""
    from tiergate.budget.statement import statement
    from tiergate.kafka.ledger import read_books

    books = run_async(read_books(broker_settings_from(config).kafka))
    if not books.limits:
        raise TiergateError("the ledger holds no budget yet; `tiergate run` puts it there")
    left = statement(books, int(time.time() * 1000))
    show(left, _in_words(left), as_json)


def _in_words(left: Statement) -> Iterator[str]:
    yield f"Budget revision {left.revision}\n"
    lanes = [["lane", "left", "of", "rate", "requests", "grants"]]
    for name, lane in left.lanes.items():
        rate = "a day" if lane.rate is None else f"{100 * lane.rate:g}%"
        figures = map(_figure, (lane.left, lane.size, lane.requests, lane.grants))
        lanes.append([name, next(figures), next(figures), rate, *figures])
    yield from columns(lanes)
    yield ""
    ceilings = [["ceiling", "used", "limit", "left"]]
    for name, each in left.ceilings.items():
        ceilings.append([name, *map(_figure, (each.used, each.limit, each.left))])
    yield from columns(ceilings)
    yield from _tenants(left)
    unsettled = left.unsettled
    yield (
        f"\nUnsettled: {unsettled.grants:,} grants that reserve {_figure(unsettled.reserved)}; "
        f"{unsettled.abandoned:,} older ones were never settled."
    )
    if left.leased:
        yield f"Workers hold {_figure(left.leased)} of the bill as leases."
    if left.runs_out_on:
        outlook = f"the month's money runs out on {left.runs_out_on} (UTC)"
    elif left.ceilings["money_per_month"].limit is None:
        outlook = "no monthly ceiling is set"
    else:
        outlook = "the month's money lasts"
    yield f"Pace: {_figure(left.spend_per_day)} a day; {outlook}."


def _tenants(left: Statement) -> Iterator[str]:
    if not left.tenants:
        return
    rows = [["tenant", "requests", "grants", "denied", "escalation", "routed"]]
    rows[0] += ["large today", "this month", "bill today", "this month"]
    for name, its in islice(left.tenants.items(), TENANTS_SHOWN):
        # A name comes from a request, and must not steer the terminal.
        row = [name if name.isprintable() else ascii(name)]
        row += map(_figure, (its.requests, its.grants, its.denials))
        row += [f"{tokens:+.1f}" for tokens in its.balances.values()]
        rows.append([*row, *map(_used_of, its.ceilings.values())])
    yield ""
    yield from columns(rows)
    if (more := len(left.tenants) - TENANTS_SHOWN) > 0:
        yield f"and {more:,} more, which --json lists"


def _used_of(ceiling: Ceiling) -> str:
    return _figure(ceiling.used) + ("" if ceiling.limit is None else f" of {ceiling.limit:,g}")


def _figure(number: float | None) -> str:
    if number is None:
        return "-"
    return f"{number:,}" if isinstance(number, int) else f"{number:,.4f}"
