"""A worker's CPU beside another release's, in the same run.

    python -m tests.bench.versus CHECKOUT [--chats FOLDER] [--rows sale,faq]

CHECKOUT is that release's source, whose dependencies must be installed too. The two take turns,
each with its own sample pack and a new worker, and the providers are simulated. FOLDER holds the
real chats that tests/bench/chats.py reads.
"""

import shutil
import tempfile
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import typer

from tests.bench.chats import requests_of, turns_of
from tests.bench.load import ALL_AT_ONCE, Load
from tests.bench.sale import SETTINGS, WARM_UP, repeated_faqs
from tests.harness import Pipeline, scratch_broker
from tiergate.sandbox.traffic import SaleMix


def sale(seed, size):
    mix = SaleMix(seed)
    return [mix.request()[0] for _ in range(size)]


def chats(file):
    return requests_of(turns_of(file), file.stem)


class Versus:
    def __init__(self, bootstrap, broker_pid, checkout, scratch):
        self._bootstrap, self._broker_pid = bootstrap, broker_pid
        self._checkout, self._scratch = checkout, scratch

    @contextmanager
    def _worker(self, checkout=None, learned=None):
        """A pipeline, and the function that offers requests to its one worker."""
        with (
            tempfile.TemporaryDirectory() as folder,
            Pipeline(self._bootstrap, Path(folder), **SETTINGS) as pipeline,
        ):
            if checkout:
                source = str(checkout / "streams")
                pipeline.env |= {"PYTHONPATH": source, "ORT_DISABLE_TELEMETRY": "1"}
                shutil.rmtree(pipeline.folder / "pack")
                (pipeline.folder / "tiergate.toml").unlink()
                assert pipeline.command("init", ".").returncode == 0
            if learned:
                shutil.copytree(learned, pipeline.folder / "learned")
            workers, load = [pipeline.start_worker()], Load(pipeline, self._broker_pid)
            load.offer(sale(3, WARM_UP) + repeated_faqs(3), ALL_AT_ONCE, workers)
            yield pipeline, lambda requests, rate: load.offer(requests, rate, workers)

    def learn_from(self, requests):
        """The folder that `learn` leaves, when it has seen these requests and has no teacher."""
        with self._worker() as (pipeline, offer):
            offer(requests, ALL_AT_ONCE)
            done = pipeline.command("learn", "--calls", "0")
            print(done.stdout, flush=True)
            assert done.returncode == 0, done.stderr
            kept = Path(tempfile.mkdtemp(dir=self._scratch), "learned")
            return shutil.copytree(pipeline.folder / "learned", kept)

    def compare(self, loads, states, turns):
        """`loads` are requests and their rate, and `states` are what our worker has learnt."""
        took = defaultdict(list)
        sides = [("theirs", self._checkout, None), *((n, None, s) for n, s in states.items())]
        for side, checkout, learned in sides * turns:
            with self._worker(checkout, learned) as (_, offer):
                for load, (requests, rate) in loads.items():
                    run = offer(requests, rate)
                    print(f"{load}, {side}: {run}", flush=True)
                    took[load, side].append(run.worker_microseconds)
        for load in loads:
            for state in states:
                theirs, ours = took[load, "theirs"], took[load, state]
                ratios = [round(float(a / b), 2) for a, b in zip(theirs, ours, strict=True)]
                print(
                    f"== {load}, {state}: {median(theirs):.0f} µs against our {median(ours):.0f}, "
                    f"or {median(ratios):.2f} times ours (each turn: {ratios})"
                )


def main(
    checkout: Path,
    chats_folder: Path = typer.Option(None, "--chats"),  # noqa: B008
    rows: str = "chats,sale,faq",
    size: int = 30_000,
    turns: int = 3,
    learn: bool = True,
):
    wanted = rows.split(",")
    with scratch_broker() as broker:
        versus = Versus(broker.address, broker.pid, checkout.resolve(), broker.folder)

        def states(traffic):
            return {"first day": None} | ({"learned": versus.learn_from(traffic)} if learn else {})

        if "chats" in wanted and chats_folder:
            timed = {"Real chats": (chats(chats_folder / "labelled.jsonl"), ALL_AT_ONCE)}
            versus.compare(timed, states(chats(chats_folder / "unlabelled.jsonl")), turns)
        if "sale" in wanted:
            timed = {"The sale mix": (sale(1, size), ALL_AT_ONCE)}
            versus.compare(timed, states(sale(2, size // 3)), turns)
        if "faq" in wanted:
            timed = {
                "A repeated FAQ": (repeated_faqs(2 * size), ALL_AT_ONCE),
                "With a conversation id": (repeated_faqs(size, in_conversations=True), ALL_AT_ONCE),
            }
            versus.compare(timed, {"first day": None}, turns)


if __name__ == "__main__":
    typer.run(main)
