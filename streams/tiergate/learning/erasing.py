"""Removes erased customers' messages from the learned directories."""

import asyncio
import logging
from collections.abc import Collection
from pathlib import Path

from tiergate.core.events import DEFAULT_TENANT
from tiergate.learning.lesson import sole_use_of
from tiergate.learning.proposals import PROPOSALS_FOLDER, keep_only_examples
from tiergate.learning.saved_rows import ROWS_FILE, SavedRow, load_rows
from tiergate.learning.writers import is_erased, writer_of
from tiergate.policy.learned import learned_folder
from tiergate.settings import Settings
from tiergate.state.erasures import Erasures

log = logging.getLogger(__name__)


async def erase_customer_rows(
    settings: Settings, tenant: str, customer_id: str, erasures: Erasures
) -> int:
    """Erase a customer's rows, also those stored under a former name of `tenant`, and return the
    row count.

    Nothing records a rename, so every tenant name that `settings` no longer has may be a former
    name of `tenant`. Other current tenants' directories are left unchanged.
    """
    # Where the settings name no tenants, all share one directory.
    own_directory = learned_folder(settings, tenant if settings.tenants else DEFAULT_TENANT)
    row_count = await erase_rows_when_free(own_directory, erasures, customer_id)
    for rows_file in sorted(own_directory.parent.glob(f"*/{ROWS_FILE}")):
        if rows_file.parent.name not in {own_directory.name, *settings.tenants}:
            row_count += await erase_rows_when_free(rows_file.parent, erasures, customer_id)
    return row_count


async def erase_rows_when_free(directory: Path, erasures: Erasures, customer_id: str = "") -> int:
    """Erase the rows that `erasures` covers, and those of `customer_id` under any tenant name.
    Waits for a round of `learn` that has locked `directory`, and would write the rows back."""
    while directory.is_dir():
        with sole_use_of(directory) as is_locked:
            if is_locked:
                # A file from 0.4.0 lists no tenants.
                tenants = {directory.name, DEFAULT_TENANT, *load_rows(directory).tenants}
                authors = {writer_of(tenant, customer_id) for tenant in tenants if customer_id}
                return erase_rows(directory, erasures, authors)
        log.warning("waiting for a round of `learn` to leave %s", directory)
        await asyncio.sleep(1)
    return 0


def erase_rows(directory: Path, erasures: Erasures, authors: Collection[str] = ()) -> int:
    """Delete the rows that `erasures` covers and those of `authors`, and return their count. The
    caller must hold the lock of `directory`."""

    def is_kept(row: SavedRow) -> bool:
        return row.writer not in authors and not any(
            is_erased(author, row.at, erasures) for author in (row.writer, *row.conversations)
        )

    saved = load_rows(directory)
    kept = list(filter(is_kept, saved.rows))
    if row_count := len(saved.rows) - len(kept):
        # The proposals go first: once the rows are saved, a second try would find nothing to do.
        keep_only_examples({row.text for row in kept}, directory / PROPOSALS_FOLDER)
        saved.rows = kept
        saved.save(directory)
    return row_count
