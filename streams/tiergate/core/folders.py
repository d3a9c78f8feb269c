"""The cache folder, which keeps downloads and what is built from them.

What is already in the cache is read without a lock, so a full cache may be read-only.
"""

import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile

from filelock import FileLock
from platformdirs import user_cache_path

from tiergate.core.errors import TiergateError


def cache_folder(name: str) -> Path:
    """The cache's folder for one kind of thing. It may be deleted at any time between runs."""
    folder = Path(os.environ.get("TIERGATE_CACHE_DIR") or user_cache_path("tiergate")) / name
    with suppress(OSError):  # `writing_to_cache` reports it, if anything has to be written.
        folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def writing_to_cache(path: Path, what: str) -> Iterator[None]:
    """Hold the lock on `path`. A cache that cannot be written fails before any slow work."""
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(f"{path}.lock"))
            TemporaryFile(dir=path.parent).close()
        except OSError as error:
            raise TiergateError(
                f"the cache lacks {what}, and {path.parent} cannot be written ({error.strerror}); "
                "run once while it is writable, or set TIERGATE_CACHE_DIR to a folder that is"
            ) from error
        yield


def filled_once(folder: Path, what: str, fill: Callable[[Path], None]) -> Path:
    """`folder`, which is whole or absent. If it is absent, one process calls `fill` on a draft."""
    if folder.is_dir():
        return folder
    with writing_to_cache(folder, what):
        if not folder.is_dir():
            draft = Path(f"{folder}.draft")
            shutil.rmtree(draft, ignore_errors=True)  # A killed process leaves its draft.
            draft.mkdir()
            try:
                fill(draft)
                draft.rename(folder)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
    return folder


def write_whole(path: Path, content: bytes) -> None:
    """Replaces `path` in one step, so that no reader finds half of it, even after a crash."""
    draft = path.with_name(f".{path.name}.{secrets.token_hex(8)}")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
