"""A deployment for a notebook to read: the one that is configured, or else a temporary sandbox."""

import time
from collections.abc import Sequence
from contextlib import AsyncExitStack
from pathlib import Path

from tiergate.analytics.tables import windowed_tables
from tiergate.client.switchboard import switchboard
from tiergate.sandbox.crowd import Crowd, Scene
from tiergate.sandbox.deployment import Deployment, temporary_deployment
from tiergate.settings import SETTINGS_FILE, Settings, load_settings

# Seconds, and the share of the small model's answers that are unsure meanwhile.
QUIET_REGRESSION = ((4, 0.02), (4, 0.06), (8, 0.30))
MESSAGES_A_SECOND = 300
TENANTS = ("default", "default", "上海旗舰店")
# A small burst, so that the lane runs dry within seconds.
OVERRIDES = {"AUDIT__WINDOW_SECONDS": "2", "BUDGET__ESCALATION__BURST": "20"}


class Session:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._sandbox: Deployment | None = None
        self._stack = AsyncExitStack()

    @classmethod
    async def open(cls, config: str | Path | None = None) -> Session:
        """The sandbox starts only with no settings file and no TIERGATE_KAFKA__BOOTSTRAP."""
        session = cls(load_settings(Path(config) if config else None))
        if not (config or Path(SETTINGS_FILE).exists() or session.settings.kafka.bootstrap):
            session._sandbox = await session._stack.enter_async_context(
                temporary_deployment(OVERRIDES)
            )
            session.settings = session._sandbox.settings
        return session

    @property
    def is_temporary(self) -> bool:
        """Whether the session started a sandbox of its own, to which `play` sends customers."""
        return self._sandbox is not None

    @property
    def simulated(self) -> bool:
        """Whether the models and prices are simulated, as they also are in a configured sandbox."""
        return self.is_temporary or self.settings.sandbox

    async def play(self, scenes: Sequence[tuple[float, float]] = QUIET_REGRESSION) -> None:
        """Sends a sandbox simulated customers, and waits until the tables count them all."""
        if not self._sandbox:
            return
        script = [Scene("", seconds, MESSAGES_A_SECOND, unsure) for seconds, unsure in scenes]
        async with (
            switchboard(self.settings.kafka) as chat,
            windowed_tables(self.settings.kafka) as tables,
        ):
            crowd = Crowd(chat, tables, self._sandbox.upstreams, TENANTS, seed=time.time_ns())
            await self._sandbox.while_alive(crowd.play(script))

    async def close(self) -> None:
        """Stops a sandbox and deletes its topics. Its processes also end with this one."""
        await self._stack.aclose()
