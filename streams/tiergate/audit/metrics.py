"""Every metric. No label holds a customer or an intent, and few hold a tenant."""

import collections
import time
from collections.abc import Awaitable, Sequence
from functools import cache
from typing import Any

from prometheus_client import Counter, Gauge, Histogram, disable_created_metrics

from tiergate.audit.labels import TenantLabels, tool_label
from tiergate.budget.entries import MILLION
from tiergate.core.events import UNDELIVERED, Outcome

disable_created_metrics()  # type: ignore[no-untyped-call]
_SECONDS = (0.005, 0.01, 0.05, 0.1, 0.25, 0.5, 0.8, 2, 4, 10, 30, 120)

REPLIES = Counter("tiergate_replies", "Valid requests answered.", ["tier", "source"])
REPLY_SECONDS = Histogram(
    "tiergate_reply_seconds",
    "From the broker taking a request to its reply.",
    ["tier"],
    buckets=_SECONDS,
)
UNKNOWN = Counter("tiergate_unknown_messages", "Messages that fit no intent.")
DEGRADED = Counter("tiergate_degraded_replies", "Replies from a lower step.", ["cause"])
DEAD_LETTERS = Counter("tiergate_dead_letters", "Records that could not be answered.", ["cause"])
CACHE_REFUSALS = Counter("tiergate_cache_refusals", "Neighbours that L2 refused.", ["guard"])
LARGE_WANTED = Counter("tiergate_large_wanted", "Requests that wanted the large model.", ["reason"])
CLAIMS = Counter("tiergate_claims", "Claims on the budget.", ["lane", "reason", "verdict"])
MODEL_CALLS = Counter("tiergate_model_calls", "Calls to models.", ["size", "provider", "status"])
MODEL_SECONDS = Histogram(
    "tiergate_model_call_seconds", "How long a model took.", ["size", "provider"], buckets=_SECONDS
)
MODEL_TOKENS = Counter(
    "tiergate_model_tokens", "Tokens, as reported.", ["size", "provider", "direction"]
)
SPEND = Counter("tiergate_spend", "The price of those tokens.", ["size", "provider"])
TENANT_REPLIES = Counter("tiergate_tenant_replies", "Valid requests answered.", ["tenant"])
TENANT_DEGRADED = Counter("tiergate_tenant_degraded_replies", "From a lower step.", ["tenant"])
TENANT_GRANTS = Counter("tiergate_tenant_grants", "Claims that were granted.", ["tenant"])
TENANT_DENIALS = Counter("tiergate_tenant_denials", "Claims that were not.", ["tenant"])
TENANT_SPEND = Counter("tiergate_tenant_spend", "On all models.", ["tenant"])
_OF_TENANTS = TENANT_REPLIES, TENANT_DEGRADED, TENANT_GRANTS, TENANT_DENIALS, TENANT_SPEND
TOOL_USES = Counter("tiergate_tool_uses", "Uses of tools.", ["tool", "status", "cached"])
TOOL_SECONDS = Histogram(
    "tiergate_tool_call_seconds", "How long a tool took.", ["tool"], buckets=_SECONDS
)
LANE_TOKENS = Gauge("tiergate_lane_tokens", "Grants that a lane can give now.", ["lane"])
LANE_BURST = Gauge("tiergate_lane_burst", "The most that a lane holds.", ["lane"])
LANE_RATE = Gauge("tiergate_lane_rate", "Grants that a lane earns from one request.", ["lane"])
BUDGET_SPENT = Gauge("tiergate_budget_spent", "Spent or reserved, by all workers.", ["period"])
BUDGET_CEILING = Gauge("tiergate_budget_ceiling", "The money ceiling, if one is set.", ["period"])
BILL_SPENT = Gauge("tiergate_bill_spent", "Spent, reserved or leased, on all models.", ["period"])
BILL_CEILING = Gauge("tiergate_bill_ceiling", "The ceiling on that, if one is set.", ["period"])
BREAKER_OPEN = Gauge("tiergate_breaker_open", "1 while an upstream gets no calls.", ["upstream"])
STOPPED_TENANTS = Gauge(
    "tiergate_breaker_stopped_tenants",
    "Tenants that it is open for, while it serves others.",
    ["upstream"],
)
BROKEN_EDITS = Gauge(
    "tiergate_broken_edits", "Edits to a pack or the budget that could not be loaded."
)
TICKETS_DELIVERED = Counter("tiergate_tickets_delivered", "Tickets that a helpdesk took.")
TICKET_FAILURES = Counter("tiergate_ticket_failures", "Failed tries at a helpdesk.", ["status"])
OLDEST_TICKET = Gauge("tiergate_oldest_ticket_seconds", "Age of the oldest undelivered ticket.")
DOOR_CALLS = Counter("tiergate_door_calls", "Calls that a door answered.", ["status"])
DOOR_SECONDS = Histogram(
    "tiergate_door_call_seconds", "How long a door took, streams aside.", buckets=_SECONDS
)
DOOR_STREAMS = Gauge("tiergate_door_streams", "Streams of events that are open.")
CONSUMER_LAG = Gauge("tiergate_consumer_lag_records", "Waiting for this worker.", ["stage"])

# Prometheus sees no increase in a series that first appears at 1, so these appear at 0.
DEAD_LETTERS.labels(UNDELIVERED)
TICKET_FAILURES.labels("unreachable")
DOOR_CALLS.labels(200)


# By a metric and its labels.
_Sums = dict[tuple[Any, ...], float]


@cache
def _series(metric: Counter | Histogram, *labels: str | None) -> Any:
    """Remembers each labelled series: `labels` costs several times more than the counting."""
    return metric.labels(*labels)


def forget_tenant(label: str) -> None:
    for metric in _OF_TENANTS:
        metric.remove(label)
    _series.cache_clear()


TENANTS = TenantLabels(time.monotonic, forget_tenant)


async def counted(delivered: Awaitable[Sequence[Outcome]]) -> None:
    """Counts a batch's outcomes, once the broker has them."""
    outcomes = await delivered
    # Added up here first, since each increase of a series takes its lock.
    sums: _Sums = collections.defaultdict(float)
    for labels, count in collections.Counter([(e.tier, e.source) for e in outcomes]).items():
        sums[REPLIES, *labels] = count
    for tenant, count in collections.Counter([each.tenant for each in outcomes]).items():
        sums[TENANT_REPLIES, TENANTS.count(tenant, count)] += count
    for outcome in outcomes:
        took = max(0, outcome.at - outcome.received_at) / 1000
        _series(REPLY_SECONDS, outcome.tier).observe(took)
        if outcome.tier != "faq":
            _count_upstream(outcome, sums)
    for series, amount in sums.items():
        _series(*series).inc(amount)


def _count_upstream(outcome: Outcome, sums: _Sums) -> None:
    tenant = TENANTS.of(outcome.tenant)
    sums[TENANT_SPEND, tenant] += outcome.cost / MILLION
    if outcome.tier == "large" and outcome.intent is None:
        UNKNOWN.inc()
    if outcome.reason:
        sums[LARGE_WANTED, outcome.reason] += 1
    if outcome.degraded:
        sums[DEGRADED, outcome.cause] += 1
        sums[TENANT_DEGRADED, tenant] += 1
    if outcome.refused_by:
        sums[CACHE_REFUSALS, outcome.refused_by] += 1
    for claim in outcome.claims:
        sums[CLAIMS, claim.lane, claim.reason, claim.verdict] += 1
        sums[TENANT_GRANTS if claim.verdict == "granted" else TENANT_DENIALS, tenant] += 1
    for use in outcome.tools:
        tool = tool_label(use.tool)
        sums[TOOL_USES, tool, use.status, "true" if use.cached else "false"] += 1
        if not use.cached:
            _series(TOOL_SECONDS, tool).observe(use.milliseconds / 1000)
    for call in outcome.calls:
        size, provider = call.size, call.provider
        _series(MODEL_SECONDS, size, provider).observe(call.milliseconds / 1000)
        sums[MODEL_CALLS, size, provider, call.status] += 1
        sums[MODEL_TOKENS, size, provider, "input"] += call.input_tokens
        sums[MODEL_TOKENS, size, provider, "output"] += call.output_tokens
        sums[SPEND, size, provider] += call.cost / MILLION
