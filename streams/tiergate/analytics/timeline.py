"""One request's audit records, told as the steps that it took."""

from collections.abc import Iterator
from datetime import UTC, datetime

from msgspec import Struct

from tiergate.analytics.wording import inert
from tiergate.budget.entries import MILLION
from tiergate.core.events import (
    FIRST_PROVIDER,
    AuditRecord,
    ClaimMade,
    ModelUse,
    Outcome,
    PremiumCall,
    ToolUse,
)

_REFUSALS = {
    "lane_empty": "the lane had no token for it or its tenant",
    "too_old": "the request had waited too long",
    "already_granted": "another attempt had its grant",
    "minute_ceiling": "the ceiling on calls a minute was reached",
    "day_ceiling": "the day's money ceiling was reached",
    "month_ceiling": "the month's money ceiling was reached",
    "bill_ceiling": "a ceiling on the whole bill was near",
    "ledger_unreachable": "the ledger did not answer in time",
}
_STEPS = {
    "sign_in": ("asked back", "the customer must sign in first"),
    "ask": ("asked back", "an argument is missing"),
    "offer": ("asked back", "a write waits for the customer's yes"),
    "consent": ("consent", "the customer said yes to the writes that were offered"),
    "dropped": ("consent", "the customer refused or wrote again, so no write ran"),
    "merged": ("conversation", "answered together with a later message"),
    "repeat": ("conversation", "a repeated request, which got its stored reply"),
    "agent": ("conversation", "an agent's message, which takes the hold"),
    "handoff": ("handoff", "the model passed the customer to a person"),
}


class TimelineRow(Struct):
    step: str
    detail: str
    milliseconds: int | None = None


class ExplainedAttempt(Struct):
    """One attempt at a request. It has no outcome if under way, offline, or lost in a crash."""

    tenant: str
    id: str
    attempt: str
    received_at: int
    policy: str
    timeline: list[TimelineRow]
    outcome: Outcome | None
    premium_calls: list[PremiumCall]


def attempts(records: list[AuditRecord]) -> list[ExplainedAttempt]:
    grouped: dict[tuple[str, str, str, int, str], list[AuditRecord]] = {}
    for each in sorted(records, key=lambda each: (each.tenant, each.received_at, each.at)):
        key = (each.tenant, each.id, each.attempt, each.received_at, each.policy)
        grouped.setdefault(key, []).append(each)
    found = []
    for key, its_records in grouped.items():
        outcome = next((each for each in its_records if isinstance(each, Outcome)), None)
        calls = [each for each in its_records if isinstance(each, PremiumCall)]
        found.append(ExplainedAttempt(*key, list(_steps(outcome, calls)), outcome, calls))
    return found


def in_words(attempt: ExplainedAttempt) -> str:
    taken = datetime.fromtimestamp(attempt.received_at / 1000, UTC)
    lines = [
        f"Request {attempt.id} of tenant {attempt.tenant}, at {taken:%Y-%m-%d %H:%M:%S} UTC",
        f"Attempt {attempt.attempt}, policy {attempt.policy}",
    ]
    for step in attempt.timeline:
        took = "" if step.milliseconds is None else f"{step.milliseconds:,} ms"
        lines.append(f"{took:>10}  {step.step:<14}  {step.detail}")
    return "\n".join(map(inert, lines))


def _steps(outcome: Outcome | None, announced: list[PremiumCall]) -> Iterator[TimelineRow]:
    if outcome:
        yield from _decisions(outcome)
        yield TimelineRow("waited", "in queues and in earlier stages", outcome.queued_milliseconds)
        if outcome.sources:
            yield TimelineRow("help pages", ", ".join(outcome.sources))
        yield from _upstream(outcome)
        yield _reply(outcome)
        return
    for call in announced:
        most = _money(call.reserved)
        yield _claim(ClaimMade(lane=call.lane, reason=call.reason, verdict="granted"), call.grant)
        yield TimelineRow("large model", f"{_named(call)}: announced, at a cost of {most} at most")
    if any(call.lane != "offline" for call in announced):
        yield TimelineRow("no outcome", "the attempt is under way, or its worker died")


def _decisions(outcome: Outcome) -> Iterator[TimelineRow]:
    for number, step in enumerate(outcome.path, 1):
        last = number == len(outcome.path)
        if step == "rules":
            yield TimelineRow("rules", _rule(outcome) if last else "no match")
        elif step == "exact":
            yield TimelineRow("exact cache", f"hit{_origin(outcome)}" if last else "miss")
        elif step == "classifier":
            yield TimelineRow("intent", _intent(outcome))
        elif step == "semantic":
            yield TimelineRow("semantic cache", _neighbour(outcome))
        elif step in _STEPS:
            yield TimelineRow(*_STEPS[step])


def _rule(outcome: Outcome) -> str:
    if outcome.cause == "held":
        return "a person holds the conversation"
    if not outcome.intent:
        return "a fragment with no history"
    return f"{'sensitive' if outcome.tier == 'human' else 'FAQ'} pattern of {outcome.intent}"


def _origin(outcome: Outcome) -> str:
    return f": the answer to request {outcome.neighbour}" if outcome.neighbour else ""


def _intent(outcome: Outcome) -> str:
    if outcome.confidence is None:
        return f"none, for a fragment; {outcome.tier} tier"
    best = f"{outcome.intent or outcome.guess} {outcome.confidence:.2f}"
    scores = f"{best}, then {outcome.runner_up} {outcome.runner_up_confidence or 0:.2f}"
    return f"{scores if outcome.intent else f'unknown (nearest {scores})'}; {outcome.tier} tier"


def _neighbour(outcome: Outcome) -> str:
    if outcome.similarity is None:
        return "miss: no neighbour"
    if not outcome.refused_by:
        return f"hit at similarity {outcome.similarity:.3f}{_origin(outcome)}"
    # A later exact hit takes the neighbour's place in the record.
    known = outcome.neighbour and outcome.source != "exact_cache"
    which = f"request {outcome.neighbour}" if known else "a neighbour"
    return f"{which} at similarity {outcome.similarity:.3f}, refused by {outcome.refused_by}"


def _upstream(outcome: Outcome) -> Iterator[TimelineRow]:
    """Claims, model calls and tool uses in order. A claim that led to no call was the last made."""
    claims = list(outcome.claims)
    # The large tier asks the large model first, and the small one only once it is refused.
    large_first = [step for step in outcome.path if step in ("small", "large")][:1] == ["large"]
    for number, call in enumerate(outcome.calls):
        yield from (_tool(use) for use in outcome.tools if use.after_calls == number)
        if call.grant is not None and claims:
            yield _claim(claims.pop(0), call.grant)
        while call.grant is None and large_first and claims:
            yield _claim(claims.pop(0), None)
        yield _call(call)
    yield from (_tool(use) for use in outcome.tools if use.after_calls == len(outcome.calls))
    yield from (_claim(claim, None) for claim in claims)
    if "large" in outcome.path and not outcome.claims:
        yield TimelineRow("no claim", f"the large model was not asked: {outcome.cause}")


def _money(millionths: int) -> str:
    return f"{millionths / MILLION:.6f}" if millionths else "0"


def _tool(use: ToolUse) -> TimelineRow:
    cached = ", from the cache" if use.cached else ""
    return TimelineRow("tool", f"{use.tool}: {use.status}{cached}", use.milliseconds)


def _claim(claim: ClaimMade, grant: int | None) -> TimelineRow:
    if claim.verdict != "granted":
        why = _REFUSALS.get(claim.verdict)
        verdict = f"denied, {claim.verdict}" + (f" ({why})" if why else "")
    else:
        verdict = "granted, but not used" if grant is None else f"granted, number {grant}"
    return TimelineRow("claim", f"{claim.reason} in the {claim.lane} lane: {verdict}")


def _named(call: ModelUse | PremiumCall) -> str:
    return call.model + ("" if call.provider == FIRST_PROVIDER else f" at {call.provider}")


def _call(call: ModelUse) -> TimelineRow:
    sure = "" if call.probability is None else f", probability {call.probability:.2f}"
    tokens = f"{call.input_tokens:,} + {call.output_tokens:,} tokens"
    detail = f"{_named(call)}: {call.status}{sure}, {tokens}, cost {_money(call.cost)}"
    return TimelineRow(f"{call.size} model", detail, call.milliseconds)


def _reply(outcome: Outcome) -> TimelineRow:
    notes = [f"from {outcome.source}"]
    if outcome.cause:
        notes.append(f"{'degraded' if outcome.degraded else 'cause'}: {outcome.cause}")
    notes.append(f"cost {_money(outcome.cost)}")
    return TimelineRow("reply, in all", ", ".join(notes), max(0, outcome.at - outcome.received_at))
