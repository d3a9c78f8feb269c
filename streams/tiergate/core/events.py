"""The events on Tiergate's public topics: typed views of the Avro schemas in schemas/.

Times are milliseconds since 1970, and money is in millionths of the prices' currency.
"""

from typing import Annotated, Any, Literal

from msgspec import DecodeError, Meta, Struct, json

Tier = Literal["faq", "small", "large", "human"]
Source = Literal["faq", "exact_cache", "semantic_cache", "small", "large", "human", "error"]
Size = Literal["small", "large", "judge"]
Lane = Literal["escalation", "routed", "offline"]
Reason = Literal[
    "low_confidence",
    "verifier_reject",
    "timeout_primary",
    "error_primary",
    "judge",
    "large_intent",
    "unknown_intent",
    "replay",
    "shadow",
    "learn",
]

# What msgspec raises for bytes that are not what they should be.
UNREADABLE = DecodeError, UnicodeDecodeError, RecursionError

DEFAULT_TENANT = "default"
# The provider of a `[models.SIZE]` table that gives no name, and of a record that names none.
FIRST_PROVIDER = "main"
# What brokers and producers allow by default, so that no long history is refused here first.
MAX_REQUEST_BYTES = 1 << 20
MAX_TEXT_CHARACTERS = 8_000
Id = Annotated[str, Meta(max_length=256)]
Words = Annotated[str, Meta(max_length=MAX_TEXT_CHARACTERS)]
Context = Annotated[dict[Id, Annotated[str, Meta(max_length=2_000)]], Meta(max_length=50)]


class Turn(Struct, gc=False):
    role: Literal["user", "customer", "assistant", "agent"]
    text: str

    @property
    def is_customers(self) -> bool:
        return self.role in ("user", "customer")


class Request(Struct, omit_defaults=True, gc=False):
    text: Words
    id: Id | None = None
    tenant: Id | None = None
    customer_id: Id | None = None
    conversation_id: Id | None = None
    history: list[Turn] | None = None
    context: Context | None = None
    reply_to: Id | None = None
    speaker: Literal["customer", "agent"] | None = None
    closes: bool | None = None
    correlation_id: Id | None = None
    handoff_conversation_id: Id | None = None
    confirmation_id: Id | None = None
    history_is_complete: bool | None = None
    may_be_retry: bool | None = None


# A tool's arguments by name. Each is a JSON value, with lists and objects nested as deeply as the
# reply's Avro schema spells out.
Arguments = dict[str, Any]
DEEPEST_ARGUMENT = 3


class Write(Struct, frozen=True, gc=False):
    tool: str
    arguments: Arguments


def spelt_out(argument: object) -> str:
    """An argument as the customer is shown it: text as it is, and all else as JSON."""
    if argument and isinstance(argument, str):
        return argument
    return json.format(json.encode(argument), indent=0).decode()


class Reply(Struct, kw_only=True, gc=False):
    id: str
    attempt: str
    tenant: str
    conversation_id: str | None
    text: str
    intent: str | None = None
    tier: Tier | None = None
    source: Source
    degraded: bool = False
    reason: Reason | None = None
    cause: str | None = None
    merged_into: str | None = None
    confirm: list[Write] = []
    sources: list[str] = []
    agent_text: str | None = None
    closed: bool = False
    correlation_id: str | None = None
    confirmation_id: str | None = None
    participant: str | None = None


class Ticket(Struct, kw_only=True):
    id: str
    attempt: str
    tenant: str
    customer_id: str | None
    conversation_id: str | None
    text: str
    history: list[Turn]
    context: dict[str, str]
    language: str
    intent: str | None
    cause: str
    held: bool
    writes: list[str]
    received_at: int
    written: list[Write] = []


class Feedback(Struct, omit_defaults=True, gc=False):
    id: Id
    tenant: Id | None = None
    helpful: bool | None = None
    intent: Id | None = None


# The cause of a dead letter that holds a ticket which no helpdesk took.
UNDELIVERED = "undelivered_ticket"


class DeadLetter(Struct, kw_only=True):
    cause: str
    detail: str
    topic: str
    partition: int
    offset: int
    id: str | None
    tenant: str | None
    size: int
    payload: bytes


class ReplaySample(Struct, kw_only=True):
    id: str
    attempt: str
    tenant: str
    intent: str | None
    reason: Reason | None
    cause: str | None
    prompt: str
    history: list[Turn]
    text: str
    answer: str
    received_at: int


class ModelUse(Struct, kw_only=True, gc=False):
    size: Size
    model: str
    status: str
    input_tokens: int
    output_tokens: int
    cost: int
    milliseconds: int
    probability: float | None = None
    grant: int | None = None
    provider: str = FIRST_PROVIDER


class ToolUse(Struct, kw_only=True, gc=False):
    tool: str
    status: str
    cached: bool
    milliseconds: int
    after_calls: int = 0


class ClaimMade(Struct, kw_only=True, gc=False):
    lane: Lane
    reason: Reason
    verdict: str


class Audited(Struct, kw_only=True, tag_field="kind", gc=False):
    tenant: str
    id: str
    attempt: str
    received_at: int
    at: int
    intent: str | None
    policy: str


class PremiumCall(Audited, kw_only=True, tag="call"):
    """Acknowledged by the broker before the call is sent."""

    lane: Lane
    reason: Reason
    round: int
    grant: int
    model: str
    reserved: int
    provider: str = FIRST_PROVIDER


class Outcome(Audited, kw_only=True, tag="outcome"):
    partition: int
    offset: int
    customer: str | None
    conversation: str | None
    language: str
    path: list[str]
    confidence: float | None
    runner_up: str | None
    runner_up_confidence: float | None
    similarity: float | None
    refused_by: str | None
    tier: Tier
    source: Source
    degraded: bool
    reason: Reason | None
    cause: str | None
    tools: list[ToolUse]
    calls: list[ModelUse]
    claims: list[ClaimMade]
    cost: int
    queued_milliseconds: int
    guess: str | None = None
    neighbour: str | None = None
    sources: list[str] = []


AuditRecord = PremiumCall | Outcome
