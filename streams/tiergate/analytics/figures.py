"""What a report holds. `report --json` prints this. Money is in the prices' own currency."""

from datetime import datetime
from typing import Literal

from msgspec import Struct


class Totals(Struct, kw_only=True):
    """The figures of one group of requests, or of all. A share of no requests is None."""

    name: str | None
    requests: int
    # The requests, counted by what answered them.
    faq: int
    exact_cache: int
    semantic_cache: int
    small: int
    large: int
    human: int
    degraded: int
    denied: int
    escalation_calls: int
    routed_calls: int
    offline_calls: int
    input_tokens: int
    output_tokens: int
    cost: float
    escalation_rate: float | None
    routed_rate: float | None
    degraded_share: float | None

    @property
    def premium_calls(self) -> int:
        return self.escalation_calls + self.routed_calls + self.offline_calls


class WindowTotals(Totals, kw_only=True):
    """The totals of one window, whose name is the time at which it starts."""

    reasons: dict[str, int]


class LaneUse(Struct, kw_only=True):
    lane: str
    calls: int
    rate: float | None
    budget_rate: float
    # The most calls that today's limits allow these requests. None for one tenant's report,
    # since tenants share the lanes.
    bound: int | None
    denied: dict[str, int]


class ModelBill(Struct, kw_only=True):
    size: str
    provider: str
    model: str
    calls: int
    failed: int
    # Calls that were announced and have no outcome. They cost `reserved` at most.
    no_outcome: int
    reserved: float
    input_tokens: int
    output_tokens: int
    cost: float


class CacheUse(Struct, kw_only=True):
    level: str
    lookups: int
    hits: int


class Times(Struct, kw_only=True):
    """Percentiles of latency in milliseconds, to three significant figures."""

    p50: int
    p95: int
    p99: int
    within_target: float | None


class Latency(Struct, kw_only=True):
    tier: str
    requests: int
    target: int | None
    # `working` starts when the answering stage took a request up, `end_to_end` when the broker did.
    working: Times
    end_to_end: Times


class Savings(Struct, kw_only=True):
    """Estimated savings. A path that a request did not take is priced at that path's mean cost."""

    cost_if_all_large: float
    by_caching: float
    by_routing: float


class Opinions(Struct, kw_only=True):
    """The requests of one group that have feedback. An `intent` that was given either confirms the
    request's own, or corrects it."""

    name: str | None
    helpful: int
    unhelpful: int
    confirmed: int
    corrected: int


class Correction(Struct, kw_only=True):
    intent: str | None
    right_intent: str
    requests: int


class BadRecords(Struct, kw_only=True):
    cause: str
    count: int
    # The place of the first such record, and what is wrong with it.
    first: str


class FeedbackFigures(Struct, kw_only=True):
    total: Opinions
    by_source: list[Opinions]
    by_intent: list[Opinions]
    corrections: list[Correction]
    # Feedback that was given in the period, and names none of its requests.
    unmatched: int
    bad_records: list[BadRecords]


class Conversations(Struct, kw_only=True):
    count: int
    without_a_person: int
    share_without_a_person: float | None
    # The audit log names conversations only when it has a hash key. The replies expire.
    read_from: Literal["audit", "replies"]


class Report(Struct, kw_only=True):
    first_request: datetime | None
    last_request: datetime | None
    tenant: str | None
    # The settings say `sandbox`, so models and prices may be simulated.
    sandbox: bool
    window_seconds: int
    unreadable_records: int
    total: Totals
    lanes: list[LaneUse]
    degraded_by_cause: dict[str, int]
    models: list[ModelBill]
    caches: list[CacheUse]
    latency: list[Latency]
    # None when no request reached the large model, which leaves nothing to price it by.
    savings: Savings | None
    by_window: list[WindowTotals]
    by_tenant: list[Totals]
    by_intent: list[Totals]
    by_reason: list[Totals]
    feedback: FeedbackFigures
    conversations: Conversations
