"""Every command and the notebook API, on a usual input and on one ten times as large: `make wide`.

The inputs are made up, and the providers are simulated and answer at once.
"""

import asyncio
import json
import random
import shutil
import subprocess
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from itertools import count

import psutil
import typer
from msgspec.structs import replace

from tests.bench import catalogue, versus, wide_door
from tests.bench.audit_log import write_audit_log
from tests.bench.load import ALL_AT_ONCE, Load
from tests.harness import TIERGATE, Pipeline, scratch_broker, variables
from tests.provider import Behaviour
from tiergate.analytics.frames import read_audit, read_windows
from tiergate.analytics.tuning import close_calls, hits_by_threshold, under_limits
from tiergate.budget.entries import limits_of
from tiergate.core.events import Request, Turn
from tiergate.sandbox.broker import free_port
from tiergate.text.language import language_of

ROWS = (
    "start,lengths,histories,intents,tenants,packs,files,pages,traffic,door,tickets,tests,gate,log"
)
MESSAGES = 5000
EXAMPLES_AN_INTENT = 30
seeds = count(1)


def sale(size):
    return versus.sale(next(seeds), size)


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


class Wide:
    """One row, on a deployment of its own. `scale` is 1 or 10."""

    def __init__(self, pipeline, broker_pid, scale, audit_options):
        self.pipeline, self.folder, self.scale = pipeline, pipeline.folder, scale
        self.broker_pid, self.audit_options = broker_pid, audit_options
        self.figures = {}

    def note(self, name, size, amount, unit="s", more=""):
        self.figures[name] = size, amount, unit, more

    def command(self, line, size="", *arguments, **settings):
        began, env = time.perf_counter(), self.pipeline.env | variables(**settings)
        most = 0
        with tempfile.TemporaryFile("w+") as output:
            whole = [*TIERGATE, *line.split(), *map(str, arguments)]
            process = subprocess.Popen(
                whole, cwd=self.folder, env=env, stdout=output, stderr=output
            )
            while process.poll() is None:
                with suppress(psutil.NoSuchProcess):
                    most = max(most, psutil.Process(process.pid).memory_info().rss)
                time.sleep(0.01)
            output.seek(0)
            assert process.returncode == 0, output.read()
        self.note(line, size, time.perf_counter() - began, more=f"{most >> 20} MB")

    def function(self, name, size, call):
        began = time.perf_counter()
        result = call()
        self.note(name, size, time.perf_counter() - began)
        return result

    def worker(self, what, size, requests, **settings):
        began = time.perf_counter()
        worker = self.pipeline.start_worker(**settings)
        ready = time.perf_counter() - began
        run = Load(self.pipeline, self.broker_pid).offer(requests, ALL_AT_ONCE, [worker])
        assert not run.lost
        megabytes = psutil.Process(worker.popen.pid).memory_info().rss >> 20
        self.note(f"run, {what}: ready", size, ready, more=f"{megabytes} MB")
        self.note(f"run, {what}: a request", size, run.worker_microseconds, "µs", run.paths())
        return worker

    def start(self):
        # So that no later row pays for the first download and fit.
        self.pipeline.command("train")
        self.command("--help")
        self.command("init", "", self.folder / "new")
        self.function(
            "broker",
            "",
            lambda: (
                self.pipeline.spawn("broker", "--port", str(free_port()))
                .wait_for("Kafka is ready")
                .stop()
            ),
        )

    def lengths(self):
        """The question comes after other customers' sentences, so that each text is new."""
        requests, chance, spoken = sale(MESSAGES // 5), random.Random(0), defaultdict(list)
        for text, language, _ in catalogue.messages(500, 10, seed=1):
            spoken[language].append(text)
        for request in requests:
            before = chance.sample(spoken[language_of(request.text)], self.scale - 1)
            request.text = ". ".join([*before, request.text])
        length = sum(len(request.text) for request in requests) // len(requests)
        self.worker("characters", length, requests)

    def histories(self):
        turns = 4 * self.scale
        said = [request.text for request in sale(MESSAGES + turns)]
        requests = sale(MESSAGES)
        for number, request in enumerate(requests):
            earlier = enumerate(said[number : number + turns])
            request.history = [Turn("assistant" if n % 2 else "user", text) for n, text in earlier]
        self.worker("turns", turns, requests)

    def intents(self):
        intents, pack = 50 * self.scale, self.folder / "pack"
        for file in sorted((pack / "intents").iterdir()):
            if 'tier = "human"' not in file.read_text():
                file.unlink()
        catalogue.add_to_pack(pack, intents, EXAMPLES_AN_INTENT)
        # A cost that no earlier run had, or the classifier would come from the cache folder.
        fresh = {"routing__misroute_cost": 2 + random.random() / 1000}
        self.command("train", intents, **fresh)
        asked = list(catalogue.messages(intents, MESSAGES // intents, seed=1))
        requests = [Request(text, id=str(n)) for n, (text, *_) in enumerate(asked)]
        self.worker("intents", intents, requests, **fresh)

    def tenants(self):
        self._serve_tenants(
            "tenants on one pack", {f"t{n}": "pack" for n in range(100 * self.scale)}
        )

    def packs(self):
        """Each shop has its own copy of one template, with its own price for free delivery."""
        packs = {f"t{n}": f"packs/{n}" for n in range(100 * self.scale)}
        for price, place in enumerate(packs.values()):
            for file in shutil.copytree(self.folder / "pack", self.folder / place).rglob("*.toml"):
                file.write_text(file.read_text().replace("¥99", f"¥{price}"))
        self._serve_tenants("tenants with a pack each", packs)

    def _serve_tenants(self, what, packs):
        with (self.folder / "tiergate.toml").open("a") as settings:
            settings.writelines(f'[tenants.{name}]\npack = "{at}"\n' for name, at in packs.items())
        requests = [replace(r, tenant=f"t{n % len(packs)}") for n, r in enumerate(sale(MESSAGES))]
        self.worker(what, len(packs), requests)

    def files(self):
        rows = 1000 * self.scale
        asked = list(catalogue.messages(50, rows // 50, seed=1))
        labelled = [{"text": text, "intent": intent} for text, _, intent in asked]
        test = write_rows(self.folder / "test.jsonl", labelled)
        examples = catalogue.messages(50, EXAMPLES_AN_INTENT, seed=0)
        train = write_rows(
            self.folder / "train.jsonl", ({"text": t, "intent": i} for t, _, i in examples)
        )
        self.pipeline.command("train", str(train))
        self.command("eval routing", rows, "--train", train, "--test", test)
        self.command("train --unlabelled", rows, test, train)
        distinct = ({"text": text} for text, *_ in catalogue.messages(500, rows // 500, seed=2))
        self.command("discover", rows, write_rows(self.folder / "texts.jsonl", distinct))
        # Two apart is the same language, and mostly the same intent.
        near = zip(asked[: rows // 2], asked[2:], strict=False)
        pairs = ({"a": a[0], "b": b[0], "same": a[2] == b[2]} for a, b in near)
        self.command(
            "eval cache", rows // 2, "--pairs", write_rows(self.folder / "pairs.jsonl", pairs)
        )

    def pages(self):
        """Indexing, a search for each new message, and an edit under a running worker."""
        size, folder = 100 * self.scale, self.folder / "pack/knowledge"
        lines = [text for text, *_ in catalogue.messages(500, size // 10, seed=3)]
        for number in range(size):
            sections = (
                f"## {lines[n]}\n\n{lines[n + 1]}\n"
                for n in range(50 * number, 50 * number + 50, 5)
            )
            (folder / f"{number}.md").write_text("\n".join(sections))
        asked = [{"text": lines[50 * n], "documents": [f"{n}.md"]} for n in range(size)]
        questions = write_rows(self.folder / "questions.jsonl", asked)
        self.command("eval knowledge", size, "--documents", folder, "--questions", questions)
        worker = self.worker("pages", size, sale(MESSAGES))
        began = time.perf_counter()
        (folder / "0.md").write_text("# Parrots\n\nWe sell no parrots.")
        worker.wait_for("now has policy")
        self.note("run, pages: an edit", size, time.perf_counter() - began)

    def traffic(self):
        size = MESSAGES * self.scale
        self.pipeline.start_worker()
        # A fifth are about goods that the pack has never heard of, so that there is work to learn.
        strange = [text for text, *_ in catalogue.messages(50, size // 250, seed=4)]
        rows = [{"text": each.text, "customer_id": each.customer_id} for each in sale(size)]
        for row, text in zip(rows[::5], strange, strict=False):
            row["text"] = text
        self.command("send", size, write_rows(self.folder / "chat.jsonl", rows))
        self.command("ask", size, "where is my order", "--customer", "c1")
        for line in ("budget", "invalidate", "release one", "discover --hours 1"):
            self.command(line, size)
        for line in ("report --review review.csv", "forget --customer c1", "learn"):
            self.command(line, size)
        self.function("read_windows", size, lambda: asyncio.run(read_windows(self.pipeline.kafka)))

    def door(self):
        wide_door.time_the_door(self)

    def tickets(self):
        wide_door.time_tickets(self)

    def tests(self):
        folder = self.folder / "pack/tests"
        for file in sorted(folder.iterdir()):
            for number in range(1, self.scale):
                shutil.copy(file, folder / f"{number}-{file.name}")
        size = sum(file.read_text().count("[[conversation]]") for file in folder.iterdir())
        self.command("test", size)

    def gate(self):
        samples, requests = 100 * self.scale, 20_000 * self.scale
        ample = {"budget__offline__daily": 10**5, "ladder__replay_share": 1}
        ample |= {"budget__escalation__rate": 0, "budget__escalation__burst": 1}
        worker = self.pipeline.start_worker(**ample)
        self.pipeline.behave(small=Behaviour(unsure=1))
        Load(self.pipeline, self.broker_pid).offer(sale(10 * samples), ALL_AT_ONCE, [worker])
        self.pipeline.behave()
        self.command("shadow", samples, "--samples", samples, **ample)
        self.command("replay", samples, "--limit", samples, **ample)
        self.command("simulate", requests, "--requests", requests)

    def log(self):
        size = 100_000 * self.scale
        settings = asyncio.run(write_audit_log(self.pipeline.bootstrap, size, *self.audit_options))
        where = {"kafka__prefix": settings.kafka.prefix}
        self.command("explain", size, f"request-{size // 2}", **where)
        self.command("explain --scan", size, f"request-{size // 2}", **where)
        self.command("report", size, **where)
        self.command("report --since 2027-01-01T00:10 --until 2027-01-01T00:20", size, **where)
        self.command("report --html r.html --csv r.csv --premium-calls calls.csv", size, **where)
        audit = self.function("read_audit", size, lambda: asyncio.run(read_audit(settings.kafka)))
        assert audit.requests.height == size
        thresholds = [percent / 100 for percent in range(70, 100)]
        self.function("under_limits", size, lambda: under_limits(audit, limits_of(settings.budget)))
        self.function(
            "hits_by_threshold", size, lambda: hits_by_threshold(audit.requests, thresholds)
        )
        self.function("close_calls", size, lambda: close_calls(audit.requests))


def main(rows: str = ROWS, audit_batch: int = 100, audit_encoding: str = "json"):
    with scratch_broker() as broker:
        for row in rows.split(","):
            figures = []
            for scale in (1, 10):
                with Pipeline(broker.address, broker.folder / f"{row}-{scale}") as pipeline:
                    wide = Wide(pipeline, broker.pid, scale, (audit_batch, audit_encoding))
                    getattr(wide, row)()
                    figures.append(wide.figures)
            for name in figures[0]:
                usual, large = (each[name] for each in figures)
                print(f"{name}: {large[1] / usual[1]:.1f} times")
                for size, amount, unit, more in (usual, large):
                    print(f"  {size:>9} {amount:10.2f} {unit:<2}  {more}", flush=True)


if __name__ == "__main__":
    typer.run(main)
