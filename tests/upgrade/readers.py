"""Today's reader and writer of each stored format, and today's type of each JSON report.

A rename changes the imports here, and no sample. Each function of `ROUND_TRIPS` takes stored
bytes, and returns the decoded value and the bytes that today's code stores for it.
"""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

from msgspec import json, msgpack

from tests.upgrade.scenario_0_4_0 import SAMPLES
from tiergate.analytics.figures import Report
from tiergate.analytics.timeline import ExplainedAttempt
from tiergate.audit.index import decode_block, encode_block
from tiergate.audit.windows import decode_window, encode_window
from tiergate.budget.statement import Statement
from tiergate.engine.ports import TurnEvent
from tiergate.kafka.jobs import decode_job, encode_job
from tiergate.kafka.ledger import Page
from tiergate.kafka.notices import decode_answer, decode_notice
from tiergate.kafka.snapshots import save_snapshot, whole_snapshots
from tiergate.kafka.topics import Topics
from tiergate.knowledge.evaluation import RetrievalScores
from tiergate.learning.saved_rows import load_rows
from tiergate.policy.confirmed import read_groups, write_groups
from tiergate.policy.pack import load_pack
from tiergate.promotion.conversation_tests import ConversationTests
from tiergate.promotion.learn import Round
from tiergate.promotion.replay import Replay
from tiergate.promotion.shadow import Shadow
from tiergate.promotion.simulate import Simulation
from tiergate.state.conversation import Conversation


def round_trip_record(decode, encode, stored):
    value = decode(stored)
    return value, encode(value)


def round_trip_file(file_name, read, write, stored):
    with TemporaryDirectory() as input_directory, TemporaryDirectory() as output_directory:
        Path(input_directory, file_name).write_bytes(stored)
        value = read(Path(input_directory))
        write(value, Path(output_directory))
        return value, Path(output_directory, file_name).read_bytes()


def decode_snapshot(stored):
    (snapshot,) = whole_snapshots([stored])
    return snapshot


def encode_snapshot(snapshot):
    parts = []
    save_snapshot(SimpleNamespace(put=lambda *record: parts.append(record)), Topics(""), snapshot)
    ((_topic, _key, value),) = parts
    return value


def read_wordings(directory):
    return read_groups(directory, load_pack(SAMPLES / "shop/pack"))


def save_rows(rows, directory):
    rows.save(directory)


ROUND_TRIPS = {
    "turns": partial(round_trip_record, msgpack.Decoder(TurnEvent).decode, msgpack.encode),
    "conversations": partial(
        round_trip_record, msgpack.Decoder(Conversation).decode, msgpack.encode
    ),
    "jobs": partial(round_trip_record, decode_job, encode_job),
    "answers": partial(round_trip_record, decode_answer, json.encode),
    "notices": partial(round_trip_record, decode_notice, json.encode),
    "windows": partial(round_trip_record, decode_window, encode_window),
    "audit-index": partial(round_trip_record, decode_block, encode_block),
    "ledger": partial(round_trip_record, msgpack.Decoder(Page).decode, msgpack.encode),
    "ledger-snapshots": partial(round_trip_record, decode_snapshot, encode_snapshot),
    "rows.json": partial(round_trip_file, "rows.json", load_rows, save_rows),
    "wordings.json": partial(round_trip_file, "wordings.json", read_wordings, write_groups),
}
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
