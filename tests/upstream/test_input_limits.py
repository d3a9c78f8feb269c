"""Deep JSON and long runs of one token, from a provider or a tool."""

import pytest
from msgspec import json

from tests.upstream.scripted_server import ok
from tests.upstream.tools import tool, tool_call
from tiergate.core.json_depth import MAX_JSON_DEPTH
from tiergate.settings import Model
from tiergate.upstream import markup
from tiergate.upstream.chat import ChatEndpoint
from tiergate.upstream.http import Response
from tiergate.upstream.provider_errors import classify_error
from tiergate.upstream.tools import ToolEndpoints
from tiergate.upstream.usage import estimate_token_count

AT_AND_OVER_LIMIT = pytest.mark.parametrize(
    ("depth", "expected"), [(MAX_JSON_DEPTH, "ok"), (MAX_JSON_DEPTH + 1, "bad_response")]
)
# Long enough for a regular expression that is quadratic in it to exceed the test timeout.
RUN_LENGTH = 250_000
# A prefix that starts a match, and the token that is repeated after it.
RUNS = [
    *(("", token) for token in ("<", "[", "a", "_a(", "<a ", "</s> ", "<think>", "refund ", "\\")),
    *((prefix, " ") for prefix in ("</s>", "<answer>", '"args"', "_a(", "refund", '":', "[")),
    *((prefix, "a") for prefix in ("<", "```", "refund(", "billing_")),
    ("x ", "<订>"),
]


def build_nested_array(depth):
    return b"[" * depth + b"]" * depth


async def get_completion_status(server, body):
    server.answers = [ok(body)]
    chat = ChatEndpoint(Model(model="m", base_url=f"http://{server.address}"))
    return (await chat([{"role": "user", "content": "hello"}], [], 60)).status


@AT_AND_OVER_LIMIT
async def test_completion_depth_is_limited(server, depth, expected):
    body = b'{"choices":[{"message":{"content":"Yes."}}],"x":%b}' % build_nested_array(depth - 1)
    assert await get_completion_status(server, body) == expected


@AT_AND_OVER_LIMIT
async def test_tool_argument_depth_is_limited(server, depth, expected):
    call = {"function": {"name": "get_order", "arguments": build_nested_array(depth).decode()}}
    body = json.encode({"choices": [{"message": {"tool_calls": [call]}}]})
    assert await get_completion_status(server, body) == expected


@AT_AND_OVER_LIMIT
async def test_tool_result_depth_is_limited(server, depth, expected):
    document = build_nested_array(depth)
    server.answers = [ok(document)]
    over_http = ToolEndpoints({"mine": tool(url=f"http://{server.address}")}, {})
    in_process = ToolEndpoints({}, {"mine": lambda _: json.decode(document)})
    for call_tool in (over_http, in_process):
        assert (await call_tool(tool_call(), 60)).status == expected


def test_error_body_over_the_depth_limit_is_classified_by_http_status():
    body = b'{"code":"Arrearage","x":%b}' % build_nested_array(MAX_JSON_DEPTH)
    assert classify_error(Response(400, body), {}, False) == ("bad_request", "")


@pytest.mark.parametrize(("prefix", "token"), RUNS)
def test_long_run_is_scanned_in_linear_time(monkeypatch, prefix, token):
    monkeypatch.setattr(markup, "LONGEST_ANSWER", 2 * RUN_LENGTH)
    text = prefix + token * (RUN_LENGTH // len(token)) + ". refund(1)"
    assert not markup.answer_in(text, ["refund"])
    assert 0 < estimate_token_count(text) < len(text)
    error = {"message": f"insufficient balance {text}", "code": f"{text[:15_000]}.", "param": text}
    request = {"messages": [{"role": "user", "content": f"{text} insufficient balance"}]}
    response = Response(400, json.encode({"error": error}))
    assert classify_error(response, request, True) == ("bad_request", "")
