"""The tickets that one worker owes one helpdesk: their order, their retries, and giving up.

1. A conversation's tickets go one at a time, in order. Conversations do not wait for each other.
2. A ticket that fails is tried again after a pause that doubles, and never before a Retry-After.
3. A failure counts against the ticket if the helpdesk refused it, or is known to be up: since this
   ticket first failed it has taken another, and no new one has failed after that. So an outage
   counts against none.
4. A ticket is given up when enough failures count against it, or when it fails and is too old.
   HTTP 410 gives it up at once: in Standard Webhooks it means that the endpoint is retired.
5. A ticket whose customer has been erased is dropped, even between two tries.
"""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable

from tiergate.audit import metrics
from tiergate.core.events import Ticket
from tiergate.core.ports import Clock
from tiergate.settings import Helpdesk
from tiergate.state.erasures import Erasures
from tiergate.upstream.helpdesk import Failure

FIRST_PAUSE_SECONDS = 1
LONGEST_PAUSE_SECONDS = 120
LONGEST_RETRY_AFTER_SECONDS = 3600
MOST_FAILURES_OF_ITS_OWN = 8
# Further tickets wait in Kafka, so that an outage does not fill the worker's memory.
MOST_WAITING = 1000

GiveUp = Callable[[Failure], Awaitable[None]]


class Deliveries:
    def __init__(
        self,
        post: Callable[[Ticket], Awaitable[Failure | None]],
        settings: Helpdesk,
        erasures: Erasures,
        clock: Clock = time.time,
    ) -> None:
        self._post, self._erasures, self._clock = post, erasures, clock
        self._retry_seconds = settings.retry_hours * 3600
        self._places = asyncio.Semaphore(settings.max_in_flight)
        self._made_at: dict[asyncio.Task[None], float] = {}
        self._latest: dict[tuple[str, str], asyncio.Task[None]] = {}
        # How many tickets were taken, and whether a ticket's first try has failed since the last.
        self._taken, self._may_be_down = 0, False
        self._paused_until = 0.0
        self._room: asyncio.Future[None] | None = None

    def add(self, ticket: Ticket, made_at: float, give_up: GiveUp) -> asyncio.Task[None]:
        """The task ends once the helpdesk has the ticket, or `give_up` has returned. Cancelling it
        also cancels the conversation's later tickets."""
        thread = ticket.tenant, ticket.conversation_id or ticket.customer_id or ticket.id
        earlier = self._latest.get(thread)
        task = asyncio.create_task(self._deliver(ticket, made_at, give_up, earlier))
        self._latest[thread], self._made_at[task] = task, made_at
        task.add_done_callback(lambda _: self._forget(task, thread))
        return task

    def wait_for_room(self) -> asyncio.Future[None] | None:
        """None if more tickets may be added now, and else a future that is done when they may."""
        if len(self._made_at) >= MOST_WAITING and not self._room:
            self._room = asyncio.get_running_loop().create_future()
        return self._room

    def oldest_seconds(self) -> float:
        now = self._clock()
        return max(0, now - min(self._made_at.values(), default=now))

    def _forget(self, task: asyncio.Task[None], thread: tuple[str, str]) -> None:
        del self._made_at[task]
        if self._latest.get(thread) is task:
            del self._latest[thread]
        if self._room and len(self._made_at) < MOST_WAITING:
            self._room.set_result(None)
            self._room = None

    async def _deliver(
        self, ticket: Ticket, made_at: float, give_up: GiveUp, earlier: asyncio.Task[None] | None
    ) -> None:
        if earlier:
            await asyncio.shield(earlier)
        pause, its_own, taken_before = FIRST_PAUSE_SECONDS, 0, None
        while failure := await self._try(ticket):
            if taken_before is None:
                taken_before, self._may_be_down = self._taken, True
            is_up = self._taken > taken_before and not self._may_be_down
            is_busy = failure.status in ("throttled", "unreachable") or failure.code == 503
            its_own += failure.status == "refused" or (is_up and not is_busy)
            is_too_old = self._clock() - made_at > self._retry_seconds
            if its_own >= MOST_FAILURES_OF_ITS_OWN or is_too_old or failure.code == 410:
                await give_up(failure)
                return
            asked = min(failure.retry_after or 0, LONGEST_RETRY_AFTER_SECONDS)
            if is_busy:
                self._paused_until = max(self._paused_until, self._clock() + asked)
            # The spread keeps an outage's tickets from all coming back at one moment.
            await asyncio.sleep(max(asked, pause * random.uniform(0.75, 1)))
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS)

    async def _try(self, ticket: Ticket) -> Failure | None:
        async with self._places:
            while (left := self._paused_until - self._clock()) > 0:
                await asyncio.sleep(max(left, 0.01))
            if self._erasures.covers_ticket(ticket):
                return None
            failure = await self._post(ticket)
        if failure:
            metrics.TICKET_FAILURES.labels(failure.status).inc()
        else:
            metrics.TICKETS_DELIVERED.inc()
            self._taken, self._may_be_down = self._taken + 1, False
        return failure
