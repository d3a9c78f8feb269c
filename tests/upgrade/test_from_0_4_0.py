"""Today's worker and commands take over the deployment that release 0.4.0 left.

record_0_4_0.py wrote the samples, and recorded what 0.4.0 itself did next.
"""

import asyncio

import pytest
from msgspec import json
from typer.testing import CliRunner

from tests.compatibility import find_differences
from tests.harness import eventually, variables
from tests.upgrade import scenario_0_4_0 as scenario
from tests.upgrade import traffic
from tests.upgrade.deployment import OWN_REPLIES, Saved, TimeShift
from tests.upgrade.scenario_0_4_0 import ERASED_WORD, PREFIX, SAMPLES, parse_output, read_sample
from tiergate.analytics.frames import read_windows
from tiergate.cli.main import app

ROWS_FILE = "learned/default/rows.json"
# For each command, the paths whose values depend on the clock, on random ids, on the prompts or on
# a fitted model. Only their types are compared. A path starts with the index of the output line.
REPLY_PATHS = ["/?/attempt", "/?/correlation_id"]
SIMULATION_PATHS = [
    *("*/failures", "*/violations", "*/calls_by_*", "*/degraded_by", "*/spend_bounded_by"),
    *("*/premium_*", "*_share", "*/projected_monthly_spend", "*/naive/promises/*"),
]
VOLATILE_PATHS = {
    "report": ["/0/*_request", "/0/by_window/*/name"],
    "explain": ["*/timeline/*/detail"],
    "budget": ["*/left", "*/used", "*/balances/*", "/0/spend_per_day", "/0/runs_out_on"],
    "ask": [*REPLY_PATHS, "/0/id"],
    "send": [*REPLY_PATHS, "/?/text", "/2/source"],
    "chat": [*REPLY_PATHS, "/0/id"],
    "forget": ["/0/erased_at", "*/until", "*/holds", "*/why", "/0/out_of_reach"],
    "replay": ["/0/premium_cost"],
    "shadow": ["/0/premium_cost", "/0/failures/*"],
    "gate": SIMULATION_PATHS,
    "simulate": SIMULATION_PATHS,
    "learn": [
        *("*/messages", "*/rows", "*_labels", "*/old/*", "*/new/*", "*/traffic_rows"),
        *("*/is_better", "*/reasons", "*/replaced", "*/near_misses", "/0/premium_cost"),
    ],
    "train": ["/0/version"],
    "eval routing": ["/0/version", "/0/calibration_error", "/0/transformer_share"],
}


class RestoredDeployment(scenario.Deployment):
    def run_in_process(self, command_line):
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(self.folder)
            # The root logger would keep a handler on the runner's closed stream.
            patch.setattr("tiergate.cli.running.show_logs", lambda *_: None)
            patch.setattr("tiergate.cli.gate.FULL_RUN", scenario.GATE_REQUEST_COUNT)
            result = CliRunner().invoke(app, command_line.split(), env=self.env)
        assert result.stdout, (command_line, result.exception, result.stderr)
        return result.stdout_bytes

    def run_commands(self, commands):
        for name, command_line in commands.items():
            # `chat` reads the file descriptor of stdin, which the in-process runner lacks.
            run = self.run_subprocess if name == "chat" else self.run_in_process
            self.printed[name] = parse_output(run(f"{command_line} --json"))


@pytest.fixture(scope="module")
def restored(bootstrap, tmp_path_factory):
    """The topics and files of 0.4.0, and the output of the commands that precede the worker."""
    saved = read_sample("topics", Saved)
    shift = TimeShift(saved.at)
    with RestoredDeployment(bootstrap, tmp_path_factory.mktemp("from_0_4_0")) as deployment:
        # The default timeouts would let a ledger grant fail on a busy machine, and let the oldest
        # recorded yes expire before the worker has started.
        deployment.env |= variables(ladder__grant_seconds=10, ladder__consent_seconds=3600)
        deployment.restore_files(SAMPLES)
        rows_path = deployment.folder / ROWS_FILE
        rows_path.write_bytes(shift.in_json(rows_path.read_bytes()))
        deployment.restore(saved, shift)
        deployment.saved, deployment.printed = saved, {}
        deployment.recorded = json.decode(shift.in_json((SAMPLES / "printed.json").read_bytes()))
        deployment.run_commands(scenario.COMMANDS_BEFORE_WORKER)
        yield deployment


@pytest.fixture(scope="module")
def resumed(restored):
    """The same deployment after `resume`, with today's worker running."""
    restored.resume()
    return restored


@pytest.fixture(scope="module")
def finished(resumed):
    """The same deployment after every command has run. The worker is still running."""
    resumed.run_commands(scenario.COMMANDS_WITH_WORKER)
    # With a cap on the total spend, `gate` has no objection to the budget and runs its shadow step.
    resumed.env |= variables(budget__bill_per_month=1_000_000)
    resumed.run_commands(scenario.COMMANDS_AFTER_WORKER)
    return resumed


def assert_same_output(deployment, command):
    recorded, current = deployment.recorded[command], deployment.printed[command]
    if command == "forget":
        # A later release may list more topics.
        topics = [entry["topic"] for entry in recorded[0]["left"]]
        current[0]["left"] = [entry for entry in current[0]["left"] if entry["topic"] in topics]
    assert list(find_differences(recorded, current, VOLATILE_PATHS.get(command, ()))) == []


def get_reply(deployment, request_id):
    reply, _topic, _is_avro = deployment.first_replies[request_id]
    return reply


def get_model_requests(deployment):
    return [str(body) for body in (*deployment.small.received, *deployment.large.received)]


@pytest.mark.parametrize("command", scenario.COMMANDS_BEFORE_WORKER)
def test_command_prints_the_same_json_from_the_restored_topics(restored, command):
    assert_same_output(restored, command)


@pytest.mark.parametrize("command", scenario.COMMANDS_WITHOUT_BROKER)
def test_command_without_a_broker_prints_the_same_json(restored, command):
    restored.run_commands({command: scenario.COMMANDS_WITHOUT_BROKER[command]})
    assert_same_output(restored, command)


@pytest.mark.parametrize("conversation_id", scenario.CONFIRMING_CUSTOMERS)
def test_confirmed_write_runs_once_with_the_same_idempotency_key(resumed, conversation_id):
    """The yes came after the upgrade, was in a job, or was within its grace period."""
    customer_id = scenario.CONFIRMING_CUSTOMERS[conversation_id]
    assert "is cancelled" in resumed.first("replies", f"{conversation_id}-yes")["text"]
    request_id = resumed.accept_confirmation(conversation_id)
    eventually(lambda: len(resumed.about("replies", request_id)) == 2)
    (expected_key,) = read_sample("digests")["idempotency_keys"][conversation_id]
    assert resumed.get_idempotency_keys(customer_id) == [expected_key]


def test_audit_log_has_the_same_keyed_hashes(resumed):
    expected, outcome = (
        read_sample("digests")["audit_hashes"],
        resumed.outcome("open-confirmation-yes"),
    )
    assert {key: outcome[key] for key in expected} == expected


@pytest.mark.parametrize("fields", scenario.ANSWERED_REQUESTS, ids=lambda fields: fields["id"])
def test_repeated_request_gets_the_stored_reply(resumed, fields):
    """This needs the same ordering key, the same partition and the same deduplication key."""
    request_id = resumed.send(scenario.ANSWERED_TEXT, **fields)
    eventually(lambda: len(resumed.about("replies", request_id)) == 2)
    original, repeated = resumed.about("replies", request_id)
    assert list(find_differences(original, repeated)) == []


def test_held_conversations_stay_held_and_a_released_one_is_answered(resumed):
    held, silent, released = (
        resumed.ask("运费多少", conversation_id=name)
        for name in ("held", "held-silently", "released")
    )
    assert (held["cause"], silent["cause"], released["source"]) == ("held", "held", "faq")
    # Only the first message after a handoff is acknowledged.
    assert held["text"] and not silent["text"]


def test_release_has_the_key_of_the_stored_hold(resumed):
    (stored_notices,) = resumed.saved.topics["notices"].partitions
    (stored_key,) = {key for key, value in stored_notices if b'"released"' in value}
    resumed.run_in_process("release released")
    assert resumed.log("notices").poll()[-1][0] == stored_key


@pytest.mark.parametrize("topic", traffic.WAITING_IN)
def test_queued_jobs_are_answered_at_their_reply_targets(resumed, topic):
    for kind, request in traffic.waiting_in(topic, PREFIX).items():
        reply, reply_topic, is_avro = resumed.first_replies[request["id"]]
        assert reply_topic == (OWN_REPLIES if kind == "reply_to" else "replies")
        assert is_avro == (kind == "avro")
        assert reply.text and not reply.degraded and reply.conversation_id == request["id"]
        assert reply.source == ("large" if kind == "large" else "small")
        assert bool(reply.confirm) == (kind == "write")
    assert not resumed.log("dead").poll()
    assert "unreadable" not in resumed.worker.output()


def test_jobs_keep_their_history_passages_and_sign_in(resumed):
    with_history = [body for body in get_model_requests(resumed) if traffic.EARLIER_TURN in body]
    assert len(with_history) == len(traffic.WAITING_IN)
    assert "en/gifts.md#gift-wrap" in get_reply(resumed, "passages-job").sources
    # The signed-in customer's shipped order.
    assert "20270102041" in get_reply(resumed, "sign-in-job").text


def test_conversation_keeps_its_sign_in_and_its_turns(resumed):
    reply = resumed.ask("where is my order, please", conversation_id="signed-in")
    assert "20270102041" in reply["text"]
    assert "I am ann" in str(resumed.small.received[-1])


def test_waiting_messages_are_answered_together_after_the_in_flight_turn(resumed):
    request_ids = ["in-flight", "waiting-1", "waiting-2"]
    replies = [reply for reply in resumed.log("replies").events() if reply["id"] in request_ids]
    assert [(reply["id"], reply["merged_into"], bool(reply["text"])) for reply in replies] == [
        ("in-flight", None, True),
        ("waiting-1", "waiting-2", False),
        ("waiting-2", None, True),
    ]


def test_windows_keep_their_counts_and_continue_from_them(resumed):
    def count_requests():
        return asyncio.run(read_windows(resumed.kafka))["requests"].sum()

    minimum = resumed.recorded["report"][0]["total"]["requests"] + len(scenario.UNANSWERED_IDS)
    eventually(lambda: count_requests() == len(resumed.audit("outcome")) >= minimum)


@pytest.mark.parametrize("command", scenario.COMMANDS_WITH_WORKER | scenario.COMMANDS_AFTER_WORKER)
def test_command_prints_the_same_json_after_the_upgrade(finished, command):
    assert_same_output(finished, command)


def test_erased_customers_stay_erased(finished):
    """Both customers' requests are still in the requests topic, which `learn` has just read."""
    assert any(ERASED_WORD.encode() in value for _, value in finished.log("requests").poll())
    reply = get_reply(finished, "erased-job")
    assert (reply.cause, reply.text) == ("erased", "")
    assert finished.ask("where is my order", customer_id="c7", conversation_id="of-c7")["text"]
    assert not [body for body in get_model_requests(finished) if ERASED_WORD in body]
    rows = (finished.folder / ROWS_FILE).read_text()
    assert "gift wrapping" in rows and ERASED_WORD not in rows
