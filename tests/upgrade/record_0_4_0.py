"""Runs release 0.4.0 against simulated upstreams, and writes what it stored and printed to
samples_0_4_0/ and tests/kafka/released/2/. The argument is a checkout with its own .venv.

git worktree add ../tiergate-0.4.0 5282df0
python3.14 -m venv ../tiergate-0.4.0/.venv
../tiergate-0.4.0/.venv/bin/pip install ../tiergate-0.4.0
python -m tests.upgrade.record_0_4_0 ../tiergate-0.4.0
"""

import asyncio
import shutil
import subprocess
import sys
from collections import deque
from pathlib import Path

from msgspec import json, msgpack

from tests import harness
from tests.harness import eventually, scratch_broker
from tests.provider import Behaviour
from tests.quirks import altering
from tests.upgrade import scenario_0_4_0 as scenario
from tests.upgrade.deployment import CLASSIFIER, OWN_REPLIES
from tests.upgrade.recording import FILLED_BY, queue_requests, set_up_shop
from tests.upgrade.scenario_0_4_0 import ERASED_WORD, SAMPLES, Deployment, parse_output
from tiergate.analytics.frames import read_windows
from tiergate.sandbox.shop import order_numbers

# The release's command. It writes snapshots and index blocks sooner, to keep the samples small.
# The last worker fires no timer, so that it stores a yes whose grace period has not ended.
ENTRY_POINT = f"""
import sys, tiergate.audit.index, tiergate.kafka.ledger, tiergate.cli.gate, tiergate.cli.main
if sys.argv[1:] == ["run", "--only", "normalise"]:
    import tiergate.kafka.conversations
    tiergate.kafka.conversations.ConversationTable._due = lambda *_: []
tiergate.audit.index.BLOCK_RECORDS, tiergate.kafka.ledger.SNAPSHOT_EVERY = 3, 150
tiergate.cli.gate.FULL_RUN = {scenario.GATE_REQUEST_COUNT}
tiergate.cli.main.main()
"""
EXTRA_SETTINGS = """
[tools.sign_in]
description = "Find the customer who has this email address."
kind = "read"
signs_in = true
parameters.email = { description = "The customer's email address." }

[ladder]
replay_share = 1

[gate]
max_degraded_share = 1
max_degraded_share_under_stress = 1
"""
# A fit on so few messages leaves `least_support` null. This value changes no prediction.
SET_LEAST_SUPPORT = f"""
from pathlib import Path
from tiergate.routing.storage import read_model, write_model
path = Path("{CLASSIFIER}")
write_model(read_model(path)._replace(least_support=-1000.5), path)
"""
CONVERSATION_TEST = """[[conversation]]
name = "a template answers the shipping fee"

[[conversation.turn]]
customer = "运费多少"
expect.intent = "shipping_fee"
"""
# Several customers send each of these, so that `learn` asks the large model to verify them.
PARAPHRASES = [
    "what does postage come to for a small basket",
    "do i have to pay for delivery",
    "what is your return policy",
    "what are your rules for returns",
]
WARRANTY_TEXTS = [f"how long is the warranty on a {item}" for item in ("fan", "lamp", "desk")]
TRACKING_TEXTS = [f"where is my {item}" for item in ("order", "parcel", "package")]
INPUT_FILES = {
    "requests.tsv": [
        ("id", "text", "customer_id"),
        ("sent-1", "运费多少", "c52"),
        ("sent-2", f"cancel order {order_numbers('c53')[1]}", "c53"),
        ("sent-3", "what is your return policy", "c54"),
    ],
    "labelled.tsv": [
        ("text", "intent"),
        *((text, "warranty") for text in WARRANTY_TEXTS),
        *((text, "track_order") for text in TRACKING_TEXTS),
        ("hello", "warranty"),
        ("hello", "track_order"),
    ],
    "held_out.tsv": [
        ("text", "intent"),
        (WARRANTY_TEXTS[0], "warranty"),
        (TRACKING_TEXTS[0], "shipping_fee"),
        ("sing me a song", "oos"),
    ],
    "unlabelled.tsv": [("text",), *((text,) for text in WARRANTY_TEXTS + TRACKING_TEXTS)],
    "pairs.tsv": [
        ("a", "b", "same"),
        ("how long is the warranty", "How long is the warranty?", "true"),
        ("is order 12 late", "is order 13 late", "true"),
        ("where is my order", "Where is my order?", "false"),
        ("can i return shoes", "do you sell gift cards", "false"),
    ],
    "questions.tsv": [
        ("text", "documents"),
        ("how much is gift wrapping", "en/gifts.md"),
        ("who won the match", ""),
    ],
}


def create_shop(release, python):
    set_up_shop(release, example_count=3)
    directory = release.folder
    with (directory / "tiergate.toml").open("a") as settings:
        settings.write(EXTRA_SETTINGS)
    intent = directory / "pack/intents/track_order.toml"
    intent.write_text(intent.read_text().replace('["get_order"]', '["get_order", "sign_in"]'))
    for path in [*directory.glob("pack/tests/*"), *directory.glob("pack/knowledge/*/*")]:
        if path != directory / "pack/knowledge/en/gifts.md":
            path.unlink()
    (directory / "pack/tests/shipping.toml").write_text(CONVERSATION_TEST)
    for name, rows in INPUT_FILES.items():
        (directory / name).write_text("".join("\t".join(row) + "\n" for row in rows))
    release.report_of("train", "taught.tsv", "--with-pack", "--unlabelled", "unlabelled.tsv")
    subprocess.run([python, "-c", SET_LEAST_SUPPORT], cwd=directory, env=release.env, check=True)
    release.create_topic(OWN_REPLIES)


def request_cancellation(release, conversation_id, customer_id):
    text = f"cancel order {order_numbers(customer_id)[1]}"
    ids = {"conversation_id": conversation_id, "customer_id": customer_id}
    assert release.ask(text, id=f"{conversation_id}-request", **ids)["confirm"]


def serve_model_requests(release):
    release.behave(small=Behaviour(unsure=1))
    assert release.ask("where is my order", id="escalated", customer_id="c1")["source"] == "large"
    release.behave(small=Behaviour(unsure=1), large=Behaviour(failing=1))
    assert release.ask("how long is the warranty", id="degraded")["degraded"]
    release.behave()
    for request in scenario.ANSWERED_REQUESTS:
        assert release.ask(scenario.ANSWERED_TEXT, **request)["text"]
    for index in range(5):
        for text in PARAPHRASES:
            release.ask(text, customer_id=f"c{60 + index}")
    assert release.log("answers").poll()
    feedback = {"id": "escalated", "helpful": False, "intent": "return_policy"}
    for value in (json.encode(feedback), b"not JSON"):
        release.producer.produce(release.topic("feedback"), value, partition=0)
    assert release.command("invalidate", "--intent", "warranty").returncode == 0


def serve_conversations(release):
    request_cancellation(release, "written", "c1")
    release.ask("yes", conversation_id="written", customer_id="c1")
    assert release.get_idempotency_keys("c1")
    for conversation_id, customer_id in scenario.CONFIRMING_CUSTOMERS.items():
        request_cancellation(release, conversation_id, customer_id)
    for conversation_id in ("held", "held-silently", "released"):
        assert release.ask("我要投诉", conversation_id=conversation_id)["source"] == "human"
    assert release.ask("运费多少", conversation_id="held-silently")["cause"] == "held"
    assert release.command("release", "released").returncode == 0

    function = {"name": "sign_in", "arguments": '{"email": "ann"}'}
    tool_call = altering({"tool_calls": [{"id": "1", "type": "function", "function": function}]})
    release.ask("where is my order", conversation_id="signed-in")
    release.behave(small=Behaviour(quirks=deque([tool_call])))
    release.ask("I am ann, where is my order", conversation_id="signed-in")
    assert "sign_in" in [call.tool for call in release.tool_calls]

    for customer_id, item in (("c7", ERASED_WORD), ("c8", "kettle")):
        ids = {"customer_id": customer_id, "conversation_id": f"of-{customer_id}"}
        release.ask(f"where is my order of {item}", **ids)


async def verify_all_paraphrases(request, completion):
    """Answer yes to each item of a paraphrase check. Other completions are JSON already."""
    content = completion["choices"][0]["message"]["content"]
    if not content.startswith(("{", "[")):
        items = json.decode((await request.json())["messages"][-1]["content"])
        content = json.encode(dict.fromkeys(items, "yes")).decode()
    return await altering({"content": content})(request, completion)


def learn_and_erase(release):
    release.behave(large=Behaviour(quirks=deque([verify_all_paraphrases] * 20)))
    release.report_of("learn", "--calls", "20", "--examples", "taught.tsv", "--with-pack")
    release.behave()
    assert (release.folder / "learned/default/wordings.json").exists()
    assert release.report_of("forget", "--customer", "c7")["training_rows"]


def is_stored(release, topic, request_id):
    return any(msgpack.encode(request_id) in value for _, value in release.log(topic).poll())


def wait_until_stored(release, topic, request_id):
    eventually(lambda: is_stored(release, topic, request_id))


def leave_unanswered(release, topic):
    """Leave the requests of `scenario.UNANSWERED_IDS` that belong in or behind `topic`."""

    def send(topic, request_id, text, **ids):
        wait_until_stored(release, topic, release.send(text, id=request_id, **ids))

    if topic == "to-dispatch":
        wait_until_stored(release, topic, release.accept_confirmation("consent-job"))
        send(topic, "passages-job", "how much is gift wrapping", conversation_id="passages")
        send(topic, "erased-job", f"where is my {ERASED_WORD} order", customer_id="c9")
    elif topic == "to-lookup":
        send(topic, "sign-in-job", "where is my order", conversation_id="signed-in")
    elif topic == "to-embed":
        ids = {"conversation_id": "busy", "customer_id": "c1"}
        send(topic, "in-flight", "where is my order", **ids)
        send("conversations", "waiting-1", "one more question", **ids)
        send("conversations", "waiting-2", "how long is the warranty", **ids)
        wait_until_stored(release, "conversations", release.accept_confirmation("grace-period"))


def create_state(release, request_schema):
    tally_worker = release.start_worker("--only", "tally")
    worker = release.start_worker("--only", "normalise,embed,lookup,dispatch")
    serve_model_requests(release)
    serve_conversations(release)
    learn_and_erase(release)
    assert worker.stop() == 0
    for topic, stages in FILLED_BY.items():
        worker = release.start_worker("--only", stages)
        queue_requests(release, topic, request_schema)
        leave_unanswered(release, topic)
        assert worker.stop() == 0
    assert not is_stored(release, "to-dispatch", "grace-period-yes")
    queue_requests(release, "requests", request_schema)
    # No worker is running, so the erasure's turn event stays unapplied.
    assert release.report_of("forget", "--customer", "c9")["conversations_waiting"]
    outcome_count = len(release.audit("outcome"))
    eventually(lambda: asyncio.run(read_windows(release.kafka))["requests"].sum() == outcome_count)
    assert tally_worker.stop() == 0


def record_behaviour(release):
    """Continue from the saved state as the tests do, and write what the release then does."""

    def run_commands(commands):
        for name, command_line in commands.items():
            printed[name] = parse_output(release.run_subprocess(f"{command_line} --json"))

    printed = {}
    run_commands(scenario.COMMANDS_BEFORE_WORKER)
    release.resume()
    customers = scenario.CONFIRMING_CUSTOMERS
    outcome = release.outcome("open-confirmation-yes")
    digests = {
        "idempotency_keys": {
            name: release.get_idempotency_keys(c) for name, c in customers.items()
        },
        "audit_hashes": {key: outcome[key] for key in ("customer", "conversation")},
    }
    run_commands(scenario.COMMANDS_WITH_WORKER)
    assert release.worker.stop() == 0
    run_commands(scenario.COMMANDS_AFTER_WORKER)
    run_commands(scenario.COMMANDS_WITHOUT_BROKER)
    # The demo starts its own broker and upstreams.
    release.env = {k: v for k, v in release.env.items() if "__" not in k}
    run_commands({"demo": "demo --pace 0.1 --peak 50"})
    for name, document in (("printed", printed), ("digests", digests)):
        (SAMPLES / f"{name}.json").write_bytes(json.format(json.encode(document), indent=1) + b"\n")


def record_release(release, checkout):
    python = str(checkout / ".venv/bin/python")
    harness.TIERGATE[:] = python, "-c", ENTRY_POINT
    release.env |= {"ORT_DISABLE_TELEMETRY": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    create_shop(release, python)
    create_state(release, (checkout / "schemas/request.avsc").read_text())
    shutil.rmtree(SAMPLES, ignore_errors=True)
    release.save_files(SAMPLES, ".*", "previous.safetensors", "unlabelled.tsv")
    (SAMPLES / "topics.json").write_bytes(json.encode(release.save()) + b"\n")
    arguments = [python, "-m", "tests.upgrade.encode_0_4_0", SAMPLES]
    subprocess.run(arguments, cwd=Path(__file__).parents[2], env=release.env, check=True)
    record_behaviour(release)


if __name__ == "__main__":
    with scratch_broker() as broker, Deployment(broker.address, broker.folder / "shop") as release:
        record_release(release, Path(sys.argv[1]).resolve())
