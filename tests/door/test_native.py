"""Tiergate's own routes, against real doors, a real broker and a real worker."""

import asyncio
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import jsonschema
import pytest
from openapi_spec_validator import validate

from tests.door.doors import FAQ, FOR_A_PERSON, Door, new_name, path_of
from tests.harness import eventually
from tiergate.kafka.erasing import erase
from tiergate.sandbox.shop import order_numbers


def test_an_agent_reaches_the_customer_and_a_close_brings_the_bot_back(door, other_door):
    chat, words = f"a/{{b}} %2F\n\nid: 雪 {new_name()}", "Mei here.\n\ndata: x\u2028y"
    with door.events(chat) as events:
        assert door.say(FOR_A_PERSON, conversation_id=chat)["source"] == "human"
        agents = {"text": words, "id": new_name()}
        _, reply = other_door.call(path_of(chat, "agent"), agents)
        assert (reply["text"], reply["agent_text"]) == ("", words)
        assert door.say(FAQ, conversation_id=chat)["cause"] == "held"
        assert other_door.call(path_of(chat, "close"), {})[1]["closed"]
        # A helpdesk may deliver its message again after the close.
        assert other_door.call(path_of(chat, "agent"), agents)[1] == reply
        answer = door.say(FAQ, conversation_id=chat)
        assert answer["source"] != "human"
        shown = [(each["event"], each["data"]["text"]) for each in islice(events, 5)]
    assert shown[1:] == [("agent", words), ("reply", ""), ("closed", ""), ("reply", answer["text"])]


def test_a_door_that_was_not_running_resumes_a_stream_with_each_reply_once(door, running):
    chat = new_name()
    door.say(FAQ, conversation_id=chat, id="1")
    with door.events(chat) as events:
        last_seen = next(events)["id"]
    for id in "1232":
        door.say(FAQ, conversation_id=chat, id=id)
    with Door(running.kafka) as new, new.events(chat, Last_Event_ID=last_seen) as events:
        later = {"text": FAQ, "conversation_id": chat, "id": "4", "wait": False}
        assert new.call("/v1/messages", later) == (202, {"id": "4"})
        assert [each["data"]["id"] for each in islice(events, 3)] == ["2", "3", "4"]


def test_an_erased_customers_events_are_gone_from_a_running_door_and_from_a_new_one(door, running):
    chat, theirs = new_name(), new_name()
    door.say(FAQ, conversation_id=chat, customer_id=theirs, id="old")
    asyncio.run(erase(running.kafka, "door-a", theirs))

    def first_event(at):
        at.say(FAQ, conversation_id=chat, customer_id=theirs)
        with at.events(chat) as events:
            return next(events)["data"]["id"]

    eventually(lambda: first_event(door) != "old")
    with Door(running.kafka) as new:
        assert first_event(new) != "old"


def test_a_tenant_neither_reads_nor_holds_another_tenants_conversation(door):
    chat = new_name()
    door.say(FAQ, conversation_id=chat, id="theirs")
    door.call(path_of(chat, "agent"), {"text": "hi", "id": "own"}, tenant="door-b")
    assert door.say(FAQ, conversation_id=chat)["source"] != "human"
    with door.events(chat, tenant="door-b", Last_Event_ID="9-0") as events:
        first = next(events)["data"]
    assert (first["tenant"], first["id"]) == ("door-b", "own")


def test_requests_that_share_an_id_each_get_their_own_reply(door):
    id, texts = new_name(), [FAQ, FOR_A_PERSON] * 4

    def say(number):
        tenant = "door-a" if number < 4 else "door-b"
        reply = door.say(texts[number], tenant, id=id, customer_id=f"{id}-{number}")
        return reply["tenant"], reply["source"]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(say, range(8))) == [
            (tenant, source) for tenant in ("door-a", "door-b") for source in ["faq", "human"] * 2
        ]


def test_feedback_is_published_under_the_keys_tenant(door, running):
    id = new_name()
    assert door.call("/v1/feedback", {"id": id, "helpful": False}) == (202, {"id": id})
    assert running.about("feedback", id) == [{"id": id, "tenant": "door-a", "helpful": False}]


def test_numbers_and_cut_emoji_are_read_as_a_worker_reads_them(door):
    assert door.say(f"{FAQ}\ud83d", id=7, conversation_id=12)["conversation_id"] == "12"


@pytest.mark.parametrize(
    ("path", "body", "status", "named"),
    [
        ("/v1/messages", {"text": "hi", "tenant": "door-b"}, 403, "door-a"),
        ("/v1/feedback", {"id": "1", "helpful": True, "tenant": "door-b"}, 403, "door-a"),
        ("/v1/messages", {"text": "hi", "reply_to": "elsewhere"}, 400, "reply_to"),
        ("/v1/messages", {"text": "hi", "correlation_id": "chat:a:b:"}, 400, "correlation_id"),
        ("/v1/messages", {"text": "hi", "speaker": "agent"}, 400, "speaker"),
        ("/v1/messages", {"text": "x" * 8001}, 400, "8000"),
        ("/v1/messages", b"", 400, "`text`"),
        ("/v1/messages", b"\xff{", 400, "not valid"),
        ("/v1/messages", b"\xc3\x01" + bytes(20), 400, "not valid"),
        ("/v1/messages", b" " * (2**20 + 1), 413, "serve.body_bytes"),
        ("/v1/chat/completions", b'{"a":' + b"[" * 200_000, 400, "nested too deeply"),
        ("/v1/feedback", {"id": "1"}, 400, "helpful"),
        (path_of("c", "agent"), {"text": ""}, 400, "text"),
        (path_of("c" * 257, "close"), {}, 400, "256"),
        ("/v1/nothing", None, 404, "openapi.json"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_call_is_refused_with_its_cause(door, path, body, status, named):
    answered, refusal = door.call(path, body)
    assert answered == status
    assert named in refusal["error"]["message"]


def test_a_bad_header_is_refused_and_nothing_of_a_call_is_logged(door, caplog):
    caplog.set_level("INFO", "tiergate")
    assert door.call(path_of("c", "events"), Last_Event_ID="1-2; x")[0] == 400
    assert door.call("/v1/messages", {"text": "hi"}, Idempotency_Key=b"\xff")[0] == 400
    # In one write: a broken chunk that comes after its headers is refused only as a slow body.
    with socket.create_connection(("127.0.0.1", door.port), timeout=60) as connection:
        headers = b"POST /v1/messages HTTP/1.1\r\nHost: door\r\nTransfer-Encoding: chunked\r\n"
        connection.sendall(headers + b"\r\nmy secret\r\n")
        assert b" 400 " in connection.recv(20)
    with door.begin("/v1/messages", b"my secret", Content_Encoding="gzip") as response:
        assert response.status == 400
    assert "secret" not in caplog.text


def test_the_description_is_valid_and_true(door):
    _, description = door.call("/openapi.json", tenant=None)
    validate(description)
    for path, methods in description["paths"].items():
        ((method, operation),) = methods.items()
        body = {} if method == "post" else None
        with door.begin(path.replace("{id}", "c"), body, tenant=None) as response:
            assert response.status == (200 if operation.get("security") == [] else 401), path

    message = {"role": "user", "content": FAQ}
    for path, body, status in [
        ("/v1/messages", {"text": FAQ}, "200"),
        ("/v1/chat/completions", {"messages": [message]}, "200"),
        ("/v1/feedback", {}, "default"),
    ]:
        content = description["paths"][path]["post"]["responses"][status]["content"]
        schema = content["application/json"]["schema"] | {"components": description["components"]}
        jsonschema.validate(door.call(path, body)[1], schema)
    assert "reply_to" not in json.dumps(description)


def test_confirmation_that_answers_a_yes_without_id_needs_other_words(door, running):
    ids = {"customer_id": new_name(), "conversation_id": new_name()}
    door.say(f"please cancel order {order_numbers(ids['customer_id'])[1]}", **ids)
    door.say("no", **ids)
    confirmation = door.say("yes, cancel it", **ids)
    assert confirmation["confirm"] and "other words" in confirmation["text"]
    assert door.say("yes, cancel it", **ids)["text"] == confirmation["text"]
    assert "consent" in running.outcome(door.say("confirm", **ids)["id"])["path"]


def test_empty_history_without_a_conversation_is_a_new_chat(door, running):
    customer_id = new_name()
    text = f"please cancel order {order_numbers(customer_id)[1]}"
    assert door.say(text, customer_id=customer_id)["confirm"]
    reply = door.say("yes", customer_id=customer_id, history=[])
    assert "consent" not in running.outcome(reply["id"])["path"]
