"""One conversation, as a state machine with no I/O. Its owner feeds it a log, and makes its moves.

1. One turn is in flight at a time. Messages that come meanwhile wait, and are answered together.
2. A request that comes again gets the reply that it had, and moves nothing.
3. Writes that a model asks for are an offer. They run only if the message that answers it is a
   clear yes (confirmations.py), and no further message follows that within the grace.
   After "yes, and also…" nothing runs, and the reply makes the offer again.
4. Memory belongs to one customer. A guest may sign in; anyone else starts afresh.
5. Whenever no move is left, the encoded conversation fits in one Kafka record.

Every time here comes from the log, in milliseconds, so a new owner that replays the log makes the
same moves. The exception is a turn that one owner answers from its cache while the other sends it
on. The slower one then hears of the end of turns that it has not begun, and keeps those for later.
"""

from bisect import insort
from operator import attrgetter

from msgspec import Struct, msgpack, structs

from tiergate.core.arrivals import SHOWN, recent_turns
from tiergate.core.digest import digest
from tiergate.core.events import Reply, Turn
from tiergate.core.message import NO_NOTES, Message, Notes, Offer
from tiergate.core.participants import build_participant
from tiergate.state.confirmations import (
    hash_turn_text,
    is_ambiguous_retry,
    is_consent,
    is_consent_with_addition,
    is_from_other_chat,
    is_refusal,
    was_sent_after_confirmation,
)
from tiergate.state.erasures import Erasures, customer_name
from tiergate.state.moves import (
    Begin,
    DiscardRetry,
    DropWrites,
    Finished,
    Heard,
    InFlight,
    Merge,
    Move,
    NoteAgent,
    Origin,
    Repeat,
    ResendConfirmation,
    RunWrites,
    Sent,
)
from tiergate.text.structured_masking import mask_card_details

GRACE = 2_000
FORGOTTEN_AFTER = 86_400_000
# A turn whose end is not heard of for this long was lost, as to a dead letter, and is given up.
LOST_AFTER = 900_000
# Past either limit, waiting messages go ahead without the turn in flight.
MOST_WAITING = 64
MAX_WAITING_BYTES = 100_000
# Below the broker's default limit of 1,000,000. The largest valid message takes about 620,000.
MAX_STORED_BYTES = 900_000
MAX_OFFER_DIGESTS = 64
MOST_REPLIES = 16
MOST_REPLY_CHARACTERS = 16_000
# So many requests are recognised if they come again, though the older ones' replies are not kept.
MOST_RECOGNISED = 256

_received_at = attrgetter("message.received_at")
_encode = msgpack.Encoder().encode


class Conversation(Struct, array_like=True, gc=False):
    """Stored in the conversations topic: add fields only at the end, with defaults."""

    # The time and offset of the last record of the log that was applied.
    applied: tuple[int, int] = (0, -1)
    # When the owner must look again, though nothing more has come.
    wake_at: int | None = None
    customer_id: str | None = None
    turns: list[Turn] = []
    topic: str | None = None
    in_flight: InFlight | None = None
    waiting: list[Heard] = []
    sent: list[Sent] = []
    offer: Offer | None = None
    # The yes to that offer, during the grace.
    yes: Heard | None = None
    # True once a held conversation has been acknowledged, or an agent has spoken.
    is_quiet: bool = False
    has_ticket: bool = False
    # The id of the reply that states the offer, until the broker is known to have that reply.
    unshown_reply: str | None = None
    # The ends of turns that another owner began and that still wait here, each with its time.
    early: list[tuple[Finished, int]] = []
    notes: Notes = NO_NOTES
    # The offer that the turn in flight agreed to while it asked for more.
    offer_again: Offer | None = None
    # When it last dropped an erased customer's words.
    erased_at: int = 0
    # A digest of the writes of each of the latest offers that had their yes.
    consent_digests: list[bytes] = []
    # For the latest offers that were shown, the digests of the writes and of the context.
    shown_digests: list[tuple[bytes, bytes]] = []

    @property
    def customer(self) -> str | None:
        return self.notes.signed_in if self.customer_id is None else self.customer_id

    def erase(
        self, tenant: str, name: bytes, at: int, origins: list[Origin], erasures: Erasures
    ) -> list[Message]:
        """Returns the waiting messages that are erased. A turn in flight still ends as usual."""
        unanswered = [each for each in (self.yes, *self.waiting) if each]
        erased = [each for each in unanswered if erasures.covers_message(each.message)]
        self.waiting = [each for each in self.waiting if each not in erased]
        self.yes, self.erased_at = None if self.yes in erased else self.yes, at
        self.early = [each for each in self.early if not erasures.covers_turn(each[0])]
        is_anothers = self.customer is not None and customer_name(tenant, self.customer) != name
        self.sent = [
            each if is_anothers and each.origin not in origins else Sent(b"", each.origin, None)
            for each in self.sent
        ]
        if not is_anothers:
            self.waiting += [self.yes] if self.yes else []
            self.customer_id, self.turns, self.topic, self.notes = None, [], None, NO_NOTES
            self.offer = self.offer_again = self.yes = self.unshown_reply = None
            self.consent_digests, self.shown_digests = [], []
        return [each.message for each in erased]

    def hear(self, message: Message, at: int) -> Heard:
        # A retry of a message that names the turn it answers cannot answer a later turn.
        if message.may_be_retry and (message.has_own_history or message.confirmation_id):
            message = structs.replace(message, may_be_retry=False)
        heard = Heard(digest(message.id, message.customer_id, message.text)[:8], message, at)
        insort(self.waiting, heard, key=_received_at)
        return heard

    def is_repeat(self, heard: Heard) -> bool:
        waits = any(each.mark == heard.mark for each in self.waiting if each is not heard)
        return waits or any(each.mark == heard.mark for each in self.sent)

    def note_shown(self, request_id: str, at: int) -> None:
        if self.offer and self.unshown_reply == request_id:
            self.offer = structs.replace(self.offer, shown_at=max(at, self.offer.shown_at))
            self.unshown_reply = None

    def count_earlier_consents(self, offer: Offer) -> int:
        return self.consent_digests.count(_hash_writes(offer))

    def was_shown_with_other_context(self, offer: Offer) -> bool:
        writes, context = _hash_writes(offer), offer.context_digest
        return any(shown[0] == writes and shown[1] != context for shown in self.shown_digests)

    def next_move(self, now: int, heard_until: int = 0) -> Move | None:
        """Call it until it returns None. The conversation takes each move as made.

        Time alone ends no wait, since after an outage the next message may still be on its way.
        A wait ends when every request from before its end is in the log, as `heard_until` says.
        """
        while not (move := self._select_move(now, heard_until) or self._discard_retry()):
            if len(_encode(self)) <= MAX_STORED_BYTES or not self._release_memory():
                break
        return move

    def _select_move(self, now: int, heard_until: int) -> Move | None:
        self.wake_at = None
        if not (self.waiting or self.yes):
            return None
        fresh = []
        busy = {each.mark for each in (self.in_flight, self.yes) if each}
        for heard in self.waiting:
            for sent in self.sent:
                if sent.mark == heard.mark:
                    self.waiting.remove(heard)
                    self._note_resent_reply(heard, sent)
                    return Repeat(heard.message, sent)
            if heard.mark not in busy:
                busy.add(heard.mark)
                fresh.append(heard)
        if self.yes and self.offer:
            if not fresh and heard_until < self.yes.at + GRACE and not self._has_ended(self.yes):
                self.wake_at = self.yes.at + GRACE
                return None
            return self._after_grace(self.yes, self.offer, fresh, now)
        if self.in_flight and self.waiting and heard_until >= self.in_flight.since + LOST_AFTER:
            self.in_flight = None
            return self.next_move(now)
        if self.in_flight and not (fresh and self._is_flooded()):
            self.wake_at = self.in_flight.since + LOST_AFTER if self.waiting else None
            return None
        return self._begin(fresh, now) if fresh else None

    def finish(self, finished: Finished, at: int) -> Reply | None:
        """The reply to publish, or None if this request has had one from another attempt."""
        reply, origin, flight = finished.reply, finished.origin, self.in_flight
        mark = flight.mark if flight and flight.origin == origin else None
        if mark:
            self.in_flight = None
        for sent in self.sent:
            # A requests topic that is made anew repeats origins, so a known id must agree too.
            if sent.origin == origin and (not sent.reply or sent.reply.id == reply.id):
                return None
        if not mark and any(each and each.origin == origin for each in (*self.waiting, self.yes)):
            self.early += [] if self._early_end(origin) else [(finished, at)]
            return None
        offer = finished.offer if mark else None
        if mark and self.offer_again and not offer and reply.source not in ("human", "error"):
            offer = self.offer_again
            reply = structs.replace(reply, text=f"{reply.text}\n{offer.text}", confirm=offer.writes)
        if finished.notes and finished.customer_id == self.customer_id:
            # A turn that was not awaited may be of an earlier guest, so only its failures count.
            failures = max(finished.notes.failed_sign_ins, self.notes.failed_sign_ins)
            notes = finished.notes if mark else self.notes
            self.notes = structs.replace(notes, failed_sign_ins=failures)
        if reply.cause == "held":
            reply = structs.replace(reply, text="") if self.is_quiet else reply
        self.is_quiet = reply.cause in ("held", "agent") and not reply.closed
        self.has_ticket = reply.source == "human" and not reply.closed
        shown = offer and (_hash_writes(offer), offer.context_digest)
        if shown and shown not in self.shown_digests:
            self.shown_digests = [*self.shown_digests, shown][-MAX_OFFER_DIGESTS:]
        confirmation_id = offer.id if offer else None
        signed_in = self.notes.signed_in if finished.customer_id == self.customer_id else None
        participant = build_participant(reply.conversation_id, finished.customer_id, signed_in)
        if confirmation_id or (participant and reply.cause != "agent"):
            reply = structs.replace(reply, confirmation_id=confirmation_id, participant=participant)
        self.note_sent(Sent(mark or b"", origin, reply))
        # A yes answers what was shown last. A turn that was not awaited may be a second attempt,
        # whose reply the customer never sees, so its offer is not kept.
        # An offer that is still pending here is another tab's. A new one or a handoff ends it.
        keeps_offer = self.offer and mark and not offer and reply.source != "human"
        if not (self.yes or keeps_offer):
            self.offer = offer and structs.replace(
                offer, shown_at=at, reply_digest=hash_turn_text(reply.text), is_latest_reply=True
            )
            self.unshown_reply = reply.id if offer else None
        if reply.conversation_id and finished.customer_id == self.customer_id and reply.text:
            self._remember(Turn("assistant", reply.text))
            self.topic = reply.intent if finished.sets_topic else self.topic
        return reply

    def note_sent(self, sent: Sent) -> None:
        self.sent, room = self.sent[1 - MOST_RECOGNISED :], MOST_REPLY_CHARACTERS
        for age, each in enumerate(self.sent[: -MOST_REPLIES - 1 : -1], 1):
            room -= len(each.reply.agent_text or each.reply.text) if each.reply else 0
            if room < 0 or age == MOST_REPLIES:
                self.sent[-age] = Sent(each.mark, each.origin, None)
        self.sent.append(sent)

    def take_early_end(self) -> tuple[Finished, int] | None:
        """The end of the turn in flight, if that came before the turn began here."""
        ended = self._early_end(self.in_flight.origin) if self.in_flight else None
        awaited = {each.origin for each in (*self.waiting, self.yes) if each}
        self.early = [each for each in self.early if each[0].origin in awaited and each != ended]
        return ended

    def _early_end(self, origin: Origin) -> tuple[Finished, int] | None:
        return next((each for each in self.early if each[0].origin == origin), None)

    def _has_ended(self, heard: Heard) -> bool:
        return self._early_end(heard.origin) is not None

    def _is_flooded(self) -> bool:
        return len(self.waiting) > MOST_WAITING or len(_encode(self.waiting)) > MAX_WAITING_BYTES

    def _discard_retry(self) -> DiscardRetry | None:
        """If the queue is still full when no move is left, it holds only copies of the request in
        progress. The first copy stays, since it is what runs if the turn in flight is lost."""
        if len(self.waiting) < 2 or not self._is_flooded():
            return None
        retry = self.waiting.pop()
        copies = [
            heard for heard in (self.yes, *self.waiting) if heard and heard.mark == retry.mark
        ]
        addresses = [heard.message.return_address for heard in copies]
        return DiscardRetry(retry.message, retry.message.return_address in addresses)

    def _release_memory(self) -> bool:
        """Drop the least important large state. Return False if there is none left.

        Nothing that is dropped loses a request: a tool is read again, a retry gets an empty reply,
        a turn is answered again, or a yes gets its confirmation again.
        """
        if self.notes.results:
            self.notes = structs.replace(self.notes, results=[])
        elif any(sent.reply for sent in self.sent) or self.notes.written:
            self.sent = [Sent(sent.mark, sent.origin, None) for sent in self.sent]
            self.notes = structs.replace(self.notes, written=[])
        elif self.early:
            self.early = []
        elif self.offer or self.offer_again:
            self.waiting = [self.yes, *self.waiting] if self.yes else self.waiting
            self.offer = self.offer_again = self.yes = self.unshown_reply = None
        else:
            return False
        return True

    def _note_resent_reply(self, retry: Heard, sent: Sent) -> None:
        """A client that retries an earlier request may display that reply after the offer."""
        if self.offer and sent.reply and sent.reply.text and retry.origin != sent.origin:
            is_latest = self.offer.is_latest_reply and sent.reply.confirmation_id == self.offer.id
            self.offer = structs.replace(self.offer, is_latest_reply=is_latest)

    def _after_grace(self, yes: Heard, offer: Offer, fresh: list[Heard], now: int) -> Move | None:
        self.yes = None
        was_seen = not self.unshown_reply and was_sent_after_confirmation(yes.message, offer)
        if self._has_ended(yes) or not (fresh or was_seen):
            self.offer = None
            self.waiting.insert(0, yes)
            return self.next_move(now)
        later = fresh[0].message if fresh else None
        if later and (offer.may_have_run or is_consent(later, offer) or is_refusal(later, offer)):
            return Merge(yes, later.id)
        message = structs.replace(self._take_up(yes, now), language=offer.language)
        if fresh:
            return DropWrites(message)
        history = message.history or self.turns[:-1]
        message = structs.replace(message, history=history, notes=self.notes, fragment=False)
        if not offer.may_have_run:
            digests = [*self.consent_digests, _hash_writes(offer)]
            self.consent_digests = digests[-MAX_OFFER_DIGESTS:]
        # The job carries the confirmed context once, as the message's own.
        context = message.context if offer.context is None else offer.context
        consent = structs.replace(offer, context=None)
        return RunWrites(structs.replace(message, consent=consent, context=context))

    def _begin(self, fresh: list[Heard], now: int) -> Move | None:
        first = fresh[0]
        self.waiting.remove(first)
        # A front end may begin to name a guest as soon as a tool has signed them in.
        if self.offer and self.notes.signed_in and first.message.customer_id == self.customer:
            self.customer_id = self.customer
            self.offer = structs.replace(self.offer, customer_id=self.customer)
        offer = self.offer
        if first.message.from_agent:
            self._fly(first, now)
            if first.message.text:
                self._remember(Turn("agent", first.message.text))
            return NoteAgent(first.message)
        if offer and len(fresh) == 1 and is_consent(first.message, offer):
            self.yes = first
            return self.next_move(now)
        if offer and is_ambiguous_retry(first.message, offer):
            return ResendConfirmation(self._take_up(first, now), offer, self._get_reply_text(offer))
        if offer and is_refusal(first.message, offer):
            return DropWrites(structs.replace(self._take_up(first, now), language=offer.language))
        group = [first]
        for heard in fresh[1:]:
            if self._has_ended(group[-1]) or not _joins(first.message, heard.message):
                break
            self.waiting.remove(heard)
            group.append(heard)
        *earlier, last = group
        self._recognise(last.message)
        memory = [] if last.message.has_own_history else self.turns
        notes, kept_offer = self.notes, None
        if offer and all(is_from_other_chat(heard.message, offer) for heard in group):
            kept_offer = structs.replace(offer, is_latest_reply=False)
        elif offer and not offer.may_have_run and offer.customer_id == last.message.customer_id:
            agreed = is_consent_with_addition([each.message for each in group], offer)
            dropped = structs.replace(offer, context=None)
            notes = structs.replace(notes, dropped=dropped, was_agreed=agreed)
        begin = Begin(earlier, last.message, memory, self.topic, notes)
        for heard in () if last.message.history else earlier:
            self._remember(Turn("user", heard.message.text))
        self._take_up(last, now)
        self.offer, self.offer_again = kept_offer, offer if notes.was_agreed else None
        return begin

    def _get_reply_text(self, offer: Offer) -> str:
        """Return the whole reply that stated `offer`, which may also report earlier writes."""
        replies = (sent.reply for sent in reversed(self.sent) if sent.reply)
        texts = (reply.text for reply in replies if reply.confirmation_id == offer.id)
        return next(texts, offer.text)

    def _take_up(self, heard: Heard, now: int) -> Message:
        self._fly(heard, now)
        if heard.message.conversation_id:
            self._remember(Turn("user", heard.message.text))
        return heard.message

    def _fly(self, heard: Heard, now: int) -> None:
        self.in_flight, self.offer = InFlight(heard.mark, heard.origin, now), None
        self.offer_again = None

    def _recognise(self, message: Message) -> None:
        """A request that brings its own history is believed, and replaces what is remembered."""
        is_stranger = self.customer_id not in (None, message.customer_id)
        if message.customer_id is not None and self.notes.signed_in:
            is_stranger = message.customer_id != self.notes.signed_in
            self.notes = structs.replace(self.notes, signed_in=None)
        if is_stranger:
            self.notes, self.consent_digests = NO_NOTES, []
        if is_stranger or message.has_own_history:
            kept = message.history if message.conversation_id else []
            self.turns, self.topic = recent_turns(kept, SHOWN), None
        self.customer_id = message.customer_id

    def _remember(self, turn: Turn) -> None:
        turns = [*self.turns, turn]
        if self.turns and turn.is_customers:
            turns = mask_card_details(turns)
        self.turns = recent_turns(turns, SHOWN)


def _joins(first: Message, later: Message) -> bool:
    """Without a conversation id, or with complete histories, a customer's messages may be from
    different chats, and each needs its own reply."""
    same_writer = later.customer_id == first.customer_id and not later.from_agent
    is_one_chat = not (first.history_is_complete or later.history_is_complete)
    return first.conversation_id is not None and same_writer and is_one_chat


def _hash_writes(offer: Offer) -> bytes:
    return digest(offer.writes)[:8]
