"""Where the engine puts what it makes: Kafka's topics in a worker, and memory anywhere else."""

from typing import Literal, Protocol

from msgspec import Struct

from tiergate.budget.entries import Span
from tiergate.cache.answers import CachedAnswer
from tiergate.core.acks import Ack
from tiergate.core.arrivals import ReturnAddress
from tiergate.core.events import DeadLetter, Outcome, ReplaySample, Reply, Ticket
from tiergate.core.message import Message, Route
from tiergate.core.trace import Trace
from tiergate.state.holds import Hold
from tiergate.state.invalidations import Invalidation
from tiergate.state.moves import Finished, Origin

Stage = Literal["embed", "lookup", "dispatch"]
Notice = Hold | Invalidation


class Job(Struct, frozen=True, gc=False):
    """A message between two stages, with what the runner carries for it."""

    message: Message
    route: Route
    trace: Trace
    credit: list[Span]


class Said(Struct, array_like=True, frozen=True, tag=1, gc=False):
    thread: bytes
    message: Message
    credit: list[Span]


class Due(Struct, array_like=True, frozen=True, tag=3, gc=False):
    """A conversation's time has come. Being in the log, it has its place among the messages."""

    thread: bytes
    # Every request that the broker took before this time is already in the log.
    at: int


class Shown(Struct, array_like=True, frozen=True, tag=4, gc=False):
    """When the broker took the reply that offers the writes of this request."""

    thread: bytes
    request_id: str
    at: int


class Erase(Struct, array_like=True, frozen=True, tag=5, gc=False):
    """Has a conversation drop what it holds of a customer who was erased `at` that time."""

    thread: bytes
    tenant: str
    # The digest that names them.
    customer: bytes
    at: int
    # Their latest requests in it. It stores those replies even after it passes to someone else.
    origins: list[Origin]


# What the turns topic holds. Add fields to these only at the end, with defaults.
TurnEvent = Said | Finished | Due | Shown | Erase


class Logged(Struct, frozen=True, gc=False):
    event: TurnEvent
    at: int
    partition: int
    offset: int

    def is_covered_by(self, applied: tuple[int, int]) -> bool:
        """Both must agree: a topic that is made anew repeats offsets, and clocks can step back."""
        return self.at <= applied[0] and self.offset <= applied[1]


class Sink(Protocol):
    def tell(self, event: TurnEvent) -> Ack:
        """Appends to the log that the conversation's owner reads."""

    def forward(self, stage: Stage, job: Job) -> Ack: ...

    def reply(self, reply: Reply, address: ReturnAddress, origin: tuple[int, int]) -> Ack:
        """`origin` is the partition and offset of the request."""

    def publish(self, event: Outcome | Ticket | ReplaySample, message: Message) -> Ack: ...

    def bury(self, letter: DeadLetter) -> Ack: ...

    def announce(self, notice: Notice) -> Ack: ...

    def share(self, entry: CachedAnswer) -> None:
        """Nothing waits for this: a shared answer that is lost is only made again."""
