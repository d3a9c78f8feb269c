"""OpenAI's Responses API. A call becomes the same `ChatCall` as a chat completion."""

import secrets
import time
from typing import Any, Literal

from aiohttp import web
from msgspec import Struct, field, json, structs

from tiergate.core.arrivals import recent_turns
from tiergate.core.events import Id, Turn
from tiergate.door import openai_calls, response_ids, side_requests
from tiergate.door.chat_answers import answer_chat
from tiergate.door.keyed_request import KeyedRequest
from tiergate.door.openai_calls import ChatMessage, CommonParameters, Identified, ReplyFields
from tiergate.door.refusals import Refused, json_response
from tiergate.door.streams import HEADERS, data_frame


class InputItem(ChatMessage):
    """A message or an `item_reference`. Items of other types are ignored."""

    role: str = ""
    type: str | None = None
    id: str | None = None


class ResponseRequest(CommonParameters):
    """Any other parameter is ignored. `user`, or else `safety_identifier`, is the customer."""

    input: str | list[InputItem]
    instructions: str | None = None
    conversation: Id | Identified | None = None
    previous_response_id: str | None = None
    store: bool | None = None
    # Read only to recognise a title request.
    text: Any = None
    max_output_tokens: Any = None


class OutputText(Struct):
    text: str
    type: Literal["output_text"] = "output_text"
    annotations: list[Any] = []


class OutputMessage(Struct):
    id: str
    content: list[OutputText]
    type: Literal["message"] = "message"
    role: Literal["assistant"] = "assistant"
    status: Literal["in_progress", "completed"] = "completed"


class ResponseUsage(Struct):
    """Always zero: `tiergate report` has what the models used."""

    input_tokens: int = 0
    output_tokens: int = 0
    total_tokens: int = 0
    input_tokens_details: dict[str, int] = field(
        default_factory=lambda: {"cached_tokens": 0, "cache_write_tokens": 0}
    )
    output_tokens_details: dict[str, int] = field(default_factory=lambda: {"reasoning_tokens": 0})


class Response(ReplyFields, kw_only=True):
    """`request_id` is the id for feedback. It and the fields of a reply are Tiergate's own."""

    id: str
    request_id: str | None = None
    object: Literal["response"] = "response"
    created_at: int = field(default_factory=lambda: int(time.time()))
    status: Literal["in_progress", "completed"] = "completed"
    model: str
    output: list[OutputMessage]
    usage: ResponseUsage = field(default_factory=ResponseUsage)
    error: None = None
    incomplete_details: None = None
    parallel_tool_calls: bool = False
    tool_choice: Literal["none"] = "none"
    tools: list[Any] = []


class ConversationRequest(Struct):
    """`items` must be empty: send earlier messages in the `input` of the first response."""

    items: list[Any] | None = None


class Conversation(Struct):
    id: str
    created_at: int
    object: Literal["conversation"] = "conversation"
    metadata: dict[str, str] = {}


async def create_conversation(keyed: KeyedRequest, body: ConversationRequest) -> web.Response:
    """Return a random id for `conversation`. An id of your own works too."""
    if body.items:
        raise Refused(400, "bad_field", "`items` is not supported; send them in `input`")
    return json_response(Conversation(f"conv_{secrets.token_hex(16)}", int(time.time())))


async def create_response(keyed: KeyedRequest, body: ResponseRequest) -> web.Response:
    """Answer the last message of `input`. A stream starts once the whole answer is checked."""
    items = [InputItem("user", body.input)] if isinstance(body.input, str) else body.input
    messages = [ChatMessage("system", body.instructions), *map(_resolve_item, items)]
    turns, model = openai_calls.build_turns(messages), body.model or openai_calls.MODEL
    output_format = body.text.get("format") if isinstance(body.text, dict) else None
    side_answer = side_requests.answer_side_request(
        body, openai_calls.get_instructions(messages), turns, output_format, body.max_output_tokens
    )
    if side_answer:
        response = Response(id="resp_side", model=model, output=_build_output("", side_answer.text))
    else:
        response = await _answer_customer(keyed, body, turns, model)
    if not body.stream:
        return json_response(response)
    frames = [
        f"event: {event_type}\n".encode()
        + data_frame(json.encode({"type": event_type, "sequence_number": index, **fields}))
        for index, (event_type, fields) in enumerate(_build_events(response).items())
    ]
    return web.Response(body=b"".join(frames), headers=HEADERS)


async def _answer_customer(
    keyed: KeyedRequest, body: ResponseRequest, turns: list[Turn], model: str
) -> Response:
    previous = response_ids.Transcript("", None, None, [])
    if body.previous_response_id:
        previous = response_ids.decode_response_id(body.previous_response_id, keyed.key_digests)
    conversation_id = openai_calls.get_id(body.conversation) or previous.conversation_id
    call = openai_calls.build_chat_call(keyed, body, previous.turns + turns, conversation_id)
    if previous.customer_id not in (None, call.customer_id):
        cause = "`previous_response_id` belongs to a customer; send the same `user` with each call"
        raise Refused(400, "previous_response_not_found", cause)
    # Some clients that name a `conversation` resend their own messages, but none of the replies.
    if body.conversation and not call.has_assistant_turn:
        call = structs.replace(call, uses_memory=True)
    answer = await answer_chat(keyed, call)
    response_id = request_id = answer.reply.id
    if body.store is not False:
        turns = recent_turns([*call.turns, Turn("assistant", answer.content)])
        transcript = response_ids.Transcript(
            request_id, call.customer_id, call.conversation_id, turns
        )
        response_id = response_ids.encode_response_id(transcript, keyed.key_digests[0])
    return Response(
        id=response_id,
        request_id=request_id,
        model=model,
        output=_build_output(request_id, answer.content),
        **openai_calls.get_reply_fields(answer),
    )


def _resolve_item(item: InputItem) -> ChatMessage:
    if item.type == "item_reference" or (item.id and not item.type and not item.role):
        return ChatMessage("assistant", response_ids.decode_item_id(item.id or ""))
    return item


def _build_output(request_id: str, text: str) -> list[OutputMessage]:
    return [OutputMessage(response_ids.encode_item_id(request_id, text), [OutputText(text)])]


def _build_events(response: Response) -> dict[str, dict[str, Any]]:
    """Return the fields of each stream event by its type, in stream order."""
    message = response.output[0]
    part = message.content[0]
    empty_response = structs.replace(response, status="in_progress", output=[])
    empty_message = structs.replace(message, status="in_progress", content=[])
    position = {"item_id": message.id, "output_index": 0, "content_index": 0}
    return {
        "response.created": {"response": empty_response},
        "response.output_item.added": {"output_index": 0, "item": empty_message},
        "response.content_part.added": position | {"part": OutputText("")},
        "response.output_text.delta": position | {"delta": part.text, "logprobs": []},
        "response.output_text.done": position | {"text": part.text, "logprobs": []},
        "response.content_part.done": position | {"part": part},
        "response.output_item.done": {"output_index": 0, "item": message},
        "response.completed": {"response": response},
    }
