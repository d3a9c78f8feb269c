"""A customer's message as the steps see it, where it is routed, and the answer that it gets."""

from msgspec import Struct

from tiergate.core.arrivals import ReturnAddress
from tiergate.core.digest import digest
from tiergate.core.events import Arguments, Reason, Source, Tier, Turn, Write
from tiergate.core.passage import Passage

# From this confidence of the classifier's, a lone clause or a short message is believed.
CERTAIN = 0.9


class Offer(Struct, frozen=True, kw_only=True, gc=False):
    """Writes that a model has asked for, and that wait for the customer's yes."""

    writes: list[Write]
    # The request that led to them. It is in their idempotency keys, however often they are offered.
    request_id: str
    customer_id: str | None
    intent: str | None
    language: str
    shown_at: int = 0
    # True if it is made again after a yes went stale. A worker that died may have run it by then.
    may_have_run: bool = False
    # The words in which it is put to the customer.
    text: str = ""
    # The `context` of the request that led to the writes. None if release 0.4.0 stored the offer.
    context: dict[str, str] | None = None
    # The `hash_turn_text` of the whole reply that stated it.
    reply_digest: bytes = b""
    # False once the conversation has sent another reply, as to a second tab.
    is_latest_reply: bool = True
    # The normalised yes that led to the writes, if a retry of it would look like a yes to them.
    excluded_answer: str | None = None
    # How often `text` says that the same writes were confirmed before.
    earlier_consent_count: int = 0

    @property
    def id(self) -> str:
        """The `confirmation_id` of replies and requests."""
        return digest(self.request_id, self.writes).hex()

    @property
    def context_digest(self) -> bytes:
        return digest(self.context or {})[:4]

    @property
    def tool_names(self) -> list[str]:
        return [write.tool for write in self.writes]


class Result(Struct, array_like=True, frozen=True, gc=False):
    """What one call of a tool returned."""

    tool: str
    arguments: Arguments
    body: str
    # Its key in the cache of results, which covers the customer and the last invalidation.
    key: bytes = b""
    expires_at: float = 0
    # True if it was read before any model was asked.
    ahead: bool = False


class Notes(Struct, array_like=True, frozen=True, gc=False):
    """What a conversation knows from its tools. It is stored: add fields only at the end."""

    results: list[Result] = []
    # The latest writes that went through.
    written: list[Write] = []
    # Whom a tool has found this guest to be.
    signed_in: str | None = None
    failed_sign_ins: int = 0
    # The offer that the message in hand has dropped, and whether it began "yes, and also…".
    dropped: Offer | None = None
    was_agreed: bool = False


NO_NOTES = Notes()


class Message(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """A valid request, with card and id numbers masked.

    It is stored in the turns and conversations topics: add fields only with defaults.
    """

    tenant: str
    id: str
    text: str
    # The customer's own words, normalised, which rules, caches and the classifier read.
    question: str
    language: str
    # Where the request stands in the requests topic, and when the broker took it.
    partition: int = 0
    offset: int = 0
    received_at: int = 0
    return_address: ReturnAddress = ReturnAddress()
    customer_id: str | None = None
    conversation_id: str | None = None
    history: list[Turn] = []
    context: dict[str, str] = {}
    # True if the text means nothing without the turn before it, like "ok" or a bare number.
    fragment: bool = False
    # The intent that the conversation was last about, where Tiergate remembers it.
    topic: str | None = None
    from_agent: bool = False
    # The offer that this message has said yes to.
    consent: Offer | None = None
    # True if the text holds a quote, link, card or attachment that `question` leaves out.
    has_context: bool = False
    # The languages that the words would also fit, where they are too few to tell; "*" is any.
    possible_languages: tuple[str, ...] = ()
    notes: Notes = NO_NOTES
    # True for an agent's message that hands the conversation back to the bot.
    closes: bool = False
    # The three fields of `Request` with the same names.
    confirmation_id: str | None = None
    history_is_complete: bool = False
    may_be_retry: bool = False

    @property
    def customer(self) -> str | None:
        """Whom tools act for: the producer's customer, or else the guest that a tool signed in."""
        return self.notes.signed_in if self.customer_id is None else self.customer_id

    @property
    def has_own_history(self) -> bool:
        """Whether the request's history replaces the conversation's memory. Valid only before the
        remembered turns are attached as `history`."""
        return self.history_is_complete or bool(self.history)

    @property
    def origin(self) -> tuple[int, int]:
        return self.partition, self.offset

    @property
    def sender(self) -> tuple[str, str]:
        """Who wrote the message, as nearly as the request tells."""
        return self.tenant, self.customer_id or self.conversation_id or self.id

    @property
    def is_known(self) -> bool:
        """Whether a later message could be told to be from the same person."""
        return self.conversation_id is not None or self.customer_id is not None

    @property
    def thread(self) -> bytes:
        """Names what is kept in order: the conversation, else the customer, else this request."""
        if self.conversation_id is not None:
            return digest(self.tenant, "conversation", self.conversation_id)
        return digest(self.tenant, self.customer_id, self.id if self.customer_id is None else None)

    @property
    def size(self) -> int:
        """About how many characters it holds."""
        texts = [self.text, *self.context.values(), *(turn.text for turn in self.history)]
        return sum(map(len, texts))


class Route(Struct, array_like=True, frozen=True, gc=False):
    """Where a message goes. `intent` is None when it fits none; `guess` is then the nearest."""

    tier: Tier
    intent: str | None = None
    guess: str | None = None
    confidence: float | None = None
    runner_up: str | None = None
    runner_up_confidence: float | None = None
    # Other intents that the message may be about. The model gets their facts and read tools too.
    also: tuple[str, ...] = ()
    # The wording under which the answer is shared, where that is not the customer's own.
    wording: str | None = None
    # What the model is given of the help pages.
    passages: tuple[Passage, ...] = ()

    @property
    def is_only_about_its_intent(self) -> bool:
        """False for a message that has its intent from the conversation, or has others too."""
        return self.guess in (None, self.intent) and not self.also

    @property
    def is_certain(self) -> bool:
        is_confident = self.confidence is None or self.confidence >= CERTAIN
        return is_confident and self.is_only_about_its_intent

    @property
    def is_for_the_pages(self) -> bool:
        """Whether a help page clearly answers the message, and no intent has a part in it."""
        return bool(self.passages) and self.tier == "small" and not (self.intent or self.also)


class Answer(Struct, frozen=True, kw_only=True, gc=False):
    text: str
    source: Source
    degraded: bool = False
    reason: Reason | None = None
    cause: str | None = None
    # True if the answer is whole, sure and made without a write, and so may be cached.
    reusable: bool = False
    offer: Offer | None = None
    # Set where they replace the conversation's.
    notes: Notes | None = None
