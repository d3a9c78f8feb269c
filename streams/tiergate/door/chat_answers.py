"""Answers one OpenAI-style chat call: publishes its request and builds the content to return."""

from typing import NamedTuple

from tiergate.core.digest import digest
from tiergate.core.events import Reply
from tiergate.door import references
from tiergate.door.chats import ChatCall
from tiergate.door.history import BETWEEN_MESSAGES
from tiergate.door.keyed_request import KeyedRequest


class ChatAnswer(NamedTuple):
    reply: Reply
    # The agent messages, the reply text and a guest's conversation reference, joined.
    content: str
    agent_messages: list[str]


async def answer_chat(keyed: KeyedRequest, call: ChatCall) -> ChatAnswer:
    backend, secret = keyed.door, digest("request ids", key=keyed.key_digests[0])
    # The previous call may have been answered at another server a moment ago.
    if call.conversation_id or (call.customer_id and len(call.turns) > 1):
        await backend.catch_up()
    request = backend.calls.build_request(call, secret, backend.get_broker_time_ms())
    if not call.has_identity:
        # The same for every attempt at the request, and not computable without the API key.
        token = digest("reference", request.id, key=secret)
        request.handoff_conversation_id = references.build_conversation_id(token)
    try:
        reply = await backend.ask(backend.history.add_agent_turns(request))
    except BaseException:
        backend.calls.mark_abandoned(str(request.id))
        raise
    agent_messages = backend.history.get_unseen_agent_messages(reply, call.turns)
    parts = [*map(str.strip, agent_messages), reply.text]
    if reply.conversation_id and not call.has_identity:
        parts.append(references.reference_to(reply.conversation_id))
    return ChatAnswer(reply, BETWEEN_MESSAGES.join(filter(None, parts)), agent_messages)
