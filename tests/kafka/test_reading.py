"""What the intake makes of a record."""

import io
import json
from uuid import UUID

import avro.schema
import fastavro
import pytest
from fastavro.schema import fingerprint, to_parsing_canonical_form

from tests.kafka.records import batch_of, intake_with, read_one, record
from tiergate.core.arrivals import Arrival, ReturnAddress
from tiergate.core.events import (
    MAX_REQUEST_BYTES,
    Request,
)
from tiergate.kafka.codecs import encode

intake = intake_with()


def test_ordinary_records_are_read_in_order_without_waiting():
    values = b'{"text": "a", "customer_id": ""}', b"junk", encode(Request("b", id="x"), "avro")
    reading = intake.read(batch_of(*(record(value, 3, n) for n, value in enumerate(values))))
    with pytest.raises(StopIteration) as ended:
        reading.send(None)
    first, junk, last = ended.value.value
    expected = Request("a", id="tiergate.requests-3-0", tenant="default", may_be_retry=True)
    assert first == Arrival(expected, 3, 0, 1000, ReturnAddress())
    assert (junk.cause, junk.offset, junk.id, junk.return_address) == ("bad_json", 1, None, None)
    assert (last.request.id, last.return_address.encoding) == ("x", "avro")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"tenant": "stranger"}, "unknown_tenant"),
        ({"customer_id": True}, "bad_field"),
        ({"reply_to": "tiergate.replies.default"}, "reply_topic_missing"),
        ({"attachment": "x" * MAX_REQUEST_BYTES}, "too_large"),
    ],
)
async def test_a_rejection_says_who_waits(fields, cause):
    payload = json.dumps({"text": "你好\ud83d", "id": 7, "conversation_id": 0, **fields}).encode()
    refused = await read_one(intake, payload)
    assert (refused.cause, refused.id, refused.conversation_id) == (cause, "7", "0")
    assert (refused.text_sample, refused.return_address) == ("你好\ufffd", ReturnAddress())


@pytest.mark.parametrize("digits", ["0", "-7", "12.50", "1" * 40])
@pytest.mark.parametrize("field", ["id", "tenant", "customer_id", "conversation_id"])
async def test_an_id_that_is_a_number_is_its_digits(field, digits):
    arrival = await read_one(intake, f'{{"text": "hi", "{field}": {digits}}}'.encode())
    assert getattr(arrival.request, field) == digits


@pytest.mark.parametrize(
    ("written", "read"),
    [
        (rb"cut \ud83d", "cut \ufffd"),
        (rb"\ude00a\ud83db\ud83d\ude00", "\ufffda\ufffdb😀"),
        (rb"\\ud83d \ud83d", "\\ud83d \ufffd"),
        (b"raw \xed\xa0\xbd", "raw \ufffd"),
    ],
)
async def test_half_a_surrogate_pair_is_replaced(written, read):
    payload = b'{"text": "%b", "history": [{"role": "user", "text": "%b"}]}' % (written, written)
    request = (await read_one(intake, payload)).request
    assert request.text == request.history[0].text == read


@pytest.mark.parametrize(
    ("texts", "kept"),
    [
        ([str(n) for n in range(201)], [str(n) for n in range(1, 201)]),
        (["old", "长" * 8001], ["old", "长" * 8000]),
        (["old", *(each * 7000 for each in "长短高低")], [each * 7000 for each in "短高低"]),
        (["长" * 800] * 200, ["长" * 800] * 30),
    ],
    ids=["many", "long", "much", "escaped"],
)
async def test_history_past_the_limits_loses_its_oldest_turns(texts, kept):
    history = [{"role": "user", "text": text} for text in texts]
    arrival = await read_one(intake, json.dumps({"text": "hi", "history": history}).encode())
    assert [turn.text for turn in arrival.request.history] == kept


ID = UUID(int=2**100)
FIXED_UUID = {"type": "fixed", "name": "U", "size": 16, "logicalType": "uuid"}


@pytest.mark.parametrize("producer", ["java", "python"])
@pytest.mark.parametrize(
    ("kind", "id", "read"),
    [
        ({"type": "string", "logicalType": "uuid"}, ID, str(ID)),
        (FIXED_UUID, ID.bytes, str(ID)),
        (["null", {"type": "string", "avro.java.string": "String"}], "a", "a"),
        ("long", 12, "12"),
    ],
)
@pytest.mark.filterwarnings("ignore::avro.errors.IgnoredLogicalType")
async def test_a_writers_schema_may_have_logical_types(tmp_path, producer, kind, id, read):
    kinds = {
        "text": "string",
        "id": kind,
        "at": {"type": "long", "logicalType": "timestamp-millis"},
    }
    fields = [{"name": name, "type": each} for name, each in kinds.items()]
    schema, body = {"type": "record", "name": "shop.Chat", "fields": fields}, io.BytesIO()
    fastavro.schemaless_writer(body, schema, {"text": "hi", "id": id, "at": 2**62})
    (file := tmp_path / "chat.avsc").write_text(json.dumps(schema))
    mark = {
        "java": bytes.fromhex(fingerprint(to_parsing_canonical_form(schema), "CRC-64-AVRO")),
        "python": avro.schema.parse(json.dumps(schema)).fingerprint("CRC-64-AVRO"),
    }[producer]
    reader = intake_with(writer_schemas=[file])
    assert (await read_one(reader, b"\xc3\x01" + mark + body.getvalue())).request.id == read
