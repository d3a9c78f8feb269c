"""One attempt at one request, while it is on the ladder."""

import math
from collections.abc import Awaitable, Callable
from typing import Literal, NamedTuple

from msgspec import Struct

from tiergate.budget.bill import Bill, Settle
from tiergate.budget.ceilings import Service
from tiergate.budget.customers import CUSTOMER_LIMIT, Customers
from tiergate.budget.ports import Ledger
from tiergate.core.events import Reason, Write
from tiergate.core.message import Message, Offer, Result, Route
from tiergate.core.ports import Clock, Json
from tiergate.core.trace import Happening
from tiergate.policy.pack import Intent
from tiergate.policy.policy import Policy
from tiergate.state.invalidations import Basis

Fate = Literal["done", "not_done", "maybe_done"]


class Attempted(NamedTuple):
    """A write that was due to run, what came of it, and what its tool said."""

    write: Write
    fate: Fate
    reason: str = ""
    body: str = ""


class NeedsPerson(Exception):
    """No model may go on with this request."""

    def __init__(self, cause: str) -> None:
        self.cause = cause


class Case(Struct, kw_only=True, gc=False):
    """The ladder's working notes. They are its own: all that leaves it is an answer and a trace."""

    message: Message
    route: Route
    policy: Policy
    attempt: str
    ledger: Ledger
    bill: Bill
    customers: Customers
    # True if the settings name other tenants than this request's.
    has_neighbours: bool
    # True once nobody wants the bot's answer, so that no more is spent on it.
    is_called_off: Callable[[Message], bool]
    clock: Clock
    # Until when, by `clock`, the request may wait in queues.
    queue_until: float
    # By `now()`, as is every other time limit on the ladder.
    deadline: float
    # Set when no customer waits for the answer. Its judge then draws on the offline lane too.
    offline: Reason | None = None

    seconds_queued: float = 0.0
    # The end of the last wait, so that waits which overlap are counted once.
    queued_to: float = 0.0
    trace: list[Happening] = []
    # Each tool that has run, and its result. Every later step sees them all.
    results: list[Result] = []
    # The earlier turns' results that are still fresh, and have not been read again.
    recalled: list[Result] = []
    writes: list[Attempted] = []
    # What the model was last shown, until a tool adds to it. It saves building the prompt again.
    shown: list[Json] | None = None
    # True once the model has seen something that no cache key covers.
    is_private: bool = False
    results_expire_at: float = math.inf
    basis: Basis = "none"
    claims: int = 0
    # True while a call that was taken from the customer's allowance has not been made.
    has_call_in_hand: bool = False
    offer: Offer | None = None
    fell_from_large: bool = False

    @property
    def intent(self) -> Intent | None:
        return self.policy.intent(self.route.intent)

    @property
    def has_written(self) -> bool:
        return any(each.fate != "not_done" for each in self.writes)

    @property
    def known(self) -> list[Result]:
        return self.recalled + self.results

    def may_call(self) -> bool:
        """Whether the customer's allowance has a model call for this request. Asking again takes
        no more, until `has_call_in_hand` is cleared."""
        if not self.has_call_in_hand:
            self.has_call_in_hand = bool(self.offline) or self.customers.take("call", self.message)
        return self.has_call_in_hand

    async def reserve(self, service: Service, worst_cost: int) -> Settle | str:
        """Asked before each call to the small model or the judge. Returns what must be told the
        call's cost, or else the cause that forbids the call."""
        if not self.may_call():
            return CUSTOMER_LIMIT
        self.has_call_in_hand = False
        tenant, service = self.message.tenant, "offline" if self.offline else service
        return await self.bill.reserve(tenant, self.has_neighbours, service, worst_cost)

    def learn(self, result: Result) -> None:
        """The result replaces any earlier one of the same call."""
        call, self.shown = (result.tool, result.arguments), None
        for results in filter(None, (self.recalled, self.results)):
            results[:] = [each for each in results if (each.tool, each.arguments) != call]
        self.results.append(result)

    @property
    def seconds_old(self) -> float:
        return self.clock() - self.message.received_at / 1000

    def now(self) -> float:
        """A clock that stands still while the request is in a queue, so that a wait for a place
        is never taken from the time of the call that follows it."""
        return self.clock() - self.seconds_queued

    async def queue[T](self, wait: Callable[[float], Awaitable[T]], at_least: float = 0) -> T:
        """Runs `wait` with the seconds of queueing that are left, or with `at_least`."""
        began = self.clock()
        patience = max(0, self.queue_until - began)
        try:
            return await wait(max(patience, at_least))
        finally:
            ended = min(began + patience, self.clock())
            self.seconds_queued += max(0, ended - max(began, self.queued_to))
            self.queued_to = max(ended, self.queued_to)
