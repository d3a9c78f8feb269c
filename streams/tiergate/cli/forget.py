"""`tiergate forget`: erase one customer."""

import time
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tiergate.cli.notices import settings_serving
from tiergate.cli.options import AsJson, Config
from tiergate.core.errors import TiergateError

if TYPE_CHECKING:
    from tiergate.settings import Settings

OUT_OF_REACH = (
    "what model providers and your tools were sent",
    "tickets that your helpdesk has taken, and replies that your own programs have read",
    "learned/ folders on other machines: run this there too, or copy this one over them",
    "files that you exported, and proposed intents that you moved into the pack",
    "messages that bore no customer id, unless their conversation is known to be this customer's",
)


def forget(
    customer: Annotated[str, typer.Option(help="The customer's id.")],
    tenant: Annotated[str, typer.Option(help="Their tenant.")] = "default",
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Erase a customer's conversations, cached answers and training rows, and say what is left."""
    from msgspec import json

    from tiergate.cli.running import run_async

    # A shell can pass bytes that are not text.
    if not all(
        each and each.encode(errors="replace").decode() == each for each in (customer, tenant)
    ):
        raise TiergateError("--customer and --tenant must each be text, and not empty")
    report = run_async(_forget(settings_serving(tenant, config), tenant, customer))
    typer.echo(json.encode(report).decode() if as_json else _in_words(report, tenant))


async def _forget(settings: Settings, tenant: str, customer: str) -> dict[str, Any]:
    from tiergate.kafka.erasing import erase
    from tiergate.kafka.erasures import read_erasures
    from tiergate.kafka.retention import leftovers
    from tiergate.kafka.topics import ensure_topics
    from tiergate.learning.erasing import erase_customer_rows

    kafka = settings.kafka
    await ensure_topics(kafka)
    erased = await erase(kafka, tenant, customer)
    rows = await erase_customer_rows(settings, tenant, customer, await read_erasures(kafka))
    return {
        "erased_at": _moment(erased.at),
        "conversations": erased.conversations,
        "conversations_waiting": erased.waiting,
        "training_rows": rows,
        "left": [
            {"topic": it.topic, "holds": it.holds, "until": _moment(it.until), "why": it.why}
            for it in await leftovers(kafka, max(erased.at, int(time.time() * 1000)))
        ],
        "out_of_reach": OUT_OF_REACH,
    }


def _moment(at: int | None) -> str | None:
    return None if at is None else f"{datetime.fromtimestamp(at / 1000, UTC):%Y-%m-%dT%H:%M:%SZ}"


def _in_words(report: dict[str, Any], tenant: str) -> str:
    lines = [
        f"Erased from tenant {tenant}: conversations, {report['conversations']}; training rows, "
        f"{report['training_rows']}; and the customer's cached answers and tool results."
    ]
    if not (report["conversations"] or report["training_rows"]):
        lines.append("If you expected to find some, check --customer and --tenant.")
    if waiting := report["conversations_waiting"]:
        lines.append(
            f"No worker has confirmed {waiting} of the conversations yet. The next to own one "
            "drops it before any later message."
        )
    lines.append("\nThese topics may still hold the customer's records:")
    width = max(len(each["topic"]) for each in report["left"])
    for each in report["left"]:
        until = f"until {each['until']}" if each["until"] else "with no end"
        why = f" ({each['why']})" if each["why"] else ""
        lines.append(f"  {each['topic']:{width}}  {until:26}  {each['holds']}{why}")
    return "\n".join([*lines, "\nThis cannot reach:", *(f"  {each}" for each in OUT_OF_REACH)])
