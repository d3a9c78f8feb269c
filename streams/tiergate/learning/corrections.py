"""A reviewed file of questions, read as people's labels."""

import time
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from tiergate.core.digest import digest
from tiergate.core.errors import TiergateError
from tiergate.learning.writers import writer_named
from tiergate.rows import read_rows, text_in
from tiergate.text.masking import mask_secrets


class Corrected(NamedTuple):
    place: str
    tenant: str | None
    text: str
    # As the reviewer spelt it.
    intent: str
    writer: str
    # When the file was saved, so that a correction which is published later outranks it.
    saved_at: int
    # Its row expires from then, however long a schedule goes on giving it.
    read_at: int
    # When the customer wrote it, if the file says. An erasure since then leaves it out.
    written_at: int = 0


def read_corrections(path: Path, encoding: str) -> list[Corrected]:
    """The rows that have an intent. Only `text` and `intent` are needed."""
    rows = [row for row in read_rows(path, ["text"], encoding) if "intent" in row.fields]
    if not rows:
        raise TiergateError(f"{path}: no row has an intent; fill in that column where you know it")
    read_at, corrections = int(time.time() * 1000), []
    times = min(int(path.stat().st_mtime * 1000), read_at), read_at
    for row in rows:
        text, intent, tenant, writer = (
            # An apostrophe is what kept a spreadsheet from taking the cell for a formula.
            text_in(path, row, name).removeprefix("'") if name in row.fields else None
            for name in ("text", "intent", "tenant", "writer")
        )
        # The digest's inputs are those of the rows that are already stored.
        writer = (writer or writer_named(digest("", "request", str(text)))).lower()
        place = f"{path}, line {row.line}"
        said, written_at = mask_secrets(str(text)), _time_in(row.fields.get("received_at"))
        corrections.append(Corrected(place, tenant, said, str(intent), writer, *times, written_at))
    return corrections


def _time_in(cell: object) -> int:
    """Return milliseconds since 1970, or 0. A spreadsheet may drop the zone, which is UTC."""
    try:
        moment = datetime.fromisoformat(str(cell))
    except ValueError:
        return 0
    return int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)
