"""A door's side of Kafka: its requests, and what it keeps of all the replies."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from sqlite3 import Connection

from aiokafka.errors import KafkaError

from tiergate.client.switchboard import Switchboard, switchboard
from tiergate.core.events import Reply, Request
from tiergate.door.chats import HOUR_MS, CallIndex
from tiergate.door.history import History, open_scratch_database
from tiergate.door.refusals import Refused
from tiergate.kafka.clock import get_broker_clock
from tiergate.kafka.erasures import ErasureLog, open_erasure_log
from tiergate.kafka.outbox import outbox
from tiergate.kafka.tail import Record, Tail, tail
from tiergate.kafka.topics import Topics
from tiergate.settings import Settings
from tiergate.state.erasures import Erasures

CATCH_UP_SECONDS = 2
EXPIRY_SECONDS = 5


class Backend:
    # `connected_backend` sets both. A second consumer asks for the ends of the replies topic,
    # since on the reader's connection the question would wait behind a fetch.
    switchboard: Switchboard
    gauge: Tail

    def __init__(
        self,
        settings: Settings,
        database: Connection,
        erasure_log: ErasureLog,
        deployment_key: bytes,
    ) -> None:
        """`deployment_key` is a secret that all servers share. Derive a subkey for each use."""
        self.limits, self._database = settings.serve, database
        self._clock = get_broker_clock(settings.kafka.servers)
        self._erasure_log, self._erasures = erasure_log, Erasures()
        self.history = History(database)
        self.calls = CallIndex(database, self.history, deployment_key)

    def get_broker_time_ms(self) -> int:
        return self._clock.get_time_ms()

    @property
    def kept_since(self) -> int:
        return max(0, int(self.get_broker_time_ms() - self.limits.history_hours * HOUR_MS))

    def note(self, replies: list[tuple[Record, Reply]]) -> None:
        self._database.execute("BEGIN")
        for record, reply in replies:
            ids = reply.tenant, None, reply.conversation_id
            if not self._erasures.covers_request(*ids, record.timestamp):
                self.history.note(record, reply)
            self.calls.record_reply(record, reply)
        self._database.execute("COMMIT")

    def erase(self, times: dict[bytes, int]) -> None:
        if times:
            self._erasures.apply(times)
            self.history.erase(times)

    async def ask(self, request: Request) -> Reply:
        reply = await self.switchboard.ask(request, self.limits.reply_seconds)
        if reply.cause == "erased":
            raise Refused(410, "erased", "the customer was erased before the answer", reply.id)
        if reply.source == "error":
            cause = f"a worker refused the request ({reply.cause}); see its dead letter"
            raise Refused(502, str(reply.cause), cause, reply.id)
        return reply

    async def catch_up(self) -> bool:
        """Waits until this door has read every reply so far. False if it cannot do so soon."""
        with suppress(TimeoutError, KafkaError):
            async with asyncio.timeout(CATCH_UP_SECONDS):
                await self.switchboard.read_up_to(await self.gauge.ends())
                return True
        return False

    async def keep_up(self) -> None:
        """Drops old and erased replies. Raises if the replies can no longer be read."""
        expired_at = -math.inf
        while not self.switchboard.listening.done():
            if time.monotonic() - expired_at > EXPIRY_SECONDS:
                expired_at = time.monotonic()
                self.history.expire(self.kept_since)
                self.calls.expire(self.kept_since)
                await self.gauge.follow_partitions()
            self.erase(await self._erasure_log.poll(1))
        self.switchboard.listening.result()


@asynccontextmanager
async def connected_backend(settings: Settings) -> AsyncIterator[Backend]:
    """Yields once the replies of the last `serve.history_hours` have been read."""
    kafka, topics = settings.kafka, Topics(settings.kafka.prefix)
    async with AsyncExitStack() as stack:
        gauge = await stack.enter_async_context(tail(kafka, topics.replies))
        erasure_log = await stack.enter_async_context(open_erasure_log(kafka))
        erasure_times = await erasure_log.read_backlog()
        async with outbox(kafka) as producer:
            await producer.synchronise_clock()
        database = stack.enter_context(closing(open_scratch_database()))
        deployment_key = await erasure_log.ensure_deployment_key()
        backend = Backend(settings, database, erasure_log, deployment_key)
        backend.gauge = gauge
        backend.erase(erasure_times)
        opening = switchboard(kafka, backend.note, since=backend.kept_since)
        backend.switchboard = await stack.enter_async_context(opening)
        yield backend
