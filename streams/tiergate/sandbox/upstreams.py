"""Serves the simulated models and the sample shop on loopback."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from aiohttp import web
from msgspec import json

from tiergate.core.ports import ToolCall
from tiergate.sandbox.provider import SimulatedModel, json_response
from tiergate.sandbox.shop import Shop

SHOP_TOOLS = ("get_order", "get_account", "find_product", "change_address", "cancel_order")


@dataclass
class Upstreams:
    small: SimulatedModel
    large: SimulatedModel
    shop: Shop
    address: str = ""

    def model_url(self, size: str) -> str:
        return f"{self.address}/{size}/v1"

    @property
    def shop_url(self) -> str:
        return f"{self.address}/shop"

    def environment(self) -> dict[str, str]:
        """The variables that point a worker in another process at these models and this shop."""
        urls = {f"MODELS__{size}__BASE_URL": self.model_url(size) for size in ("small", "large")}
        urls |= {f"TOOLS__{tool}__URL": self.shop_url for tool in SHOP_TOOLS}
        return {f"TIERGATE_{name.upper()}": url for name, url in urls.items()}


@asynccontextmanager
async def simulated_upstreams(
    small: SimulatedModel | None = None, large: SimulatedModel | None = None
) -> AsyncIterator[Upstreams]:
    small, large = small or SimulatedModel(0.3, unsure=0.02), large or SimulatedModel(1.0)
    upstreams = Upstreams(small, large, Shop())

    async def tool(request: web.Request) -> web.Response:
        found = upstreams.shop(json.decode(await request.read(), type=ToolCall))
        return json_response(found, 404 if found is None else 200)

    app = web.Application()
    app.router.add_post("/small/v1/chat/completions", small.complete)
    app.router.add_post("/judge/v1/chat/completions", small.complete)
    app.router.add_post("/large/v1/chat/completions", large.complete)
    app.router.add_post("/shop", tool)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=2048).start()
        upstreams.address = f"http://127.0.0.1:{runner.addresses[0][1]}"
        yield upstreams
    finally:
        await runner.cleanup()
