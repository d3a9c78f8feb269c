"""Publishes requests, and hands each reply to the request that caused it."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

from msgspec import structs

from tiergate.core.acks import Ack, acknowledged
from tiergate.core.arrivals import recent_turns
from tiergate.core.digest import digest
from tiergate.core.errors import TiergateError
from tiergate.core.events import DEFAULT_TENANT, Feedback, Reply, Request
from tiergate.kafka.codecs import Decoder, Unreadable, encode
from tiergate.kafka.outbox import Outbox, outbox
from tiergate.kafka.tail import Record, Tail, tail
from tiergate.kafka.topics import Topics, conversation_key
from tiergate.settings import Kafka
from tiergate.text.masking import mask_secrets

# How often to look for partitions that the replies topic has gained.
FOLLOW_SECONDS = 1

_decode: Decoder[Reply] = Decoder(Reply)

# Is told of every reply in the topic, with its record, before any request is given it.
Observer = Callable[[list[tuple[Record, Reply]]], object]


class NoReply(TiergateError):
    """The broker has the request, and no worker has answered in time. It stays queued."""

    def __init__(self, id: str, seconds: float) -> None:
        super().__init__(
            f"no reply to {id} in {seconds:g} s; is `tiergate run` running? It stays queued"
        )
        self.id = id


class Sending(NamedTuple):
    """A request on its way. Cancel `reply` to stop waiting for it."""

    id: str
    ack: Ack
    reply: asyncio.Future[Reply]


class _Waiter(NamedTuple):
    correlation_id: str
    reply: asyncio.Future[Reply]


class Switchboard:
    def __init__(
        self, box: Outbox, replies: Tail, topics: Topics, observer: Observer, ends: dict[int, int]
    ) -> None:
        """`replies` has been read, or skipped, up to `ends`."""
        self._box, self._topics, self._observer = box, topics, observer
        self._read_to, self._has_read = ends, asyncio.Event()
        self._waiters: dict[tuple[str, str], list[_Waiter]] = {}
        # It ends only if the replies can no longer be read, and then raises the cause.
        self.listening = asyncio.create_task(self._listen(replies))

    def start(self, request: Request) -> Sending:
        """Publishes the request, with a new id if it has none."""
        if self.listening.done():
            raise TiergateError("the client has stopped reading replies; open a new one")
        tenant, id = request.tenant or DEFAULT_TENANT, request.id or secrets.token_hex(12)
        correlation = request.correlation_id or _fingerprint(request)
        history = request.history and recent_turns(request.history)
        whole = structs.replace(request, id=id, correlation_id=correlation, history=history)
        key = conversation_key(tenant, request.conversation_id or request.customer_id or id)
        ack = self._box.put(self._topics.requests, key, encode(whole))
        waiter = _Waiter(correlation, asyncio.get_running_loop().create_future())
        self._waiters.setdefault((tenant, id), []).append(waiter)
        waiter.reply.add_done_callback(lambda _: self._forget((tenant, id), waiter))
        return Sending(id, ack, waiter.reply)

    async def reply_to(self, sending: Sending, seconds: float) -> Reply:
        try:
            async with asyncio.timeout(seconds):
                await acknowledged(sending.ack)
                return await sending.reply
        except TimeoutError:
            raise _overdue(sending, seconds) from None
        finally:
            sending.reply.cancel()

    async def ask(self, request: Request, seconds: float) -> Reply:
        return await self.reply_to(self.start(request), seconds)

    async def ask_all(
        self,
        requests: Sequence[Request],
        seconds: float,
        on_reply: Callable[[], object] = lambda: None,
    ) -> list[Reply]:
        """The replies in the requests' order. Each has `seconds` from the one before it."""
        sendings, replies = [self.start(request) for request in requests], []
        try:
            for sending in sendings:
                replies.append(await self.reply_to(sending, seconds))
                on_reply()
        finally:
            for sending in sendings:
                sending.reply.cancel()
        return replies

    async def send(self, request: Request, seconds: float) -> str:
        """Returns the request's id once the broker has it, and awaits no reply."""
        sending = self.start(request)
        sending.reply.cancel()
        await _taken(sending.ack, seconds)
        return sending.id

    async def give_feedback(self, feedback: Feedback, seconds: float) -> None:
        key = conversation_key(feedback.tenant or DEFAULT_TENANT, feedback.id)
        await _taken(self._box.put(self._topics.feedback, key, encode(feedback)), seconds)

    async def read_up_to(self, ends: dict[int, int]) -> None:
        """Returns once the observer has been told of every reply before those offsets."""
        for partition, end in ends.items():
            while self._read_to.get(partition, 0) < end:
                self._has_read.clear()
                await self._has_read.wait()

    def _hand_out(self, records: list[Record]) -> None:
        self._observer(read := _replies_in(records))
        for _, reply in read:
            for waiter in self._waiters.get((reply.tenant, reply.id), ()):
                if reply.correlation_id == waiter.correlation_id and not waiter.reply.done():
                    waiter.reply.set_result(reply)
        self._read_to.update((record.partition, record.offset + 1) for record in records)
        self._has_read.set()

    def _forget(self, request: tuple[str, str], waiter: _Waiter) -> None:
        self._waiters[request].remove(waiter)
        if not self._waiters[request]:
            del self._waiters[request]

    async def _listen(self, replies: Tail) -> None:
        followed_at = 0.0
        try:
            async for records in replies.live():
                self._hand_out(records)
                if time.monotonic() - followed_at > FOLLOW_SECONDS:
                    followed_at = time.monotonic()
                    await replies.follow_partitions()
        except BaseException as error:
            stopped = TiergateError(f"the client stopped reading replies: {error!r}")
            for waiter in (each for waiters in self._waiters.values() for each in waiters):
                if not waiter.reply.done():
                    waiter.reply.set_exception(stopped)
                    # Marks it as seen, since a request that nobody awaits is no fault.
                    waiter.reply.exception()
            raise


def _fingerprint(request: Request) -> str:
    """The same for a request and its retries, and different for another that reuses the id.

    The text is masked, since a card's number could be found from its hash by trial.
    """
    sender = request.customer_id or None, request.conversation_id or None
    return digest(*sender, request.speaker == "agent", mask_secrets(request.text)).hex()


def _replies_in(records: list[Record]) -> list[tuple[Record, Reply]]:
    read = []
    for record in records:
        with suppress(Unreadable):
            read.append((record, _decode(record.value)))
    return read


def _not_taken(seconds: float) -> TiergateError:
    return TiergateError(f"Kafka did not take the record in {seconds:g} s; is the broker up?")


def _overdue(sending: Sending, seconds: float) -> TiergateError:
    return NoReply(sending.id, seconds) if sending.ack.done() else _not_taken(seconds)


async def _taken(ack: Ack, seconds: float) -> None:
    try:
        async with asyncio.timeout(seconds):
            await acknowledged(ack)
    except TimeoutError:
        raise _not_taken(seconds) from None


@asynccontextmanager
async def switchboard(
    kafka: Kafka, observer: Observer = lambda _: None, since: int | None = None
) -> AsyncIterator[Switchboard]:
    """With `since`, in milliseconds, the observer is first told of the replies from then on."""
    topics = Topics(kafka.prefix)
    async with tail(kafka, topics.replies) as replies, outbox(kafka) as box:
        ends = await replies.ends()
        if since is None:
            await replies.skip_backlog()
        else:
            await replies.skip_to_time(since)
            async for records in replies.backlog():
                observer(_replies_in(records))
        opened = Switchboard(box, replies, topics, observer, ends)
        try:
            yield opened
        finally:
            opened.listening.cancel()
            await asyncio.gather(opened.listening, return_exceptions=True)
