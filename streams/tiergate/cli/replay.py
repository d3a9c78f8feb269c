"""`tiergate replay`."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from tiergate.cli.options import AsJson, Config, broker_settings_from
from tiergate.cli.running import run_async
from tiergate.cli.verdicts import SIMULATED, columns, show, with_interval

if TYPE_CHECKING:
    from tiergate.promotion.replay import Replay


def replay(
    limit: Annotated[
        int | None,
        typer.Option(min=1, help="The most samples.", show_default="until the lane is empty"),
    ] = None,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Ask the large model about sampled degraded answers, from where the last run stopped."""
    from tiergate.promotion.offline import is_a_fault
    from tiergate.promotion.replay import replay as run

    settings = broker_settings_from(config)
    report = run_async(run(settings, limit))
    show(report, _in_words(report), as_json, passed=not is_a_fault(report.stopped))


def _in_words(report: Replay) -> Iterator[str]:
    intents = Counter(each.intent or "unknown" for each in report.worse_answers).most_common()
    rows = [
        ["replayed", f"{report.replayed:,}"],
        ["worse", with_interval(report.worse)],
        *([f"  {intent}", f"{count:,}"] for intent, count in intents),
        ["undecided", f"{report.undecided:,}"],
        ["skipped", f"{report.skipped:,}"],
        ["premium calls", f"{report.premium_calls:,}, costing {report.premium_cost:,.4f}"],
        ["still waiting", f"{report.waiting:,}"],
    ]
    yield from columns(rows, left=2)
    if report.stopped:
        yield f"Stopped: {report.stopped}. The next run goes on from here."
    if report.simulated:
        yield SIMULATED
