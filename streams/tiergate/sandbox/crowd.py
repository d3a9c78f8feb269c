"""Plays scenes: simulated customers, and providers that turn unsure or throttle."""

import asyncio
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import cycle

from tiergate.analytics.tables import Tables
from tiergate.client.switchboard import Switchboard
from tiergate.core.errors import TiergateError
from tiergate.core.events import DEFAULT_TENANT, Reply
from tiergate.sandbox.racing import until_one_ends
from tiergate.sandbox.traffic import SaleMix
from tiergate.sandbox.upstreams import Upstreams

TICK_SECONDS = 0.02
# The broker, the customers and the providers share this machine with the worker, so traffic goes
# only as fast as replies come back.
MOST_UNANSWERED = 1500
PATIENCE_SECONDS = 90


@dataclass(frozen=True)
class Scene:
    name: str
    seconds: float
    rate: int
    unsure: float = 0.02
    large_calls_per_second: float | None = None


class Crowd:
    def __init__(
        self,
        chat: Switchboard,
        tables: Tables,
        upstreams: Upstreams,
        tenants: Iterable[str] = (DEFAULT_TENANT,),
        seed: int = 0,
    ) -> None:
        self._chat = chat
        self._tables = tables
        self._upstreams = upstreams
        self._mix, self._tenants = SaleMix(seed), cycle(tenants)
        self._unanswered: set[asyncio.Future[Reply]] = set()
        self._sent = 0
        # When each scene began, and its name. A last entry with no name marks the end.
        self.began: list[tuple[float, str]] = []

    async def play(
        self, scenes: Sequence[Scene], on_tables: Callable[[], object] = lambda: None
    ) -> None:
        """Returns once the tables count every message. `on_tables` follows each refresh of them."""
        await until_one_ends(self._perform(scenes), self._watch(on_tables))
        await self._tables.refresh()

    async def _perform(self, scenes: Sequence[Scene]) -> None:
        before = self._tables.total("requests")["all"]
        for scene in scenes:
            await self._play(scene)
        self.began.append((time.time(), ""))
        give_up_at = time.time() + PATIENCE_SECONDS
        while (missing := before + self._sent - self._tables.total("requests")["all"]) > 0:
            if time.time() > give_up_at:
                raise TiergateError(f"{missing} messages were not answered in {PATIENCE_SECONDS} s")
            await asyncio.sleep(0.1)

    async def _play(self, scene: Scene) -> None:
        self._upstreams.small.unsure = scene.unsure
        self._upstreams.large.calls_per_second = scene.large_calls_per_second
        began, offered = time.time(), 0
        self.began.append((began, scene.name))
        in_all = round(scene.seconds * scene.rate)
        while offered < in_all:
            await asyncio.sleep(TICK_SECONDS)
            due = min(in_all, int((time.time() - began) * scene.rate)) - offered
            offered += due
            for _ in range(min(due, MOST_UNANSWERED - len(self._unanswered))):
                request, _ = self._mix.request()
                request.tenant = next(self._tenants)
                self._unanswered.add(reply := self._chat.start(request).reply)
                reply.add_done_callback(self._unanswered.discard)
                self._sent += 1

    async def _watch(self, on_tables: Callable[[], object]) -> None:
        while True:
            await self._tables.refresh()
            on_tables()
            await asyncio.sleep(0.25)
