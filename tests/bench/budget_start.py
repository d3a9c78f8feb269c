"""The books' size, and a worker's time to read them, after ten million requests.

    python -m tests.bench.budget_start

The requests are folded on virtual time, at 5,000 a second with both lanes spent in full. Three
workers' snapshots, and the longest tail that can follow one, then go to a real broker.
"""

import argparse
import asyncio
import resource
import time
from itertools import chain
from types import SimpleNamespace

from msgspec import msgpack

from tests.harness import scratch_broker
from tiergate.budget.books import Books
from tiergate.budget.entries import LIVE_LANES, Claim, Credit, Settlement, Span, limits_of
from tiergate.budget.fold import fold
from tiergate.kafka.ledger import RECORD_WEIGHT, SNAPSHOT_EVERY, Page, caught_up
from tiergate.kafka.outbox import outbox
from tiergate.kafka.snapshots import FORMAT, Snapshot, save_snapshot
from tiergate.kafka.topics import Topics, ensure_topics
from tiergate.settings import Budget, Kafka

PER_SECOND = 5_000
# As many requests as earn one escalation and two routed calls.
STEP = 20
STEP_MILLISECONDS = 1000 * STEP // PER_SECOND


def entries(step, at):
    first = step // 4 * STEP
    span = Span(step % 4, first, first + STEP - 1, STEP, at, at)
    yield from (Credit(lane, [span]) for lane in LIVE_LANES)
    for grant, reason in enumerate(("low_confidence", "large_intent", "large_intent"), 3 * step):
        yield Claim("shop", f"request-{grant}", f"0123456789ab-{grant:x}", 1, reason, at, 9000)
        yield Settlement(grant, 1200, False)


def fold_many(steps):
    books, start = Books(), int(time.time() * 1000) - steps * STEP_MILLISECONDS
    fold(books, limits_of(Budget()), start)
    for step in range(steps):
        at = start + step * STEP_MILLISECONDS
        for entry in entries(step, at):
            fold(books, entry, at)
        if (step + 1) % (steps // 5) == 0:
            size, peak = len(msgpack.encode(books)), resource.getrusage(resource.RUSAGE_SELF)
            print(
                f"{(step + 1) * STEP:>11,} requests: snapshot {size / 1e6:.1f} MB, "
                f"process peak {peak.ru_maxrss / 1000:.0f} MB",
                flush=True,
            )
    return books


async def time_start_up(books, steps):
    topics, writers = Topics(Kafka().prefix), [[], [], []]
    for parts in writers:
        recorder = SimpleNamespace(put=lambda *record, parts=parts: parts.append(record))
        save_snapshot(recorder, topics, Snapshot(0, 0, books))
    with scratch_broker() as broker:
        kafka = Kafka(bootstrap=broker.address)
        await ensure_topics(kafka)
        async with outbox(kafka) as box:
            # Interleaved, and after earlier rounds, as running workers leave them.
            for record in list(chain.from_iterable(zip(*writers, strict=True))) * 3:
                box.put(*record)
            weight, step = 0, steps
            while weight < SNAPSHOT_EVERY:
                page = list(entries(step, int(time.time() * 1000)))
                box.put(topics.ledger, None, msgpack.encode(Page(FORMAT, "writer", page)))
                weight, step = weight + RECORD_WEIGHT + len(page), step + 1
        began, cpu = time.monotonic(), time.process_time()
        async with caught_up(kafka) as reader:
            seconds, cpu = time.monotonic() - began, time.process_time() - cpu
            assert reader.state.books.requests["routed"] == step * STEP
        print(f"start-up: {seconds:.2f} s, {cpu:.2f} s of CPU")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=10_000_000)
    steps = parser.parse_args().requests // STEP
    asyncio.run(time_start_up(fold_many(steps), steps))
