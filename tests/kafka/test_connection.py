"""Closing a client whose peer never confirms the close."""

import asyncio
from types import SimpleNamespace

from tiergate.kafka.connection import limit_close_time


async def test_connection_that_does_not_close_is_aborted():
    aborted = asyncio.Event()
    writer = SimpleNamespace(transport=SimpleNamespace(abort=aborted.set))
    connections = {1: SimpleNamespace(_writer=writer), 2: SimpleNamespace(_writer=None)}
    client = SimpleNamespace(close=aborted.wait, _conns=connections)
    limit_close_time(client)
    await client.close()
    assert aborted.is_set()
