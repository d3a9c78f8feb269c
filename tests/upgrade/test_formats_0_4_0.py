"""Today's code reads and writes every field that release 0.4.0 stored. No broker is needed.

record_0_4_0.py wrote the samples. Never edit them: if a test fails, restore the encoded name, the
position or the default that was changed.
"""

from types import SimpleNamespace

import pytest
from msgspec import convert, json, msgpack, structs, to_builtins

from tests.compatibility import drop_added_fields, find_differences
from tests.upgrade import deployment
from tests.upgrade.classifier_files import describe_classifier_file
from tests.upgrade.deployment import CLASSIFIER, JOB_TOPICS, Saved, read_classifier_sample
from tests.upgrade.fields import build_sample, find_moved_attributes, list_fields, list_job_fields
from tests.upgrade.readers import REPORT_TYPES, ROUND_TRIPS, decode_snapshot, encode_snapshot
from tests.upgrade.scenario_0_4_0 import SAMPLES, read_sample
from tiergate.budget.statement import statement
from tiergate.cache.groups import group_of
from tiergate.core.events import Ticket
from tiergate.kafka.ledger import LedgerReader
from tiergate.routing.classifier import load_classifier
from tiergate.upstream.helpdesk import webhook_id

RECORDS = read_sample("records")
TOPIC_FORMATS = {
    **{name: name for name in ROUND_TRIPS if name not in ("jobs", "windows") and "." not in name},
    **dict.fromkeys(JOB_TOPICS, "jobs"),
    **{f"tally-{table}-changelog": "windows" for table in ("requests", "escalations", "reasons")},
}
CLASSIFIER_SAMPLES = {"1": deployment.SAMPLES, "2": SAMPLES}


def decode_builtins(format_name, encoded):
    """Decode without a type, and remove what differs between two encodings of one value."""
    value = json.decode(encoded) if encoded.startswith(b"{") else msgpack.decode(encoded)
    if format_name == "ledger-snapshots":
        version, _random_id, index, count, data = value
        return [version, index, count, msgpack.decode(data)]
    if format_name == "wordings.json":
        for group in value["groups"]:
            group |= {key: sorted(items) for key, items in group.items() if isinstance(items, list)}
    return value


def assert_round_trip(format_name, stored):
    _, encoded = ROUND_TRIPS[format_name](stored)
    expected = decode_builtins(format_name, stored)
    assert drop_added_fields(expected, decode_builtins(format_name, encoded)) == expected


@pytest.mark.parametrize("name", RECORDS)
def test_record_is_encoded_again_with_every_field(name):
    assert_round_trip(name.split("/")[0], bytes.fromhex(RECORDS[name]["hex"]))


@pytest.mark.parametrize("name", RECORDS)
def test_record_is_decoded_to_the_same_fields_and_defaults(name):
    format_name, recorded_fields = name.split("/")[0], RECORDS[name]["fields"]
    value, _ = ROUND_TRIPS[format_name](bytes.fromhex(RECORDS[name]["hex"]))
    fields = list_job_fields(value) if format_name == "jobs" else list_fields(value)
    expected = {path: content for path, (_, content) in recorded_fields.items()}
    assert {path: content for path, (_, content) in fields.items() if path in expected} == expected
    assert find_moved_attributes(recorded_fields, fields) == {}


@pytest.mark.parametrize("topic", TOPIC_FORMATS)
def test_records_that_workers_stored_are_encoded_again_with_every_field(topic):
    saved = read_sample("topics", Saved)
    values = [value for records in saved.topics[topic].partitions for _, value in records]
    assert values
    for value in values:
        assert_round_trip(TOPIC_FORMATS[topic], value)


@pytest.mark.parametrize("file_name", ["rows.json", "wordings.json"])
def test_file_that_learn_wrote_is_saved_again_with_every_field(file_name):
    assert_round_trip(file_name, (SAMPLES / "shop/learned/default" / file_name).read_bytes())


@pytest.mark.parametrize(("votes", "is_matched"), [([3, 0], True), ([0, 3], False)])
def test_paraphrase_is_found_by_the_stored_digests(votes, is_matched):
    """Without `texts`, a match needs the keyword digests, and a refusal the text digest."""
    document = json.decode((SAMPLES / "shop/learned/default/wordings.json").read_bytes())
    (stored_group,) = [group for group in document["groups"] if group["lead"] is None]
    text = stored_group["texts"][0]
    stored_group |= {"texts": [], "votes": dict.fromkeys(stored_group["votes"], votes)}
    groups, _ = ROUND_TRIPS["wordings.json"](json.encode(document | {"groups": [stored_group]}))
    assert (group_of(text, groups, 1.0) is not None) == is_matched


def test_ledger_gives_the_same_verdicts_and_state():
    """The amendments and the repeated claims depend on the ledger's two digests."""
    ledger, reader = read_sample("ledger"), LedgerReader(None)
    for offset, record in enumerate(ledger["records"]):
        value = bytes.fromhex(record["hex"])
        fetched = SimpleNamespace(offset=offset, timestamp=ledger["timestamp"], value=value)
        _, results = reader.apply(fetched)
        verdicts = [list(structs.astuple(verdict)[:2]) for _, verdict in results]
        assert verdicts == record["verdicts"]
    expected = decode_builtins("ledger-snapshots", bytes.fromhex(ledger["snapshot"]))
    actual = decode_builtins("ledger-snapshots", encode_snapshot(reader.state))
    assert drop_added_fields(expected, actual) == expected


def test_snapshot_gives_the_same_budget_statement():
    ledger = read_sample("ledger")
    snapshot = decode_snapshot(bytes.fromhex(ledger["snapshot"]))
    current = to_builtins(statement(snapshot.books, ledger["timestamp"] + 60_000))
    assert list(find_differences(ledger["statement"], current)) == []


@pytest.mark.parametrize("format_version", CLASSIFIER_SAMPLES)
def test_classifier_file_keeps_its_arrays_and_predictions(format_version, encoder, tmp_path):
    recorded, path = read_sample("classifiers")[format_version], tmp_path / CLASSIFIER
    path.write_bytes(read_classifier_sample(CLASSIFIER_SAMPLES[format_version]))
    assert describe_classifier_file(path)["format"] == format_version
    classifier = load_classifier(path, encoder)
    predictions = classifier.classify(list(recorded["intents"]))
    assert [prediction.intent for prediction in predictions] == list(recorded["intents"].values())
    classifier.save(path)
    saved = describe_classifier_file(path)
    assert list(find_differences(recorded["saved"], saved, ["/format"])) == []


def test_ticket_keeps_its_webhook_id():
    recorded = read_sample("webhook")
    assert webhook_id(convert(recorded["ticket"], Ticket)) == recorded["id"]


@pytest.mark.parametrize("command", REPORT_TYPES)
def test_report_type_has_every_key_with_the_same_type(command):
    """This includes the nested keys that a real run leaves null or empty."""
    current = json.decode(json.encode(build_sample(REPORT_TYPES[command])))
    assert list(find_differences(read_sample("reports")[command], current)) == []
