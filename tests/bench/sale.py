"""The sale and real chats, on real workers and the real broker, beside the peers: `make bench`.

The providers and the shop are simulated, and answer at once unless a row says otherwise.
"""

import json
import os
import subprocess
import time
from collections import Counter
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import msgspec
import numpy as np
import psutil
import typer
from threadpoolctl import threadpool_limits

from tests.bench.chats import misfits, requests_of, turns_of
from tests.bench.load import ALL_AT_ONCE, Load
from tests.harness import Pipeline, scratch_broker
from tests.provider import Behaviour
from tiergate.core.events import Request
from tiergate.policy.catalogue import load_catalogue
from tiergate.routing.configured import configured_classifier, configured_encoder
from tiergate.routing.predictions import gist
from tiergate.sandbox.starter import HERE
from tiergate.sandbox.traffic import SaleMix
from tiergate.settings import load_settings
from tiergate.settings.toml_files import read_toml
from tiergate.text.normalise import normalise

ROWS = "faq,call,sale,chats,learn,sale,chats,peers,routing,step,two"
RIGHT_TIER = {"faq": "faq", "policy": "small", "order": "small", "large": "large", "human": "human"}
# Room for the sale's calls in flight when the models take 300 ms.
SETTINGS = {"kafka__partitions": 4, "models__small__max_in_flight": 1024}
SETTINGS |= {"models__large__max_in_flight": 512, "tools__get_order__max_in_flight": 1024}
FAQ_INTENTS = {
    question: intent
    for words in read_toml(HERE / "traffic.toml").values()
    for question, intent in zip(words["faq"], words["faq_intents"], strict=True)
}
WRONG_TEMPLATE = "get a template, other than a courtesy, that does not answer them"
# Enough to load what a worker loads on first use, and too few to fill a cache.
WARM_UP = 30
# `learn --since` counts back from the command's start, which may be this many seconds late.
# A pause of this length keeps the timed messages out of that period.
LEARN_STARTS_WITHIN = 20
numbers = count(1)


def repeated_faqs(size, in_conversations=False):
    texts = ("运费多少", "when do you ship", "which couriers can deliver a kettle")
    ids = (str(next(numbers)) for _ in range(size))
    return [
        Request(texts[n % 3], id=id, conversation_id=id if in_conversations else None)
        for n, id in enumerate(ids)
    ]


def is_well_served(text, kind, reply):
    """At the right tier, or a FAQ that the small model answered from that FAQ's own facts."""
    if reply.tier == RIGHT_TIER[kind]:
        return True
    return reply.tier == "small" and any(
        intent == reply.intent and all(piece in text for piece in question.split("{item}"))
        for question, intent in FAQ_INTENTS.items()
    )


class Bench:
    def __init__(self, pipeline, broker_pid, size, rate, peers_python, chats_folder):
        self.pipeline, self.size, self.rate, self.peers_python = pipeline, size, rate, peers_python
        self.settings = load_settings(pipeline.folder / "tiergate.toml")
        self.policy = load_catalogue(self.settings).get("default")
        self.classifier = configured_classifier(
            self.settings, self.policy, configured_encoder(self.settings)
        )
        self.workers, self.chats_folder, self.state = [], chats_folder, "on the first day"
        self.microseconds = {"sale": {}, "chats": {}}
        self.restart()
        self.load = Load(pipeline, broker_pid)

    def restart(self, workers=1):
        """Workers that have seen none of the messages. A new tenant keeps shared answers out."""
        for worker in self.workers:
            worker.stop()
        began = time.monotonic()
        self.workers = [self.pipeline.start_worker() for _ in range(workers)]
        self.ready_seconds = time.monotonic() - began
        time.sleep(3 * (workers - 1))

    def offer(self, requests, rate):
        return self.load.offer(requests, rate, self.workers)

    def mix(self, size, seed=1):
        mix, tenant = SaleMix(seed), f"sale{next(numbers)}"
        made = [mix.request() for _ in range(size)]
        return [
            (msgspec.structs.replace(r, tenant=tenant, id=f"{tenant}-{r.id}"), kind)
            for r, kind in made
        ]

    def fresh_sale(self, workers, size, rate):
        self.restart(workers)
        made = self.mix(size)
        return made, self.offer([request for request, _ in made], rate)

    def faq(self):
        self.offer(repeated_faqs(1000), 1000)
        print(f"A repeated FAQ at 5,000 a second: {self.offer(repeated_faqs(self.size), 5000)}")
        print(
            f"A repeated FAQ, as a backlog: {self.offer(repeated_faqs(4 * self.size), ALL_AT_ONCE)}"
        )
        print(f"A repeated FAQ at 1,000 a second: {(run := self.offer(repeated_faqs(8000), 1000))}")
        ours = [each for each in self.pipeline.audit("outcome") if each["id"] in run.replies]
        inside = [each["at"] - each["received_at"] - each["queued_milliseconds"] for each in ours]
        print(
            f"      inside the worker: p99 {np.percentile(inside, 99):.0f} ms, to the millisecond"
        )

    def call(self):
        ids = [str(next(numbers)) for _ in range(self.size // 2)]
        requests = [Request("what is your return policy", id=id, tenant=id) for id in ids]
        print(f"One model call each, at {self.rate:,} a second: {self.offer(requests, self.rate)}")

    def sale(self):
        rates = {f"at {rate:,} a second": rate for rate in (self.rate, 2 * self.rate)}
        for name, rate in (rates | {"as a backlog": ALL_AT_ONCE}).items():
            made, run = self.fresh_sale(1, self.size, rate)
            name = f"{name}, {self.state}"
            self.microseconds["sale"][name] = run.worker_microseconds
            replies = [(run.replies[request.id], kind) for request, kind in made]
            right = np.mean([reply.tier == RIGHT_TIER[kind] for reply, kind in replies])
            served = np.mean([is_well_served(r.text, kind, run.replies[r.id]) for r, kind in made])
            free = np.mean([reply.source not in ("small", "large") for reply, _ in replies])
            print(f"The sale mix {name}: {run}\n      {right:.1%} to the right tier")
            print(f"      {served:.1%} to it, or to the small model with the right facts")
            print(f"      {free:.1%} with no model call")
        texts = {normalise(request.text) for request, _ in made}
        new, unseen = len(texts) / len(made), len(set(map(gist, texts))) / len(made)
        print(f"      {new:.0%} new texts, or {unseen:.0%} apart from order numbers")
        megabytes = psutil.Process(self.workers[0].popen.pid).memory_info().rss / 1e6
        print(f"A warm worker: ready in {self.ready_seconds:.1f} s, and {megabytes:.0f} MB by now")

    def real_chats(self, name):
        turns = list(turns_of(self.chats_folder / name))
        return turns, requests_of(turns, f"chats{next(numbers)}")

    def chats(self):
        self.restart()
        self.offer([request for request, _ in self.mix(WARM_UP, seed=3)], ALL_AT_ONCE)
        turns, requests = self.real_chats("labelled.jsonl")
        run = self.offer(requests, ALL_AT_ONCE)
        self.microseconds["chats"][f"as a backlog, {self.state}"] = run.worker_microseconds
        wrong = np.mean(
            [misfits(t, run.replies[r.id]) for t, r in zip(turns, requests, strict=True)]
        )
        print(f"Real chats as a backlog, {self.state}: {run}\n      {wrong:.1%} {WRONG_TEMPLATE}")

    def learn(self):
        """From other messages than those that are timed, and with no teacher."""
        began = time.monotonic()
        time.sleep(LEARN_STARTS_WITHIN)
        self.offer([request for request, _ in self.mix(self.size // 3, seed=2)], ALL_AT_ONCE)
        if self.chats_folder:
            self.offer(self.real_chats("unlabelled.jsonl")[1], ALL_AT_ONCE)
        since = f"{time.monotonic() - began:.0f}s"
        done = self.pipeline.command("learn", "--calls", "0", "--since", since)
        assert "Replaced the classifier" in done.stdout, done.stdout + done.stderr
        print(done.stdout)
        self.state = "after learning"

    def peers(self):
        made = self.mix(self.size)
        answers = self.run_peers("sale", [request for request, _ in made])
        right = [tier == RIGHT_TIER[k] for (tier, *_), (_, k) in zip(answers, made, strict=True)]
        print(f"      {np.mean(right):.1%} to the right tier")
        if self.chats_folder:
            turns, requests = self.real_chats("labelled.jsonl")
            answers = self.run_peers("chats", requests)
            replies = [
                SimpleNamespace(tier=tier, intent=intent, source=source, degraded=False)
                for tier, intent, source in answers
            ]
            misfit_share = np.mean(list(map(misfits, turns, replies, strict=True)))
            print(f"      {misfit_share:.1%} {WRONG_TEMPLATE}")

    def run_peers(self, load, requests):
        def message(request):
            roles = {True: "user", False: "assistant"}
            turns = [
                {"role": roles[t.is_customers], "content": t.text} for t in request.history or ()
            ]
            return request.text, request.customer_id, turns

        upstreams, intents = self.pipeline.upstreams, self.policy.pack.intents
        brief = {
            "warm_up": [message(request) for request, _ in self.mix(WARM_UP, seed=3)],
            "messages": list(map(message, requests)),
            "prompt": self.policy.pack.general.prompt,
            "intents": {name: intent.model_dump() for name, intent in intents.items()},
            "urls": {size: upstreams.model_url(size) for size in ("small", "large")},
            "shop": upstreams.shop_url,
        }
        command = [self.peers_python, Path(__file__).with_name("peers.py")]
        env = os.environ | {"PYTHONPATH": str(HERE.parents[1])}
        printed = subprocess.check_output(command, input=json.dumps(brief), text=True, env=env)
        result = json.loads(printed.splitlines()[-1])
        paths, theirs = Counter(path for *_, path in result["answers"]), result["microseconds"]
        print(f"{result['versions']}, glued, on the {load}: {theirs:.0f} µs a request")
        print("      " + ", ".join(f"{k} {n / paths.total():.1%}" for k, n in paths.most_common()))
        for name, ours in self.microseconds[load].items():
            print(f"      Tiergate {name}: {theirs / ours:.1f} times as many a core")
        return result["answers"]

    def routing(self):
        texts = {normalise(request.text): None for request, _ in self.mix(3000)}
        took = []
        # As in a worker.
        with threadpool_limits(1):
            for text in texts:
                began = time.perf_counter()
                self.policy.rules.match(text) or self.classifier.classify([text])
                took.append((time.perf_counter() - began) * 1000)
        p50, p99 = np.percentile(took, [50, 99])
        print(f"Routing one new message alone: p50 {p50:.2f} ms, p99 {p99:.2f} ms")

    def step(self):
        self.restart()
        self.pipeline.behave(Behaviour(seconds=0.3), Behaviour(seconds=0.3))
        self.offer([request for request, _ in self.mix(200)], 50)
        flood = [request for request, _ in self.mix(self.size)]
        print(f"From 50 a second to all at once, 300 ms models: {self.offer(flood, ALL_AT_ONCE)}")
        self.pipeline.behave()

    def two(self):
        half = self.size // 2, self.rate // 2
        for name, for_one, for_two in (
            ("twice the traffic", half, (self.size, self.rate)),
            ("the same traffic", (self.size, self.rate), (self.size, self.rate)),
            ("the same backlog", (self.size, ALL_AT_ONCE), (self.size, ALL_AT_ONCE)),
        ):
            (_, one), (_, two) = self.fresh_sale(1, *for_one), self.fresh_sale(2, *for_two)
            more = two.worker_microseconds / one.worker_microseconds - 1
            print(f"Two workers with {name}: {more:+.0%}\n  one: {one}\n  two: {two}")


def main(
    rows: str = ROWS, size: int = 30_000, rate: int = 1200, peers_python: str = "", chats: str = ""
):
    print(f"{os.cpu_count()} cores; {size:,} messages a row")
    with (
        scratch_broker() as broker,
        Pipeline(broker.address, broker.folder, **SETTINGS) as pipeline,
    ):
        bench = Bench(pipeline, broker.pid, size, rate, peers_python, chats and Path(chats))
        for row in rows.split(","):
            if {"peers": peers_python, "chats": chats}.get(row, True):
                getattr(bench, row)()


if __name__ == "__main__":
    typer.run(main)
