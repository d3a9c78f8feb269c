"""A conversation's events, as server-sent events that any door can resume."""

import asyncio
import re
from contextlib import suppress

from aiohttp import web

from tiergate.door.history import History
from tiergate.door.refusals import Refused

# Proxies drop a connection that is silent for long.
HEARTBEAT_SECONDS = 15
STALLED_SECONDS = 60
# The last header stops nginx from buffering the stream.
HEADERS = {
    "Content-Type": "text/event-stream; charset=utf-8",
    "Cache-Control": "no-store",
    "X-Accel-Buffering": "no",
}
_PLACE = re.compile(r"([0-9]{1,9})-([0-9]{1,19})")


def places_in(event_id: str) -> dict[int, int]:
    """An event's id gives its partition and offset in the replies topic, as `2-1534`. Adding
    partitions moves a conversation, and its ids then give the last offset in each."""
    places = [_PLACE.fullmatch(each) for each in event_id.split("_")] if event_id else []
    if not all(places):
        raise Refused(400, "bad_event_id", "Last-Event-ID is not the id of an event")
    return {int(place[1]): int(place[2]) for place in places if place}


async def stream_events(
    http: web.BaseRequest, history: History, tenant: str, conversation_id: str
) -> web.StreamResponse:
    """Sends the events after the call's Last-Event-ID, or else all, until either side leaves."""
    seen = places_in(http.headers.get("Last-Event-ID", ""))
    response, number = web.StreamResponse(headers=HEADERS), 0

    async def write(frame: bytes) -> None:
        async with asyncio.timeout(STALLED_SECONDS):
            await response.write(frame)

    try:
        with history.watching(tenant, conversation_id) as news:
            await response.prepare(http)
            await write(b"retry: 1000\n\n")
            while not history.is_closed:
                news.clear()
                for event in (page := history.page(tenant, conversation_id, after=number)):
                    number = event.number
                    if event.offset > seen.get(event.partition, -1):
                        seen[event.partition] = event.offset
                        id = "_".join(f"{part}-{offset}" for part, offset in sorted(seen.items()))
                        head = f"id: {id}\nevent: {event.kind}\n".encode()
                        await write(head + data_frame(event.data))
                if page:
                    await asyncio.sleep(0)
                elif not await _comes(news):
                    await write(b":\n\n")
    except TimeoutError, ConnectionError:
        if http.transport:
            http.transport.abort()
    return response


def data_frame(json: bytes) -> bytes:
    # JSON leaves these three as they are, and some readers end a line at each.
    for character in "\x85\u2028\u2029":
        json = json.replace(character.encode(), b"\\u%04x" % ord(character))
    return b"data: " + json + b"\n\n"


async def _comes(news: asyncio.Event) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(HEARTBEAT_SECONDS):
            await news.wait()
    return news.is_set()
