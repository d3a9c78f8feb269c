"""Starts a stand-in for each part that the settings give no address."""

import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from pydantic import HttpUrl

from tiergate.core.events import Size
from tiergate.sandbox.broker import embedded_broker, is_listening
from tiergate.sandbox.upstreams import SHOP_TOOLS, Upstreams, simulated_upstreams
from tiergate.settings import Model, Provider, Settings, Tool

log = logging.getLogger(__name__)


@asynccontextmanager
async def with_standins(settings: Settings) -> AsyncIterator[Settings]:
    """The same settings, with every address filled in."""
    async with AsyncExitStack() as stack:
        embedded = settings.kafka.embedded
        if not settings.kafka.bootstrap:
            if is_listening(embedded.port):
                log.info("sandbox: using the broker that is running on port %d", embedded.port)
            else:
                folder = settings.folder / embedded.dir
                await stack.enter_async_context(
                    embedded_broker(embedded.port, folder, embedded.repository)
                )
        models = simulated_providers(settings)
        tools = simulated_tools(settings)
        if models or tools:
            simulated = models + tools
            log.warning("sandbox: these are simulated: %s", ", ".join(simulated))
            upstreams = await stack.enter_async_context(simulated_upstreams())
            settings = _pointed_at(upstreams, settings, tools)
        yield settings


def simulated_providers(settings: Settings) -> list[str]:
    """In words, the models that the sandbox plays."""
    return [
        f"the {size} model" + ("" if isinstance(it, Model) else f" at {it.name}")
        for size, it in settings.models.every_provider()
        if settings.sandbox and not it.base_url
    ]


def simulated_tools(settings: Settings) -> list[str]:
    """The tools that the sandbox's made-up shop serves."""
    return [
        name
        for name, tool in settings.every_tool().items()
        if settings.sandbox and is_simulated(name.rpartition("/")[2], tool)
    ]


def is_simulated(name: str, tool: Tool) -> bool:
    return name in SHOP_TOOLS and not (tool.url or tool.function)


def _pointed_at(upstreams: Upstreams, settings: Settings, tools: list[str]) -> Settings:
    def pointed(size: Size, provider: Provider) -> Provider:
        simulated = {"base_url": HttpUrl(upstreams.model_url(size)), "api": "chat_completions"}
        return provider.model_copy(update={} if provider.base_url else simulated)

    shop = {"url": HttpUrl(upstreams.shop_url)}
    settings = settings.with_tools(
        lambda name, tool: tool.model_copy(
            update=shop if tools and is_simulated(name, tool) else {}
        )
    )
    return settings.model_copy(update={"models": settings.models.with_providers(pointed)})
