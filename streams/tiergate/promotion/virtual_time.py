"""An event loop whose clock jumps from one wake-up to the next."""

import asyncio
from collections.abc import Coroutine
from typing import Any

import looptime

# The first instant of a month, so that the money ceilings start with nothing spent.
START = 1_767_225_600.0


def virtual_loop() -> asyncio.AbstractEventLoop:
    return looptime.new_event_loop(start=0, noop_cycles=0)


def virtual_clock() -> float:
    return START + asyncio.get_running_loop().time()


def on_virtual_time[T](work: Coroutine[Any, Any, T]) -> T:
    with asyncio.Runner(loop_factory=virtual_loop) as runner:
        return runner.run(work)
