"""The demo from start to end: one customer, the two bad nights, and the bill."""

import asyncio
import sys
import time
from dataclasses import replace

from msgspec import json
from rich.console import Console, Group
from rich.live import Live

from tiergate.analytics.report import read_report
from tiergate.analytics.tables import windowed_tables
from tiergate.cli.demo.bill import bill_view
from tiergate.cli.demo.conversations import show_conversations
from tiergate.cli.demo.view import windows_view
from tiergate.client.switchboard import switchboard
from tiergate.sandbox.crowd import Crowd, Scene
from tiergate.sandbox.deployment import Deployment, temporary_deployment

SIMULATED = (
    "Kafka, the worker and the embedding model are real.\n"
    "The providers, their prices, the shop and the customers are simulated."
)
OVERRIDES = {
    "AUDIT__WINDOW_SECONDS": "2",
    "LADDER__SMALL_SECONDS": "0.8",
    "LADDER__DEADLINE_SECONDS": "4",
    "MODELS__SMALL__MAX_IN_FLIGHT": "1024",
    "MODELS__LARGE__MAX_IN_FLIGHT": "512",
    "TOOLS__GET_ORDER__MAX_IN_FLIGHT": "1024",
}


def script(peak: int, pace: float) -> list[Scene]:
    evening = min(peak, 500)
    scenes = [
        Scene("quiet", 4, min(peak, 50)),
        Scene("the sale", 12, peak),
        Scene("2% unsure", 4, evening),
        Scene("6% unsure", 4, evening, unsure=0.06),
        Scene("20% unsure", 10, evening, unsure=0.20),
        Scene("+ throttled", 4, evening, unsure=0.20, large_calls_per_second=20),
    ]
    return [replace(scene, seconds=scene.seconds * pace) for scene in scenes]


async def show(peak: int, pace: float, as_json: bool) -> None:
    console = Console(highlight=False, stderr=as_json)
    console.print(SIMULATED, style="dim")
    async with temporary_deployment(OVERRIDES) as sandbox:
        await sandbox.while_alive(_perform(sandbox, console, peak, pace))
        report = await read_report(sandbox.settings)
    console.rule("The bill, from the audit log")
    console.print(bill_view(report))
    console.print(f"\n{SIMULATED}", style="dim")
    if as_json:
        print(json.encode(report).decode())


async def _perform(sandbox: Deployment, console: Console, peak: int, pace: float) -> None:
    settings, seconds = sandbox.settings, sandbox.settings.audit.window_seconds
    async with switchboard(settings.kafka) as chat, windowed_tables(settings.kafka) as tables:
        talked = await show_conversations(chat, settings.kafka, console)
        while tables.total("requests")["all"] < talked:
            await asyncio.sleep(0.1)
            await tables.refresh()

        console.rule("The sale, then the quiet regression, from the windowed tables")
        console.print(
            f"Traffic leaps toward {peak:,} messages a second, as far as this machine goes.\n"
            "Then the small model gets worse, and the large one throttles.\n"
        )
        crowd = Crowd(chat, tables, sandbox.upstreams)

        def view(rows: int) -> Group:
            return windows_view(tables, crowd.began, seconds, settings.budget, rows)

        # Start as a window does, so that each row of the view shows one scene.
        await asyncio.sleep(-time.time() % seconds)
        with Live(console=console, auto_refresh=False, transient=True) as live:
            rows = max(3, console.height - 6)
            await crowd.play(script(peak, pace), lambda: live.update(view(rows), refresh=True))
        console.print(view(sys.maxsize))
