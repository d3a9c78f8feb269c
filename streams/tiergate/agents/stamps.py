"""Tells whether files have changed, without reading them.

Polling works where change notices do not: on network disks, and where a link moves to a new copy.
"""

import os
from contextlib import suppress
from pathlib import Path

from tiergate.core.digest import digest


def stamp_of(path: Path) -> bytes:
    """Changes whenever the file does, or any file under the folder. Hidden ones do not count."""
    facts = []
    for file in _files(path):
        # A file that has gone changes the stamp by its absence.
        with suppress(OSError):
            stat = os.stat(file)  # noqa: PTH116
            facts.append((os.fsencode(file), stat.st_ino, stat.st_size, stat.st_ctime_ns))
    return digest(sorted(facts))


def _files(path: Path) -> list[str]:
    files, seen = [str(path)] if path.is_file() else [], set()
    for folder, folders, names in os.walk(path, followlinks=True):
        is_loop = (real := os.path.realpath(folder)) in seen
        seen.add(real)
        folders[:] = [] if is_loop else [name for name in folders if not name.startswith(".")]
        files += [f"{folder}/{name}" for name in names if not name.startswith(".")]
    return files
