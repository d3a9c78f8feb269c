"""Takes up edits to the settings file's budget tables while a worker runs."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from tiergate.agents.edits import LOOK_SECONDS
from tiergate.agents.stamps import stamp_of
from tiergate.core.errors import TiergateError
from tiergate.settings import Settings, load_settings

log = logging.getLogger(__name__)

# An edit that failed is tried again, since the ledger may have been away.
RETRY_SECONDS = 10

# Puts new settings' budget in force, given the last that were. It raises if it cannot.
Enact = Callable[[Settings, Settings], Awaitable[None]]


async def follow_budget(
    settings: Settings, file: Path, enact: Enact, note_broken: Callable[[bool], None]
) -> None:
    # The first look reads the file, which may have changed while the worker was starting.
    tried, last, retry_at, fault = None, stamp_of(file), 0.0, ""
    while True:
        await asyncio.sleep(LOOK_SECONDS)
        stamp, before = stamp_of(file), last
        last = stamp
        # A file that is still being written is left until it stands still.
        if stamp != before or (stamp == tried and not (fault and time.monotonic() > retry_at)):
            continue
        tried, retry_at = stamp, time.monotonic() + RETRY_SECONDS
        try:
            edited = await asyncio.to_thread(_with_edited_budget, settings, file)
            if fault or _tables(edited) != _tables(settings):
                await enact(settings, edited)
                log.info("the edited budget is in force")
            settings, fault = edited, ""
        except (TiergateError, ValueError, OSError) as error:
            if str(error) != fault:
                log.error("the budget keeps its last good limits: %s", error)
            fault = str(error)
        note_broken(bool(fault))


def _tables(settings: Settings) -> object:
    return settings.budget, settings.tenant_budgets


def _with_edited_budget(running: Settings, file: Path) -> Settings:
    """The limits are checked against the prices that the worker is running with."""
    # An empty file is valid, and has no ceilings. It is far likelier to be a save that failed.
    if not file.read_bytes().strip():
        raise TiergateError(f"{file} is empty")
    written = load_settings(file)
    # A tenant that has left the file is served until a restart, and keeps its limits until then.
    tenants = running.tenants | written.tenants
    edited = running.model_copy(update={"budget": written.budget, "tenants": tenants})
    edited.check_budget()
    return edited
