"""Takes up edits to packs, pages and classifiers while a worker runs."""

import asyncio
import logging
import multiprocessing
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cache
from pathlib import Path

from tiergate.agents.stamps import stamp_of
from tiergate.audit import metrics
from tiergate.core.errors import TiergateError
from tiergate.core.events import DEFAULT_TENANT
from tiergate.core.progress import stderr
from tiergate.policy.catalogue import Catalogue, load_catalogue
from tiergate.policy.learned import served_files
from tiergate.policy.policy import Policy
from tiergate.routing.configured import configured_encoder
from tiergate.routing.finder import RouteFinder
from tiergate.routing.pack_check import check_edit_reaches_classifier
from tiergate.settings import Settings

log = logging.getLogger(__name__)

LOOK_SECONDS = 0.5
# With very many files the worker looks less often, so that looking takes no more of a core.
LOOKING_SHARE = 0.03
# An edit that failed is tried again, since the cause may have been a full disk and not the edit.
RETRY_SECONDS = 60

# By tenant. None stands for anyone, where the settings name no tenant.
Stamps = dict[str | None, list[bytes]]


class Edits:
    """Loads the first catalogue, and makes each later one beside the worker's batches."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        # Taken before the files are read, so that an edit between the two is not missed.
        self._tried = self._stamps()
        self._broken: set[str | None] = set()
        self._is_budget_broken = False
        self.catalogue = load_catalogue(settings)
        self.finder: RouteFinder | None = None

    async def follow(self, swap: Callable[[Catalogue], None]) -> None:
        last, pause, retried_at = self._tried, LOOK_SECONDS, time.monotonic()
        while True:
            await asyncio.sleep(pause)
            stamps, seconds = await asyncio.to_thread(self._timed_stamps)
            pause = max(LOOK_SECONDS, seconds / LOOKING_SHARE)
            # Files that are still being written are left until they stand still.
            edited = {
                name for name, its in stamps.items() if self._tried[name] != its == last[name]
            }
            if time.monotonic() > retried_at + RETRY_SECONDS:
                edited, retried_at = edited | self._broken, time.monotonic()
            last = stamps
            if edited:
                self._tried = self._tried | {name: stamps[name] for name in edited}
                await self._take_up(list(edited), swap)
                self._count_broken()

    def note_broken_budget(self, is_broken: bool) -> None:
        self._is_budget_broken = is_broken
        self._count_broken()

    def _count_broken(self) -> None:
        metrics.BROKEN_EDITS.set(len(self._broken) + self._is_budget_broken)

    async def _take_up(self, tenants: list[str | None], swap: Callable[[Catalogue], None]) -> None:
        """Tenants load together, and so share what they have in common. If that fails each half
        is tried alone, so that one tenant's broken edit holds back no other's."""
        try:
            loaded = await self._load(tenants)
        except Exception as error:
            if half := len(tenants) // 2:
                await self._take_up(tenants[:half], swap)
                await self._take_up(tenants[half:], swap)
            else:
                self._broken.update(tenants)
                log.error("%s keeps its last good version: %s", _named(tenants), error)
            return
        self._broken.difference_update(tenants)
        self.catalogue = Catalogue({**self.catalogue.named, **loaded.named}, loaded.for_anyone)
        swap(self.catalogue)
        log.info("%s now has policy %s", _named(tenants), next(iter(loaded)).version)

    async def _load(self, tenants: Collection[str | None]) -> Catalogue:
        named = {name: self._settings.tenants[name] for name in tenants if name}
        settings = self._settings.model_copy(update={"tenants": named})
        loaded = await asyncio.to_thread(load_catalogue, settings)
        edits = _find_example_edits(self.catalogue, loaded, tenants)
        # Also in a worker that does not classify, so that all workers keep the same version.
        for old_policy, new_policy in edits:
            await asyncio.to_thread(check_edit_reaches_classifier, old_policy, new_policy)
        if self.finder:
            if edits:
                await _fit_in_a_process(settings)
            await asyncio.to_thread(self.finder.prepare, loaded)
        return loaded

    def _timed_stamps(self) -> tuple[Stamps, float]:
        began = time.thread_time()
        return self._stamps(), time.thread_time() - began

    def _stamps(self) -> Stamps:
        settings = self._settings
        stamp = cache(lambda path: stamp_of(settings.folder / path))
        sources: dict[str | None, tuple[Path, Path | None]] = {
            name: (each.pack, each.classifier) for name, each in settings.tenants.items()
        } or {None: (settings.pack, settings.classifier)}
        return {
            name: [
                *map(stamp, filter(None, paths)),
                *map(stamp_of, served_files(settings, name or DEFAULT_TENANT)),
            ]
            for name, paths in sources.items()
        }


def _named(tenants: list[str | None]) -> str:
    more = f" (and {len(tenants) - 1} more)" if tenants[1:] else ""
    return f"tenant {tenants[0]}{more}" if tenants[0] else "the pack"


def _find_example_edits(
    old_catalogue: Catalogue, new_catalogue: Catalogue, tenants: Collection[str | None]
) -> list[tuple[Policy, Policy]]:
    """Return the old and the new policy of each of `tenants` whose examples differ."""
    pairs = ((old_catalogue.get(name or ""), new_catalogue.get(name or "")) for name in tenants)
    return [
        (old, new)
        for old, new in pairs
        if old and new and old.pack.examples_version != new.pack.examples_version
    ]


async def _fit_in_a_process(settings: Settings) -> None:
    """Leaves the classifiers in the cache folder. A fit in the worker's own process would hold the
    interpreter's lock against the replies, and leave its memory behind."""
    process = multiprocessing.get_context("spawn").Process(target=_fit, args=(settings,))
    process.start()
    try:
        while process.is_alive():
            await asyncio.sleep(0.1)
    finally:
        process.kill()
    if process.exitcode:
        raise TiergateError(f"fitting its classifier ended with code {process.exitcode}")


def _fit(settings: Settings) -> None:
    stderr.quiet = True  # Standard error is the worker's log.
    # The worker meets the same error next, and reports it.
    with suppress(TiergateError, KeyboardInterrupt):
        RouteFinder(settings, configured_encoder(settings), load_catalogue(settings))
