"""Whatever a provider sends, a call returns a completion that can be stored and sent back."""

import math
import random

import msgspec
import pytest

from tiergate.settings import Model
from tiergate.upstream.chat import ChatEndpoint

# Fragments of JSON as text, since no encoder would write some of them.
ODD = [
    *("null", "true", "-1", "0", "1.5", "1e308", "-1e308", "1e999", "NaN", "-Infinity"),
    *(str(2**63), str(-(2**64)), "9" * 400, "9" * 5000, "[]", "{}", "[null]", '""'),
    *(
        '"\\ud800"',
        '"\udcff"',
        '"\\u0000"',
        '{"\\udc00":1}',
        '"<think>"',
        '"' + "x" * 300_000 + '"',
    ),
    *("[" * depth + "]" * depth for depth in (20, 300, 900, 50_000)),
    "[" + ",".join(['{"function":{"name":"t"}}'] * 3000) + "]",
]
CALL = {"id": "1", "function": {"name": "get_order", "arguments": {"order_id": "1"}}}
USAGE = {
    "prompt_tokens": 9,
    "completion_tokens": 9,
    "total_tokens": 18,
    "prompt_tokens_details": {"cached_tokens": 1},
}
LOGPROBS = {"content": [{"logprob": -0.1}, {"logprob": -0.2}]}
BODIES = [
    *(
        {
            "choices": [{"message": turn, "finish_reason": "stop", "logprobs": LOGPROBS}],
            "usage": USAGE,
        }
        for turn in ({"content": "Yes."}, {"content": None, "tool_calls": [CALL], "own": "x"})
    ),
    {
        "error": {"code": 1, "message": "no", "param": "x", "details": [{"reason": "x"}]},
        "usage": USAGE,
    },
]
MESSAGE_ITEM = {
    "type": "message",
    "content": [{"type": "output_text", "text": "Yes.", "logprobs": LOGPROBS["content"]}],
}
CALL_ITEM = {"type": "function_call", "call_id": "1", "name": "get_order", "arguments": "{}"}
RESPONSES_BODIES = [
    *(
        {"status": "completed", "output": output, "usage": {"input_tokens": 9, "output_tokens": 9}}
        for output in ([MESSAGE_ITEM], [{"type": "reasoning", "encrypted_content": "x"}, CALL_ITEM])
    ),
    BODIES[-1],
]


def spoilt(value, draw):
    if draw.random() < 0.07:
        return draw.choice(ODD)
    if isinstance(value, dict):
        return "{" + ",".join(f'"{key}":{spoilt(each, draw)}' for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(spoilt(each, draw) for each in value) + "]"
    return msgspec.json.encode(value).decode()


@pytest.mark.parametrize(("api", "bodies"), [(None, BODIES), ("responses", RESPONSES_BODIES)])
async def test_no_response_raises_or_cannot_be_encoded(server, api, bodies):
    chat, draw = (
        ChatEndpoint(Model(model="m", api=api, base_url=f"http://{server.address}")),
        random.Random(1),
    )
    statuses = set()
    for _ in range(1500):
        body = spoilt(draw.choice(bodies), draw).encode(errors="surrogateescape")
        code = draw.choice([200] * 8 + [204, 400, 429, 500, 999])
        pause = draw.choice(["1", "1e400", "nan", "-5", "9" * 400, "Mon, 1 Jan 99999 00:00 +9999"])
        body = b"" if code == 204 else body
        head = f"HTTP/1.1 {code} X\r\nRetry-After: {pause}\r\nContent-Length: {len(body)}\r\n\r\n"
        server.answers = [head.encode() + body]
        completion = await chat([{"role": "user", "content": "hello"}], [], 60)
        statuses.add(completion.status)
        assert len(msgspec.json.encode(completion)) < 600_000
        assert msgspec.msgpack.encode(completion)
        assert 0 <= (completion.probability or 0) <= 1
        assert 0 <= (completion.retry_after or 0) < math.inf
        assert len(completion.tool_requests) <= 64
    assert statuses >= {"ok", "bad_response", "empty", "bad_request", "throttled", "server_error"}
