"""What both release 0.4.0 and today's code are asked to do with the deployment that 0.4.0 left.

The messages are model-written. The models and the shop are simulated.
"""

import subprocess
from pathlib import Path

from msgspec import json

from tests import harness
from tests.harness import variables
from tests.upgrade import traffic
from tests.upgrade.deployment import UpgradedPipeline

SAMPLES = Path(__file__).parent / "samples_0_4_0"
PREFIX = "from040"
# `gate` has no option for the number of simulated requests, so its constant is patched.
GATE_REQUEST_COUNT = 300
SIGNED_IN_CUSTOMER = "c5"
# Only the erased customers wrote this word.
ERASED_WORD = "marzipan"
# The customer of each conversation that has a write which has not run yet.
CONFIRMING_CUSTOMERS = {"open-confirmation": "c2", "consent-job": "c3", "grace-period": "c4"}
# Requests that the release answered, one for each kind of ordering key.
ANSWERED_REQUESTS = [
    {"id": "by-conversation", "customer_id": "c6", "conversation_id": "answered"},
    {"id": "by-customer", "customer_id": "c6"},
    {"id": "by-request"},
]
ANSWERED_TEXT = "best laptop for a teacher"
# The requests that have no reply yet, apart from those of `traffic.waiting_in`.
UNANSWERED_IDS = [
    *("consent-job-yes", "passages-job", "sign-in-job", "erased-job"),
    *("in-flight", "waiting-1", "waiting-2", "grace-period-yes"),
]

# The command lines that are run with --json, in the order of these groups. `demo` is compared
# in tests/cli/test_first_steps.py, which runs it anyway.
COMMANDS_BEFORE_WORKER = {
    "report": "report --window 1m",
    "explain": "explain escalated",
    "budget": "budget",
}
COMMANDS_WITH_WORKER = {
    "ask": "ask 运费多少 --customer c50 --conversation asked",
    "send": "send requests.tsv",
    "chat": "chat --customer c51 --conversation chatted",
    "forget": "forget --customer c8",
}
COMMANDS_AFTER_WORKER = {
    "replay": "replay",
    "shadow": "shadow --file requests.tsv --seed 1",
    "gate": "gate --file requests.tsv --seed 1",
    "learn": "learn --calls 1",
}
COMMANDS_WITHOUT_BROKER = {
    "train": "train labelled.tsv --out trained.safetensors",
    "discover": "discover labelled.tsv --min-size 3",
    "test": "test",
    "simulate": "simulate --requests 100",
    "eval routing": "eval routing --train labelled.tsv --test held_out.tsv",
    "eval cache": "eval cache --pairs pairs.tsv",
    "eval knowledge": "eval knowledge --documents pack/knowledge --questions questions.tsv",
}


class Deployment(UpgradedPipeline):
    """A deployment whose shop has a sign-in tool, and records each tool call in `tool_calls`."""

    def __init__(self, bootstrap, directory):
        super().__init__(bootstrap, directory, PREFIX)
        self.env |= variables(
            tools__sign_in__url=self.upstreams.shop_url, audit__hash_key="a key for tests"
        )
        self.tool_calls = []
        self.upstreams.shop = self._call_tool

    def _call_tool(self, call):
        self.tool_calls.append(call)
        return {"customer_id": SIGNED_IN_CUSTOMER} if call.tool == "sign_in" else self.shop(call)

    def run_subprocess(self, command_line):
        """Return the stdout of `tiergate COMMAND_LINE`, which gets one chat message on stdin."""
        arguments = [*harness.TIERGATE, *command_line.split()]
        result = subprocess.run(
            arguments,
            input="运费多少\n".encode(),
            cwd=self.folder,
            env=self.env,
            capture_output=True,
        )
        assert result.stdout, result.stderr.decode()
        return result.stdout

    def resume(self):
        """Start a worker, wait for the unanswered requests, and accept the open confirmation."""
        self.worker = self.start_worker()
        queued_ids = [
            request["id"]
            for topic in traffic.WAITING_IN
            for request in traffic.waiting_in(topic, PREFIX).values()
        ]
        self.first_replies = self.wait_for_replies([*queued_ids, *UNANSWERED_IDS])
        self.first("replies", self.accept_confirmation("open-confirmation"))

    def accept_confirmation(self, conversation_id):
        """Send a yes to the conversation, and return the request's id."""
        customer_id = CONFIRMING_CUSTOMERS[conversation_id]
        ids = {"conversation_id": conversation_id, "customer_id": customer_id}
        return self.send("yes", id=f"{conversation_id}-yes", **ids)

    def get_idempotency_keys(self, customer_id):
        calls = [call for call in self.tool_calls if call.customer_id == customer_id]
        return [call.idempotency_key for call in calls if call.tool == "cancel_order"]


def parse_output(stdout):
    """Return the JSON documents of a command's `stdout`, which has one on each line."""
    return [json.decode(line) for line in stdout.splitlines()]


def read_sample(name, sample_type=dict):
    return json.decode((SAMPLES / f"{name}.json").read_bytes(), type=sample_type)
