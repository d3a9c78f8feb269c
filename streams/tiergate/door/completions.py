"""OpenAI's chat completions and models. Only the customer's and our own turns are passed on."""

import time
from typing import Annotated, Any, Literal

from aiohttp import web
from msgspec import UNSET, Meta, Struct, UnsetType, json

from tiergate.door import openai_calls, side_requests
from tiergate.door.chat_answers import answer_chat
from tiergate.door.keyed_request import KeyedRequest
from tiergate.door.openai_calls import MODEL, ChatMessage, CommonParameters, ReplyFields
from tiergate.door.refusals import json_response
from tiergate.door.streams import HEADERS, data_frame


class StreamOptions(Struct):
    include_usage: bool | None = None


class ChatRequest(CommonParameters):
    """Any other parameter is ignored. `user`, or else `safety_identifier`, is the customer."""

    messages: Annotated[list[ChatMessage], Meta(min_length=1)]
    stream_options: StreamOptions | None = None
    # Read only to recognise a title request.
    response_format: Any = None
    max_tokens: Any = None
    max_completion_tokens: Any = None


class Content(Struct):
    """`tool_calls` is present only in the answer to a title request that forces a tool."""

    content: str
    role: Literal["assistant"] = "assistant"
    tool_calls: list[dict[str, Any]] | UnsetType = UNSET


class Choice(Struct):
    message: Content
    index: int = 0
    finish_reason: Literal["stop"] = "stop"
    logprobs: None = None


class CompletionUsage(Struct):
    """Always zero: `tiergate report` has what the models used."""

    prompt_tokens: int = 0
    completion_tokens: int = 0
    total_tokens: int = 0


class ChatCompletion(ReplyFields, kw_only=True):
    """The fields before `id` are Tiergate's own."""

    id: str
    object: Literal["chat.completion"] = "chat.completion"
    created: int
    model: str
    choices: list[Choice]
    usage: CompletionUsage


class ListedModel(Struct):
    id: str
    object: Literal["model"] = "model"
    created: int = 0
    owned_by: str = "tiergate"


class ModelList(Struct):
    data: list[ListedModel]
    object: Literal["list"] = "list"


_MODELS = [ListedModel(MODEL), ListedModel(side_requests.MODEL)]


async def list_models(keyed: KeyedRequest, body: None) -> web.Response:
    """List the models. A call may name any model."""
    return json_response(ModelList(_MODELS))


async def get_model(keyed: KeyedRequest, body: None) -> web.Response:
    """Describe a model."""
    return json_response(ListedModel(keyed.named_in_path))


async def complete(keyed: KeyedRequest, body: ChatRequest) -> web.Response:
    """Answer a chat's last message. A stream starts once the whole answer has been checked."""
    turns, instructions = (
        openai_calls.build_turns(body.messages),
        openai_calls.get_instructions(body.messages),
    )
    max_tokens = body.max_completion_tokens or body.max_tokens
    side_answer = side_requests.answer_side_request(
        body, instructions, turns, body.response_format, max_tokens
    )
    if side_answer:
        completion = _completion("chatcmpl-side", body, _build_side_content(side_answer))
    else:
        answer = await answer_chat(keyed, openai_calls.build_chat_call(keyed, body, turns))
        reply_fields = openai_calls.get_reply_fields(answer)
        completion = _completion(answer.reply.id, body, Content(answer.content), **reply_fields)
    if not body.stream:
        return json_response(completion)
    with_usage = bool(body.stream_options and body.stream_options.include_usage)
    frames = [data_frame(json.encode(chunk)) for chunk in _chunks(completion, with_usage)]
    return web.Response(body=b"".join([*frames, data_frame(b"[DONE]")]), headers=HEADERS)


def _build_side_content(answer: side_requests.SideAnswer) -> Content:
    if not answer.tool_name:
        return Content(answer.text)
    function = {"name": answer.tool_name, "arguments": answer.text}
    tool_call = {"index": 0, "id": "call_side", "type": "function", "function": function}
    return Content("", tool_calls=[tool_call])


def _completion(id: str, body: ChatRequest, content: Content, **ours: Any) -> ChatCompletion:
    choices, model = [Choice(content)], body.model or MODEL
    return ChatCompletion(
        id=id,
        created=int(time.time()),
        model=model,
        choices=choices,
        usage=CompletionUsage(),
        **ours,
    )


def _chunks(completion: ChatCompletion, with_usage: bool) -> list[dict[str, Any]]:
    """The text, the end, and perhaps the usage. The first chunk also has our own fields."""
    whole = {name: getattr(completion, name) for name in completion.__struct_fields__}
    whole |= {"object": "chat.completion.chunk", "usage": None}
    common = {name: whole[name] for name in ("id", "object", "created", "model", "usage")}
    text = {"index": 0, "delta": completion.choices[0].message, "finish_reason": None}
    end = {"index": 0, "delta": {}, "finish_reason": "stop"}
    usage = [common | {"choices": [], "usage": completion.usage}] if with_usage else []
    return [whole | {"choices": [text]}, common | {"choices": [end]}, *usage]
