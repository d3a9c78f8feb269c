"""The client for programs that do not use asyncio."""

import asyncio
import threading
from collections.abc import Coroutine
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self, Unpack

from tiergate.client.asynchronous import DEFAULT_TIMEOUT, AsyncClient, Fields
from tiergate.core.errors import TiergateError
from tiergate.core.events import Reply
from tiergate.settings import Settings


class Client:
    """An `AsyncClient` on a thread of its own. It connects when it is made, and any number of
    threads may share it. Use it in `with`, or call `close`."""

    def __init__(
        self, settings: Settings | Path | str | None = None, timeout: float = DEFAULT_TIMEOUT
    ) -> None:
        self._client, self._loop = AsyncClient(settings, timeout), asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        with ExitStack() as stack:
            stack.callback(self._loop.close)
            stack.callback(self._thread.join)
            stack.callback(self._loop.call_soon_threadsafe, self._loop.stop)
            self._run(self._client.__aenter__())
            stack.callback(lambda: self._run(self._client.__aexit__()))
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._stack.close()

    def ask(self, text: str, **fields: Unpack[Fields]) -> Reply:
        """Sends the message and returns its reply. Raises `NoReply` if none comes in time."""
        return self._run(self._client.ask(text, **fields))

    def send(self, text: str, **fields: Unpack[Fields]) -> str:
        """Returns the message's id once the broker has it."""
        return self._run(self._client.send(text, **fields))

    def feedback(
        self,
        id: str,
        *,
        helpful: bool | None = None,
        intent: str | None = None,
        tenant: str | None = None,
    ) -> None:
        """Says whether the reply to that request helped, or what its intent was."""
        self._run(self._client.feedback(id, helpful=helpful, intent=intent, tenant=tenant))

    def _run[T](self, work: Coroutine[Any, Any, T]) -> T:
        # A fork copies the client but not its thread, and a call would then wait for ever.
        if not self._thread.is_alive():
            work.close()
            raise TiergateError("the client is closed, or was made before a fork; make a new one")
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()
