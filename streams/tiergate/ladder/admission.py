"""The way in to one upstream: its own places, its own queue for them, and its own breaker.

A request holds a place only during its call, so one that waits for an upstream takes nothing from
any other. A place that comes free goes to the waiting tenant that holds the fewest.
"""

import asyncio
import math
from collections import OrderedDict
from collections.abc import Sequence
from functools import partial
from typing import Self

from msgspec import Struct

from tiergate.ladder.breaker import Breaker, Call
from tiergate.ladder.case import Case, NeedsPerson

# A waiting request. It is told which upstream has a place for it, or None when its wait is over.
type Waiter = asyncio.Future[Admission | None]


class Place(Struct, gc=False):
    """One admitted call, for a `with` block. Its holder writes in `call` how it went."""

    admission: Admission
    call: Call
    tenant: str

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.admission.breaker.end(self.call)
        self.admission.free_a_place(self.tenant)


class Admission:
    def __init__(self, breaker: Breaker, places: int, longest_queue: float = math.inf) -> None:
        self.breaker = breaker
        self.free = places
        self._longest_queue = longest_queue
        self._held: dict[str, int] = {}
        # Each tenant's waiters, oldest first. The tenant that was served last is at the end.
        self._queues: OrderedDict[str, OrderedDict[Waiter, None]] = OrderedDict()
        self._waiting = 0

    async def enter(self, case: Case) -> Place | str:
        """A place, or the reason why the request gets none: `busy`, or the breaker's."""
        return self.enter_at_once(case) or await enter_any([self], case)

    def enter_at_once(self, case: Case) -> Place | None:
        message = case.message
        tenant, sender = message.tenant, message.sender
        if not self.free or case.is_called_off(message) or self.breaker.refusal(sender):
            return None
        self.take_a_place(tenant)
        return Place(self, self.breaker.begin(sender), tenant)

    def take_a_place(self, tenant: str) -> None:
        self.free -= 1
        self._held[tenant] = self._held.get(tenant, 0) + 1

    def free_a_place(self, tenant: str) -> None:
        self.free += 1
        if still_held := self._held.pop(tenant) - 1:
            self._held[tenant] = still_held
        while self._queues:
            tenant = self._next_tenant()
            waiter = next(iter(self._queues[tenant]))
            self._queues.move_to_end(tenant)
            self.leave_queue(tenant, waiter)
            if _tell(waiter, self):
                self.take_a_place(tenant)
                return

    def join_queue(self, tenant: str, waiter: Waiter) -> bool:
        """A full queue turns away the newest request of the tenant that has the most in it."""
        if self._waiting >= self._longest_queue:
            loudest, its = max(self._queues.items(), key=lambda each: len(each[1]))
            if len(its) <= len(self._queues.get(tenant, ())) + 1:
                return False
            newest = next(reversed(its))
            self.leave_queue(loudest, newest)
            _tell(newest, None)
        self._queues.setdefault(tenant, OrderedDict())[waiter] = None
        self._waiting += 1
        return True

    def leave_queue(self, tenant: str, waiter: Waiter) -> None:
        if (queue := self._queues.get(tenant)) and waiter in queue:
            del queue[waiter]
            self._waiting -= 1
            if not queue:
                del self._queues[tenant]

    def _next_tenant(self) -> str:
        """However many tenants wait, this looks at no more of them than there are places."""
        for tenant in self._queues:
            if tenant not in self._held:
                return tenant
        return min(self._queues, key=self._held.__getitem__)


async def enter_any(admissions: Sequence[Admission], case: Case) -> Place | str:
    """A place at the first of these upstreams that has one, or the reason why there is none."""
    tenant, sender = case.message.tenant, case.message.sender
    while not case.is_called_off(case.message):
        refusals = [each.breaker.refusal(sender) for each in admissions]
        willing = [each for each, refusal in zip(admissions, refusals, strict=True) if not refusal]
        if not willing:
            return str(refusals[0])
        if given := next((each for each in willing if each.free), None):
            given.take_a_place(tenant)
        elif not (given := await case.queue(partial(_wait, willing, tenant))):
            return "busy"
        if not (case.is_called_off(case.message) or given.breaker.refusal(sender)):
            return Place(given, given.breaker.begin(sender), tenant)
        given.free_a_place(tenant)
    raise NeedsPerson("held")


async def _wait(admissions: Sequence[Admission], tenant: str, seconds: float) -> Admission | None:
    loop = asyncio.get_running_loop()
    waiter: Waiter = loop.create_future()
    if not (joined := [each for each in admissions if each.join_queue(tenant, waiter)]):
        return None
    timer = loop.call_later(seconds, _tell, waiter, None)
    try:
        return await waiter
    except asyncio.CancelledError:
        if not waiter.cancelled() and (given := waiter.result()):
            given.free_a_place(tenant)
        raise
    finally:
        timer.cancel()
        for each in joined:
            each.leave_queue(tenant, waiter)


def _tell(waiter: Waiter, given: Admission | None) -> bool:
    """False if the waiter has been told already, or has gone."""
    if waiter.done():
        return False
    waiter.set_result(given)
    return True
