"""The ledger and its snapshots on the real broker."""

import asyncio
import secrets
import time
from contextlib import AsyncExitStack
from copy import deepcopy

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic
from msgspec import msgpack

from tests.budget.ledgers import limits
from tests.harness import eventually
from tiergate.budget.bill import Bill
from tiergate.budget.entries import UNREACHABLE, Claim, Credit, Span
from tiergate.budget.ports import Patience
from tiergate.core.acks import acknowledged
from tiergate.core.errors import TiergateError
from tiergate.kafka import ledger as ledger_module
from tiergate.kafka import snapshots
from tiergate.kafka.ledger import KafkaLedger, caught_up
from tiergate.kafka.outbox import outbox
from tiergate.kafka.patience import heard_back
from tiergate.kafka.topics import Topics
from tiergate.settings import Kafka

AMPLE = Patience(60, 60)


class Ledgers:
    def __init__(self, bootstrap, stack):
        self.kafka = Kafka(bootstrap=bootstrap, prefix=f"t{secrets.token_hex(4)}")
        self.topics, self._stack = Topics(self.kafka.prefix), stack
        self.admin = AdminClient({"bootstrap.servers": bootstrap, "log_level": 0})

    async def create(self, **overrides):
        wanted = (self.topics.ledger, self.topics.snapshots)
        topics = [topic for topic in self.topics.all if topic.name in wanted]
        made = [
            NewTopic(each.name, 1, config={k: v[0] for k, v in each.needs.items()} | overrides)
            for each in topics
        ]
        for future in self.admin.create_topics(made).values():
            future.result()
        eventually(lambda: self.admin.list_topics(timeout=30).topics.keys() >= set(wanted))
        self.box = await self._stack.enter_async_context(outbox(self.kafka))

    async def worker(self, limits):
        ledger = KafkaLedger(self.box, self.topics)
        ledger.reader = await self._stack.enter_async_context(caught_up(self.kafka))
        await ledger.propose(limits, ledger.reader)
        self._stack.callback(asyncio.create_task(ledger.follow(ledger.reader)).cancel)
        return ledger

    async def books(self):
        await self.box.drain()
        async with caught_up(self.kafka) as reader:
            return reader.state.books

    def expire_before(self, offset):
        for future in self.admin.delete_records(
            [TopicPartition(self.topics.ledger, 0, offset)]
        ).values():
            future.result()


@pytest.fixture
async def ledgers(bootstrap):
    async with AsyncExitStack() as stack:
        yield Ledgers(bootstrap, stack)


def claim(id=None):
    id, now = id or secrets.token_hex(4), int(time.time() * 1000)
    return Claim("shop", id, secrets.token_hex(4), 1, "low_confidence", now, 100)


async def granted(*claims_by_worker):
    claims = (ledger.claim(each, AMPLE) for ledger, claims in claims_by_worker for each in claims)
    return sum(verdict.grant is not None for verdict in await asyncio.gather(*claims))


async def test_three_workers_and_a_restart_share_one_ceiling_and_one_revision(ledgers, caplog):
    await ledgers.create()
    ceiling = limits(revision=2, money_per_month=1000)
    workers = await asyncio.gather(*(ledgers.worker(ceiling) for _ in range(3)))
    assert await granted(*((each, [claim("same")]) for each in workers)) == 1
    assert await granted(*((each, [claim() for _ in range(20)]) for each in workers)) == 9
    stale = await ledgers.worker(limits(revision=1))
    assert await granted((stale, [claim()])) == 0 and "overrides" in caplog.text
    with pytest.raises(TiergateError, match=r"set budget\.revision = 3"):
        await ledgers.worker(limits(revision=2))

    raised = limits(revision=2, money_per_month=1500, bill_per_month=2000)
    await asyncio.gather(*(each.amend(ceiling, raised, AMPLE) for each in workers[:2]))
    assert await granted((workers[2], [claim() for _ in range(20)])) == 5
    with pytest.raises(TiergateError, match=r"set budget\.revision = 3"):
        await workers[2].amend(ceiling, limits(revision=2), AMPLE)
    bills = [Bill(each, time.time, 60) for each in workers]
    calls = [bill.reserve("shop", False, "small", 100) for bill in bills for _ in range(9)]
    assert sum(map(callable, await asyncio.gather(*calls))) <= 5
    assert 1500 < (await ledgers.books()).bill_this_month <= 2000

    with pytest.raises(TiergateError, match="did not answer"):
        await workers[0].amend(raised, limits(revision=2), Patience(0, 0))
    await workers[0].amend(raised, raised, AMPLE)
    assert workers[0].books.limits == raised


async def test_snapshots_outlast_retention_and_a_gap_is_refused(ledgers, monkeypatch):
    monkeypatch.setattr(ledger_module, "SNAPSHOT_EVERY", 30)
    monkeypatch.setattr(snapshots, "PART_BYTES", 100)
    await ledgers.create()
    worker, box, topics = await ledgers.worker(limits()), ledgers.box, ledgers.topics
    lagging = deepcopy(worker.reader.state)
    await granted((worker, [claim() for _ in range(30)]))
    taken_at = worker.reader.state.offset
    await granted((worker, [claim()]))
    # After it come a lagging worker's snapshot, and the start of one whose writer died.
    snapshots.save_snapshot(box, topics, lagging)
    box.put(topics.snapshots, None, msgpack.encode(snapshots.Part(1, "torn", 0, 2, b"...")))
    assert await ledgers.books() == worker.reader.state.books

    ledgers.expire_before(taken_at)
    assert await ledgers.books() == worker.reader.state.books
    assert worker.reader.state.books.spent_this_month == 3100
    ledgers.expire_before(taken_at + 1)
    with pytest.raises(TiergateError, match="its spend is unknown"):
        await ledgers.books()


async def test_more_credit_than_fits_a_record_is_split(ledgers):
    await ledgers.create()
    worker, now = await ledgers.worker(limits()), int(time.time() * 1000)
    for start in range(0, 50_000, 1000):
        worker.append(
            Credit("routed", [Span(0, n, n, 1, now, now) for n in range(start, start + 1000)])
        )
    await acknowledged(*worker.flush())
    assert (await ledgers.books()).requests == {"routed": 50_000}


async def test_a_claim_that_is_refused_or_not_read_back_gets_no_grant(ledgers):
    await ledgers.create(**{"max.message.bytes": "300"})
    worker = await ledgers.worker(limits())
    # With this much patience, only the broker's refusal can end it.
    assert await worker.claim(claim("x" * 400), Patience(1e6, 1e6)) == UNREACHABLE
    assert (
        await KafkaLedger(ledgers.box, ledgers.topics).claim(claim(), Patience(0.1, 1e6))
        == UNREACHABLE
    )


@pytest.mark.parametrize(("at_most", "heard"), [(1e6, True), (0.01, False)])
async def test_a_busy_workers_own_delay_is_not_the_brokers_silence(at_most, heard):
    async def a_round_trip_of_long_turns():
        for _ in range(6):
            time.sleep(0.06)  # noqa: ASYNC251
            await asyncio.sleep(0)

    answer = asyncio.ensure_future(a_round_trip_of_long_turns())
    assert await heard_back(answer, Patience(0.2, at_most)) == heard
    await answer
