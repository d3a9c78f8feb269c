"""The owner of conversations: it applies their log, and makes each move that they call for."""

from collections.abc import Sequence

from msgspec import structs

from tiergate.budget.entries import Span
from tiergate.core.acks import Ack, acknowledged
from tiergate.core.arrivals import Rejection
from tiergate.core.message import NO_NOTES, Answer, Message, Offer, Route
from tiergate.engine import records
from tiergate.engine.decisions import Answered, Step
from tiergate.engine.normalise import in_conversation, merged
from tiergate.engine.ports import Due, Erase, Job, Logged, Said, Shown
from tiergate.engine.runner import UNROUTED, Run, Runner, after_a_bug
from tiergate.policy.phrases import phrase
from tiergate.policy.policy import Policy
from tiergate.state.conversation import FORGOTTEN_AFTER, Conversation
from tiergate.state.holds import Hold
from tiergate.state.moves import (
    Begin,
    DiscardRetry,
    DropWrites,
    Finished,
    Merge,
    Move,
    Repeat,
    ResendConfirmation,
    RunWrites,
    Sent,
)

_NOTHING = Answer(text="", source="faq")
# A customer can answer a reply before the owner has read the broker's acknowledgement of it.
ACKNOWLEDGEMENT_SECONDS = 1


class Owner:
    """One batch of the turns topic. `steps` are tried on each turn before it is sent on."""

    def __init__(self, runner: Runner, steps: Sequence[Step]) -> None:
        self._runner, self._steps = runner, steps
        self.run = Run(runner, deliver=self._deliver)
        # For each message heard and each turn sent on, in order: its credit, and the turn.
        self._credits: list[list[Span]] = []
        self._onward: list[tuple[Job, Policy] | None] = []
        self._conversation, self._now = Conversation(), 0

    def apply(self, logged: Logged, conversations: dict[bytes, Conversation]) -> None:
        event, self._now = logged.event, logged.at
        conversation = conversations.get(event.thread)
        if conversation and logged.is_covered_by(conversation.applied):
            return
        if not conversation or _is_forgotten(conversation, logged.at):
            conversation = conversations[event.thread] = Conversation()
        # A later version must compare as greater, even if a new leader's clock is behind.
        conversation.applied = max(logged.at, conversation.applied[0]), logged.offset
        self._conversation = conversation
        if isinstance(event, Said):
            self._hear(event)
        elif isinstance(event, Finished):
            self._deliver(event)
        elif isinstance(event, Shown):
            conversation.note_shown(event.request_id, event.at)
        elif isinstance(event, Erase):
            self._erase(event)
        heard_until = min(event.at, logged.at) if isinstance(event, Due) else 0
        while move := conversation.next_move(logged.at, heard_until):
            ended = conversation.take_early_end() if conversation.early else None
            for heard in move.earlier if isinstance(move, Begin) else ():
                self._make(Merge(heard, move.message.id))
            if ended:
                self._deliver(*ended)
            else:
                self._make(move)

    def send_on(self) -> Run:
        self.run.forward("embed", self.run.carry(self._credits, self._onward))
        return self.run

    def _hear(self, said: Said) -> None:
        message, conversation = said.message, self._conversation
        self._credits.append(said.credit)
        self._onward.append(None)
        if self._runner.shared.erasures.covers_message(message):
            self._answer_erased(message)
            return
        # After a ticket, a producer that keeps the history tells of an agent only in there.
        is_an_agents = message.from_agent or (
            conversation.has_ticket and _ends_with_a_new_agents_turn(message, conversation)
        )
        heard = conversation.hear(message, self._now)
        # The hold is taken at once, so that it also stops a turn that is in flight.
        if is_an_agents and not conversation.is_repeat(heard):
            self.run.hold(message)

    def _erase(self, event: Erase) -> None:
        """The erasure is applied here too, since the log may be ahead of the topic of erasures."""
        erasures, conversation = self._runner.shared.erasures, self._conversation
        erasures.apply({event.customer: event.at, event.thread: event.at})
        whose = event.tenant, event.customer, event.at
        for message in conversation.erase(*whose, event.origins, erasures):
            self._answer_erased(message)

    def _answer_erased(self, message: Message) -> None:
        if policy := self._runner.catalogue.get(message.tenant):
            done = Answered(records.ERASED, UNROUTED)
            reply = self.run.record(Job(message, UNROUTED, (), []), policy, done)
            self.run.reply(reply, message.return_address, message.origin)

    def _deliver(self, finished: Finished, at: int | None = None) -> None:
        if self._runner.shared.erasures.covers_turn(finished):
            finished = records.erased(finished)
        if finished.offer:
            finished = self._disambiguate_confirmation(finished, finished.offer)
        if not (reply := self._conversation.finish(finished, at or self._now)):
            return
        if finished.offer or reply.confirm:
            began = self._runner.clock()
            ack = self._runner.sink.reply(reply, finished.address, finished.origin)
            self.run.spawn(self._log_showing(finished, ack, began), name=reply.id)
        else:
            self.run.reply(reply, finished.address, finished.origin)
        # The notice of a hold that another worker took may come after the next turn has begun.
        if reply.cause == "sensitive" and reply.conversation_id:
            until = self._now / 1000 + self._runner.limits.hold_seconds
            self._runner.shared.learn(Hold(reply.tenant, reply.conversation_id, until))

    def _disambiguate_confirmation(self, finished: Finished, offer: Offer) -> Finished:
        """Make the text differ from each earlier confirmation whose yes must not answer this one:
        one of the same writes that was confirmed, or that had another context."""
        policy = self._runner.catalogue.get(finished.reply.tenant)
        if not policy or offer.may_have_run:
            return finished
        text, count = offer.text, self._conversation.count_earlier_consents(offer)
        if count > offer.earlier_consent_count:
            text = f"{phrase(policy, 'confirmed_before', offer.language)} (#{count + 1})\n{text}"
        if self._conversation.was_shown_with_other_context(offer):
            context_tag = f" ({offer.context_digest.hex()})"
            text = text.removesuffix(context_tag) + context_tag
        reply = structs.replace(finished.reply, text=finished.reply.text.replace(offer.text, text))
        offer = structs.replace(offer, text=text, earlier_consent_count=count)
        return structs.replace(finished, reply=reply, offer=offer)

    async def _log_showing(self, finished: Finished, ack: Ack, began: float) -> None:
        """An offer can wait long in the log for an owner. A yes from that time was sent blind."""
        await acknowledged(ack)
        at = max(began, self._runner.clock() - ACKNOWLEDGEMENT_SECONDS)
        self.run.tell(Shown(finished.thread, finished.reply.id, int(at * 1000)))

    def _make(self, move: Move) -> None:
        message = move.message
        job, policy = Job(message, UNROUTED, (), []), self._runner.catalogue.get(message.tenant)
        if isinstance(move, DiscardRetry):
            if not move.is_covered:
                self.run.refuse(_reject_retry(message, self._runner.requests_topic))
        elif not policy:
            self._turn_away(move)
        elif isinstance(move, Begin):
            self._begin(move, policy)
        elif isinstance(move, Repeat):
            self._repeat(job, policy, move.sent)
        elif isinstance(move, Merge):
            done = Answered(_NOTHING, Route("faq"), ("merged",))
            reply = structs.replace(self.run.record(job, policy, done), merged_into=move.into)
            origin = message.origin
            self._conversation.note_sent(Sent(move.heard.mark, origin, reply))
            self.run.reply(reply, message.return_address, origin)
        elif isinstance(move, RunWrites):
            assert message.consent
            route = Route("small", message.consent.intent)
            self.run.forward("dispatch", [(Job(message, route, ("consent",), []), policy)])
        elif isinstance(move, ResendConfirmation):
            answer = Answer(text=move.text, source="faq", offer=move.offer)
            self.run.answer(
                job, policy, Answered(answer, Route("faq", move.offer.intent), ("offer",))
            )
        elif isinstance(move, DropWrites):
            answer = Answer(text=phrase(policy, "dropped", message.language), source="faq")
            self.run.answer(job, policy, Answered(answer, Route("faq"), ("dropped",)))
        else:
            answer = Answer(text="", source="human", cause="agent")
            reply = self.run.record(job, policy, Answered(answer, Route("human"), ("agent",)))
            reply = structs.replace(reply, agent_text=message.text or None, closed=message.closes)
            self._deliver(records.finished(message, reply, None, sets_topic=False))

    def _turn_away(self, move: Move) -> None:
        """For a tenant that was taken out of the settings while its messages were on their way."""
        if isinstance(move, Merge | Repeat):
            self.run.refuse(records.tenant_gone(move.message, self._runner.requests_topic))
        else:
            self.run.turn_away(move.message)

    def _begin(self, move: Begin, policy: Policy) -> None:
        message = move.message
        job: Job | None = None
        try:
            job = Job(_whole(move, policy), UNROUTED, (), [])
        except Exception as error:
            bare = Job(message, UNROUTED, (), [])
            self.run.answer(bare, policy, after_a_bug(error, bare, policy))
        if job := job and self.run.decide(self._steps, job, policy):
            self._credits.append([])
            self._onward.append((job, policy))

    def _repeat(self, job: Job, policy: Policy, sent: Sent) -> None:
        message = job.message
        origin = message.origin
        reply = sent.reply
        # A request that was published twice counts twice. One that was delivered twice does not.
        if origin != sent.origin:
            answer = Answer(text="", source="exact_cache")
            route = Route(reply.tier or "faq", reply.intent) if reply else Route("faq")
            empty = self.run.record(job, policy, Answered(answer, route, ("repeat",)))
            reply = reply or empty
        if reply:
            self.run.reply(reply, message.return_address, origin)


def _whole(move: Begin, policy: Policy) -> Message:
    """The message with those that are answered with it, and with what is remembered."""
    message = move.message
    if move.earlier:
        message = merged([*(heard.message for heard in move.earlier), message], policy)
    if move.memory:
        message = structs.replace(in_conversation(message, move.memory, policy), topic=move.topic)
    return message if move.notes == NO_NOTES else structs.replace(message, notes=move.notes)


def _reject_retry(message: Message, requests_topic: str) -> Rejection:
    """There is no error reply: readers keep the first reply for an id, and the answer is due."""
    detail = "the request is still in progress, and its conversation's queue is full of its retries"
    return structs.replace(
        records.tenant_gone(message, requests_topic),
        cause="too_many_retries",
        detail=detail,
        return_address=None,
    )


def _ends_with_a_new_agents_turn(message: Message, conversation: Conversation) -> bool:
    if not message.history or (last := message.history[-1]).role != "agent":
        return False
    ours = (each.reply.agent_text or each.reply.text for each in conversation.sent if each.reply)
    return last.text.strip() not in map(str.strip, ours)


def _is_forgotten(conversation: Conversation, now: int) -> bool:
    is_owed_a_reply = conversation.waiting or conversation.yes
    return now - conversation.applied[0] > FORGOTTEN_AFTER and not is_owed_a_reply
