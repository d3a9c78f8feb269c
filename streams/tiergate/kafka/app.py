"""A Faust app for one stage, with the defaults that a pipeline needs."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Any

import faust
from faust.types import TP

from tiergate.kafka.batches import Batch
from tiergate.kafka.beat import Pace
from tiergate.kafka.connection import METADATA_SECONDS, tls_context
from tiergate.kafka.tokens import TokenProvider
from tiergate.kafka.transport import FAUST_LOG, BatchConsumer
from tiergate.settings import Kafka

_WORKER = secrets.token_hex(4)
# Lets a call that is about to succeed do so, which spares its receiver a repeat.
RECALL_SECONDS = 1


def _credentials(kafka: Kafka) -> Any:
    context = tls_context(kafka)
    if not kafka.sasl:
        return context and faust.SSLCredentials(context)
    # Unless the context is inside the credentials, Faust sends them in the clear.
    if kafka.sasl.mechanism == "OAUTHBEARER":
        return faust.OAuthCredentials(oauth_cb=TokenProvider(kafka.sasl), ssl_context=context)
    assert kafka.sasl.password
    return faust.SASLCredentials(
        username=kafka.sasl.username,
        password=kafka.sasl.password.get_secret_value(),
        mechanism=kafka.sasl.mechanism,
        ssl_context=context,
    )


class _StageAgent(faust.Agent):
    """Ends the app when it fails. Faust would restart it, and carry on without its records."""

    logger = FAUST_LOG
    app: Any

    async def _execute_actor(self, coro: Awaitable[Any], aref: Any) -> None:
        async def to_the_end() -> None:
            try:
                await coro
            except Exception as error:
                self.app._crash(error)
            if not self.app.should_stop:
                self.app._crash(RuntimeError(f"agent {self.name} returned"))

        await super()._execute_actor(to_the_end(), aref)


class StageApp(faust.App):
    """Each stage is a consumer group of its own, so it scales, lags and rebalances alone.

    It has one agent, on one topic:

        @app.agent(app.topic(name))
        async def stage(stream):
            async for batch in app.batches(stream):
                app.finish_when(batch, ...)
    """

    logger = FAUST_LOG
    consumer: BatchConsumer

    def __init__(
        self,
        stage: str,
        kafka: Kafka,
        pace: Pace,
        scratch: Path,
        room: Callable[[], Awaitable[None]],
    ) -> None:
        """`room`, awaited before each batch, holds the stage back if the broker is behind."""
        self.pace, self._room = pace, room
        self.on_offsets_committed: Callable[[dict[int, int]], object] = lambda _: None
        super().__init__(
            f"{kafka.prefix}.{stage}",
            loop=asyncio.get_running_loop(),
            broker=[f"kafka://{server.strip()}" for server in kafka.servers.split(",")],
            # Partitions are dealt out in the order of these ids. With one id for all of a worker's
            # stages, a customer's messages meet the same worker, and its caches, at each stage.
            broker_client_id=f"tiergate-{_WORKER}",
            broker_credentials=_credentials(kafka),
            broker_commit_interval=1.0,
            broker_heartbeat_interval=1.0,
            broker_session_timeout=kafka.session_seconds,
            # A rebalance waits for requests that are queued, and then for their deadlines.
            broker_rebalance_timeout=90,
            broker_request_timeout=100,
            broker_max_poll_records=None,
            consumer_max_fetch_size=256_000,
            consumer_metadata_max_age_ms=METADATA_SECONDS * 1000,
            # So that the changelogs of one batch go in one round trip.
            producer_linger=0.02,
            store="memory://",
            table_standby_replicas=0,
            datadir=scratch / stage,
            # Or BROKER_URL, and other bare variables, would override these arguments.
            env_prefix="TIERGATE_FAUST_",
            topic_allow_declare=False,
            topic_disable_leader=True,
            web_enabled=False,
            Agent=_StageAgent,
        )
        self._finishing: set[asyncio.Future[Any]] = set()
        self._agent_has_a_batch = False

    async def batches(self, stream: Any) -> AsyncIterator[Batch]:
        """The records of the agent's stream. The agent must pass each batch to `finish_when`."""
        if self._agent_has_a_batch:
            raise RuntimeError("the agent was cancelled in the middle of a batch")
        async for event in stream.noack().events():
            batch = event.headers["batch"]
            # It was on its way here when the flow stopped, and will be fetched again.
            if batch.recalled:
                continue
            self.consumer.start_batch(batch)
            if batch.records:
                self._agent_has_a_batch = True
                await self._room()
                yield batch
                self._agent_has_a_batch = False
            else:
                self.consumer.finish_batch(batch)

    def finish_when(self, batch: Batch, delivered: Awaitable[Any]) -> None:
        """`delivered` runs beside later batches, and must end once the broker has every output of
        this one. Only then can the batch be committed. If it fails, the app ends."""
        finishing = asyncio.ensure_future(delivered)
        self._finishing.add(finishing)
        finishing.add_done_callback(lambda done: self._finished(batch, done))

    def finish_unless_recalled(self, batch: Batch, tasks: list[asyncio.Task[None]]) -> None:
        """As `finish_when`, for work with no deadline. A rebalance or a stop cancels the tasks,
        and the partitions' next owner gets the batch again."""
        everything = asyncio.gather(*tasks)

        def cancel() -> None:
            for task in tasks:
                task.cancel()

        def ended(_: object) -> None:
            batch.on_recall = None
            if batch.recalled and isinstance(everything.exception(), asyncio.CancelledError):
                self.consumer.leave_batch(batch)
            else:
                self._finished(batch, everything)

        everything.add_done_callback(ended)
        batch.on_recall = lambda: self.loop.call_later(RECALL_SECONDS, cancel)
        if batch.recalled:
            cancel()

    def _finished(self, batch: Batch, done: asyncio.Future[Any]) -> None:
        self._finishing.discard(done)
        if done.cancelled():
            if not self.crashed:
                self._crash(RuntimeError("the work on a batch was cancelled"))
        elif error := done.exception():
            self._crash(error)
        else:
            self.consumer.finish_batch(batch)

    async def _on_partitions_revoked(self, revoked: set[TP]) -> None:
        if not self.should_stop:
            await super()._on_partitions_revoked(revoked)
            return
        # A stopping worker, too, keeps its partitions until it has committed what it began.
        self.consumer.stop_flow()
        await self.consumer.wait_empty()

    def _on_rebalance_when_stopped(self) -> None:
        """Faust would close the consumer here, under the last commit."""

    def _new_consumer(self) -> BatchConsumer:
        return BatchConsumer(
            self.transport,
            callback=self.topics.on_message,
            on_partitions_revoked=self._on_partitions_revoked,
            on_partitions_assigned=self._on_partitions_assigned,
            loop=self.loop,
            beacon=self.beacon,
        )

    async def open(self) -> None:
        """Start, and wait until the stage has its partitions and any tables are recovered."""
        (agent,) = self.agents.values()
        (self.source,) = agent.get_topic_names()
        await self.start()
        await self.consumer.opened.wait()

    async def until_crashed(self) -> None:
        await self._crashed.wait()
        raise self.crash_reason or RuntimeError(f"{self.conf.id} stopped")
