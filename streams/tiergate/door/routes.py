"""The routes that need a key. The server and the OpenAPI description are made from this list."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from aiohttp import web

from tiergate.core.events import Feedback, Reply
from tiergate.door import completions, native, responses
from tiergate.door.keyed_request import IDEMPOTENCY_HEADER, KeyedRequest
from tiergate.door.openai_calls import CONVERSATION_HEADER


class Operation(NamedTuple):
    method: str
    path: str
    handler: Callable[[KeyedRequest, Any], Awaitable[web.StreamResponse]]
    # The type that validates the body.
    body: type | None
    # The type of the JSON that comes back with each status.
    answers: dict[int, type]
    headers: tuple[str, ...] = ()
    may_stream: bool = False
    allows_attachments: bool = False


_REPLY: dict[int, type] = {200: Reply, 202: native.Accepted}
_KEYED = (IDEMPOTENCY_HEADER,)
_CONVERSATION = "/v1/conversations/{id}"

EVENTS = Operation(
    "GET", f"{_CONVERSATION}/events", native.get_events, None, {}, ("Last-Event-ID",), True
)
OPERATIONS = (
    Operation(
        "POST",
        "/v1/chat/completions",
        completions.complete,
        completions.ChatRequest,
        {200: completions.ChatCompletion},
        (CONVERSATION_HEADER, IDEMPOTENCY_HEADER),
        may_stream=True,
        allows_attachments=True,
    ),
    Operation(
        "POST",
        "/v1/responses",
        responses.create_response,
        responses.ResponseRequest,
        {200: responses.Response},
        (CONVERSATION_HEADER, IDEMPOTENCY_HEADER),
        may_stream=True,
        allows_attachments=True,
    ),
    Operation(
        "POST",
        "/v1/conversations",
        responses.create_conversation,
        responses.ConversationRequest,
        {200: responses.Conversation},
    ),
    Operation("GET", "/v1/models", completions.list_models, None, {200: completions.ModelList}),
    Operation(
        "GET", "/v1/models/{id}", completions.get_model, None, {200: completions.ListedModel}
    ),
    Operation("POST", "/v1/messages", native.post_message, native.CustomerMessage, _REPLY, _KEYED),
    Operation("POST", "/v1/feedback", native.post_feedback, Feedback, {202: native.Accepted}),
    Operation(
        "POST",
        f"{_CONVERSATION}/agent",
        native.post_agent_message,
        native.AgentMessage,
        _REPLY,
        _KEYED,
    ),
    Operation(
        "POST",
        f"{_CONVERSATION}/close",
        native.close_conversation,
        native.Submission,
        _REPLY,
        _KEYED,
    ),
    EVENTS,
)
