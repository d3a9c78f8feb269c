"""Encodes one sample of every stored and printed type with the classes of release 0.4.0.

record_0_4_0.py runs this module in the release's interpreter. Its Tiergate imports are the
release's names, and must not follow a rename.
"""

import gzip
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import get_args

from msgspec import json, msgpack, structs, to_builtins

from tests.upgrade.classifier_files import describe_classifier_file
from tests.upgrade.fields import build_sample, list_fields, list_job_fields
from tiergate.analytics.figures import Report
from tiergate.analytics.timeline import ExplainedAttempt
from tiergate.audit.index import Block, encode_block
from tiergate.audit.windows import Window, encode_window
from tiergate.budget import entries
from tiergate.budget.statement import Statement, statement
from tiergate.cache.answers import CachedAnswer
from tiergate.core.digest import digest
from tiergate.core.events import Ticket
from tiergate.core.message import Message, Route
from tiergate.core.trace import Nearest
from tiergate.embedding.encoder import load_encoder
from tiergate.engine.ports import Job, Notice, TurnEvent
from tiergate.kafka import codecs
from tiergate.kafka.jobs import decode_job, encode_job
from tiergate.kafka.ledger import LedgerReader, Page
from tiergate.kafka.snapshots import FORMAT, Snapshot, save_snapshot
from tiergate.kafka.topics import Topics
from tiergate.knowledge.evaluation import RetrievalScores
from tiergate.learning.saved_rows import Labelling, SavedRow, SavedRows
from tiergate.policy.confirmed import Group, digest_of_basis, write_groups
from tiergate.policy.pack import load_pack
from tiergate.promotion.conversation_tests import ConversationTests
from tiergate.promotion.learn import Round
from tiergate.promotion.replay import Replay
from tiergate.promotion.shadow import Shadow
from tiergate.promotion.simulate import Simulation
from tiergate.routing.classifier import load_classifier
from tiergate.state.conversation import Conversation
from tiergate.upstream.helpdesk import webhook_id

TESTS = Path(__file__).parents[1]
REPORT_TYPES = {
    "report": Report,
    "explain": ExplainedAttempt,
    "budget": Statement,
    "learn": Round,
    "test": ConversationTests,
    "simulate": Simulation,
    "shadow": Shadow,
    "replay": Replay,
    "eval knowledge": RetrievalScores,
}
CLASSIFIED_TEXTS = ["where is my order", "运费多少", "explain the panda club", "tell me a joke"]
LEDGER_TIME_MS = 1_800_000_000_000


def encode_snapshot(snapshot):
    parts = []
    save_snapshot(SimpleNamespace(put=lambda *record: parts.append(record)), Topics(""), snapshot)
    ((_topic, _key, value),) = parts
    return value


def generate_records(minimal, pack, directory):
    """Yield the name, decoded value and encoded bytes of one record of each stored type."""

    def build(annotation, **overrides):
        return structs.replace(build_sample(annotation, minimal), **overrides)

    for event in map(build, get_args(TurnEvent)):
        yield f"turns/tag-{event.__struct_config__.tag}", event, msgpack.encode(event)
    yield "conversations", (state := build(Conversation)), msgpack.encode(state)
    trace = () if minimal else ("rules", build(Nearest))
    encoded_job = encode_job(Job(build(Message), build(Route), trace, [build(entries.Span)]))
    yield "jobs", decode_job(encoded_job), encoded_job
    yield "answers", (answer := build(CachedAnswer)), json.encode(answer)
    for notice in map(build, get_args(Notice)):
        yield f"notices/{notice.__struct_config__.tag}", notice, json.encode(notice)
    yield "windows", (window := build(Window)), encode_window(window)
    yield "audit-index", (block := build(Block)), encode_block(block)
    page = Page(FORMAT, "writer", [build(entry_type) for entry_type in get_args(entries.Entry)])
    yield "ledger", page, msgpack.encode(page)
    yield "ledger-snapshots", (snapshot := build(Snapshot)), encode_snapshot(snapshot)

    rows = build(
        SavedRows, format=1, rows=[build(SavedRow), build(SavedRow, label=build(Labelling))]
    )
    rows.save(directory)
    yield "rows.json", rows, (directory / "rows.json").read_bytes()
    basis = digest_of_basis(pack.intents["shipping_fee"], "en")
    groups = [build(Group, intent="shipping_fee", language="en", basis=basis)]
    write_groups(groups, directory)
    yield "wordings.json", groups, (directory / "wordings.json").read_bytes()


def record_stored_types(pack, directory):
    return {
        f"{name}/{'minimal' if minimal else 'full'}": {
            "hex": encoded.hex(),
            "fields": list_job_fields(value) if name == "jobs" else list_fields(value),
        }
        for minimal in (False, True)
        for name, value, encoded in generate_records(minimal, pack, directory)
    }


def record_ledger():
    """Apply a ledger in which every entry type and both of its digests affect the result."""
    now = LEDGER_TIME_MS
    tenant_limits = entries.TenantLimits(0.04, 0.08, 410_000, 4_200_000, 430_000, 4_400_000)
    limits = entries.Limits(
        *(3, 0.05, 7, 0.1, 11, 13, 0.25, 17, 19, 910_000, 9_200_000, 3600, 930_000, 9_400_000),
        tenants={"a": tenant_limits},
    )
    amended_limits = structs.replace(limits, offline_daily=23)
    span = entries.Span(1, 100, 139, 30, now - 9, now - 2, {"a": 20, "b": 10})

    def build_claim(tenant, request_id, attempt, reason, **flags):
        return entries.Claim(tenant, request_id, attempt, 1, reason, now - 5, 5000, **flags)

    batches = [
        [limits, entries.Credit("escalation", [span]), entries.Credit("routed", [span])],
        [entries.Amendment("stale", digest(amended_limits), amended_limits)],
        [entries.Amendment("current", digest(limits), amended_limits)],
        [
            build_claim("a", "r1", "x", "low_confidence", has_neighbours=True),
            build_claim("b", "r2", "x", "large_intent"),
            build_claim("a", "r1", "x", "replay"),
            build_claim("b", "r3", "x", "low_confidence", is_heavy=True),
        ],
        [entries.Settlement(1, 1200, False), entries.Settlement(2, 0, True)],
        [entries.Lease("ended", 700), entries.Lease("open", 900), entries.LeaseEnd("ended", 310)],
        [entries.Spending("spend", {"a": 200, "b": 150}, 40)],
        [build_claim("a", "r1", "y", "low_confidence"), build_claim("a", "r1", "y", "replay")],
    ]
    reader, records = LedgerReader(None), []
    for offset, batch in enumerate(batches):
        value = msgpack.encode(Page(FORMAT, "writer", batch))
        _, results = reader.apply(SimpleNamespace(offset=offset, timestamp=now, value=value))
        verdicts = [structs.astuple(verdict) for _, verdict in results]
        records.append({"hex": value.hex(), "verdicts": verdicts})
    return {
        "timestamp": now,
        "records": records,
        "snapshot": encode_snapshot(reader.state).hex(),
        "statement": statement(reader.state.books, now + 60_000),
    }


def record_classifier(compressed_file, directory):
    """Return how the release classifies with the file, and the file that it saves from it."""
    path = directory / "classifier.safetensors"
    path.write_bytes(gzip.decompress(compressed_file.read_bytes()))
    classifier = load_classifier(path, load_encoder())
    classifier.save(path)
    predictions = classifier.classify(CLASSIFIED_TEXTS)
    return {
        "saved": describe_classifier_file(path),
        "intents": {text: p.intent for text, p in zip(CLASSIFIED_TEXTS, predictions, strict=True)},
    }


def write_public_events(output_directory):
    output_directory.mkdir(exist_ok=True)
    for event_type, name in codecs.SCHEMA_NAMES.items():
        event = build_sample(event_type)
        sample = {
            "schema": json.decode(codecs.schema_of(event_type).text),
            "json": json.decode(codecs.encode(event)),
            "avro": codecs.encode(event, "avro").hex(),
        }
        write_json_lines(output_directory / f"{name}.json", sample)


def write_json_lines(path, document):
    """Write the dict `document` as JSON, with one line for each key."""
    lines = [json.encode(key) + b": " + json.encode(value) for key, value in document.items()]
    path.write_bytes(b"{\n  " + b",\n  ".join(lines) + b"\n}\n")


def write_samples(samples, directory):
    compressed = "classifier.safetensors.gz"
    ticket = build_sample(Ticket)
    documents = {
        "records": record_stored_types(load_pack(samples / "shop/pack"), directory),
        "ledger": record_ledger(),
        "classifiers": {
            "1": record_classifier(TESTS / "upgrade/samples" / compressed, directory),
            "2": record_classifier(samples / compressed, directory),
        },
        "reports": {name: to_builtins(build_sample(cls)) for name, cls in REPORT_TYPES.items()},
        "webhook": {"ticket": ticket, "id": webhook_id(ticket)},
    }
    for name, document in documents.items():
        write_json_lines(samples / f"{name}.json", document)
    write_public_events(TESTS / "kafka/released/2")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        write_samples(Path(sys.argv[1]), Path(temporary_directory))
