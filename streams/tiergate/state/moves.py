"""What a conversation keeps of each turn, and the moves that it asks its owner to make."""

from msgspec import Struct

from tiergate.core.arrivals import ReturnAddress
from tiergate.core.events import Reply, Turn
from tiergate.core.message import Message, Notes, Offer

# A request's partition and offset in the requests topic.
Origin = tuple[int, int]


class Heard(Struct, array_like=True, frozen=True, gc=False):
    # The same for a request and its repeats. Ids alone can be reused by another sender.
    mark: bytes
    message: Message
    at: int

    @property
    def origin(self) -> Origin:
        return self.message.origin


class Finished(Struct, array_like=True, frozen=True, tag=2, gc=False):
    """The end of a turn: its reply, which only the conversation's owner may publish."""

    thread: bytes
    reply: Reply
    address: ReturnAddress
    origin: Origin
    customer_id: str | None
    offer: Offer | None = None
    # Whether the reply's intent, even if that is none, is now what the conversation is about.
    sets_topic: bool = False
    notes: Notes | None = None
    received_at: int = 0


class Sent(Struct, array_like=True, frozen=True, gc=False):
    mark: bytes
    origin: Origin
    reply: Reply | None


class InFlight(Struct, array_like=True, frozen=True, gc=False):
    mark: bytes
    origin: Origin
    since: int


# The moves. Each but Repeat, Merge and DiscardRetry begins a turn, which the owner must finish.


class Repeat(Struct, frozen=True):
    message: Message
    sent: Sent


class Merge(Struct, frozen=True):
    """The message gets an empty reply, since a later one is answered for both."""

    heard: Heard
    into: str

    @property
    def message(self) -> Message:
        return self.heard.message


class Begin(Struct, frozen=True):
    """Answer the message, and the `earlier` ones with it. `memory` is empty if it has a history."""

    earlier: list[Heard]
    message: Message
    memory: list[Turn]
    topic: str | None
    notes: Notes


class RunWrites(Struct, frozen=True):
    message: Message


class DropWrites(Struct, frozen=True):
    message: Message


class ResendConfirmation(Struct, frozen=True):
    """Answer the message with `text`, which states `offer` again."""

    message: Message
    offer: Offer
    text: str


class DiscardRetry(Struct, frozen=True):
    """A retry that does not fit in the queue. It begins no turn. `is_covered` means that the reply
    to another copy of the request goes to the same return address."""

    message: Message
    is_covered: bool


class NoteAgent(Struct, frozen=True):
    message: Message


Move = (
    Repeat | Merge | Begin | RunWrites | DropWrites | ResendConfirmation | DiscardRetry | NoteAgent
)
