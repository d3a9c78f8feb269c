"""Runs a command's coroutine with its logs shown, and stops it cleanly on Ctrl-C or SIGTERM."""

import asyncio
import json
import logging
import signal
import sys
from collections.abc import Callable, Coroutine
from datetime import UTC, datetime
from typing import Any

import typer
import uvloop
from cachebox import TTLCache

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
INTERRUPTED = 130
REPEAT_SECONDS = 5


def run_async[T](
    work: Coroutine[Any, Any, T],
    stopped_code: int = INTERRUPTED,
    on_signal: Callable[[], None] = lambda: None,
    verbose: bool = False,
) -> T:
    """The first signal calls `on_signal` and cancels `work`. A second ends the process at once."""
    show_logs(verbose)

    async def stoppable() -> T:
        loop, task = asyncio.get_running_loop(), asyncio.ensure_future(work)

        def stop(*_: object) -> None:
            for each in STOP_SIGNALS:
                signal.signal(each, signal.SIG_DFL)
            on_signal()
            loop.call_soon_threadsafe(task.cancel)

        # The loop's own handlers would not run while a download or a fit blocks the loop.
        earlier = {each: signal.signal(each, stop) for each in STOP_SIGNALS}
        try:
            return await task
        except asyncio.CancelledError:
            if task.cancelling():
                raise typer.Exit(stopped_code) from None
            raise
        finally:
            for each, handler in earlier.items():
                signal.signal(each, handler)

    return uvloop.run(stoppable())


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        at = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        fields = {"at": at, "level": record.levelname.lower(), "logger": record.name}
        return json.dumps(fields | {"message": super().format(record)}, ensure_ascii=False)


class _Throttle(logging.Filter):
    """Drops the repeats of a warning, which an outage logs hundreds of times a second."""

    def __init__(self) -> None:
        self._recent: TTLCache[object, None] = TTLCache(1000, REPEAT_SECONDS)

    def filter(self, record: logging.LogRecord) -> bool:
        subject = record.args[:1] if isinstance(record.args, tuple) else None
        kind = record.pathname, record.lineno, repr(subject)[:40]
        if record.levelno >= logging.WARNING and kind in self._recent:
            return False
        self._recent[kind] = None
        return True


def show_logs(verbose: bool = False) -> None:
    """Logs plain lines for a person at a terminal, and JSON lines for anything else."""
    handler = logging.StreamHandler()
    plain = logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%H:%M:%S")
    handler.setFormatter(plain if sys.stderr.isatty() else _JsonLines())
    handler.addFilter(_Throttle())
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.getLogger("tiergate").setLevel(logging.INFO)
    # Whatever stops these libraries is raised too, and `main` prints it in one line.
    for library in ("faust", "mode", "aiokafka"):
        logging.getLogger(library).setLevel(logging.INFO if verbose else logging.CRITICAL)
