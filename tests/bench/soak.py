"""Memory under overload, and over a million messages, customers and tenants: `make soak`."""

from urllib.request import urlopen

import msgspec
import numpy as np
import psutil
import typer

from tests.bench.load import ALL_AT_ONCE, Load
from tests.harness import Pipeline, scratch_broker
from tests.provider import Behaviour
from tiergate.sandbox.broker import free_port
from tiergate.sandbox.traffic import SaleMix

STEP = 50_000


class Watched:
    def __init__(self, pipeline, broker, **settings):
        self.port = free_port()
        self.worker = pipeline.start_worker(metrics__port=self.port, **settings)
        self.load = Load(pipeline, broker.pid)

    def __str__(self):
        megabytes = psutil.Process(self.worker.popen.pid).memory_info().rss / 1e6
        with urlopen(f"http://127.0.0.1:{self.port}/metrics") as page:
            return f"{megabytes:.0f} MB, {sum(not line.startswith(b'#') for line in page)} series"


def overload(pipeline, broker):
    # 20 calls of half a second are 40 a second. The mix at 1,000 a second asks for over 400.
    pipeline.behave(Behaviour(seconds=0.5), Behaviour(seconds=0.5))
    watched, mix = Watched(pipeline, broker, models__small__max_in_flight=20), SaleMix()
    for seconds in (5, 60, 60):
        requests = [mix.request()[0] for _ in range(1000 * seconds)]
        run = watched.load.offer(requests, 1000, [watched.worker])
        early = [r.tier == "faq" or "cache" in r.source for r in run.replies.values()]
        p50, p99 = np.percentile(run.milliseconds[early], [50, 99])
        print(
            f"{seconds} s of overload: {watched}; FAQ and caches p50 {p50:.0f} ms, p99 {p99:.0f} ms"
        )
        print(f"      {run}", flush=True)


def distinct(pipeline, broker, messages):
    watched, mix = Watched(pipeline, broker), SaleMix()
    for done in range(STEP, messages + 1, STEP):
        made = (mix.request()[0] for _ in range(STEP))
        requests = [msgspec.structs.replace(r, tenant=r.id, text=f"{r.text} #{r.id}") for r in made]
        run = watched.load.offer(requests, ALL_AT_ONCE, [watched.worker])
        print(f"{done:,} distinct: {watched}, {run.lost} lost, {run.paths()}", flush=True)


def main(messages: int = 1_000_000, with_overload: bool = True):
    with scratch_broker() as broker:
        if with_overload:
            with Pipeline(broker.address, broker.folder / "overload") as pipeline:
                overload(pipeline, broker)
        with Pipeline(broker.address, broker.folder / "distinct") as pipeline:
            distinct(pipeline, broker, messages)


if __name__ == "__main__":
    typer.run(main)
