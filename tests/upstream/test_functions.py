"""A user's own tools and confidence function."""

import asyncio
import subprocess
import sys
import threading
from dataclasses import dataclass

import numpy
import pytest

from tests.upstream.tools import tool, tool_call
from tiergate.settings import Settings
from tiergate.upstream.endpoints import own_signal
from tiergate.upstream.tools import ToolEndpoints


def echo(value):
    return value() if callable(value) else value


async def denies():
    return False


@pytest.mark.parametrize(
    ("returned", "opinion"),
    [
        (True, True),
        (numpy.True_, True),
        (None, None),
        (denies, False),
        (0.1, False),
        (lambda: 1 / 0, False),
        (sys.exit, False),
    ],
)
async def test_only_true_is_confidence(returned, opinion):
    settings = Settings(confidence={"function": f"{__name__}:echo"})
    assert await own_signal(settings)(returned, 60) is opinion


@pytest.mark.parametrize(
    ("function", "seconds", "status", "body"),
    [
        (lambda call: {"note": "</result>"}, 60, "ok", '{"note":"\\u003c/result>"}'),
        (lambda call: None, 60, "not_found", '{"error":"not found"}'),
        (lambda call: object(), 60, "bad_response", ""),
        (lambda call: "x" * 4_000_000, 60, "bad_response", ""),
        (lambda call: "\ud800", 60, "bad_response", ""),
        (lambda call: 10**5000, 60, "bad_response", ""),
        (lambda call: 1 / 0, 60, "server_error", ""),
        (lambda call: asyncio.Event().wait(), 0.2, "timeout", ""),
    ],
)
async def test_a_tool_function_cannot_stop_the_worker(function, seconds, status, body):
    result = await ToolEndpoints({}, {"mine": function})(tool_call(), seconds)
    assert (result.status, result.body) == (status, body)


@pytest.mark.parametrize(
    "kind",
    [KeyboardInterrupt, SystemExit, GeneratorExit, asyncio.CancelledError, StopIteration, OSError],
)
async def test_nothing_that_a_function_raises_gets_out(kind, caplog):
    def plain(call):
        raise kind("the customer's words")

    async def awaited(call):
        await asyncio.sleep(0)
        plain(call)

    @dataclass(init=False)
    class Lazy:
        field: int = property(plain)

    functions = {"plain": plain, "awaited": awaited, "lazy": lambda call: Lazy()}
    call = ToolEndpoints({}, functions)
    statuses = [(await call(tool_call(name), 60)).status for name in functions]
    assert statuses == ["server_error", "server_error", "bad_response"]
    assert "customer's" not in caplog.text


async def test_a_caller_can_still_be_cancelled():
    began = asyncio.Event()

    async def waits(call):
        began.set()
        await asyncio.Event().wait()

    task = asyncio.create_task(ToolEndpoints({}, {"mine": waits})(tool_call(), 60))
    await began.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


async def test_a_function_that_ignores_its_cancellation_is_not_waited_for():
    released = asyncio.Event()

    async def stubborn(call):
        try:
            await released.wait()
        except asyncio.CancelledError:
            await released.wait()

    assert (await ToolEndpoints({}, {"mine": stubborn})(tool_call(), 0.05)).status == "timeout"
    released.set()


async def test_hung_calls_take_nothing_from_another_tool_and_are_bounded():
    released, entered = threading.Event(), []

    def hangs(call):
        entered.append(call)
        return released.wait()

    call = ToolEndpoints({"mine": tool(max_in_flight=70)}, {"mine": hangs, "other": lambda _: 1})
    try:
        while len(entered) < 70:
            results = await asyncio.gather(*(call(tool_call(), 0.1) for _ in range(80)))
            assert {result.status for result in results} == {"timeout"}
        assert (await call(tool_call("other"), 60)).status == "ok"
        assert ((await call(tool_call(), 3600)).status, len(entered)) == ("timeout", 70)
    finally:
        released.set()
    while (await call(tool_call(), 60)).status != "ok":
        await asyncio.sleep(0.01)


HANGS_THEN_STOPS = """
import asyncio, signal, threading, uvloop
from tiergate.upstream.functions import Function

def hangs(_):
    signal.raise_signal(signal.SIGTERM)
    threading.Event().wait()

async def main():
    call = asyncio.create_task(Function("it", hangs, 1)(None, 3600))
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, call.cancel)
    await asyncio.wait([call])

uvloop.run(main())
"""


def test_a_hung_thread_does_not_keep_the_process():
    assert subprocess.run([sys.executable, "-c", HANGS_THEN_STOPS], timeout=100).returncode == 0
