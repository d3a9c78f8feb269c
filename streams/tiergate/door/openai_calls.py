"""The fields that OpenAI's chat completions and Responses APIs share, and their `ChatCall`."""

import re
from typing import Any

from msgspec import Struct

from tiergate.core.arrivals import recent_turns
from tiergate.core.events import MAX_TEXT_CHARACTERS, Id, Turn, Write
from tiergate.door import references
from tiergate.door.chat_answers import ChatAnswer
from tiergate.door.chats import ChatCall
from tiergate.door.keyed_request import KeyedRequest
from tiergate.door.refusals import Refused

MODEL = "tiergate"
CONVERSATION_HEADER = "X-Conversation-Id"
# OpenAI's own clients count their retries in it.
RETRIES_HEADER = "X-Stainless-Retry-Count"
# What `AttachmentFilter` leaves of a data URL in a text.
_DATA_URL_PREFIX = re.compile(r"data:([\w.+/=;-]{0,100});base64,")


class ContentPart(Struct):
    """A part that has no text, such as an image, is passed on as a placeholder."""

    type: str = "text"
    text: str | None = None


class ChatMessage(Struct):
    role: str
    content: str | list[ContentPart] | None = None

    @property
    def text(self) -> str:
        parts = (
            self.content
            if isinstance(self.content, list)
            else [ContentPart(text=self.content or "")]
        )
        text = "\n".join(
            _get_placeholder(part.type) if part.text is None else part.text for part in parts
        )
        return _DATA_URL_PREFIX.sub(lambda prefix: _get_placeholder(prefix[1]), text)


class Identified(Struct):
    """An object that stands for its `id`."""

    id: Id


class Metadata(Struct):
    conversation_id: Id | None = None
    confirmation_id: Id | None = None


class CommonParameters(Struct, kw_only=True):
    model: Id | None = None
    stream: bool | None = None
    user: Id | Identified | None = None
    safety_identifier: Id | None = None
    metadata: Metadata | None = None
    # Read only to recognise a title request, so no value is an error.
    tools: Any = None
    tool_choice: Any = None


class ReplyFields(Struct, kw_only=True):
    """Tiergate's extensions to a completion or a response."""

    conversation_id: str | None = None
    confirmation_id: str | None = None
    source: str | None = None
    degraded: bool = False
    merged_into: str | None = None
    confirm: list[Write] = []
    sources: list[str] = []
    agent_messages: list[str] = []


def get_reply_fields(answer: ChatAnswer) -> dict[str, Any]:
    """Return the values of `ReplyFields` for `answer`."""
    names = (name for name in ReplyFields.__struct_fields__ if name != "agent_messages")
    fields = {name: getattr(answer.reply, name) for name in names}
    return fields | {"agent_messages": answer.agent_messages}


def get_id(value: str | Identified | None) -> str | None:
    return value.id if isinstance(value, Identified) else value


def build_turns(messages: list[ChatMessage]) -> list[Turn]:
    """Return the `user` and `assistant` messages as turns."""
    return [
        Turn("user" if message.role == "user" else "assistant", message.text)
        for message in messages
        if message.role in ("user", "assistant")
    ]


def get_instructions(messages: list[ChatMessage]) -> list[str]:
    return [message.text for message in messages if message.role in ("system", "developer")]


def build_chat_call(
    keyed: KeyedRequest,
    parameters: CommonParameters,
    turns: list[Turn],
    conversation_id: str | None = None,
) -> ChatCall:
    """Validate `turns` and collect the call's ids. A header takes precedence over the body, which
    a gateway may forward from the customer unchanged."""
    # Some front ends end with the empty turn that the answer is to fill.
    while turns and not turns[-1].is_customers and not turns[-1].text:
        turns.pop()
    if not (turns and turns[-1].is_customers):
        raise Refused(400, "no_user_message", "the last message must have the role `user`")
    if len(turns[-1].text) > MAX_TEXT_CHARACTERS:
        cause = f"the last message is longer than {MAX_TEXT_CHARACTERS} characters"
        raise Refused(400, "context_length_exceeded", cause)
    turns, referenced_conversation_id = references.without_references(turns)
    settings, metadata = keyed.door.limits, parameters.metadata or Metadata()
    retry_count = keyed.http.headers.get(RETRIES_HEADER)
    return ChatCall(
        keyed.tenant,
        recent_turns(turns),
        customer_id=keyed.id_in_header(settings.customer_header)
        or get_id(parameters.user)
        or parameters.safety_identifier
        or None,
        conversation_id=keyed.id_in_header(settings.conversation_header)
        or keyed.id_in_header(CONVERSATION_HEADER)
        or metadata.conversation_id
        or conversation_id
        or referenced_conversation_id,
        idempotency_key=keyed.idempotency_key,
        is_retry=None if retry_count is None else retry_count != "0",
        confirmation_id=metadata.confirmation_id or None,
    )


def _get_placeholder(media_type: str) -> str:
    return "[image]" if "image" in media_type else "[audio]" if "audio" in media_type else "[file]"
