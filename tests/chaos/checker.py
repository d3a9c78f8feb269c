"""Judges a run. It trusts only the topics, and the providers' and the shop's own call logs."""

import asyncio
import re
import time
from collections import Counter, defaultdict

from tests.chaos.transcripts import MARKED
from tests.harness import eventually
from tiergate.analytics.tables import windowed_tables

WINDOW_MS = 10_000
MARK = re.compile(r"#(\w+-\d+)$")
# A conversation's opening question, which has no mark so that caches can know it.
UNMARKED = "opening"


class CallLog:
    """Takes the place of a provider's list of bodies. A request's text ends with its id.

    A bare yes has no id, so the calls of a conversation are counted together.
    """

    def __init__(self, prompts):
        self.by_request, self._prompts = Counter(), prompts

    def append(self, body):
        said = [each["content"] for each in body["messages"] if each["role"] == "user"]
        if talk := MARKED.search("\n".join(said)):
            self._prompts[talk[1]].append([(e["role"], e["content"]) for e in body["messages"][1:]])
        mark = talk or MARK.search(said[-1])
        self.by_request[mark[1] if mark else UNMARKED] += 1


def counted_as(id):
    return id.partition("-")[0] if id.startswith("talk") else id


def watch_writes(upstreams):
    """The shop's own log of the writes that it receives."""
    calls, shop = [], upstreams.shop

    def recording(call):
        if call.tool in ("cancel_order", "change_address"):
            write, at = {"tool": call.tool, "arguments": call.arguments}, time.time() * 1000
            key, customer = call.idempotency_key, call.customer_id
            calls.append({"key": key, "customer": customer, "write": write, "at": at})
        return shop(call)

    upstreams.shop = recording
    return calls


def check_answers(pipeline, sent):
    pipeline.replies(sent, seconds=170)
    eventually(lambda: {each["id"] for each in pipeline.audit("outcome")} >= set(sent))
    handed_off = {
        each["id"] for each in pipeline.log("replies").events() if each["source"] == "human"
    }
    eventually(lambda: {each["id"] for each in pipeline.log("human").events()} >= handed_off)
    assert pipeline.log("dead").events() == []


def check_premium_calls(pipeline, made, openings, requests, hours):
    """`made` counts each request's calls, by the provider that received them."""
    records = {(each["attempt"], each["round"]): each for each in pipeline.audit("call")}.values()
    attempts = defaultdict(set)
    audited = {provider: Counter() for provider in made}
    for each in records:
        attempts[id := each["id"]].add(each["attempt"])
        audited[each["provider"]][UNMARKED if id in openings else counted_as(id)] += 1
    for provider, calls in made.items():
        assert calls, f"{provider} got no premium call, so the run shows nothing"
        assert not calls - audited[provider], "calls with no audit record"
    assert [id for id, its in attempts.items() if len(its) > 1] == [], "two attempts called"
    assert len({each["grant"] for each in records}) == len(records), "a grant was used twice"
    lanes = Counter(each["lane"] for each in records)
    bounds = {"escalation": 0.05 * requests + 50, "routed": 0.10 * requests + 100 + 30 * hours}
    assert all(lanes[lane] <= bound for lane, bound in bounds.items()), (lanes, bounds)
    return {lane: (lanes[lane], int(bound)) for lane, bound in bounds.items()}


def check_failover(replies, small, large):
    """The provider named main is down. Small calls go on to the other, and premium ones do not."""
    singles = {each["id"]: each for each in replies if not each["id"].startswith("talk")}
    for id in singles.keys() & large["main"].keys():
        assert large["main"][id] == 1 and not large["backup"][id], f"{id} called after a failure"
    # The rest were in a worker that died, or whose stall had opened the other's breaker too.
    failed = singles.keys() & small["main"].keys()
    assert len(failed & small["backup"].keys()) > len(failed) / 2, "small calls did not fail over"
    assert small["main"].total() < small["backup"].total() / 2, "the breaker did not open"


def recount(audit):
    """What the tables should hold, worked out apart from the code that fills them."""
    counts, seen = Counter(), set()

    def once(table, thing, record, labels):
        if labels and (table, thing) not in seen:
            seen.add((table, thing))
            start = record["received_at"] // WINDOW_MS * WINDOW_MS // 1000
            counts.update((table, start, label) for label in labels)

    for each in audit:
        if each["kind"] == "call":
            once("escalations", each["grant"], each, [f"calls:{each['lane']}"])
            once("reasons", each["grant"], each, [each["reason"]])
        else:
            request = each["partition"], each["offset"]
            labels = ["all", f"tier:{each['tier']}", f"source:{each['source']}"]
            once("requests", request, each, labels + ["degraded"] * each["degraded"])
            denied = [f"denied:{c['lane']}" for c in each["claims"] if c["verdict"] != "granted"]
            once("escalations", request, each, denied)
    return counts


def check_tables(pipeline):
    async def read():
        async with windowed_tables(pipeline.kafka) as tables:
            return Counter(
                {
                    (table, int(start), label): count
                    for table in ("requests", "escalations", "reasons")
                    for start, labels in tables.counts(table).items()
                    for label, count in labels.items()
                }
            )

    def agree():
        return asyncio.run(read()) == recount(pipeline.log("audit").events())

    try:
        eventually(agree, seconds=90)
    except AssertionError:
        assert asyncio.run(read()) == recount(pipeline.log("audit").events())
