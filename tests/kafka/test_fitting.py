"""All that we write for a record fits the broker."""

import asyncio
import json
import random
from collections import Counter, defaultdict

import msgspec
import pytest
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from msgspec import msgpack

from tests.engine.rig import policy
from tests.kafka.records import intake_with, read_one
from tiergate.budget.entries import Credit, Span, Spending
from tiergate.cache.answers import Freshness, cached_answer
from tiergate.cache.scopes import Scope
from tiergate.core.arrivals import Arrival, Rejection
from tiergate.core.events import (
    MAX_REQUEST_BYTES,
    DeadLetter,
    Outcome,
    PremiumCall,
    ReplaySample,
    Reply,
    Request,
    Ticket,
    ToolUse,
    Turn,
    Write,
)
from tiergate.core.message import Answer, Message, Notes, Offer, Result, Route
from tiergate.engine import records
from tiergate.engine.decisions import Answered
from tiergate.engine.normalise import read
from tiergate.engine.ports import Job, Said, TurnEvent
from tiergate.kafka.codecs import Decoder, encode
from tiergate.kafka.fitting import encode_to_fit
from tiergate.kafka.jobs import decode_job, encode_job
from tiergate.kafka.ledger import KafkaLedger, Page
from tiergate.kafka.sink import KafkaSink
from tiergate.kafka.topics import Topics, conversation_key
from tiergate.state.holds import Hold

# The lowest default among Kafka's brokers and clients.
RECORD_LIMIT = 1_000_000
intake = intake_with()


def fits(key, value):
    batch = DefaultRecordBatchBuilder(2, 0, False, -1, -1, -1, RECORD_LIMIT)
    batch.append(0, None, key, value, [])
    return len(batch.build()) <= RECORD_LIMIT


def event(kind, **given):
    """With a plain value for each required field that is not given."""
    plain = {"source": "human", "tier": "human", "lane": "routed", "reason": "judge"}
    plain |= {name: [] for name in ("writes", "path", "calls", "claims")}
    fields = {}
    for field in msgspec.structs.fields(kind):
        if field.name in given or field.name in plain:
            fields[field.name] = (plain | given)[field.name]
        elif field.required:
            fields[field.name] = field.type() if field.type in (str, int, bool) else None
    return kind(**fields)


def random_request(pick):
    """Each field is short or at its limit, in characters that grow when escaped or normalised."""
    characters = ["\x01", "\x01", "😀", "长", '"', "\ufdfa", "a", chr(pick.randrange(0xD800))]

    def text(most):
        return pick.choice(characters) * pick.choice([most, most, pick.randint(1, most)])

    return Request(
        text(8000),
        *(text(256) for _ in range(4)),
        history=[Turn("user", text(9000)) for _ in range(pick.choice([0, 3, 23]))],
        context={f"{n:2}{text(254)}": text(2000) for n in range(pick.choice([0, 50]))},
    )


@pytest.mark.parametrize("seed", range(16))
async def test_any_record_inside_the_limits_is_read_and_all_that_we_write_for_it_fits(seed):
    pick = random.Random(seed)
    sent = random_request(pick)
    answer = pick.choice("\x01a😀") * pick.choice([10, 200_000, 2_000_000])
    escaped = json.dumps(msgspec.to_builtins(sent)).encode()
    for payload in (encode(sent), escaped, encode(sent, "avro")):
        result = await read_one(intake, payload)
        assert isinstance(result, Rejection if len(payload) > MAX_REQUEST_BYTES else Arrival)
        letter = event(DeadLetter, payload=payload, id=sent.id, tenant=sent.tenant)
        assert fits(b"k" * 300, encode_to_fit(letter, pick.choice(["json", "avro"])))

    request = result.request
    assert (request.text, request.id, request.context) == (sent.text, sent.id, sent.context)
    fields = msgspec.structs.asdict(request)
    tools = [ToolUse(tool=answer, status="unknown", cached=False, milliseconds=0)]
    key = msgspec.json.encode((request.tenant, request.id, "attempt", "outcome"))
    for each in (
        event(Reply, **fields | {"text": answer}),
        event(Ticket, **fields),
        event(ReplaySample, **fields, prompt=answer, answer=answer),
        event(Outcome, **fields, tools=tools, neighbour=request.id),
        event(PremiumCall, **fields),
    ):
        for encoding in ("json", "avro"):
            value = encode_to_fit(each, encoding)
            assert fits(key, value) and Decoder(type(each))(value).id == sent.id
    job = Job(read(result, policy()), Route("large"), (), [])
    assert fits(conversation_key(request.tenant, request.customer_id), encode_job(job))
    assert fits(bytes(16), msgspec.json.encode(Hold(request.tenant, request.conversation_id, 0)))


class SizeCheckingOutbox:
    """Keeps each record by topic suffix, and fails on one that a broker would refuse."""

    def __init__(self):
        self.values = defaultdict(list)

    def put(self, topic, key, value, *_, **__):
        assert fits(key, value), topic
        self.values[topic.removeprefix("t.")].append(value)
        (ack := asyncio.get_running_loop().create_future()).set_result(None)
        return ack


def build_sink():
    return KafkaSink(outbox := SizeCheckingOutbox(), Topics("t"), "json"), outbox.values


@pytest.mark.parametrize("seed", range(8))
async def test_internal_records_fit_with_a_full_tool_state_and_keep_the_write(seed):
    generator, (sink, stored) = random.Random(seed), build_sink()
    character, request = generator.choice("😀\x01\ufdfa"), random_request(generator)
    request.context = {f"{n:2}" + "😀" * 254: "😀" * 2000 for n in range(50)}
    message = read(await read_one(intake, encode(request, "avro")), policy())
    writes = [Write("tool", {"note": character * 4000})]
    ids = {"request_id": message.id, "customer_id": message.customer_id}
    offer = Offer(writes=writes * 2, intent=None, language="en", text=character * 8000, **ids)
    notes = Notes([Result("tool", {}, character * 1500)] * 32, writes * 16, dropped=offer)
    credit = [Span(0, n, n, 1, 0, 0, {"😀" * 256: 1}) for n in range(generator.choice([1, 2000]))]
    job_message = msgspec.structs.replace(message, notes=notes, consent=offer)
    route = Route("small", wording=message.question[:8000])
    answer = Answer(text=character * 32_000, source="small", offer=offer, notes=notes)
    reply = records.reply(message, "attempt", Answered(answer, route))

    sink.tell(Said(message.thread, message, credit[:1]))
    sink.tell(records.finished(message, reply, offer, False, notes))
    sink.forward("dispatch", Job(job_message, route, (), credit))
    sink.reply(reply, message.return_address, message.origin)
    sink.publish(records.ticket(job_message, "attempt", Answered(answer, route)), message)
    scope, freshness = Scope(bytes(16), None, bytes(16)), Freshness(0, 1)
    sink.share(cached_answer(message, route, scope, answer.text, freshness))

    assert not stored["dead"] and stored["answers"]
    assert msgpack.decode(stored["turns"][1], type=TurnEvent).offer == offer
    kept = decode_job(stored["to-dispatch"][0]).message
    assert (kept.text, kept.context, kept.consent) == (message.text, message.context, offer)
    (ticket,) = stored["human"]
    letter = event(DeadLetter, payload=ticket, id=message.id, tenant="\x01" * 256)
    assert Decoder(DeadLetter)(encode_to_fit(letter)).payload == ticket


@pytest.mark.parametrize("kind", ["said", "job", "finished"])
async def test_record_that_cannot_be_truncated_ends_its_turn_with_a_dead_letter(kind):
    sink, stored = build_sink()
    message = Message(tenant="shop", id="1", text="a" * 2_000_000, question="", language="en")
    if kind == "said":
        ack = sink.tell(Said(message.thread, message, []))
    elif kind == "job":
        ack = sink.forward("embed", Job(message, Route("large"), (), []))
    else:
        reply = event(Reply, id="1", text=message.text)
        ack = sink.tell(records.finished(message, reply, None, False))
    assert await ack is None
    (letter,), (turn,) = stored["dead"], stored["turns"]
    reply = msgpack.decode(turn, type=TurnEvent).reply
    assert (reply.id, reply.source) == ("1", "error")
    assert reply.cause == Decoder(DeadLetter)(letter).cause == "too_large"


async def test_ledger_pages_fit_with_thousands_of_long_tenant_names():
    outbox, costs = SizeCheckingOutbox(), {f"{n:4}" + "😀" * 252: 1 for n in range(2000)}
    ledger = KafkaLedger(outbox, Topics("t"))
    ledger.append(Spending("report", costs, 7))
    ledger.append(Credit("routed", [Span(0, 0, 0, 1, 0, 0, {tenant: 1}) for tenant in costs]))
    ledger.append(Credit("escalation", [Span(0, 0, 1999, 2000, 0, 0, costs)]))
    ledger.flush()
    pages = [msgpack.decode(value, type=Page) for value in outbox.values["ledger"]]
    entries = [entry for page in pages for entry in page.entries]
    parts = [entry for entry in entries if isinstance(entry, Spending)]
    assert sum((Counter(part.by_tenant) for part in parts), Counter()) == costs
    assert parts[-1].id == "report" and sum(part.unleased for part in parts) == 7
    spans = [(e.lane, span) for e in entries if isinstance(e, Credit) for span in e.spans]
    assert sum(span.count for lane, span in spans if lane == "routed") == 2000
    assert all(span.count == sum(span.earners.values()) for _, span in spans)


def test_a_long_ticket_loses_its_oldest_turns_and_nothing_else():
    history = [Turn("user", f"{n}" + "\x01" * 7990) for n in range(23)]
    whole = event(Ticket, text="\x01" * 8000, history=history, context={"order": "1"})
    kept = Decoder(Ticket)(encode_to_fit(whole))
    assert 10 < len(kept.history) < 23
    assert kept == msgspec.structs.replace(whole, history=history[-len(kept.history) :])


def test_a_long_answer_costs_a_sample_none_of_its_short_parts():
    whole = event(ReplaySample, history=[Turn("user", "hi")], prompt="p", answer="a" * 2_000_000)
    kept = Decoder(ReplaySample)(encode_to_fit(whole))
    assert len(kept.answer) > 800_000
    assert kept == msgspec.structs.replace(whole, answer=kept.answer)
