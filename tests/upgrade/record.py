"""Runs release 0.3.0 against simulated upstreams, and keeps what it stored in samples/.

git worktree add ../tiergate-0.3.0 267413d
python -m tests.upgrade.record ../tiergate-0.3.0
"""

import asyncio
import shutil
import sys
from pathlib import Path

from msgspec import json

from tests import harness
from tests.harness import eventually, scratch_broker
from tests.provider import Behaviour
from tests.upgrade import traffic
from tests.upgrade.deployment import OWN_REPLIES, SAMPLES, UpgradedPipeline
from tests.upgrade.recording import FILLED_BY, queue_requests, set_up_shop
from tiergate.analytics.frames import read_windows

# The release's own command. It writes snapshots and index blocks sooner, to keep the samples small.
RELEASE = """
import tiergate.audit_index, tiergate.kafka.ledger, tiergate.cli.main
tiergate.audit_index.BLOCK_RECORDS, tiergate.kafka.ledger.SNAPSHOT_EVERY = 3, 40
tiergate.cli.main.main()
"""


def serve_customers(old):
    worker = old.start_worker("--only", "normalise,embed,lookup,dispatch")
    old.behave(small=Behaviour(unsure=1))
    assert old.ask("where is my order", id="escalated", customer_id="c1")["source"] == "large"
    old.behave()
    sources = [old.ask(traffic.SHARED_QUESTION)["source"] for _ in range(2)]
    assert sources == ["small", "exact_cache"] and old.log("answers").poll()
    old.ask("cancel order 20270102002", customer_id="c1")
    assert old.shop.calls["cancel_order"] == 1
    for conversation in ("held", "released"):
        assert old.ask("我要投诉", conversation_id=conversation)["source"] == "human"
    assert old.command("release", "released").returncode == 0
    assert old.command("invalidate", "--intent", "warranty").returncode == 0
    while not old.log("ledger-snapshots").poll():
        old.ask("运费多少")
    # One grant that only the records after the snapshot tell of.
    assert old.ask("tell me a joke")["source"] == "large"
    assert worker.stop() == 0


def leave_jobs(old, request_schema):
    for topic in traffic.WAITING_IN:
        worker = topic in FILLED_BY and old.start_worker("--only", FILLED_BY[topic])
        queue_requests(old, topic, request_schema)
        if worker:
            # An answer beside the jobs, so that their window already has a count.
            old.ask("运费多少")
            assert worker.stop() == 0


def record(old, checkout):
    old.env |= {"PYTHONPATH": str(checkout / "streams"), "ORT_DISABLE_TELEMETRY": "1"}
    harness.TIERGATE[1:] = "-c", RELEASE
    set_up_shop(old)
    old.report_of("train", "taught.tsv", "--with-pack")
    old.create_topic(OWN_REPLIES)
    tally = old.start_worker("--only", "tally")
    serve_customers(old)
    leave_jobs(old, (checkout / "schemas/request.avsc").read_text())
    answered = len(old.audit("outcome"))
    eventually(lambda: asyncio.run(read_windows(old.kafka))["requests"].sum() == answered)
    assert tally.stop() == 0

    shutil.rmtree(SAMPLES, ignore_errors=True)
    old.save_files(SAMPLES, "*.tsv")
    printed = {
        "budget": old.report_of("budget"),
        "report": old.report_of("report"),
        "explain": old.report_of("explain", "escalated"),
    }
    (SAMPLES / "printed.json").write_bytes(json.format(json.encode(printed)) + b"\n")
    (SAMPLES / "topics.json").write_bytes(json.encode(old.save()) + b"\n")


if __name__ == "__main__":
    with (
        scratch_broker() as broker,
        UpgradedPipeline(broker.address, broker.folder / "shop") as deployment,
    ):
        record(deployment, Path(sys.argv[1]).resolve())
