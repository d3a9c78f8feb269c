"""`tiergate simulate`."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tiergate.cli.options import AsJson, Config, settings_from
from tiergate.cli.verdicts import columns, show, verdict

if TYPE_CHECKING:
    from tiergate.promotion.simulate import Measured, Simulation

FULL_RUN = 30_000
CORES = os.cpu_count() or 1
PROMISES = "P1", "P2", "P3", "P4", "P9"


def simulate(
    requests: Annotated[int, typer.Option(min=1, help="Requests in each regime.")] = FULL_RUN,
    seed: Annotated[int, typer.Option(help="The simulated traffic's seed.")] = 0,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Check P1 to P4, P9, the degraded share and the spend in seven simulated regimes."""
    from tiergate.promotion.simulate import simulate as run
    from tiergate.sandbox.starter import HERE
    from tiergate.settings import SETTINGS_FILE

    settings = settings_from(config)
    if not (config or settings.models.small or Path(SETTINGS_FILE).exists()):
        typer.echo(f"There is no {SETTINGS_FILE} here, so this is the sample policy.", err=True)
        settings = settings_from(HERE / SETTINGS_FILE)
    simulation = run(settings, requests, seed, cores=CORES)
    show(simulation, simulation_in_words(simulation), as_json, simulation.passed)


def simulation_in_words(simulation: Simulation) -> Iterator[str]:
    regimes = simulation.regimes
    yield (
        f"{regimes[0].requests:,} simulated requests in each regime, "
        f"at {simulation.requests_per_second:,g} a second\n"
    )
    rows = [["regime", "router", *PROMISES, "premium", "degraded", "a month"]]
    for regime in regimes:
        rows.append([regime.name, "Tiergate", *_cells(regime.tiergate)])
        rows.append(["", "naive", *_cells(regime.naive)])
    yield from columns(rows, left=2 + len(PROMISES))
    yield (
        "\nP1 bounded, P2 no feedback, P3 explained, P4 graceful, P9 fair. Premium is calls at the"
        "\nproviders, as a share of requests. Beside the noisy neighbour, degraded is of the other"
        "\ntenants' requests. The naive router marks nothing degraded. This shows cost, not the"
        "\nquality of answers.\n"
    )
    if simulation.failures and simulation.pace_is_assumed:
        yield (
            f"{simulation.requests_per_second:g} requests a second is only the default. Set"
            " gate.traffic.requests_per_second to your own mean.\n"
        )
    yield from verdict("The simulation", simulation.failures)


def _cells(run: Measured) -> list[str]:
    spend = run.projected_monthly_spend
    return [
        *({True: "ok", False: "FAIL", None: "-"}[run.promises.get(name)] for name in PROMISES),
        f"{run.premium_share:.1%}",
        f"{run.projected_degraded_share:.1%}",
        "no price" if spend is None else f"{spend:,.2f}",
    ]
