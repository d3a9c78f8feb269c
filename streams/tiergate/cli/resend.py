"""`tiergate resend`."""

import time
from typing import TYPE_CHECKING, Annotated

import typer

from tiergate.cli.options import Config, broker_settings_from
from tiergate.cli.running import run_async
from tiergate.core.errors import TiergateError

if TYPE_CHECKING:
    from tiergate.core.events import Ticket
    from tiergate.settings import Kafka, Settings


def resend(
    ids: Annotated[list[str] | None, typer.Argument(help="Only these requests' tickets.")] = None,
    hours: Annotated[float, typer.Option(min=0, help="How far back to look.")] = 336,
    tenant: Annotated[str | None, typer.Option(help="Only this tenant's tickets.")] = None,
    every: Annotated[
        bool, typer.Option("--all", help="Every ticket, and not only those that were given up.")
    ] = False,
    config: Config = None,
) -> None:
    """Post the tickets that a helpdesk did not take once more."""
    run_async(_resend(broker_settings_from(config), ids, hours, tenant, every))


async def _resend(
    settings: Settings, ids: list[str] | None, hours: float, tenant: str | None, every: bool
) -> None:
    from tiergate.upstream.helpdesk import HelpdeskEndpoint

    helpdesks = [HelpdeskEndpoint(settings, owner) for owner in settings.helpdesks()]
    if not helpdesks:
        raise TiergateError("helpdesk.url is not set, so there is nowhere to send tickets")
    found = await _tickets(settings.kafka, max(0, time.time() - hours * 3600), every)
    wanted = [t for t in found if (not ids or t.id in ids) and tenant in (None, t.tenant)]
    for missing in set(ids or ()) - {ticket.id for ticket in wanted}:
        raise TiergateError(f"request {missing!r} has no such ticket; see --all and --hours")
    sent = 0
    for ticket in sorted(wanted, key=lambda ticket: ticket.received_at):
        helpdesk = next((each for each in helpdesks if each.takes(ticket)), None)
        if failure := await helpdesk.post(ticket) if helpdesk else "its tenant has no helpdesk":
            typer.echo(f"{ticket.id!r} of tenant {ticket.tenant!r}: {failure}", err=True)
        else:
            sent += 1
    typer.echo(f"Sent {sent} of {len(wanted)}.")
    if sent < len(wanted):
        raise typer.Exit(1)


async def _tickets(kafka: Kafka, since: float, every: bool) -> list[Ticket]:
    from tiergate.core.events import UNDELIVERED, DeadLetter, Ticket
    from tiergate.kafka.codecs import Decoder, Unreadable
    from tiergate.kafka.erasures import read_erasures
    from tiergate.kafka.tail import tail
    from tiergate.kafka.topics import Topics
    from tiergate.upstream.helpdesk import webhook_id

    as_ticket, as_letter = Decoder[Ticket](Ticket), Decoder[DeadLetter](DeadLetter)
    topics, tickets = Topics(kafka.prefix), dict[str, Ticket]()
    async with tail(kafka, topics.human if every else topics.dead) as log:
        await log.skip_to_time(int(since * 1000))
        async for records in log.backlog():
            for record in records:
                try:
                    letter = None if every else as_letter(record.value)
                    if not letter or letter.cause == UNDELIVERED:
                        ticket = as_ticket(letter.payload if letter else record.value)
                        tickets.setdefault(webhook_id(ticket), ticket)
                except Unreadable as fault:
                    place = f"{record.topic}, partition {record.partition}, offset {record.offset}"
                    typer.echo(f"skipped {place}: {fault}", err=True)
    erasures = await read_erasures(kafka)
    return [ticket for ticket in tickets.values() if not erasures.covers_ticket(ticket)]
