"""The monitor of a worker that is starting. test_real_run.py has a running worker's metrics."""

import socket

import aiohttp
import pytest

from tiergate.agents.monitor import Monitor
from tiergate.core.errors import TiergateError
from tiergate.settings import Metrics


async def test_a_starting_worker_is_alive_and_not_ready():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        where = Metrics(port=taken.getsockname()[1])
        with pytest.raises(TiergateError, match=rf"port {where.port}: .*in use"):
            async with Monitor().serving(where):
                pass
    async with Monitor().serving(where), aiohttp.ClientSession() as http:
        for path, status in (("healthz", 200), ("readyz", 503), ("metrics", 200)):
            async with http.get(f"http://127.0.0.1:{where.port}/{path}") as response:
                assert response.status == status
