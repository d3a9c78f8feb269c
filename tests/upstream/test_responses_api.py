"""A provider on the Responses API, simulated by a scripted server."""

import math
import re

import pytest
from msgspec import json
from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming
from pydantic import TypeAdapter, ValidationError

from tests.upstream.scripted_server import ok
from tiergate.core.ports import Usage
from tiergate.sandbox.standins import with_standins
from tiergate.settings import Model, Settings
from tiergate.upstream.endpoints import chat_endpoint

TURNS = [{"role": "system", "content": "Help."}, {"role": "user", "content": "Hello"}]
FUNCTION = {"name": "get_order", "description": "Finds one.", "parameters": {"type": "object"}}
TOOLS = [{"type": "function", "function": FUNCTION}]
REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "opaque"}
USAGE = {
    "input_tokens": 100,
    "input_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30},
    "output_tokens": 10,
    "total_tokens": 110,
}
OPENAI_URL = "https://api.openai.com/v1"


def build_message_item(text, phase=None, **part_fields):
    part = {"type": "output_text", "text": text, "annotations": []} | part_fields
    item = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
    return item | {"phase": phase, "content": [part]}


def build_call_item(arguments="{}", call_id="call_1"):
    item = {"type": "function_call", "id": "fc_1", "name": "get_order"}
    return item | {"call_id": call_id, "arguments": arguments}


def build_response(*output, **fields):
    body = {"status": "completed", "output": output, "usage": USAGE, "moderation": None}
    return ok(json.encode(body | fields))


def build_incomplete_response(reason, *output):
    return build_response(*output, status="incomplete", incomplete_details={"reason": reason})


def build_failed_response(code):
    error = {"code": code, "message": "Failed."}
    return build_response(build_message_item("Half"), status="failed", error=error)


def build_rejection(param):
    return ok(json.encode({"error": {"param": param}})).replace(b"200 OK", b"400 Bad Request")


def create_chat(server, size="large", **settings):
    model = Model(model="m", api="responses", base_url=f"http://{server.address}/v1", **settings)
    return chat_endpoint(Settings(), size, model)


def get_last_request(server):
    return json.decode(server.requests[-1][1])


def append_results(turns, completion, content="{}"):
    results = [
        {"role": "tool", "tool_call_id": request.id, "content": content}
        for request in completion.tool_requests
    ]
    return [*turns, completion.turn, *results]


async def test_request_is_stateless_and_capped_and_usage_is_read(server):
    server.answers = [build_response(REASONING, build_message_item("Yes."))]
    completion = await create_chat(server, extra_body={"reasoning": {"effort": "low"}})(
        TURNS, TOOLS, 60
    )
    assert server.requests[0][0].startswith("POST /v1/responses ")
    assert get_last_request(server) == {
        "model": "m",
        "input": TURNS,
        "tools": [{"type": "function", "strict": False} | FUNCTION],
        "max_output_tokens": 500,
        "store": False,
        "stream": False,
        "reasoning": {"effort": "low"},
    }
    assert (completion.text, completion.finish) == ("Yes.", "stop")
    assert completion.usage == Usage(100, 10, 60, 30)


async def test_tool_loop_replays_output_items_and_sends_no_contact_details(server):
    chat, email, phone = create_chat(server), "mei@shop.example", "+44 7911 123456"
    turns = [TURNS[0], {"role": "user", "content": f"I am {email}"}]
    server.answers = [build_response(build_message_item("Yes."))]
    await chat(turns, TOOLS, 60)
    [placeholder] = re.findall(r"\[email_\w+\]", server.requests[0][1].decode())
    output = [
        REASONING,
        build_message_item(f"Looking up {placeholder}.", "commentary"),
        build_call_item(f'{{"email":"{placeholder}"}}'),
    ]
    server.answers = [build_response(*output), build_response(build_message_item(placeholder))]
    first = await chat(turns, TOOLS, 60)
    assert json.decode(first.tool_requests[0].arguments) == {"email": email}
    second = await chat(append_results(turns, first, f'{{"phone":"{phone}"}}'), TOOLS, 60)
    assert second.text == email
    request = get_last_request(server)
    *replayed, result = request["input"][2:]
    assert replayed == output
    assert (result["type"], result["call_id"]) == ("function_call_output", "call_1")
    assert not any(email.encode() in body or b"123456" in body for _, body in server.requests)
    TypeAdapter(ResponseCreateParamsNonStreaming).validate_python(request)


async def test_reasoning_reference_is_not_replayed_and_call_ids_are_unique(server):
    chat, reference = create_chat(server), REASONING | {"encrypted_content": None}
    server.answers = [build_response(reference, build_call_item(), build_call_item())] * 2
    await chat(append_results(TURNS, await chat(TURNS, TOOLS, 60)), TOOLS, 60)
    items = get_last_request(server)["input"][2:]
    call_ids = [item["call_id"] for item in items]
    assert call_ids[:2] == call_ids[2:] and len(set(call_ids)) == 2
    assert not any("id" in item for item in items)


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        (
            build_response(
                build_message_item("Checking.", "commentary"), build_message_item("Yes.")
            ),
            ("ok", "Yes.", "stop"),
        ),
        (build_response(build_message_item("Checking.", "commentary")), ("empty", "", "stop")),
        (
            build_incomplete_response("max_output_tokens", build_message_item("Half")),
            ("ok", "Half", "length"),
        ),
        (build_incomplete_response("max_output_tokens", REASONING), ("empty", "", "length")),
        (
            build_incomplete_response("content_filter", build_message_item("Half")),
            ("refused", "", None),
        ),
        (build_response(build_message_item("", type="refusal")), ("refused", "", None)),
        (build_response(build_message_item("<tool_call>{}")), ("bad_response", "", None)),
        (build_response(build_message_item("Half"), status="in_progress"), ("empty", "", None)),
        (build_failed_response("server_error"), ("server_error", "", None)),
        (build_failed_response("rate_limit_exceeded"), ("throttled", "", None)),
        (build_failed_response("bio_policy"), ("refused", "", None)),
    ],
    ids=range(11),
)
async def test_response_is_classified_and_billed(server, response, expected):
    server.answers = [response]
    completion = await create_chat(server)(TURNS, [], 60)
    assert (completion.status, completion.text, completion.finish) == expected
    assert completion.usage.output_tokens == 10


async def test_completed_answer_that_reached_the_cap_is_cut_off(server):
    server.answers = [build_response(build_message_item("Half"))]
    assert (await create_chat(server, max_tokens=10)(TURNS, [], 60)).was_cut


async def test_logprobs_are_requested_until_the_model_rejects_them(server):
    chat = create_chat(server, "small", extra_body={"include": ["reasoning.encrypted_content"]})
    answer = build_response(build_message_item("Yes.", logprobs=[{"logprob": -1}]))
    server.answers = [answer, build_rejection("include"), answer, answer]
    completions = [await chat(TURNS, [], 60) for _ in range(4)]
    assert completions[0].probability == pytest.approx(math.exp(-1), abs=1e-4)
    assert [completion.status for completion in completions] == ["ok", "no_logprobs", "ok", "ok"]
    includes = [json.decode(body)["include"] for _, body in server.requests]
    assert includes[1] == ["reasoning.encrypted_content", "message.output_text.logprobs"]
    assert includes[2:] == [["reasoning.encrypted_content"]] * 2


@pytest.mark.parametrize(
    ("param", "expected"),
    [
        ("max_output_tokens", "misconfigured"),
        ("tools[0].parameters", "misconfigured"),
        ("input[1].content", "bad_request"),
    ],
)
async def test_rejected_field_is_misconfigured_unless_it_is_the_input(server, param, expected):
    server.answers = [build_rejection(param)]
    assert (await create_chat(server)(TURNS, TOOLS, 60)).status == expected


@pytest.mark.parametrize("field", ["store", "max_output_tokens", "previous_response_id"])
def test_extra_body_cannot_override_storage_or_the_cap(field):
    with pytest.raises(ValidationError, match=f"may not set {field}"):
        Model(model="m", api="responses", extra_body={field: 1})


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"model": "gpt-5.6-terra"}, True),
        ({"model": "gpt-6-astra", "base_url": "https://eu.api.openai.com/v1"}, True),
        ({"model": "gpt-5.5"}, False),
        ({"model": "gpt-oss-120b"}, False),
        ({"model": "gpt-6-sol", "base_url": "https://gateway.example/v1"}, False),
        ({"model": "gpt-6-sol", "api": "chat_completions"}, False),
        ({"model": "gpt-6-sol", "extra_body": {"reasoning_effort": "none"}}, False),
    ],
)
def test_default_api_depends_on_host_and_model(settings, expected):
    assert Model(**{"base_url": OPENAI_URL} | settings).uses_responses_api is expected


async def test_sandbox_simulates_a_provider_that_is_set_to_the_responses_api(server):
    models = {"small": {"model": "m", "api": "responses"}}
    settings = Settings(sandbox=True, kafka={"bootstrap": server.address}, models=models)
    async with with_standins(settings) as simulated:
        completion = await chat_endpoint(simulated, "small", simulated.models.small)(TURNS, [], 60)
    assert completion.status == "ok"
