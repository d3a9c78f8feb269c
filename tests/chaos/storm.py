"""Steady traffic through real workers, with one fault after another."""

import json
import random
import signal
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from unittest.mock import patch

from confluent_kafka import Producer

from tests.chaos import checker
from tests.chaos.customers import OPENING, Customer, eager_reply
from tests.chaos.tenants import check_fairness, single_messages
from tests.chaos.transcripts import check_consent, check_order, transcripts
from tests.harness import Pipeline, TopicLog, eventually, in_background, variables
from tests.provider import Behaviour, watched_upstreams
from tiergate.agents import READY

# A conversation starts after every so many single messages.
TALK_EVERY = 12
SETTINGS = {
    "audit__window_seconds": checker.WINDOW_MS // 1000,
    "ladder__small_seconds": 2,
    "ladder__deadline_seconds": 6,
    "kafka__partitions": 3,
}
SPLIT = (("--only", "normalise,tally"), ("--only", "embed,lookup"), ("--only", "dispatch"))


class Traffic:
    def __init__(self, pipeline, rate, seed):
        options = {"enable.idempotence": True, "log_level": 0}
        self._producer = Producer({"bootstrap.servers": pipeline.bootstrap, **options})
        self._topic, self._rate, self._singles = pipeline.topic("requests"), rate, single_messages()
        self._random, self._customers = random.Random(seed), []
        self._brokers, self._replies = pipeline.bootstrap, pipeline.topic("replies")
        # The id of each record, so a request that is published again is here twice.
        self.sent, self._stopping = [], False

    @contextmanager
    def flowing(self):
        """Sends from a thread of its own during the block, and raises what that thread raised."""
        with ThreadPoolExecutor(1) as pool:
            self._sending = pool.submit(self._send)
            try:
                yield
            finally:
                self._stopping = True
        self._sending.result()

    def wait_until_sent(self, requests):
        while len(self.sent) < requests:
            if self._sending.done():
                raise self._sending.exception()
            time.sleep(0.02)

    def _send(self):
        began, replies = time.monotonic(), TopicLog(self._brokers, self._replies)
        answered, numbers = set(), count()
        while not self._stopping:
            while len(self.sent) < (time.monotonic() - began) * self._rate:
                request = next(self._singles)
                self._publish(request["id"], json.dumps(request), request["id"])
                if (number := next(numbers)) % TALK_EVERY == 0:
                    self._customers.append(Customer(f"talk{number}", self._publish, self._random))
            # Unlike the log's own poll, this does not wait for a broker that is down.
            fetched = replies.consumer.consume(5000, timeout=0.02)
            answered.update(json.loads(each.value())["id"] for each in fetched if not each.error())
            self._customers = [each for each in self._customers if each.go_on(answered)]
            self._producer.poll(0)
        replies.consumer.close()
        assert self._producer.flush(120) == 0

    def _publish(self, id, event, key):
        self._producer.produce(self._topic, event, key=key)
        self.sent.append(id)


def _stop_together(workers):
    """Empties the list. True if each worker ended well."""
    for worker in workers:
        worker.popen.terminate()
    return not any(workers.pop().popen.wait(90) for _ in list(workers))


class Storm:
    def __init__(self, cluster, folder, rate, seed=0, session_seconds=6):
        self.cluster, self.random = cluster, random.Random(seed)
        self.pipeline = Pipeline(
            cluster.bootstrap, folder, kafka__session_seconds=session_seconds, **SETTINGS
        )
        self.session_seconds = session_seconds
        self.traffic = Traffic(self.pipeline, rate, seed)
        self.workers, self.faults, self.pauses = [], Counter(), []

    def run(self, faults, least_requests=0):
        with (
            in_background(watched_upstreams()) as dead,
            self.pipeline as pipeline,
            patch("tiergate.sandbox.provider.write_reply", eager_reply),
        ):
            # Unsure enough that demand exceeds the escalation lane.
            pipeline.behave(Behaviour(seconds=0.2, unsure=0.3), Behaviour(seconds=0.8))
            prompts = defaultdict(list)
            small, large = (self._providers(size, dead, prompts) for size in ("small", "large"))
            writes, began = checker.watch_writes(pipeline.upstreams), time.monotonic()
            self._ready(self._join(), self._join())
            with self.traffic.flowing():
                for fault in faults:
                    self._replies_flow()
                    print(f"{time.monotonic() - began:5.0f} s: {fault.__name__}", flush=True)
                    fault(self)
                    self.faults[fault.__name__] += 1
                self.traffic.wait_until_sent(least_requests)

            sent, hours = self.traffic.sent, (time.monotonic() - began) / 3600
            checker.check_answers(pipeline, sent)
            checker.check_tables(pipeline)
            assert _stop_together(self.workers)
            talks = transcripts(*map(pipeline.log, ("requests", "replies", "turns")), prompts)
            said = [request for talk in talks.values() for request in talk.requests]
            openings = {each["id"] for each in said if each["text"] == OPENING}
            lanes = checker.check_premium_calls(pipeline, large, openings, len(sent), hours)
            replies = pipeline.log("replies").firsts().values()
            checker.check_failover(replies, small, large)
            fairness = check_fairness(replies, small["backup"], large["main"] + large["backup"])
            yeses = check_consent(talks, writes)
            check_order(talks)
            return {
                "requests": len(sent),
                "repeated replies": len(pipeline.log("replies").events()) - len(sent),
                "faults": dict(self.faults),
                "small calls by provider": {name: its.total() for name, its in small.items()},
                "premium calls by provider": {name: its.total() for name, its in large.items()},
                "audited calls and bound": lanes,
                **fairness,
                "conversations": len(talks),
                "their messages": len(said),
                "merged messages": sum(
                    bool(reply["merged_into"]) for talk in talks.values() for reply in talk.replies
                ),
                "prompts checked": sum(map(len, prompts.values())),
                "yeses to an offer": dict(yeses),
                "repeated writes": len(writes) - yeses["written"],
                "seconds until all partitions answered after a kill": self.pauses,
            }

    def _providers(self, size, dead, prompts):
        """Makes the first provider one that fails every call. Returns each one's calls."""
        servers = {"main": dead, "backup": self.pipeline.upstreams}
        backup = f"models__{size}__providers__backup"
        self.pipeline.env |= variables(
            **{
                f"models__{size}__base_url": dead.model_url(size),
                f"{backup}__base_url": servers["backup"].model_url(size),
                f"{backup}__model": f"backup-{size}",
            }
        )
        getattr(dead, size).behaviour = Behaviour(failing=1)
        for server in servers.values():
            getattr(server, size).received = checker.CallLog(prompts)
        return {name: getattr(its, size).received.by_request for name, its in servers.items()}

    def kill(self):
        self._leave().stop(signal.SIGKILL)
        killed_at = time.monotonic()
        # A FAQ that needs no model shows when each partition has an owner again.
        probes = [self.pipeline.send("hi", partition) for partition in range(3)]
        self.pipeline.replies(probes)
        self.pauses.append(round(time.monotonic() - killed_at, 1))
        self.traffic.sent += probes
        self._ready(self._join())

    def kill_during_a_rebalance(self):
        self._leave().stop()
        newcomer = self._join()
        eventually(lambda: READY in newcomer.output() or self._is_rebalancing("normalise"))
        self.workers.pop(0).stop(signal.SIGKILL)
        self._ready(newcomer, self._join())

    def stall(self):
        worker = self.random.choice(self.workers)
        worker.popen.send_signal(signal.SIGSTOP)
        time.sleep(self.session_seconds + 4)
        worker.popen.send_signal(signal.SIGCONT)

    def replace_gently(self):
        self._ready(self._join())
        assert self.workers.pop(0).stop() == 0

    def split_the_stages(self):
        split = [self.pipeline.spawn("run", *only) for only in SPLIT]
        self._ready(*split)
        assert _stop_together(self.workers)
        self._replies_flow()
        split.pop(self.random.randrange(3)).stop(signal.SIGKILL)
        self._ready(self._join(), self._join())
        assert _stop_together(split)

    def reject_replies(self):
        self.pipeline.refuse_records("replies")
        while self.workers:
            assert self.workers.pop().popen.wait(120) == 1
        self.pipeline.refuse_records("replies", False)
        self._ready(self._join(), self._join())

    def cut_off_the_ledger(self):
        self.pipeline.refuse_records("ledger")
        before = len(self.pipeline.log("replies").events())

        def degraded_for_it():
            new = self.pipeline.log("replies").events()[before:]
            return any(reply["cause"] == "ledger_unreachable" for reply in new)

        eventually(degraded_for_it)
        self.pipeline.refuse_records("ledger", False)

    def kill_the_ledgers_leader(self):
        ledger = self.pipeline.topic("ledger")

        def partition():
            return self.pipeline.admin.list_topics(timeout=30).topics[ledger].partitions[0]

        leader = partition().leader
        self.cluster.kill(leader)
        if self.cluster.size > 1:
            eventually(lambda: partition().leader not in (leader, -1))
        self.cluster.start(leader)
        eventually(lambda: len(partition().isrs) == self.cluster.size, 120)

    def _join(self):
        self.workers.append(self.pipeline.spawn("run"))
        return self.workers[-1]

    def _leave(self):
        return self.workers.pop(self.random.randrange(len(self.workers)))

    def _ready(self, *workers):
        for worker in workers:
            worker.wait_for(READY)

    def _is_rebalancing(self, stage):
        return self.pipeline.group_state(stage) not in (None, "STABLE")

    def _replies_flow(self):
        """Waits for the backlog, so that each fault meets live traffic."""
        for worker in self.workers:
            assert worker.popen.poll() is None, worker.output()
        mark = len(self.traffic.sent)
        self.traffic.wait_until_sent(mark + 20)
        self.pipeline.replies(self.traffic.sent[mark : mark + 20], seconds=170)


FAULTS = (
    Storm.kill,
    Storm.stall,
    Storm.kill_the_ledgers_leader,
    Storm.cut_off_the_ledger,
    Storm.kill_during_a_rebalance,
    Storm.replace_gently,
    Storm.reject_replies,
    Storm.split_the_stages,
)
