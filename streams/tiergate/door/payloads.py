"""Stores replies' bytes outside SQLite, where they can be erased for certain.

SQLite leaves copies of a row in pages that it rebalances, even with `secure_delete`. These files
are append-only, so each payload has one position, and they are unlinked, so even a killed server
leaves nothing on disk.
"""

import os
import tempfile
from io import FileIO

SEGMENT_MS = 86_400_000


class PayloadStore:
    """One file for each day. A payload is addressed by its timestamp, position and size."""

    def __init__(self) -> None:
        self._segments: dict[int, FileIO] = {}

    def append(self, timestamp_ms: int, payload: bytes) -> int:
        """Return the position of `payload`."""
        if not (file := self._segments.get(index := timestamp_ms // SEGMENT_MS)):
            file = self._segments[index] = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        if file.write(payload) < len(payload):
            raise OSError("the temporary directory is full")
        return file.tell() - len(payload)

    def read(self, timestamp_ms: int, position: int, size: int) -> bytes:
        return os.pread(self._segments[timestamp_ms // SEGMENT_MS].fileno(), size, position)

    def erase(self, timestamp_ms: int, position: int, size: int) -> None:
        os.pwrite(self._segments[timestamp_ms // SEGMENT_MS].fileno(), bytes(size), position)

    def close_segments(self, before_ms: int) -> None:
        """Release the files whose day ended by `before_ms`."""
        for index in [index for index in self._segments if index < before_ms // SEGMENT_MS]:
            self._segments.pop(index).close()
