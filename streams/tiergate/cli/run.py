"""`tiergate run`."""

import asyncio
import gc
import logging
import os
import signal
import threading
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Annotated

import typer

from tiergate.agents import READY, STAGES
from tiergate.cli.options import Config, broker_settings_from
from tiergate.cli.running import STOP_SIGNALS, run_async
from tiergate.core.errors import TiergateError

if TYPE_CHECKING:
    from tiergate.settings import Settings

log = logging.getLogger(__name__)

# The time allowed for the last commits, once every request has had its deadline.
STOP_SECONDS = 10
STOP_SECONDS_WHILE_STARTING = 5


def run(
    only: Annotated[
        list[str] | None, typer.Option(help=f"Run only these stages: {', '.join(STAGES)}.")
    ] = None,
    config: Config = None,
    verbose: Annotated[bool, typer.Option("--verbose", help="Show Faust's logs too.")] = False,
) -> None:
    """Run a worker, until Ctrl-C or SIGTERM."""
    # Until `run_async` takes over these signals, there is nothing to finish or to clean up.
    for each in STOP_SIGNALS:
        signal.signal(each, lambda *_: os._exit(0))

    wanted = {name.strip() for names in only or STAGES for name in names.split(",")}
    for name in wanted - set(STAGES):
        raise TiergateError(f"there is no stage {name}; they are {', '.join(STAGES)}")
    settings = broker_settings_from(config)
    if not (settings.sandbox or settings.kafka.bootstrap):
        raise TiergateError(
            "kafka.bootstrap is not set; set it, or make a sandbox with `tiergate init DIR`"
        )
    if not settings.helpdesks():
        if wanted == {"helpdesk"}:
            raise TiergateError("helpdesk.url is not set, so that stage has nothing to do")
        wanted.discard("helpdesk")
    ready = threading.Event()
    run_async(
        _work(settings, [name for name in STAGES if name in wanted], ready),
        stopped_code=0,
        verbose=verbose,
        on_signal=lambda: _after(STOP_SECONDS_WHILE_STARTING, lambda: _exit_unless(ready)),
    )


async def _work(settings: Settings, stages: list[str], ready: threading.Event) -> None:
    from tiergate.agents.worker import Worker
    from tiergate.core.progress import stderr

    # Faust and aiokafka may swallow a cancellation while they connect, or raise another error in
    # its place. The task still counts it.
    task = asyncio.current_task()
    assert task
    async with AsyncExitStack() as stack:
        try:
            if settings.sandbox:
                from tiergate.sandbox.standins import with_standins

                settings = await stack.enter_async_context(with_standins(settings))
            worker = Worker(settings, stages)
            await stack.enter_async_context(worker.running())
        except Exception:
            if not task.cancelling():
                raise
        if task.cancelling():
            return
        ready.set()
        stderr.quiet = True  # An edit's progress would break into the log's JSON lines.
        # Models and libraries are most of the objects, and live for ever. Requests make few cycles.
        gc.freeze()
        gc.set_threshold(250_000, 20, 20)
        typer.echo(f"{READY}: {', '.join(stages)}, on Kafka at {settings.kafka.servers}")
        ladder = settings.ladder
        stack.callback(_stop_within, ladder.queue_seconds + ladder.deadline_seconds + STOP_SECONDS)
        logging.getLogger("aiokafka").setLevel(min(logging.ERROR, logging.getLogger("faust").level))
        await worker.unless_failing(asyncio.Future())


def _exit_unless(ready: threading.Event) -> None:
    """End a start-up that a signal did not stop. What it had read will be delivered again."""
    if not ready.is_set():
        from tiergate.core.progress import stderr

        stderr.show_cursor()  # A progress bar hides it.
        os._exit(0)


def _stop_within(seconds: float) -> None:
    """Limit a ready worker's stop: with the broker away, Faust would wait for ever to commit."""

    def give_up() -> None:
        log.error("could not stop in %g s; what is unfinished will be delivered again", seconds)
        os._exit(1)

    log.info("stopping")
    _after(seconds, give_up)


def _after(seconds: float, action: Callable[[], None]) -> None:
    timer = threading.Timer(seconds, action)
    timer.daemon = True
    timer.start()
