"""Serves an application on a TCP port, and closes connections that send no request."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.typedefs import Handler

from tiergate.core.errors import TiergateError

# aiohttp's own messages quote the bytes of a malformed call, which may hold a key or a message.
_silenced = logging.getLogger(__name__)
_silenced.disabled = True

# From the connection's start to the end of its first request's headers.
HEADER_TIMEOUT_SECONDS = 20
# From a response to the end of the next request's headers. It exceeds the 60 s for which many
# proxies keep an idle connection, so that they do not send a request on one that is closing.
KEEPALIVE_TIMEOUT_SECONDS = 75
# Room for all of a dead door's streams to connect at once.
BACKLOG = 8192


@asynccontextmanager
async def serve_application(
    app: web.Application, host: str, port: int, shutdown_timeout: float
) -> AsyncIterator[None]:
    """Listen until exit, then wait up to `shutdown_timeout` seconds for the calls in flight."""
    loop = asyncio.get_running_loop()
    header_timers: dict[web.RequestHandler, asyncio.TimerHandle] = {}

    def create_connection() -> web.RequestHandler:
        assert runner.server
        connection = runner.server()
        timer = loop.call_later(HEADER_TIMEOUT_SECONDS, close_connection, connection)
        header_timers[connection] = timer
        return connection

    def close_connection(connection: web.RequestHandler) -> None:
        del header_timers[connection]
        connection.force_close()

    @web.middleware
    async def cancel_header_timer(request: web.Request, handler: Handler) -> web.StreamResponse:
        if timer := header_timers.pop(request.protocol, None):
            timer.cancel()
        return await handler(request)

    app.middlewares.insert(0, cancel_header_timer)
    runner = web.AppRunner(
        app,
        access_log=None,
        logger=_silenced,
        handler_cancellation=True,
        keepalive_timeout=KEEPALIVE_TIMEOUT_SECONDS,
        shutdown_timeout=shutdown_timeout,
    )
    await runner.setup()
    try:
        server = await loop.create_server(create_connection, host, port, backlog=BACKLOG)
    except OSError as error:
        await runner.cleanup()
        raise TiergateError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    try:
        yield
    finally:
        server.close()
        await runner.cleanup()
