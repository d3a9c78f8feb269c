"""A worker's memory and disk over a million conversations, and the time to take them over.

python -m tests.bench.conversations
"""

import time

import psutil
import typer

from tests.bench.load import ALL_AT_ONCE, Load
from tests.harness import Pipeline, scratch_broker
from tiergate.core.events import Request

STEP = 50_000
# Each tenth conversation has these further turns, and each hundredth ends with a person.
LATER_TURNS = ("thanks", "hello", "thank you")
FIRST_QUESTION = "can shoes that I wore once be returned?"
FOLLOW_UP = "and if the box is gone, and I lost the receipt as well?"


def turns_of(number):
    yield "hi"
    yield from LATER_TURNS if number % 10 == 0 else ()
    yield from ["talk to a person"] if number % 100 == 0 else ()


def requests_of(numbers):
    """Every conversation's first turn, then every second turn, and so on."""
    turns = sorted((turn, n, text) for n in numbers for turn, text in enumerate(turns_of(n)))
    return [
        Request(text, id=f"{n}-{turn}", customer_id=f"u{n}", conversation_id=f"chat-{n}")
        for turn, n, text in turns
    ]


def megabytes(folder, pattern):
    """Blocks in use: Kafka's index files are sparse."""
    files = (each for found in folder.glob(pattern) for each in found.iterdir())
    try:
        return sum(each.stat().st_blocks * 512 for each in files) / 1e6
    except FileNotFoundError:
        return megabytes(folder, pattern)


def use_of(worker, pipeline, folder):
    resident = psutil.Process(worker.popen.pid).memory_info().rss / 1e6
    copy = megabytes(folder, "tiergate-conversations-*")
    topic = megabytes(folder / "broker", f"**/{pipeline.topic('conversations')}-*")
    return f"{resident:.0f} MB resident, {copy:.0f} MB on the worker's disk, topic {topic:.0f} MB"


def main(conversations: int = 1_000_000):
    with (
        scratch_broker() as broker,
        Pipeline(broker.address, broker.folder / "shop") as pipeline,
    ):
        pipeline.env["TMPDIR"] = str(broker.folder)
        worker, load = pipeline.start_worker(), Load(pipeline, broker.pid)
        # Several, so that every partition has one.
        oldest = [f"oldest-{n}" for n in range(16)]

        def ask_the_oldest(text, worker):
            asked = [
                Request(text, id=f"{each}-{len(text)}", customer_id=each, conversation_id=each)
                for each in oldest
            ]
            return load.offer(asked, ALL_AT_ONCE, [worker])

        ask_the_oldest(FIRST_QUESTION, worker)
        print(f"at the start: {use_of(worker, pipeline, broker.folder)}", flush=True)
        for done in range(STEP, conversations + 1, STEP):
            run = load.offer(requests_of(range(done - STEP, done)), ALL_AT_ONCE, [worker])
            print(
                f"{done:,} conversations: {use_of(worker, pipeline, broker.folder)}; "
                f"{run.worker_microseconds:.0f} µs a message, {run.lost} lost",
                flush=True,
            )
        assert worker.stop() == 0
        began = time.monotonic()
        fresh = pipeline.start_worker()
        ready = time.monotonic() - began
        first = ask_the_oldest("hello", fresh)
        run = ask_the_oldest(FOLLOW_UP, fresh)
        prompts = map(str, [*pipeline.small.received, *pipeline.large.received])
        remembered = sum(FIRST_QUESTION in each and FOLLOW_UP in each for each in prompts)
        print(
            f"a fresh worker was ready after {ready:.1f} s, and had answered the oldest "
            f"conversations {first.seconds:.1f} s later: {use_of(fresh, pipeline, broker.folder)}\n"
            f"{remembered} of {len(oldest)} follow-ups were shown their first question; "
            f"{run.paths()}"
        )
        assert remembered == len(oldest)


if __name__ == "__main__":
    typer.run(main)
