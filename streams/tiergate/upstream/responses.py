"""OpenAI's Responses API, translated to and from the Chat Completions turns of the ladder.

Contact details are replaced in those turns before this translation. The only other text in a
request is the provider's own output items, which it wrote from the placeholders.
"""

from collections.abc import Iterator

import msgspec
from msgspec import Struct

from tiergate.core.events import UNREADABLE
from tiergate.core.ports import Completion, Json
from tiergate.settings import Provider
from tiergate.upstream.completions import NO_CHOICE, Choice, Logprobs, TokenLogprob, read_choice
from tiergate.upstream.markup import FindAnswer
from tiergate.upstream.usage import ReportedUsage, normalise_usage

PATH = "responses"
# The field of a tool-calling turn that holds the output items to send back in the next round.
_ITEMS_FIELD = "output_items"


class _ContentPart(Struct):
    type: str = ""
    text: str = ""
    logprobs: list[TokenLogprob] | None = None


class _OutputItem(Struct):
    type: str
    content: list[_ContentPart] | None = None
    phase: str | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: str | Json | None = None


class _IncompleteDetails(Struct):
    reason: str | None = None


class _Body(Struct):
    status: str | None = None
    output: list[Json] | None = None
    incomplete_details: _IncompleteDetails | None = None
    usage: ReportedUsage | None = None


_decode_body = msgspec.json.Decoder(_Body).decode


def build_request(model: Provider, messages: list[Json], tools: list[Json], logprobs: bool) -> Json:
    request: Json = {"model": model.model, "max_output_tokens": model.max_tokens, "stream": False}
    request["store"] = False
    request["input"] = [item for message in messages for item in _build_input_items(message)]
    if tools:
        # Strict mode is this API's default, and would make every optional parameter required.
        request["tools"] = [
            {"type": "function", "strict": False} | tool["function"] for tool in tools
        ]
    if logprobs:
        request["include"] = [*model.extra_body.get("include", ()), "message.output_text.logprobs"]
    return request


def _build_input_items(message: Json) -> Iterator[Json]:
    if message["role"] == "tool":
        call_id, output = message["tool_call_id"], message["content"]
        yield {"type": "function_call_output", "call_id": call_id, "output": output}
    elif message.get("tool_calls"):
        yield from message[_ITEMS_FIELD]
    else:
        yield {"role": message["role"], "content": message["content"]}


def read_completion(payload: bytes, tools: list[Json], find: FindAnswer) -> Completion:
    try:
        body = _decode_body(payload)
    except UNREADABLE:
        return Completion(status="bad_response")
    has_output = body.output is not None and body.status in ("completed", "incomplete", None)
    completion = _read_output(body, tools, find) if has_output else Completion(status=NO_CHOICE)
    completion.usage = normalise_usage(body.usage)
    return completion


def _read_output(body: _Body, tools: list[Json], find: FindAnswer) -> Completion:
    try:
        items = msgspec.convert(body.output, list[_OutputItem])
    except UNREADABLE:
        return Completion(status="bad_response")
    calls = [
        {"id": item.call_id, "function": {"name": item.name, "arguments": item.arguments}}
        for item in items
        if item.type == "function_call"
    ]
    # Commentary announces what the model is about to do, and is not its answer.
    parts = [
        part
        for item in items
        if item.type == "message" and (calls or item.phase != "commentary")
        for part in item.content or ()
    ]
    if any(part.type == "refusal" for part in parts):
        return Completion(status="refused")
    parts = [part for part in parts if part.type == "output_text"]
    message: Json = {"content": "".join(part.text for part in parts)}
    if calls:
        message |= {"tool_calls": calls, _ITEMS_FIELD: _select_replayable_items(body.output or [])}
    finish_reason = (body.incomplete_details and body.incomplete_details.reason) or body.status
    logprobs = Logprobs([token for part in parts for token in part.logprobs or ()])
    completion = read_choice(Choice(message, finish_reason, logprobs), tools, find)
    # `read_choice` replaces a missing or duplicate call id, and each result must match its call.
    replayed = completion.turn.get(_ITEMS_FIELD, ())
    call_items = (item for item in replayed if item["type"] == "function_call")
    for item, request in zip(call_items, completion.tool_requests, strict=True):
        item["call_id"] = request.id
    return completion


def _select_replayable_items(items: list[Json]) -> list[Json]:
    """Drop each reasoning item that is only a reference, which `store: false` cannot resolve.

    The ids of the remaining items go with it, since the API pairs them with that reasoning.
    """
    replayable = [
        item
        for item in items
        if item["type"] != "reasoning" or item.get("encrypted_content") or item.get("content")
    ]
    if len(replayable) == len(items):
        return items
    return [{key: value for key, value in item.items() if key != "id"} for item in replayable]
