"""What reading one record of the requests topic gives: a request to answer, or a refusal."""

from typing import Literal, NamedTuple

from msgspec import Struct

from tiergate.core.events import MAX_TEXT_CHARACTERS, Request, Turn


class Extent(NamedTuple):
    """How much of a history is kept: so many turns, characters in all, and characters a turn."""

    turns: int
    characters: int
    longest_turn: int


# Of a request's own history, for tickets and tools; and of what is remembered and shown to models.
ACCEPTED = Extent(200, 24_000, MAX_TEXT_CHARACTERS)
SHOWN = Extent(20, 6_000, 2_000)

Encoding = Literal["json", "avro"]


class ReturnAddress(Struct, array_like=True, frozen=True, gc=False):
    """How and where to reply. `header` is Confluent's, for a request that came in that framing."""

    encoding: Encoding = "json"
    topic: str | None = None
    header: bytes | None = None
    correlation_id: str | None = None
    # Where a person is to answer, if the request is in no conversation.
    handoff_conversation_id: str | None = None


class Arrival(Struct, frozen=True, gc=False):
    """A valid request. Its tenant and id are set, its other ids are None when they were empty, and
    its history is within the limits."""

    request: Request
    partition: int
    offset: int
    received_at: int
    return_address: ReturnAddress


class Rejection(Struct, frozen=True, gc=False):
    """A record that becomes a dead letter. With a `return_address` it also gets an error reply."""

    cause: str
    detail: str
    topic: str
    partition: int
    offset: int
    payload: bytes
    # The tenant and the id are both set when the record says who sent it, and else both None.
    tenant: str | None = None
    id: str | None = None
    conversation_id: str | None = None
    # The start of the sender's text, from which to choose the error reply's language.
    text_sample: str = ""
    return_address: ReturnAddress | None = None


def recent_turns(history: list[Turn], extent: Extent = ACCEPTED) -> list[Turn]:
    """The latest turns that fit. Old turns give way, and one that is too long is cut."""
    kept, room = [], extent.characters
    for turn in reversed(history[-extent.turns :]):
        if len(turn.text) > extent.longest_turn:
            turn = Turn(turn.role, turn.text[: extent.longest_turn])
        if (room := room - len(turn.text)) < 0:
            break
        kept.append(turn)
    return kept[::-1]
