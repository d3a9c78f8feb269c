"""A server that shortens a prompt and still answers 200. Its token counts are simulated."""

import pytest
from msgspec import json
from pydantic import ValidationError

from tests.upstream.scripted_server import ok
from tiergate.core.ports import Usage
from tiergate.settings import Model
from tiergate.upstream.chat import ChatEndpoint

# 9,000 words, and 12,000 characters.
ENGLISH = "The parcel left our warehouse early on Monday morning. " * 1000
CHINESE = "您的包裹已经从仓库发出。" * 1000


async def complete_prompt(server, text, usage, **settings):
    choice = {"message": {"content": "Yes."}, "finish_reason": "stop"}
    body = {"choices": [choice], "usage": usage and usage | {"completion_tokens": 2}}
    server.answers = [ok(json.encode(body))]
    chat = ChatEndpoint(Model(model="m", base_url=f"http://{server.address}", **settings))
    return await chat([{"role": "user", "content": text}], [], 60)


@pytest.mark.parametrize(
    ("text", "prompt_tokens"), [(ENGLISH, 4096), (ENGLISH, 300), (CHINESE, 2050)], ids=range(3)
)
async def test_truncated_prompt_gives_no_answer_and_is_billed(server, caplog, text, prompt_tokens):
    completion = await complete_prompt(server, text, {"prompt_tokens": prompt_tokens})
    assert (completion.status, completion.text) == ("bad_request", "")
    assert completion.usage == Usage(prompt_tokens, 2)
    assert "OLLAMA_CONTEXT_LENGTH" in caplog.text


@pytest.mark.parametrize(
    ("text", "usage"),
    [
        (ENGLISH, {"prompt_tokens": 10_000}),
        (ENGLISH, {"prompt_tokens": 20, "cache_read_input_tokens": 9_980}),
        (ENGLISH, {"prompt_tokens": 20, "cache_creation_input_tokens": 9_980}),
        (ENGLISH, {"prompt_tokens": 20, "prompt_tokens_details": {"cached_tokens": 9_980}}),
        (ENGLISH, None),
        (CHINESE, {"prompt_tokens": 5_000}),
        ("Ваша посылка отправлена покупателю. " * 1000, {"prompt_tokens": 6_000}),
        ("Total" + " " * 30_000 + "-" * 30_000, {"prompt_tokens": 700}),
        ("Where is my parcel? " * 100, {"prompt_tokens": 1}),
    ],
    ids=range(9),
)
async def test_complete_prompt_is_not_reported_as_truncated(server, text, usage):
    assert (await complete_prompt(server, text, usage)).text == "Yes."


async def test_prompt_that_may_exceed_context_tokens_is_not_sent(server, caplog):
    completion = await complete_prompt(server, "a " * 1600, None, context_tokens=4096)
    assert (completion.status, completion.usage) == ("bad_request", Usage(0, 0))
    assert not server.requests and "context_tokens" in caplog.text
    assert (await complete_prompt(server, "a " * 1400, None, context_tokens=4096)).text == "Yes."


def test_context_tokens_must_leave_room_for_a_prompt():
    with pytest.raises(ValidationError, match="context_tokens must exceed max_tokens"):
        Model(model="m", context_tokens=4096, max_tokens=4000)
