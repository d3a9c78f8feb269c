"""Beside the pipeline: post each ticket to a helpdesk. Every helpdesk has an agent of its own."""

import asyncio
import logging
from functools import partial

from faust import StreamT

from tiergate.agents.deliveries import Deliveries
from tiergate.core.acks import acknowledged
from tiergate.core.events import UNDELIVERED, DeadLetter, Ticket
from tiergate.core.ports import Clock
from tiergate.engine.ports import Sink
from tiergate.kafka.app import StageApp
from tiergate.kafka.codecs import Decoder, Unreadable
from tiergate.kafka.tail import Record
from tiergate.kafka.topics import Topics
from tiergate.state.erasures import Erasures
from tiergate.upstream.helpdesk import Failure, HelpdeskEndpoint

log = logging.getLogger(__name__)


def helpdesk_stage(owner: str | None) -> str:
    return f"helpdesk-{owner}" if owner else "helpdesk"


def helpdesk_agent(
    app: StageApp,
    topics: Topics,
    helpdesk: HelpdeskEndpoint,
    sink: Sink,
    erasures: Erasures,
    clock: Clock,
) -> Deliveries:
    deliveries = Deliveries(helpdesk.post, helpdesk.settings, erasures, clock)
    decode: Decoder[Ticket] = Decoder(Ticket)

    async def give_up(record: Record, ticket: Ticket, why: Failure | str) -> None:
        letter = DeadLetter(
            cause=UNDELIVERED,
            detail=f"{why}; `tiergate resend` tries again",
            topic=record.topic,
            partition=record.partition,
            offset=record.offset,
            id=ticket.id,
            tenant=ticket.tenant,
            size=len(record.value or b""),
            payload=record.value or b"",
        )
        await acknowledged(sink.bury(letter))

    @app.agent(app.topic(topics.human))
    async def deliver(stream: StreamT[bytes]) -> None:
        async for batch in app.batches(stream):
            if room := deliveries.wait_for_room():
                for first in {each.partition: each for each in reversed(batch.records)}.values():
                    batch.hold_up(first, room)
            sending = []
            for record in batch.records:
                try:
                    ticket = decode(record.value)
                except Unreadable as fault:
                    place = record.topic, record.partition, record.offset
                    log.warning("%s, partition %d, offset %d is no ticket: %s", *place, fault.cause)
                    continue
                bury = partial(give_up, record, ticket)
                if helpdesk.takes(ticket):
                    sending.append(deliveries.add(ticket, record.timestamp / 1000, bury))
                elif helpdesk.cannot_place(ticket):
                    sending.append(asyncio.create_task(bury("the settings have no such tenant")))
            app.finish_unless_recalled(batch, sending)

    return deliveries
