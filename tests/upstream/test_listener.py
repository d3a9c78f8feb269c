"""Connection timeouts, which the API port and the metrics port share."""

import asyncio
from contextlib import closing, suppress

import pytest
from aiohttp import web

from tiergate.sandbox.broker import free_port
from tiergate.upstream import listener

REQUEST = b"GET / HTTP/1.1\r\nHost: server\r\n\r\n"
PARTIAL_REQUEST = b"GET / HTTP/1.1\r\nHost: server\r\nX-Slow: "


@pytest.fixture
def release():
    return asyncio.Event()


@pytest.fixture
async def port(monkeypatch, release):
    async def stream_until_released(request):
        response = web.StreamResponse()
        await response.prepare(request)
        await release.wait()
        await response.write(b"last event")
        return response

    monkeypatch.setattr(listener, "HEADER_TIMEOUT_SECONDS", 0.5)
    monkeypatch.setattr(listener, "KEEPALIVE_TIMEOUT_SECONDS", 0.5)
    app, port = web.Application(), free_port()
    app.router.add_get("/", stream_until_released)
    async with listener.serve_application(app, "127.0.0.1", port, shutdown_timeout=1):
        yield port


async def read_until_closed(port, first_bytes, trickled_bytes=b""):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    received = b""
    with closing(writer), suppress(ConnectionError):
        writer.write(first_bytes)
        while not reader.at_eof():
            writer.write(trickled_bytes)
            with suppress(TimeoutError):
                received += await asyncio.wait_for(reader.read(1000), 0.05)
    return received


@pytest.mark.parametrize("earlier_request", [b"", REQUEST])
async def test_idle_partial_and_trickled_headers_are_timed_out(port, release, earlier_request):
    release.set()
    responses = await asyncio.gather(
        read_until_closed(port, earlier_request),
        read_until_closed(port, earlier_request + PARTIAL_REQUEST),
        read_until_closed(port, earlier_request + PARTIAL_REQUEST, b"a"),
    )
    expected = b"HTTP/1.1 200" if earlier_request else b""
    assert [response[:12] for response in responses] == [expected] * 3


async def test_stream_outlives_both_timeouts(port, release):
    stream = asyncio.create_task(read_until_closed(port, REQUEST))
    for _ in range(2):
        await read_until_closed(port, b"")
    release.set()
    assert b"last event" in await stream
