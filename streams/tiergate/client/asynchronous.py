"""The client for programs that use asyncio."""

from contextlib import AsyncExitStack
from pathlib import Path
from typing import Self, TypedDict, Unpack

import msgspec

from tiergate.client.switchboard import Switchboard, switchboard
from tiergate.core.errors import TiergateError
from tiergate.core.events import Feedback, Reply, Request
from tiergate.settings import ENV_PREFIX, SETTINGS_FILE, Settings, load_settings

DEFAULT_TIMEOUT = 60


class Fields(TypedDict, total=False):
    """The fields of a request that a caller may give beside its text."""

    id: str | None
    tenant: str | None
    customer_id: str | None
    conversation_id: str | None
    history: list[dict[str, str]] | None
    context: dict[str, str] | None
    speaker: str | None
    closes: bool | None
    confirmation_id: str | None


class AsyncClient:
    """Use it in `async with`. One client serves any number of tasks at once."""

    def __init__(
        self, settings: Settings | Path | str | None = None, timeout: float = DEFAULT_TIMEOUT
    ) -> None:
        """`settings` may name a file. Without it they are found as a command finds them."""
        if not isinstance(settings, Settings):
            settings = load_settings(Path(settings) if settings else None)
        if not (settings.sandbox or settings.kafka.bootstrap):
            raise TiergateError(
                f"no broker is named; pass the path of your {SETTINGS_FILE}, "
                f"or set {ENV_PREFIX}KAFKA__BOOTSTRAP"
            )
        self._kafka, self._timeout, self._stack = settings.kafka, timeout, AsyncExitStack()
        self._opened: Switchboard | None = None

    async def __aenter__(self) -> Self:
        self._opened = await self._stack.enter_async_context(switchboard(self._kafka))
        return self

    async def __aexit__(self, *_: object) -> None:
        self._opened = None
        await self._stack.aclose()

    async def ask(self, text: str, **fields: Unpack[Fields]) -> Reply:
        """Sends the message and returns its reply. Raises `NoReply` if none comes in time."""
        return await self._switchboard.ask(_request(text, fields), self._timeout)

    async def send(self, text: str, **fields: Unpack[Fields]) -> str:
        """Returns the message's id once the broker has it."""
        return await self._switchboard.send(_request(text, fields), self._timeout)

    async def feedback(
        self,
        id: str,
        *,
        helpful: bool | None = None,
        intent: str | None = None,
        tenant: str | None = None,
    ) -> None:
        """Says whether the reply to that request helped, or what its intent was."""
        if helpful is None and not intent:
            raise TiergateError("feedback needs `helpful` or `intent`")
        fields = {"id": id, "helpful": helpful, "intent": intent, "tenant": tenant}
        await self._switchboard.give_feedback(_checked(fields, Feedback), self._timeout)

    @property
    def _switchboard(self) -> Switchboard:
        if not self._opened:
            raise TiergateError("the client is not open; use it in an `async with` block")
        return self._opened


def _request(text: str, fields: Fields) -> Request:
    if unknown := sorted(fields.keys() - Fields.__optional_keys__):
        raise TiergateError(f"a message has no field {unknown[0]}")
    return _checked({"text": text, **fields}, Request)


def _checked[T](fields: object, event: type[T]) -> T:
    try:
        return msgspec.json.decode(msgspec.json.encode(fields), type=event)
    except (msgspec.ValidationError, UnicodeError, TypeError) as error:
        raise TiergateError(f"not a valid {event.__name__.lower()}: {error}") from None
