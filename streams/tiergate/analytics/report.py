"""Where the money went: reads a period of the audit log into a report."""

from collections import defaultdict
from collections.abc import Callable
from datetime import datetime
from typing import Any

import polars as pl
from msgspec import convert
from polars import col

from tiergate.analytics.audit import AuditLog
from tiergate.analytics.conversations import ConversationEnds
from tiergate.analytics.feedback import read_feedback_log
from tiergate.analytics.figures import LaneUse, ModelBill, Report, Totals, WindowTotals
from tiergate.analytics.frames import audit_parts
from tiergate.analytics.framing import Audit, joined
from tiergate.analytics.opinions import feedback_figures, with_feedback
from tiergate.analytics.period import Moment, period_of
from tiergate.analytics.service import cache_use, latencies, savings
from tiergate.analytics.sums import Sums
from tiergate.budget.entries import Limits, limits_of
from tiergate.kafka.ledger import read_books
from tiergate.settings import Settings

MOST_WINDOWS = 60
ROUND_WINDOWS = (5, 10, 30, 60, 300, 900, 3_600, 21_600, 86_400)
PARTS_A_SUM = 10


async def read_report(
    settings: Settings,
    since: Moment = None,
    until: Moment = None,
    tenant: str | None = None,
    window_seconds: int | None = None,
    on_part: Callable[[Audit], object] | None = None,
) -> Report:
    """Without `window_seconds`, the windows are widened until there are few enough to read."""
    log, finest = AuditLog(settings.kafka), window_seconds or settings.audit.window_seconds
    sums, parts = Sums(finest), list[Audit]()
    period, ends, rated = period_of(since, until), ConversationEnds(), list[pl.DataFrame]()
    feedback = await read_feedback_log(settings.kafka, period.since, tenant)
    async for part in audit_parts(log, period):
        if len(parts) == PARTS_A_SUM:
            sums.add(joined(parts))
            parts = []
        if tenant is not None:
            part = Audit(*(frame.filter(col("tenant") == tenant) for frame in part))
        if on_part:
            on_part(part)
        parts.append(part)
        ends.add_audited(part.requests)
        rated.append(with_feedback(part.requests, feedback))
    sums.add(joined(parts))

    first, last = (sums.moments[0], sums.moments[-1]) if sums.moments else (None, None)
    seconds = (last - first).total_seconds() if first and last else 0
    window_seconds = window_seconds or _readable_window(finest, seconds)
    (whole,) = _with_shares(sums["tenant"].drop("tenant").sum().with_columns(name=None))
    total = convert(whole, Totals)
    return Report(
        first_request=first,
        last_request=last,
        tenant=tenant,
        sandbox=settings.sandbox,
        window_seconds=window_seconds,
        unreadable_records=log.unreadable,
        total=total,
        lanes=_lanes(sums, total, await limits_in_force(settings), seconds, tenant is None),
        degraded_by_cause=_counts(sums["degraded"], "cause"),
        models=convert(_rounded(sums["models"].sort("size", "provider", "model")), list[ModelBill]),
        caches=cache_use(sums),
        latency=latencies(sums),
        savings=savings(sums, total),
        by_window=_windows(sums, window_seconds),
        by_tenant=_dearest_first(sums, "tenant"),
        by_intent=_dearest_first(sums, "intent"),
        by_reason=_dearest_first(sums, "reason"),
        feedback=feedback_figures(pl.concat(rated), feedback, period),
        conversations=await ends.figures(settings.kafka, period, tenant),
    )


async def limits_in_force(settings: Settings) -> Limits:
    """The ledger's limits, which may be a later revision than these settings hold."""
    return (await read_books(settings.kafka)).limits or limits_of(settings.budget)


def _readable_window(finest: int, seconds: float) -> int:
    sizes = [finest, *(size for size in ROUND_WINDOWS if size % finest == 0)]
    return next((size for size in sizes if seconds / size < MOST_WINDOWS), sizes[-1])


def _rounded(frame: pl.DataFrame) -> list[dict[str, Any]]:
    """Money was counted in millionths, so rounding to them takes out what floats added."""
    return frame.with_columns(col(pl.Float64).round(6)).to_dicts()


def _with_shares(frame: pl.DataFrame) -> list[dict[str, Any]]:
    requests = pl.when(col("requests") > 0).then("requests")
    shares = frame.with_columns(
        escalation_rate=col("escalation_calls") / requests,
        routed_rate=col("routed_calls") / requests,
        degraded_share=col("degraded") / requests,
    )
    return _rounded(shares)


def _dearest_first(sums: Sums, by: str) -> list[Totals]:
    order = [-col("cost").round(6), -col("requests"), by]
    return convert(_with_shares(sums[by].sort(order).rename({by: "name"})), list[Totals])


def _windows(sums: Sums, seconds: int) -> list[WindowTotals]:
    window = col("window").dt.truncate(f"{seconds}s")
    reasons: dict[datetime, dict[str, int]] = defaultdict(dict)
    by_reason = sums["window_reasons"].with_columns(window).group_by("window", "reason").sum()
    for start, reason, count in by_reason.sort("reason").rows():
        reasons[start][reason] = count
    rows = _with_shares(sums["window"].with_columns(window).group_by("window").sum().sort("window"))
    for row in rows:
        row |= {"name": f"{row['window']:%Y-%m-%dT%H:%M:%SZ}", "reasons": reasons[row["window"]]}
    return convert(rows, list[WindowTotals])


def _counts(frame: pl.DataFrame, by: str) -> dict[str, int]:
    commonest = frame.sort(-col("count"), by)
    return {str(name): count for name, count in commonest.select(by, "count").rows()}


def _lanes(
    sums: Sums, total: Totals, limits: Limits, seconds: float, all_tenants: bool
) -> list[LaneUse]:
    def use(lane: str, calls: int, rate: float, besides: float) -> LaneUse:
        return LaneUse(
            lane=lane,
            calls=calls,
            rate=calls / total.requests if total.requests else None,
            budget_rate=rate,
            bound=int(rate * total.requests + besides) if all_tenants else None,
            denied=_counts(sums["denials"].filter(col("lane") == lane), "verdict"),
        )

    allowance = limits.routed_hourly_allowance * seconds / 3_600
    return [
        use("escalation", total.escalation_calls, limits.escalation_rate, limits.escalation_burst),
        use("routed", total.routed_calls, limits.routed_rate, limits.routed_burst + allowance),
    ]
