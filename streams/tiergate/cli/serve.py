"""`tiergate serve`."""

import asyncio
import logging
import resource
import time
from contextlib import AsyncExitStack, suppress
from typing import TYPE_CHECKING, Annotated

import typer

from tiergate.cli.options import Config, broker_settings_from
from tiergate.cli.running import run_async
from tiergate.core.errors import TiergateError

if TYPE_CHECKING:
    from tiergate.door.backend import Backend
    from tiergate.settings import Settings

log = logging.getLogger(__name__)

# In a sandbox the broker and the topics come from `tiergate run`, which may be starting too.
SANDBOX_START_SECONDS = 45
MOST_OPEN_FILES = 1 << 20


def serve(
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="The port.", show_default="serve.port")
    ] = None,
    host: Annotated[
        str | None, typer.Option(help="The address to listen on.", show_default="serve.host")
    ] = None,
    config: Config = None,
) -> None:
    """Open the HTTP front door: OpenAI's chat API, and Tiergate's own."""
    settings = broker_settings_from(config)
    # Each stream is an open file, and the usual soft limit is 1,024.
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        soft = MOST_OPEN_FILES if hard == resource.RLIM_INFINITY else hard
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    where = host or settings.serve.host, port or settings.serve.port
    run_async(_serve(settings, *where), stopped_code=0)


async def _serve(settings: Settings, host: str, port: int) -> None:
    from yarl import URL

    from tiergate.door.keys import Keys
    from tiergate.door.server import listening

    keys = Keys(settings)
    async with AsyncExitStack() as stack:
        backend = await _connect(settings, stack)
        await stack.enter_async_context(listening(backend, keys, host, port, settings.metrics.host))
        address = URL.build(scheme="http", host=host, port=port, path="/v1")
        log.info("the door is open at %s, for %s", address, ", ".join(keys.tenants))
        await backend.keep_up()


async def _connect(settings: Settings, stack: AsyncExitStack) -> Backend:
    from tiergate.door.backend import connected_backend

    give_up_at = time.monotonic() + (SANDBOX_START_SECONDS if settings.sandbox else 0)
    while True:
        try:
            return await stack.enter_async_context(connected_backend(settings))
        except TiergateError as error:
            if time.monotonic() >= give_up_at:
                raise
            log.warning("waiting: %s", error)
            await asyncio.sleep(0.5)
