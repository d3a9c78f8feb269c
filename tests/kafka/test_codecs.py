import io
import json
from pathlib import Path

import avro.io
import avro.schema
import fastavro
import msgspec
import pytest
from avro.compatibility import ReaderWriterCompatibilityChecker, SchemaCompatibilityType
from hypothesis import given
from hypothesis import strategies as st

from tests.compatibility import as_far_as
from tiergate.cache.answers import CachedAnswer
from tiergate.core.events import DEEPEST_ARGUMENT, Reply, Request, Turn
from tiergate.engine.ports import Notice
from tiergate.kafka.codecs import (
    SCHEMA_NAMES,
    Decoder,
    Unreadable,
    encode,
    schema_of,
    single_object_header,
)
from tiergate.kafka.jobs import decode_job, encode_job
from tiergate.kafka.writer_schemas import parse_writer_schema
from tiergate.state.holds import Hold

RELEASED = Path(__file__).parent / "released"
decode = Decoder(Request)
ids = st.none() | st.text(max_size=20)
requests = st.builds(
    Request,
    text=st.text(max_size=200),
    id=ids,
    tenant=ids,
    history=st.none()
    | st.lists(st.builds(Turn, st.just("user"), st.text(max_size=20)), max_size=3),
    context=st.none() | st.dictionaries(st.text(max_size=5), st.text(max_size=5), max_size=3),
)


@given(requests, st.sampled_from(["json", "avro"]))
def test_a_request_survives_either_encoding(request, encoding):
    assert decode(encode(request, encoding)) == request


@given(requests, st.sampled_from(["json", "avro"]), st.data())
def test_damaged_bytes_are_a_request_or_a_named_fault_and_nothing_else(request, encoding, data):
    whole = encode(request, encoding)
    start = data.draw(st.integers(0, len(whole)))
    end = data.draw(st.integers(start, len(whole)))
    junk = data.draw(st.binary(max_size=12) | st.sampled_from([b"\xff" * 9 + b"\x01", b"\xfe" * 8]))
    try:
        assert isinstance(decode(whole[:start] + junk + whole[end:]), Request)
    except Unreadable as fault:
        assert fault.cause in {"empty", "bad_json", "bad_field", "bad_avro", "unknown_schema"}


def test_apache_avro_reads_what_we_write():
    reply = Reply(id="1", attempt="a", tenant="t", conversation_id=None, text="好", source="faq")
    schema, payload = avro.schema.parse(schema_of(Reply).text), encode(reply, "avro")
    assert payload[:10] == b"\xc3\x01" + schema.fingerprint("CRC-64-AVRO")
    read = avro.io.DatumReader(schema).read(avro.io.BinaryDecoder(io.BytesIO(payload[10:])))
    assert read == json.loads(encode(reply))


@pytest.mark.parametrize(
    ("payload", "cause", "words"),
    [
        (None, "empty", "no value"),
        (b"hello", "bad_json", "malformed"),
        ('{"text": "运费"}'.encode("gb18030"), "bad_json", "UTF-8"),
        (b'{"text": "hi", "x": ' + b"[" * 90_000, "bad_json", "nested too deeply"),
        (b'{"message": "hi"}', "bad_field", "missing required field `text`"),
        (b'{"text": "hi", "id": 7}', "bad_field", "$.id"),
        (b'{"text": "hi", "history": [{"role": "system", "text": ""}]}', "bad_field", "role"),
        (b'{"text": "%b"}' % (b"a" * 8001), "bad_field", "<= 8000"),
        (b"\xc3\x01" + b"\x00" * 9, "unknown_schema", "kafka.writer_schemas"),
        (b"\x00\x00\x00\x00\x07hi", "unknown_schema", "kafka.registry.url"),
        (encode(Request("hello"), "avro")[:-9], "bad_avro", "does not fit"),
        (encode(Request("hello"), "avro") + b"!", "bad_avro", "follow the end"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_record_names_its_cause(payload, cause, words):
    with pytest.raises(Unreadable) as fault:
        decode(payload)
    assert fault.value.cause == cause and words in str(fault.value)


def test_a_byte_order_mark_and_unknown_fields_are_ignored():
    assert decode(b'\xef\xbb\xbf {"text": "hi", "mood": {"a": [1]}}') == Request("hi")


@pytest.mark.parametrize("extra", [[], [{"name": "channel", "type": "string"}]])
def test_older_and_newer_writers_are_read(extra):
    schema = {"type": "record", "name": "Request", "fields": [{"name": "text", "type": "string"}]}
    schema["fields"] = extra + schema["fields"]
    text, body, reader = json.dumps(schema), io.BytesIO(), Decoder(Request)
    fastavro.schemaless_writer(body, schema, {"text": "hi", "channel": "app"})
    reader.writers[single_object_header(text)] = parse_writer_schema(text)
    assert reader(single_object_header(text) + body.getvalue()) == Request("hi")


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ({"type": "array", "items": "null"}, "no bound"),
        ({"type": "map", "values": {"type": "array", "items": "null"}}, "no bound"),
        ({"type": "array", "items": {"type": "record", "name": "E", "fields": []}}, "nothing"),
        (["null", "R"], "contains itself"),
        ("Missing", "not an Avro schema"),
    ],
)
def test_a_schema_under_which_a_few_bytes_could_stall_a_worker_is_refused(kind, words):
    schema = {"type": "record", "name": "R", "fields": [{"name": "x", "type": kind}]}
    with pytest.raises(ValueError, match=words):
        parse_writer_schema(json.dumps(schema))


def avro_shape(kind):
    if isinstance(kind, list):
        return frozenset(map(avro_shape, kind))
    if isinstance(kind, str):
        return {"int": "long"}.get(kind, kind)
    if kind["type"] == "record":
        return tuple((field["name"], avro_shape(field["type"])) for field in kind["fields"])
    return kind["type"], avro_shape(kind.get("items") or kind["values"])


def json_shape(depth):
    inner = [(kind, json_shape(depth - 1)) for kind in ("array", "map") if depth]
    return frozenset(["null", "boolean", "long", "double", "string", *inner])


def python_shape(kind):
    name = type(kind).__name__
    if name == "AnyType":
        return json_shape(DEEPEST_ARGUMENT)
    if name == "UnionType":
        return frozenset(map(python_shape, kind.types))
    if name == "StructType":
        tag = [(kind.tag_field, "string")] if kind.tag else []
        return (*tag, *((field.name, python_shape(field.type)) for field in kind.fields))
    if name in ("ListType", "DictType"):
        inner = kind.item_type if name == "ListType" else kind.value_type
        return "array" if name == "ListType" else "map", python_shape(inner)
    plain = {"Str": "string", "Literal": "string", "Int": "long", "Float": "double"}
    return (plain | {"Bool": "boolean", "None": "null", "Bytes": "bytes"})[name[:-4]]


@pytest.mark.parametrize("event", SCHEMA_NAMES)
def test_each_event_has_exactly_the_fields_of_its_schema(event):
    schema = json.loads(schema_of(event).text)
    assert python_shape(msgspec.inspect.type_info(event)) == avro_shape(schema)


@pytest.mark.parametrize("event", SCHEMA_NAMES)
def test_a_schema_stays_compatible_both_ways_with_each_released_version(event):
    current = avro.schema.parse(schema_of(event).text)
    versions = list(RELEASED.glob(f"*/{SCHEMA_NAMES[event]}.json"))
    assert versions
    for file in versions:
        sample = json.loads(file.read_text())
        released = avro.schema.parse(json.dumps(sample["schema"]))
        for reader, writer in ((current, released), (released, current)):
            result = ReaderWriterCompatibilityChecker().get_compatibility(reader, writer)
            assert result.compatibility is SchemaCompatibilityType.compatible, result.messages
        stored = Decoder(event)(json.dumps(sample["json"]).encode())
        assert Decoder(event)(bytes.fromhex(sample["avro"])) == stored
        assert as_far_as(sample["json"], json.loads(encode(stored))) == sample["json"]


@pytest.mark.parametrize("file", sorted(RELEASED.glob("*/internal.json")))
def test_jobs_notices_and_shared_answers_that_a_release_stored_are_still_read(file):
    stored = json.loads(file.read_text())
    job = decode_job(bytes.fromhex(stored["Job"]))
    assert decode_job(encode_job(job)) == job
    assert (job.message.text, job.message.customer_id, job.route.intent) == (
        "运费",
        "customer_id",
        "intent",
    )
    assert (job.message.return_address.topic, job.credit[0].count) == ("topic", 5)
    assert msgspec.json.decode(stored["Hold"], type=Notice) == Hold(
        "tenant", "conversation_id", 0.5
    )
    assert msgspec.json.decode(stored["Invalidation"], type=Notice).intent == "intent"
    assert msgspec.json.decode(stored["Entry"], type=CachedAnswer).text == "运费"
