"""Confluent's framing, with confluent-kafka's own serializer and deserializer on the other side.

The registry is simulated: it serves the calls of its API that they and the worker make.
"""

import json
from contextlib import asynccontextmanager
from uuid import UUID

import pytest
from aiohttp import web
from confluent_kafka.schema_registry import SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from tests.harness import Pipeline, eventually, fetch, in_background
from tests.kafka.records import batch_of, intake_with, read_one, record
from tiergate.core.events import Request
from tiergate.kafka.codecs import confluent_header, encode, schema_of
from tiergate.sandbox.broker import free_port


class SimulatedRegistry:
    def __init__(self):
        self.schemas, self.subjects = [], {}
        # The status with which to answer the paths that start so.
        self.failing = {}

    async def handle(self, request):
        for start, status in self.failing.items():
            if request.path.startswith(start):
                return web.Response(status=status, text="<html>No</html>")
        kind, name, *rest = request.path.strip("/").split("/")
        if kind == "schemas":
            id = UUID(rest[0]).int if name == "guids" else int(rest[0])
            if 0 < id <= len(self.schemas):
                return web.json_response({"schema": self.schemas[id - 1]})
        if kind != "subjects":
            return web.json_response({"error_code": 40403, "message": "not found"}, status=404)
        schema = (await request.json())["schema"]
        if rest and (name, schema) not in self.subjects:
            self.schemas.append(schema)
            self.subjects[name, schema] = len(self.schemas)
        if (name, schema) not in self.subjects:
            return web.json_response({"error_code": 40401, "message": "not found"}, status=404)
        id = self.subjects[name, schema]
        return web.json_response({"id": id, "guid": str(UUID(int=id))})

    @asynccontextmanager
    async def serving(self):
        runner = web.ServerRunner(web.Server(self.handle), shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
        await runner.cleanup()


class Producers:
    def __init__(self, pipeline, registry, url):
        self.pipeline, self.registry = pipeline, registry
        self.client = SchemaRegistryClient({"url": url})

    def serialise(self, extra_field, headers=None, **request):
        """Given `headers`, it puts the schema's id there."""
        schema = json.loads(schema_of(Request).text)
        schema["fields"].insert(0, {"name": extra_field, "type": "long", "default": 0})
        where = SerializationContext(self.pipeline.topic("requests"), MessageField.VALUE, headers)
        options = {"subject.name.strategy.type": "TOPIC"}
        if headers is not None:
            options["schema.id.serializer"] = header_schema_id_serializer
        return AvroSerializer(self.client, json.dumps(schema), conf=options)(request, where)

    def monitor(self, path):
        return fetch(f"http://127.0.0.1:{self.pipeline.port}/{path}")

    def reply(self, id):
        where = SerializationContext(self.pipeline.topic("replies"), MessageField.VALUE)
        read = AvroDeserializer(self.client, conf={"subject.name.strategy.type": "TOPIC"})
        replies = self.pipeline.log("replies").poll
        payloads = eventually(lambda: [value for _, value in replies() if id.encode() in value])
        return read(payloads[0], where)


@pytest.fixture(scope="module")
def producers(bootstrap, tmp_path_factory):
    registry = SimulatedRegistry()
    with (
        in_background(registry.serving()) as url,
        Pipeline(
            bootstrap, tmp_path_factory.mktemp("registry"), kafka__registry__url=url
        ) as pipeline,
    ):
        pipeline.port = free_port()
        pipeline.worker = pipeline.start_worker(metrics__port=pipeline.port)
        yield Producers(pipeline, registry, url)


def test_a_newer_writers_request_is_answered_in_the_same_framing(producers):
    producers.pipeline.publish(producers.serialise("priority", id="framed", text="保修多久"))
    reply = producers.reply("framed")
    assert (reply["intent"], reply["source"], reply["degraded"]) == ("warranty", "small", False)


def test_an_id_that_the_registry_does_not_know_is_a_dead_letter(producers):
    producers.pipeline.publish(b"\x00\x00\x00\x03\xe7junk")
    (letter,) = eventually(producers.pipeline.log("dead").events)
    assert (letter["cause"], letter["detail"]) == (
        "unknown_schema",
        "the registry has no schema 999",
    )


def test_a_schema_id_in_a_record_header_is_read(producers):
    headers = []
    payload = producers.serialise("rank", headers, id="headed", text="运费多少")
    producers.pipeline.publish(payload, headers=headers)
    assert producers.reply("headed")["intent"] == "shipping_fee"
    producers.pipeline.publish(b'{"id": "plain", "text": "hi"}', headers=headers)
    assert producers.pipeline.first("replies", "plain")["source"] == "faq"


def test_an_outage_of_the_registry_holds_up_one_partition_and_shows(producers):
    pipeline, payload = producers.pipeline, producers.serialise("channel", id="late", text="hi")
    buried = len(pipeline.log("dead").events())
    producers.registry.failing = {"/": 503}
    before = pipeline.send("hi", partition=0)
    pipeline.publish(payload, partition=0)
    behind = [pipeline.send("hi", partition=0) for _ in range(3)]
    eventually(lambda: producers.monitor("readyz")[1].startswith("not ready: waiting for the sch"))
    assert producers.monitor("readyz")[0] == 503
    pipeline.replies([before, pipeline.send("hi", partition=1)])
    eventually(lambda: 'lag_records{stage="normalise"} 4.0' in producers.monitor("metrics")[1])
    assert "waiting for the schema registry: it answered HTTP 503" in pipeline.worker.output()
    assert not any(pipeline.about("replies", id) for id in behind)

    producers.registry.failing = {}
    assert producers.reply("late")["source"] == "faq"
    pipeline.replies(behind)
    assert [len(pipeline.about("replies", id)) for id in (before, *behind)] == [1] * 4
    assert len(pipeline.log("dead").events()) == buried
    assert producers.monitor("readyz") == (200, "ready\n")


@pytest.fixture
async def registry():
    registry = SimulatedRegistry()
    registry.schemas.append(schema_of(Request).text)
    async with registry.serving() as url:
        registry.intake = intake_with(registry={"url": url})
        yield registry


FRAMED = encode(Request("hi"), "avro", confluent_header(1))


@pytest.mark.parametrize("status", [400, 403, 404, 422])
async def test_an_id_that_is_refused_while_the_login_works_is_a_dead_letter(registry, status):
    registry.failing = {"/schemas/ids/1": status}
    refused = await read_one(registry.intake, FRAMED)
    assert refused.cause == "unknown_schema" and f"HTTP {status}" in refused.detail


@pytest.mark.parametrize(
    "failing", [{"/": 401}, {"/": 403}, {"/": 404}, {"/schemas": 500}, {"/subjects/": 403}], ids=str
)
async def test_a_refused_login_or_a_fault_buries_nothing(registry, failing):
    registry.failing, plain = failing, b'{"text": "hi"}'
    places = (plain, 0, 4), (FRAMED, 0, 5), (plain, 0, 6), (plain, 1, 9)
    batch = batch_of(*(record(*each) for each in places))
    read = await registry.intake.read(batch, registry_seconds=0.3)
    assert [(each.partition, each.offset) for each in read] == [(0, 4), (1, 9)]
    assert batch.ends == {0: 5, 1: 10}
