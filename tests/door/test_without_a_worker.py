"""Doors and clients on topics that no worker reads."""

import asyncio
import json
import socket
from concurrent.futures import ThreadPoolExecutor

import openai
import psutil
import pytest
from confluent_kafka.admin import NewPartitions

from tests.door.doors import FAQ, KEYS, Door, new_name, path_of
from tests.harness import Pipeline, eventually
from tiergate.client import AsyncClient, NoReply
from tiergate.settings import Settings


@pytest.fixture(scope="module")
def idle(bootstrap, tmp_path_factory):
    with Pipeline(bootstrap, tmp_path_factory.mktemp("idle")) as pipeline:
        for suffix in ("requests", "replies", "erasures"):
            pipeline.create_topic(suffix)
        yield pipeline


def answer(pipeline, request, text, partition=0, **changes):
    names = "id", "tenant", "conversation_id", "correlation_id"
    reply = {name: request.get(name) for name in names}
    reply |= {"attempt": new_name(), "text": text, "source": "faq"} | changes
    pipeline.producer.produce(pipeline.topic("replies"), json.dumps(reply), partition=partition)


def test_the_official_clients_own_retry_is_the_same_request_and_a_504_names_the_cause(idle):
    with (
        Door(idle.kafka, reply_seconds=0.3) as door,
        pytest.raises(openai.InternalServerError, match="tiergate run") as raised,
    ):
        door.openai().with_options(max_retries=1).chat.completions.create(
            model="tiergate", messages=[{"role": "user", "content": FAQ}]
        )
    assert (raised.value.status_code, raised.value.code) == (504, "no_worker_answered")
    assert len(idle.about("requests", raised.value.body["request_id"])) == 2


def test_a_tenant_at_its_limits_is_refused_and_another_is_not(idle):
    with Door(idle.kafka, max_in_flight=1, max_streams=1) as door, ThreadPoolExecutor() as pool:
        waiting = pool.submit(door.say, FAQ, id=(id := new_name()))
        request = idle.first("requests", id)
        with door.begin("/v1/models") as response:
            assert (response.status, response.headers["Retry-After"]) == (429, "1")
            assert b"serve.max_in_flight" in response.read()
        assert door.call("/v1/models", tenant="door-b")[0] == 200

        answer(idle, request, "another tenant's", tenant="door-b")
        answer(idle, request, "another producer's", correlation_id=None)
        answer(idle, request, "its own")
        assert waiting.result()["text"] == "its own"

        def stream_status():
            with door.begin(path_of("c", "events")) as response:
                return response.status

        with door.events("c"):
            assert stream_status() == 429
        assert eventually(lambda: stream_status() == 200)


def test_a_reader_that_stalls_is_sent_no_more_than_its_socket_takes(idle, monkeypatch):
    chat, count = {"tenant": "door-a", "conversation_id": new_name()}, 160
    with Door(idle.kafka) as door, socket.socket() as stalled:
        pages, page = [], door.backend.history.page
        monkeypatch.setattr(
            door.backend.history,
            "page",
            lambda *names, after: pages.append(page(*names, after)) or pages[-1],
        )
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        stalled.connect(("127.0.0.1", door.port))
        head = f"Host: door\r\nAuthorization: Bearer {KEYS['door-a']}\r\n\r\n"
        stalled.sendall(f"GET {path_of(chat['conversation_id'], 'events')} HTTP/1.1\r\n".encode())
        stalled.sendall(head.encode())
        eventually(lambda: pages)
        for number in range(count):
            answer(idle, chat | {"id": str(number)}, "x" * 100_000)
        idle.producer.produce(idle.topic("replies"), "no reply, and no cause to be unready")
        idle.producer.flush()
        eventually(door.is_ready)
        assert sum(map(len, pages)) < count
        stalled.close()


def test_a_stream_follows_its_conversation_into_a_new_partition_and_resumes_across_both(idle):
    topic, chat = idle.topic("replies"), {"tenant": "door-a", "conversation_id": new_name()}
    with Door(idle.kafka) as door:
        with door.events(chat["conversation_id"]) as events:
            answer(idle, chat | {"id": "1"}, "before")
            next(events)
            idle.admin.create_partitions([NewPartitions(topic, 2)])[topic].result()
            eventually(lambda: len(idle.producer.list_topics(topic).topics[topic].partitions) == 2)
            answer(idle, chat | {"id": "2"}, "after", partition=1)
            moved = next(events)
        answer(idle, chat | {"id": "3"}, "later", partition=1)
        with door.events(chat["conversation_id"], Last_Event_ID=moved["id"]) as events:
            assert [moved["data"]["text"], next(events)["data"]["text"]] == ["after", "later"]


async def test_a_client_that_gets_no_reply_is_told_the_requests_id(idle):
    async with AsyncClient(Settings(kafka=idle.kafka), timeout=0.5) as client:
        with pytest.raises(NoReply, match="tiergate run") as raised:
            await client.ask(FAQ)
    assert await asyncio.to_thread(idle.about, "requests", raised.value.id)


def test_the_command_listens_on_loopback_and_ends_its_streams_when_stopped(idle):
    door = Door(idle.kafka)
    keys = {"serve__keys": {"door-a": KEYS["door-a"]}}
    process = idle.spawn("serve", "--port", str(door.port), **keys).wait_for("the door is open")
    sockets = psutil.Process(process.popen.pid).net_connections()
    assert [each.laddr for each in sockets if each.status == "LISTEN"] == [("127.0.0.1", door.port)]
    with door.events(new_name()) as events:
        assert process.stop() == 0
        assert list(events) == []
