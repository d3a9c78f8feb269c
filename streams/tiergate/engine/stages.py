"""The engine: which steps each stage runs, and where its jobs go next."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any

from msgspec import structs

from tiergate.budget.bill import Bill
from tiergate.budget.ports import FollowedLedger, Ledger
from tiergate.budget.purses import Purse, Purses
from tiergate.cache.semantic import Neighbour, Query, SemanticIndex
from tiergate.core.arrivals import Arrival, Rejection
from tiergate.core.events import Lane
from tiergate.core.message import Message, Route
from tiergate.core.ports import Clock
from tiergate.engine.converse import Owner
from tiergate.engine.decisions import Step
from tiergate.engine.dispatch import Dispatch
from tiergate.engine.embed import FindRoutes, classify, longest_encoded
from tiergate.engine.lookup import look_up
from tiergate.engine.normalise import screen
from tiergate.engine.ports import Job, Logged, Said, Sink
from tiergate.engine.recall import first_recall
from tiergate.engine.room import Room
from tiergate.engine.runner import Run, Runner, Work, after_a_bug
from tiergate.engine.shared import SharedState
from tiergate.ladder.assembly import Callees, assemble
from tiergate.ladder.case import Case
from tiergate.ladder.privacy_filters import add_privacy_filters
from tiergate.policy.catalogue import Catalogue
from tiergate.policy.policy import Policy
from tiergate.settings import Budget, Settings
from tiergate.state.conversation import Conversation

# Dispatch holds as many requests as the small model has places, and this many more that wait for
# one upstream or another. The rest stay in Kafka.
MOST_WAITING = 2048


@dataclass(frozen=True, kw_only=True)
class Ports:
    """What an engine runs on. Embed needs `find_routes`, and dispatch needs `callees`."""

    clock: Clock
    sink: Sink
    ledger: FollowedLedger
    find_routes: FindRoutes | None = None
    index: SemanticIndex | None = None
    callees: Callees | None = None
    # For work that may run the transformer. Without it, that work is done on the event loop.
    thread: Executor | None = None


class Engine:
    """Each stage takes a batch, and returns the run whose end says that it may be committed."""

    def __init__(self, settings: Settings, catalogue: Catalogue, ports: Ports) -> None:
        self._ports, self._limits, clock = ports, settings.ladder, ports.clock
        self.shared = shared = SharedState(ports.sink, settings.cache.answers, ports.index, clock)
        self.runner = Runner(settings, catalogue, ports.sink, ports.ledger, shared, clock)
        self._first_steps: list[Step] = [screen, partial(first_recall, shared.answers)]
        self.bill = Bill(ports.ledger, clock, settings.ladder.grant_seconds)
        self._purses = Purses(ports.ledger, settings.budget.escalation.rate)
        if ports.callees:
            callees = add_privacy_filters(ports.callees)
            self.ladder = assemble(settings, callees, shared.invalidations, shared.announce, clock)
            self._dispatch = Dispatch(self.ladder, shared.answers)
            size = self.ladder.small.places + MOST_WAITING
            self._room = Room(size, settings.ladder.queue_seconds, clock)

    def serves(self, tenant: str) -> bool:
        return self.runner.catalogue.get(tenant) is not None

    def swap_catalogue(self, catalogue: Catalogue) -> None:
        """Later batches take this catalogue. One that has begun keeps its own."""
        self.runner.catalogue = catalogue

    def swap_budget(self, budget: Budget) -> None:
        """Takes up those limits that a worker applies itself. The others are the ledger's."""
        self.runner.customers.set_limits(budget.customer)
        self._purses.escalation_rate = budget.escalation.rate

    def normalise(self, arrivals: Iterable[Arrival | Rejection]) -> Run:
        """Answers what needs no model and is in no conversation. The rest go to their owners."""
        run = Run(self.runner, replies_at_once=True)
        work = run.step_on_strangers(self._first_steps, run.admit(arrivals))
        # A producer may have spread one conversation over several partitions.
        for job, _ in sorted(work, key=lambda each: each[0].message.received_at):
            run.tell(Said(job.message.thread, job.message, job.credit))
        return run

    def converse(self, turns: Iterable[Logged], conversations: dict[bytes, Conversation]) -> Run:
        """Applies the turns to `conversations`, which must hold each that they continue."""
        owner = Owner(self.runner, self._first_steps)
        for logged in turns:
            owner.apply(logged, conversations)
        return owner.send_on()

    async def embed(self, jobs: Iterable[Job | Rejection]) -> Run:
        run, now, find_routes = Run(self.runner), self._ports.clock(), self._ports.find_routes
        assert find_routes
        work = run.resume(jobs)
        waited = now - self.runner.waiting_since(work[0][0].message) if work else 0
        longest = longest_encoded(waited, self._limits.queue_seconds)
        routes = partial(self._off_the_loop, find_routes, longest)
        work = await run.batch_step(partial(classify, routes, now), work)
        # Embed and lookup share a thread, so in one worker a topic between them gains nothing.
        if self._ports.index:
            await self._look_up(run, work)
        else:
            run.forward("lookup", work)
        return run

    async def lookup(self, jobs: Iterable[Job | Rejection]) -> Run:
        run = Run(self.runner)
        await self._look_up(run, run.resume(jobs))
        return run

    async def _look_up(self, run: Run, work: Work) -> None:
        step = partial(look_up, self.shared.answers, self._find_neighbours)
        run.forward("dispatch", await run.batch_step(step, work))

    async def _find_neighbours(self, queries: Sequence[Query]) -> list[Neighbour | None]:
        assert self._ports.index
        return await self._off_the_loop(self._ports.index.find, queries, self._ports.clock())

    async def _off_the_loop[T](self, work: Callable[..., T], *arguments: Any) -> T:
        if not self._ports.thread:
            return work(*arguments)
        return await asyncio.get_running_loop().run_in_executor(
            self._ports.thread, work, *arguments
        )

    async def dispatch(self, jobs: Iterable[Job | Rejection]) -> Run:
        """Starts a task for each job. Returns when the last has begun, not when it has ended."""
        run = Run(self.runner)
        work = run.resume(jobs)
        claimants: list[tuple[str, Lane]] = [
            (job.message.tenant, "routed" if job.route.tier == "large" else "escalation")
            for job, _ in work
        ]
        purses = self._purses.deal([job.credit for job, _ in work], claimants)
        self._room.expect({job.message.tenant: None for job, _ in work})
        for (job, policy), purse in zip(work, purses, strict=True):
            message = job.message
            queue_until = await self._room.enter(message.tenant, self.runner.waiting_since(message))
            run.spawn(self._serve(run, job, policy, purse, queue_until), name=message.id)
        return run

    async def _serve(
        self, run: Run, job: Job, policy: Policy, purse: Purse, queue_until: float
    ) -> None:
        case = self.case(job.message, job.route, policy, purse)
        case.queue_until = queue_until
        self._purses.open(purse, case.now)
        try:
            done = await self._dispatch.answer(case)
        except Exception as error:
            done = structs.replace(after_a_bug(error, job, policy), trace=tuple(case.trace))
        finally:
            self._room.leave(job.message.tenant)
            self._purses.close(purse)
        run.answer(job, policy, done, case.attempt)

    def case(self, message: Message, route: Route, policy: Policy, ledger: Ledger) -> Case:
        """A new attempt at a request, whose deadline starts now."""
        runner, limits = self.runner, self._limits
        return Case(
            message=message,
            route=route,
            policy=policy,
            attempt=next(runner.attempts),
            ledger=ledger,
            bill=self.bill,
            customers=runner.customers,
            has_neighbours=len(runner.catalogue.named) > 1,
            is_called_off=runner.is_held,
            clock=runner.clock,
            queue_until=runner.waiting_since(message) + limits.queue_seconds,
            deadline=runner.clock() + limits.deadline_seconds,
        )
