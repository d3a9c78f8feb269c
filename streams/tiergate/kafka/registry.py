"""A schema registry with Confluent's API: requests' schemas by id, and the id of our reply's.

Callers never wait here. A question is asked in the background, again and again until the registry
answers it, and the caller comes back for the answer.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any
from uuid import UUID

import aiohttp
import msgspec
from cachebox import TTLCache
from msgspec import Struct
from yarl import URL

from tiergate.core.events import UNREADABLE, Reply
from tiergate.kafka.codecs import CONFLUENT, Unreadable, confluent_header, schema_of
from tiergate.kafka.writer_schemas import parse_writer_schema
from tiergate.settings.kafka import Registry

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 5
RETRY_SECONDS = 1
SUBJECT_NOT_FOUND = 40401
SCHEMA_NOT_FOUND = 40403
# Statuses that may be about one question, or about our login or the registry's address.
REFUSALS = (400, 403, 404, 422)
# A refusal is remembered, so that junk which starts with a zero byte cannot flood the registry.
REFUSAL_SECONDS = 5
GUID_BYTES = 16


class Unanswered(Exception):
    """The registry has not answered yet. Read the record again once `asking` is done."""

    def __init__(self, asking: asyncio.Task[None]) -> None:
        self.asking = asking


class _Away(Exception):
    """The registry cannot be reached, fails, or refuses our login."""


class _RegistryBody(Struct):
    id: int | None = None
    schema: str | None = None
    error_code: int | None = None


class RegistryClient:
    """Each method raises Unanswered until the registry answers, and Unreadable if it refused."""

    def __init__(self, settings: Registry, replies: str) -> None:
        self._url, self._replies = URL(str(settings.url)), replies
        self._headers = {"Content-Type": "application/vnd.schemaregistry.v1+json"}
        if settings.username and settings.password:
            password = settings.password.get_secret_value()
            self._headers["Authorization"] = aiohttp.encode_basic_auth(settings.username, password)
        self._known: dict[object, Any] = {}
        self._refused: TTLCache[object, tuple[str, str]] = TTLCache(10_000, REFUSAL_SECONDS)
        self._asking: dict[object, asyncio.Task[None]] = {}

    def writer_schema(self, header: bytes) -> Any:
        return self._answer(header, self._fetch_schema)

    def reply_header(self, topic: str) -> bytes:
        header: bytes = self._answer(topic, self._register_reply)
        return header

    def _answer[T](self, about: T, ask: Callable[[T], Awaitable[Any]]) -> Any:
        if about in self._known:
            return self._known[about]
        if refusal := self._refused.get(about):
            raise Unreadable(*refusal)
        if about not in self._asking:
            self._asking[about] = asyncio.create_task(self._keep_asking(about, ask))
        raise Unanswered(self._asking[about])

    async def _keep_asking[T](self, about: T, ask: Callable[[T], Awaitable[Any]]) -> None:
        while True:
            try:
                self._known[about] = await ask(about)
            except Unreadable as fault:
                self._refused[about] = fault.cause, str(fault)
            except _Away as outage:
                log.warning("requests are waiting for the schema registry: %s", str(outage))
                await asyncio.sleep(RETRY_SECONDS)
                continue
            del self._asking[about]
            return

    async def _fetch_schema(self, header: bytes) -> Any:
        if header.startswith(CONFLUENT):
            kind, id = "ids", str(int.from_bytes(header[1:], signed=True))
        else:
            kind, id = "guids", str(UUID(bytes=header[1:].ljust(GUID_BYTES)))
        status, answer = await self._ask("schemas", kind, id)
        if answer.error_code == SCHEMA_NOT_FOUND:
            raise Unreadable("unknown_schema", f"the registry has no schema {id}")
        if await self._refuses_only(status, "schemas", kind, id):
            raise Unreadable("unknown_schema", f"the registry answers HTTP {status} for {id}")
        if answer.schema is None:
            raise _Away(f"it answered HTTP {status} about schema {id}")
        try:
            return parse_writer_schema(answer.schema)
        except ValueError as error:
            raise Unreadable("unknown_schema", f"schema {id}: {error}") from None

    async def _register_reply(self, topic: str) -> bytes:
        subject = "subjects", f"{topic}-value"
        # Looking first needs no right to write, where an operator has registered it.
        status, answer = await self._ask(*subject, with_reply=True)
        if answer.id is None:
            status, answer = await self._ask(*subject, "versions", with_reply=True)
        if answer.id is not None:
            return confluent_header(answer.id)
        # A missing right to the usual topic's subject is the operator's to mend, and no one
        # request's fault.
        if status in (409, 422) or (
            topic != self._replies
            and await self._refuses_only(status, *subject, "versions", with_reply=True)
        ):
            detail = f"the registry will not take our reply schema under {subject[1]}"
            raise Unreadable("reply_schema_refused", detail)
        raise _Away(f"it answered HTTP {status} about {subject[1]}")

    async def _refuses_only(self, status: int, *path: str, with_reply: bool = False) -> bool:
        """Whether the question that got `status` is refused while the login works. It is asked
        once more, in case the login has only just begun to work."""
        if status not in REFUSALS or not await self._login_works():
            return False
        return (await self._ask(*path, with_reply=with_reply))[0] == status

    async def _login_works(self) -> bool:
        status, answer = await self._ask("subjects", f"{self._replies}-value", with_reply=True)
        if status == 200 or answer.error_code in (SUBJECT_NOT_FOUND, SCHEMA_NOT_FOUND):
            return status in (200, 404)
        return (await self._ask("subjects"))[0] == 200

    async def _ask(self, *path: str, with_reply: bool = False) -> tuple[int, _RegistryBody]:
        """Sends a GET, or with `with_reply` a POST of the reply's schema."""
        data = msgspec.json.encode({"schema": schema_of(Reply).text}) if with_reply else None
        method, url = "POST" if with_reply else "GET", self._url.joinpath(*path)
        try:
            async with (
                asyncio.timeout(TIMEOUT_SECONDS),
                aiohttp.request(method, url, data=data, headers=self._headers) as response,
            ):
                body = await response.read()
        except (aiohttp.ClientError, OSError) as error:
            raise _Away(type(error).__name__) from None
        with suppress(*UNREADABLE):
            return response.status, msgspec.json.decode(body, type=_RegistryBody)
        return response.status, _RegistryBody()
