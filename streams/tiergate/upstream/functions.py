"""Calls a user's Python function, plain or async, without letting it stall or stop the worker."""

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from queue import SimpleQueue
from threading import Thread
from typing import Any

from tiergate.core.errors import Refusal
from tiergate.upstream.faults import NoResponse

log = logging.getLogger(__name__)

_FAILED = object()


class Function:
    """A plain function runs on threads of its own, and an async one as a task on the caller's loop.

    A call that outlives its time is hung until it ends. While `most_calls` are hung, a new call
    times out at once.
    """

    def __init__(self, name: str, function: Callable[[Any], Any], most_calls: int) -> None:
        self._name, self._function, self._most_calls = name, function, most_calls
        self._is_async = inspect.iscoroutinefunction(function)
        self._waiting: SimpleQueue[tuple[Future[Any], object]] = SimpleQueue()
        self._threads = 0
        self._unfinished: set[Future[Any]] = set()
        self._hung: set[object] = set()

    async def __call__(self, argument: object, seconds: float) -> Any:
        """The function's value or its Refusal. Raises NoResponse if it fails or is late."""
        if len(self._hung) >= self._most_calls:
            raise NoResponse("timeout")
        try:
            async with asyncio.timeout(seconds):
                if self._is_async:
                    value = self._call(argument)
                else:
                    job = self._submit(argument)
                    value = await self._result(job, asyncio.wrap_future(job))
                # A plain decorator may hide that the function inside it is async.
                if issubclass(type(value), Awaitable):
                    task = asyncio.create_task(self._awaited(value))
                    # Shielded, so that a function that ignores its cancellation is not waited for.
                    value = await self._result(task, asyncio.shield(task))
        except TimeoutError:
            raise NoResponse("timeout") from None
        except (asyncio.CancelledError, RuntimeError) as error:
            if (caller := asyncio.current_task()) and caller.cancelling():
                raise
            # The function cancelled its own task, or the system has no thread left to give.
            value = self._failed(error)
        if value is _FAILED:
            raise NoResponse("server_error")
        return value

    async def _result(self, job: Future[Any] | asyncio.Task[Any], waiter: Awaitable[Any]) -> Any:
        try:
            return await waiter
        finally:
            job.cancel()
            if not job.done():
                self._hung.add(job)
                job.add_done_callback(self._hung.discard)

    def _submit(self, argument: object) -> Future[Any]:
        if self._threads < min(len(self._unfinished) + 1, self._most_calls):
            # Python waits at exit for a ThreadPoolExecutor's threads, but not for a daemon.
            Thread(target=self._serve, name=self._name, daemon=True).start()
            self._threads += 1
        job: Future[Any] = Future()
        self._unfinished.add(job)
        job.add_done_callback(self._unfinished.discard)
        self._waiting.put((job, argument))
        return job

    def _serve(self) -> None:
        while True:
            job, argument = self._waiting.get()
            if job.set_running_or_notify_cancel():
                job.set_result(self._call(argument))

    def _call(self, argument: object) -> Any:
        try:
            return self._function(argument)
        except BaseException as error:
            return self._failed(error)

    async def _awaited(self, awaitable: Awaitable[Any]) -> Any:
        try:
            return await awaitable
        except asyncio.CancelledError:
            raise
        except BaseException as error:
            return self._failed(error)

    def _failed(self, error: BaseException) -> object:
        if isinstance(error, Refusal):
            return error
        # The error's message could quote the customer.
        log.warning("%s raised %s", self._name, type(error).__name__)
        return _FAILED
