"""The batch transport leans on Faust's private parts. These fail if an upgrade moves them."""

import asyncio
from contextlib import asynccontextmanager

import aiokafka.consumer.fetcher
import pytest
from confluent_kafka.admin import NewPartitions

from tests.harness import eventually, until
from tiergate.core.acks import acknowledged
from tiergate.kafka.app import StageApp
from tiergate.kafka.beat import Pace
from tiergate.kafka.outbox import outbox


def test_nothing_in_aiokafka_is_replaced_for_the_whole_process():
    assert aiokafka.consumer.fetcher.ConsumerRecord is aiokafka.ConsumerRecord


@asynccontextmanager
async def stage(pipeline, handle, partitions=2):
    """An app on a new requests topic, whose batches are finished once `handle` returns."""
    pipeline.create_topic("requests", partitions)
    app = StageApp("test", pipeline.kafka, Pace(0, 0), pipeline.folder, lambda: asyncio.sleep(0))

    @app.agent(app.topic(pipeline.topic("requests")))
    async def agent(stream):
        async for batch in app.batches(stream):
            await handle(batch)
            app.finish_when(batch, asyncio.sleep(0))

    await app.open()
    try:
        yield app
    finally:
        await app.stop()


@pytest.mark.parametrize("error", [KeyError, asyncio.CancelledError])
async def test_a_fault_in_an_agent_ends_the_app_with_nothing_committed(pipeline, error):
    async def fail(batch):
        raise error

    async with stage(pipeline, fail) as app:
        pipeline.publish(b"one", partition=0)
        with pytest.raises(KeyError if error is KeyError else RuntimeError):
            await app.until_crashed()
    assert pipeline.committed("test", "requests") < 0


async def test_a_held_up_partition_is_not_committed_past_and_comes_again_in_order(pipeline):
    seen, released = [], asyncio.Future()

    async def handle(batch):
        for record in batch.records:
            if record.value == b"waits" and not released.done():
                # So that the record behind it has already been fetched, in a batch of its own.
                pipeline.publish(b"behind", partition=0)
                await until(lambda: app.consumer._waiting)
                batch.hold_up(record, released)
                break
        seen.extend(record.value for record in batch.records)

    async with stage(pipeline, handle) as app:
        pipeline.publish(b"before", partition=0)
        pipeline.publish(b"waits", partition=0)
        await until(app.consumer.held_up)
        pipeline.publish(b"beside", partition=1)
        await until(lambda: pipeline.committed("test", "requests", 1) == 1)
        assert (pipeline.committed("test", "requests"), await app.consumer.lag()) == (1, 2)
        released.set_result(None)
        await until(lambda: len(seen) >= 4)
    assert seen == [b"before", b"beside", b"waits", b"behind"]
    assert pipeline.committed("test", "requests") == 3


async def test_added_partitions_and_a_topic_made_anew_are_written_and_read(pipeline):
    topic, seen = pipeline.topic("requests"), []

    async def handle(batch):
        seen.extend((record.partition, record.value) for record in batch.records)
        if seen[-1] == (1, b"last"):
            # This batch finishes afterwards, and its offset must not skip the new topic's records.
            await asyncio.to_thread(make_anew)

    async def send_until_read(value, partition):
        async with asyncio.timeout(60):
            while (partition, value) not in seen:
                await acknowledged(box.put(topic, None, value, spread=1))
                await asyncio.sleep(0.2)

    def make_anew():
        pipeline.admin.delete_topics([topic])[topic].result()
        eventually(lambda: app.rebalancing)
        pipeline.create_topic("requests", 2)
        for number in range(100):
            pipeline.publish(b"%d" % number, partition=1)
        pipeline.producer.flush()

    async with stage(pipeline, handle, partitions=1) as app, outbox(pipeline.kafka) as box:
        await send_until_read(b"first", 0)
        pipeline.admin.create_partitions([NewPartitions(topic, 2)])[topic].result()
        await send_until_read(b"added", 1)
        await acknowledged(box.put(topic, None, b"last", spread=1))
        await until(lambda: (1, b"99") in seen)
    assert {(1, b"%d" % number) for number in range(100)} <= set(seen)


async def test_a_batch_on_its_way_to_the_agent_when_the_flow_stops_is_not_begun(pipeline):
    begun, delivered = [], []

    async def handle(batch):
        begun.append(batch.ends)

    async def stop_at_the_second(message):
        if delivered:
            app.consumer.stop_flow()
        await deliver(message)
        delivered.append(message)

    async with stage(pipeline, handle) as app:
        deliver, app.consumer.callback = app.consumer.callback, stop_at_the_second
        pipeline.send("hi", partition=0)
        await until(lambda: begun and delivered)
        pipeline.send("hi", partition=0)
        await until(lambda: len(delivered) == 2)
        # Time for the agent to begin the second batch, if it wrongly would.
        await asyncio.sleep(0.2)
    assert begun == [{0: 1}]
    assert pipeline.committed("test", "requests") == 1
