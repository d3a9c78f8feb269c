"""Tiergate's own routes: a message, feedback, an agent's turn, a close, and the events."""

from typing import Annotated, Literal

from aiohttp import web
from msgspec import Meta, Struct, structs

from tiergate.core.events import MAX_TEXT_CHARACTERS, Context, Feedback, Id, Request, Turn, Words
from tiergate.door.keyed_request import KeyedRequest
from tiergate.door.refusals import Refused, json_response
from tiergate.door.streams import stream_events


class Submission(Struct, kw_only=True, forbid_unknown_fields=True):
    """Sending again with the same `id` and text gets the same reply, and moves nothing."""

    id: Id | None = None
    wait: bool = True


class CustomerMessage(Submission):
    """`tenant` may only repeat the key's. An agent's message has a route of its own."""

    text: Words
    tenant: Id | None = None
    customer_id: Id | None = None
    conversation_id: Id | None = None
    history: list[Turn] | None = None
    context: Context | None = None
    speaker: Literal["customer"] | None = None
    confirmation_id: Id | None = None
    history_is_complete: bool | None = None


class AgentMessage(Submission):
    text: Annotated[str, Meta(min_length=1, max_length=MAX_TEXT_CHARACTERS)]


class Accepted(Struct):
    """The broker has taken the request or the feedback."""

    id: str


async def post_message(keyed: KeyedRequest, body: CustomerMessage) -> web.Response:
    """Send a customer's message, and get its reply unless `wait` is false."""
    _check_tenant(keyed, body.tenant)
    request = Request(
        body.text,
        customer_id=body.customer_id,
        conversation_id=body.conversation_id,
        history=body.history,
        context=body.context,
        confirmation_id=body.confirmation_id,
        history_is_complete=body.history_is_complete,
        may_be_retry=not (body.id or keyed.idempotency_key) or None,
    )
    return await _publish(keyed, body, request)


async def post_agent_message(keyed: KeyedRequest, body: AgentMessage) -> web.Response:
    """Send a person's message to the customer, and hold the conversation."""
    request = Request(body.text, conversation_id=keyed.named_in_path, speaker="agent")
    return await _publish(keyed, body, request)


async def close_conversation(keyed: KeyedRequest, body: Submission) -> web.Response:
    """Hand the conversation back to the bot."""
    request = Request("", conversation_id=keyed.named_in_path, speaker="agent", closes=True)
    return await _publish(keyed, body, request)


async def post_feedback(keyed: KeyedRequest, body: Feedback) -> web.Response:
    """Say whether a reply helped, or what the message's intent was."""
    _check_tenant(keyed, body.tenant)
    if body.helpful is None and not body.intent:
        raise Refused(400, "bad_field", "feedback needs `helpful` or `intent`")
    feedback = structs.replace(body, tenant=keyed.tenant)
    await keyed.door.switchboard.give_feedback(feedback, keyed.door.limits.reply_seconds)
    return json_response(Accepted(body.id), 202)


async def get_events(keyed: KeyedRequest, body: None) -> web.StreamResponse:
    """Follow a conversation. Events are `reply`, `agent` and `closed`, and each holds a Reply."""
    return await stream_events(keyed.http, keyed.door.history, keyed.tenant, keyed.named_in_path)


async def _publish(keyed: KeyedRequest, body: Submission, request: Request) -> web.Response:
    door = keyed.door
    request.tenant, request.id = keyed.tenant, body.id or keyed.idempotency_key
    if body.wait:
        return json_response(await door.ask(request))
    id = await door.switchboard.send(request, door.limits.reply_seconds)
    return json_response(Accepted(id), 202)


def _check_tenant(keyed: KeyedRequest, tenant: str | None) -> None:
    if tenant and tenant != keyed.tenant:
        raise Refused(403, "wrong_tenant", f"this key is tenant {keyed.tenant}'s")
