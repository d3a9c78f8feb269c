"""The rows of `make wide` for what stands around the pipeline: door, client and helpdesk."""

import asyncio
import time

import psutil
import uvloop

from tests.bench.door import FAQ, microseconds_each, post, session, start_door
from tests.bench.load import ALL_AT_ONCE, Load
from tests.bench.sale import repeated_faqs
from tests.harness import eventually, in_background
from tests.helpdesk.desk import Desk
from tiergate.client import AsyncClient, Client
from tiergate.core.events import Request
from tiergate.settings import Settings

CALLERS = 20


def time_the_door(wide):
    pipeline, size = wide.pipeline, 10_000 * wide.scale
    worker, settings = pipeline.start_worker(), Settings(kafka=pipeline.kafka)
    earlier = repeated_faqs(size, in_conversations=True)
    Load(pipeline, wide.broker_pid).offer(earlier, ALL_AT_ONCE, [worker])
    door = wide.function("serve: open, after so many replies", size, lambda: start_door(pipeline))
    uvloop.run(_calls(wide, door))
    megabytes = psutil.Process(door.pid).memory_info().rss >> 20
    wide.note("serve: memory, after so many replies", size, megabytes, "MB")
    wide.command("forget --customer caller-0", size)

    count = 100 * wide.scale
    with Client(settings) as client:
        wide.function("Client.ask, in turn", count, lambda: [client.ask(FAQ) for _ in range(count)])

    async def all_at_once():
        async with AsyncClient(settings) as client:
            await asyncio.gather(*(client.ask(FAQ) for _ in range(10 * count)))

    wide.function("AsyncClient.ask, at once", 10 * count, lambda: uvloop.run(all_at_once()))


async def _calls(wide, door):
    """Each caller has one chat, and sends its whole transcript with every message."""
    length = 5 * wide.scale

    async def chat(http, customer):
        messages = []
        for _ in range(length):
            messages.append({"role": "user", "content": FAQ})
            body = {"messages": messages, "user": customer}
            completion = await post(http, f"{door.url}/v1/chat/completions", body)
            messages.append(completion["choices"][0]["message"])
        return completion

    async def chats(http):
        lasts[:] = await asyncio.gather(*(chat(http, f"caller-{n}") for n in range(CALLERS)))
        return range(CALLERS * length)

    async def feedback(http):
        bodies = ({"id": str(n), "helpful": True} for n in range(CALLERS * length))
        return await asyncio.gather(*(post(http, f"{door.url}/v1/feedback", b) for b in bodies))

    async with session() as http:
        lasts = []
        each = await microseconds_each(door.pid, chats(http))
        wide.note("serve: a completion, in a chat of so many", length, each, "µs")
        each = await microseconds_each(door.pid, feedback(http))
        wide.note("serve: feedback, so many at once", CALLERS * length, each, "µs")
        began, url = time.perf_counter(), f"{door.url}/v1/conversations"
        async with http.get(f"{url}/{lasts[0]['conversation_id']}/events") as stream:
            for _ in range(length):
                await stream.content.readuntil(b"\ndata: ")
        wide.note("serve: earlier events", length, 1000 * (time.perf_counter() - began), "ms")


def time_tickets(wide):
    pipeline, size = wide.pipeline, 500 * wide.scale
    requests = [Request("转人工", id=str(n), conversation_id=str(n)) for n in range(size)]
    with in_background(Desk().open()) as desk:
        helpdesk = {"helpdesk__url": desk.url, "helpdesk__secret": desk.secret}
        worker = pipeline.start_worker(**helpdesk)

        def deliver():
            Load(pipeline, wide.broker_pid).offer(requests, ALL_AT_ONCE, [worker])
            eventually(lambda: len(desk.taken) >= size)

        wide.function("run: tickets to a helpdesk", size, deliver)
        wide.command("resend --all", size, **helpdesk)
