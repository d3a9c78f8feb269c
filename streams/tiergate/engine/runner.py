"""Acts on the steps' decisions. Nothing else publishes, carries credit or builds a trace."""

import asyncio
import itertools
import random
import secrets
from collections.abc import Callable, Coroutine, Iterable, Sequence
from typing import Any

from msgspec import structs

from tiergate.budget.carry import pass_on
from tiergate.budget.ceilings import BILL_CEILING
from tiergate.budget.customers import CUSTOMER_LIMIT, Customers, Use
from tiergate.budget.entries import LIVE_LANES, Credit, Span
from tiergate.budget.ports import Ledger
from tiergate.core.acks import Ack, acknowledged
from tiergate.core.arrivals import Arrival, Rejection, ReturnAddress
from tiergate.core.errors import report_bug
from tiergate.core.events import Outcome, ReplaySample, Reply, Ticket
from tiergate.core.message import Answer, Message, Route
from tiergate.core.ports import Clock
from tiergate.core.trace import Wrote
from tiergate.engine import records
from tiergate.engine.decisions import Answered, BatchStep, Decision, Forward, Step
from tiergate.engine.normalise import read
from tiergate.engine.ports import Job, Sink, Stage, TurnEvent
from tiergate.engine.shared import SharedState
from tiergate.policy.catalogue import Catalogue
from tiergate.policy.phrases import phrase
from tiergate.policy.policy import Policy
from tiergate.settings import Settings
from tiergate.state.holds import Hold
from tiergate.state.moves import Finished

# The route of a message that no step has routed yet.
UNROUTED = Route("large")
_ERASED = Answered(records.ERASED, UNROUTED)

_TICKETS: dict[str | None, Use] = {"sensitive": "sensitive_ticket", "held": "held_ticket"}

Work = list[tuple[Job, Policy]]


class Runner:
    def __init__(
        self,
        settings: Settings,
        catalogue: Catalogue,
        sink: Sink,
        ledger: Ledger,
        shared: SharedState,
        clock: Clock,
    ) -> None:
        self.limits, self.catalogue, self.sink = settings.ladder, catalogue, sink
        self.ledger, self.shared, self.clock = ledger, shared, clock
        self.customers = Customers(settings.budget.customer)
        self.requests_topic = f"{settings.kafka.prefix}.requests"
        self.auditor = records.Auditor(settings.audit.hash_key)
        worker = secrets.token_hex(6)
        self.attempts = (f"{worker}-{count:x}" for count in itertools.count())
        self._started_at = clock()

    def waiting_since(self, message: Message) -> float:
        """Time in which this worker was not running is no sign of overload, and does not count."""
        return max(message.received_at / 1000, self._started_at)

    def is_held(self, message: Message) -> bool:
        if message.conversation_id is None:
            return False
        return self.shared.holds.is_held(message.tenant, message.conversation_id, self.clock())


class Run:
    """One batch at one stage. It may be committed once `finished` has returned."""

    def __init__(
        self,
        runner: Runner,
        deliver: Callable[[Finished], object] | None = None,
        replies_at_once: bool = False,
    ) -> None:
        """Unless it `replies_at_once`, an answer goes to `deliver`, or else through the log to its
        conversation's owner."""
        self._deliver_here, self._replies_at_once = deliver, replies_at_once
        self._runner, self._sink, self._catalogue = runner, runner.sink, runner.catalogue
        self._began = runner.clock()
        self._acks: set[Ack] = set()
        self._tasks: list[asyncio.Task[None]] = []
        self._outcomes: list[Outcome] = []

    def admit(self, arrivals: Iterable[Arrival | Rejection]) -> Work:
        """Makes a job of each valid request, with the credit that it earns."""
        work, uncredited = Work(), dict[int, int]()
        for arrival in arrivals:
            first = uncredited.setdefault(arrival.partition, arrival.offset)
            if isinstance(arrival, Rejection):
                self.refuse(arrival)
                continue
            policy = self._catalogue.get(str(arrival.request.tenant))
            assert policy, "the intake admits only the catalogue's tenants"
            try:
                message = read(arrival, policy)
            except Exception as error:
                report_bug(error)
                self.refuse(records.failed_to_read(arrival, self._runner.requests_topic))
                continue
            if self._runner.shared.erasures.covers_message(message):
                self.answer(Job(message, UNROUTED, (), []), policy, _ERASED)
                continue
            # The span takes in the junk before it, which earns nothing, and so leaves no holes.
            at, count = arrival.received_at, int(self._runner.customers.take("credit", message))
            span = Span(
                arrival.partition, first, arrival.offset, count, at, at, {message.tenant: count}
            )
            uncredited[arrival.partition] = arrival.offset + 1
            work.append((Job(message, UNROUTED, (), [span]), policy))
        return work

    def resume(self, jobs: Iterable[Job | Rejection]) -> Work:
        """Takes up the jobs that an earlier stage passed on."""
        work = Work()
        for job in jobs:
            if isinstance(job, Rejection):
                self.refuse(job)
                continue
            if not (policy := self._catalogue.get(job.message.tenant)):
                self.turn_away(job.message)
                continue
            if self._runner.shared.erasures.covers_message(job.message):
                self.answer(job, policy, _ERASED)
                continue
            # During a change of pack, the stage before may know intents that this one does not.
            if job.route.intent and not policy.intent(job.route.intent):
                route = structs.replace(job.route, tier="large", intent=None)
                job = structs.replace(job, route=route)
            work.append((job, policy))
        return work

    def turn_away(self, message: Message) -> None:
        """Ends the turn of a tenant that left the settings while the message was on its way."""
        rejection = records.tenant_gone(message, self._runner.requests_topic)
        self._acks.add(self._sink.bury(records.dead_letter(rejection)))
        reply = records.error_reply(rejection, next(self._runner.attempts), None)
        self._deliver(records.finished(message, reply, None, sets_topic=False))

    def decide(self, steps: Sequence[Step], job: Job, policy: Policy) -> Job | None:
        """Runs the steps on one job. Returns the job if it goes on, with its credit untouched."""
        for step in steps:
            try:
                decision = step(job.message, job.route, policy)
            except Exception as error:
                decision = after_a_bug(error, job, policy)
            # Only a conversation's owner recognises a retry, which must not make a second ticket.
            if self._replies_at_once and _is_handoff(decision):
                return job
            if not (onward := self._act_on(decision, job, policy)):
                return None
            job = onward
        return job

    def step_on_strangers(self, steps: Sequence[Step], work: Work) -> Work:
        """Runs the steps on each job that has no id to be known by, and returns all that go on."""
        jobs = [job if job.message.is_known else self.decide(steps, job, p) for job, p in work]
        return self._onward(work, jobs)

    async def batch_step(self, step: BatchStep, work: Work) -> Work:
        decided = zip(await _decide_all(step, work) if work else (), work, strict=True)
        return self._onward(work, [self._act_on(decision, *each) for decision, each in decided])

    def carry(self, credits: list[list[Span]], onward: list[tuple[Job, Policy] | None]) -> Work:
        """The jobs that go on take the credit of those that do not, or else the ledger does."""
        travellers = [each[0].message.tenant if each else None for each in onward]
        carried, left_over = pass_on(credits, travellers)
        for lane in LIVE_LANES if left_over else ():
            self._runner.ledger.append(Credit(lane, left_over))
        return [
            (structs.replace(job, credit=credit), policy)
            for (job, policy), credit in zip(filter(None, onward), carried, strict=True)
        ]

    def forward(self, stage: Stage, work: Work) -> None:
        self._acks.update(self._sink.forward(stage, job) for job, _ in work)

    def tell(self, event: TurnEvent) -> None:
        self._acks.add(self._sink.tell(event))

    def answer(self, job: Job, policy: Policy, done: Answered, attempt: str | None = None) -> None:
        runner, message = self._runner, job.message
        if runner.shared.erasures.covers_message(message):
            done = Answered(records.ERASED, done.route, done.trace)
        if done.keep:
            runner.shared.keep(done.keep)
        # A person may have taken the conversation at any moment up to this one.
        if runner.is_held(message) and done.answer is not records.ERASED:
            held = policy.handoff("held", message.language)
            done = Answered(held, structs.replace(done.route, tier="human"), done.trace)
        if done.answer.source == "human" and not self._may_have_a_ticket(message, done):
            text = phrase(policy, "already_passed_on", message.language)
            limited = Answer(text=text, source="faq", degraded=True, cause=CUSTOMER_LIMIT)
            done = structs.replace(done, answer=structs.replace(limited, notes=done.answer.notes))
        # The turn ends in the thread in which it began, even if it now opens a conversation.
        asked = message
        if done.answer.source == "human" and message.conversation_id is None:
            opened = message.return_address.handoff_conversation_id
            job = structs.replace(job, message=structs.replace(message, conversation_id=opened))
            message = job.message
        if done.answer.cause == "sensitive":
            self.hold(message)
        answer, reply = done.answer, self.record(job, policy, done, attempt)
        if answer.source == "human":
            self._publish(records.ticket(message, reply.attempt, done), message)
        elif answer.degraded and _is_sampled(answer, runner.limits.replay_share):
            self._publish(records.replay_sample(message, reply.attempt, done, policy), message)
        if self._replies_at_once:
            self.reply(reply, message.return_address, message.origin)
        else:
            sets_topic = _sets_topic(done, policy)
            self._deliver(records.finished(asked, reply, answer.offer, sets_topic, answer.notes))

    def record(self, job: Job, policy: Policy, done: Answered, attempt: str | None = None) -> Reply:
        """Writes the request's outcome to the audit log, and returns its reply, unpublished."""
        runner, message = self._runner, job.message
        attempt = attempt or next(runner.attempts)
        whole = structs.replace(done, trace=job.trace + done.trace) if job.trace else done
        outcome = runner.auditor.outcome(
            message, attempt, whole, policy, self._began, runner.clock()
        )
        self._outcomes.append(outcome)
        self._acks.add(self._sink.publish(outcome, message))
        return records.reply(message, attempt, done)

    def reply(self, reply: Reply, address: ReturnAddress, origin: tuple[int, int]) -> None:
        self._acks.add(self._sink.reply(reply, address, origin))

    def hold(self, message: Message) -> None:
        """Holds the message's conversation, or releases it if the message closes it."""
        runner = self._runner
        if message.conversation_id is not None:
            until = 0 if message.closes else runner.clock() + runner.limits.hold_seconds
            hold = Hold(message.tenant, message.conversation_id, until)
            self._acks.add(runner.shared.announce(hold))

    def refuse(self, rejection: Rejection) -> None:
        """A dead letter, and an error reply where the record says who is waiting for one."""
        self._acks.add(self._sink.bury(records.dead_letter(rejection)))
        if address := rejection.return_address:
            policy = self._catalogue.get(str(rejection.tenant))
            reply = records.error_reply(rejection, next(self._runner.attempts), policy)
            self.reply(reply, address, (rejection.partition, rejection.offset))

    def spawn(self, work: Coroutine[Any, Any, None], name: str) -> None:
        """Runs `work` beside later batches. This batch is not finished without it."""
        self._tasks.append(asyncio.create_task(work, name=name))

    @property
    def is_working(self) -> bool:
        return bool(self._tasks)

    async def finished(self) -> list[Outcome]:
        """Returns once every output is acknowledged, and raises if one cannot be."""
        for task in self._tasks:
            await task
        await acknowledged(*self._acks)
        # The callback refers to this run. In that cycle the whole batch would stay in memory until
        # the next full collection, which a worker makes only once in millions of messages.
        self._deliver_here = None
        return self._outcomes

    def _may_have_a_ticket(self, message: Message, done: Answered) -> bool:
        """A person must hear of every write that went wrong, however many tickets there were."""
        if message.consent or any(isinstance(each, Wrote) for each in done.trace):
            return True
        use = _TICKETS.get(done.answer.cause, "fault_ticket")
        return self._runner.customers.take(use, message)

    def _deliver(self, finished: Finished) -> None:
        (self._deliver_here or self.tell)(finished)

    def _publish(self, event: Ticket | ReplaySample, message: Message) -> None:
        self._acks.add(self._sink.publish(event, message))

    def _act_on(self, decision: Decision, job: Job, policy: Policy) -> Job | None:
        if isinstance(decision, Forward):
            if not self._runner.is_held(job.message):
                return Job(job.message, decision.route, job.trace + decision.trace, job.credit)
            held = policy.handoff("held", job.message.language)
            decision = Answered(held, decision.route, decision.trace)
        self.answer(job, policy, decision)
        return None

    def _onward(self, work: Work, jobs: list[Job | None]) -> Work:
        onward = [
            (job, policy) if job else None for job, (_, policy) in zip(jobs, work, strict=True)
        ]
        return self.carry([job.credit for job, _ in work], onward)


def _is_handoff(decision: Decision) -> bool:
    return isinstance(decision, Answered) and decision.answer.cause == "sensitive"


def _is_sampled(degraded: Answer, share: float) -> bool:
    """A flood that met its limit must not fill the replay queue."""
    return degraded.cause not in (CUSTOMER_LIMIT, BILL_CEILING) and random.random() < share


def _sets_topic(done: Answered, policy: Policy) -> bool:
    """A new question that has no intent ends the topic. A courtesy or a handoff does not."""
    route = done.route
    if route.tier == "human" or policy.pack.is_courtesy(route.intent):
        return False
    return route.intent is not None or route.tier == "large" or route.is_for_the_pages


async def _decide_all(step: BatchStep, work: Work) -> list[Decision]:
    """If the step fails, each half is tried alone, until the fault is down to one message."""
    try:
        return await step([(job.message, job.route, policy) for job, policy in work])
    except Exception as error:
        if not (half := len(work) // 2):
            return [after_a_bug(error, *work[0])]
    return await _decide_all(step, work[:half]) + await _decide_all(step, work[half:])


def after_a_bug(error: Exception, job: Job, policy: Policy) -> Answered:
    """A person gets the request. A crash would bring it back, to crash the next worker too."""
    report_bug(error)
    return Answered(policy.handoff("internal_error", job.message.language), job.route)
