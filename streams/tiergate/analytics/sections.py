"""A report as titled tables of text, which the terminal and the page both show."""

from collections.abc import Sequence
from typing import NamedTuple

from tiergate.analytics.figures import Latency, Opinions, Report, Times, Totals
from tiergate.analytics.period import duration_text
from tiergate.analytics.wording import bad_feedback, counted, inert, money, percent, share_of

_NAMELESS = {"intent": "(unknown)", "reason": "(none)"}


class Listing(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""


def subtitle(report: Report) -> str:
    whose = "" if report.tenant is None else f" of tenant {inert(report.tenant)}"
    if not (report.first_request and report.last_request):
        return f"No requests{whose} in this period."
    first, last = (
        f"{each:%Y-%m-%d %H:%M:%S}" for each in (report.first_request, report.last_request)
    )
    return f"Requests{whose} from {first} to {last} UTC."


def warnings(report: Report) -> list[str]:
    found = []
    if report.sandbox:
        found.append("Sandbox: models with no address are simulated, and so is their cost.")
    if lost := sum(model.no_outcome for model in report.models):
        most = money(sum(model.reserved for model in report.models))
        found.append(
            f"Premium calls with no outcome (under way, offline, or lost in a crash): {lost:,}. "
            f"Their tokens are not known. They add {most} to the cost at most."
        )
    if report.unreadable_records:
        found.append(f"Unreadable audit records, left out: {report.unreadable_records:,}.")
    found += map(bad_feedback, report.feedback.bad_records)
    if unmatched := report.feedback.unmatched:
        found.append(f"Feedback that names no request of this period, left out: {unmatched:,}.")
    return found


def headlines(report: Report) -> list[tuple[str, str, str]]:
    """The report's main figures, each as a name, a figure and a remark."""
    total, lane = report.total, report.lanes[0]
    premium = f"{total.premium_calls:,} premium calls"
    lines = [
        ("Requests", f"{total.requests:,}", f"{total.human:,} went to a person"),
        ("Cost", money(total.cost), premium),
        ("Escalation rate", percent(lane.rate), f"budget {percent(lane.budget_rate)} plus a burst"),
        ("Degraded", percent(total.degraded_share), counted(report.degraded_by_cause)),
    ]
    if saved := report.savings:
        share = share_of(saved.by_routing + saved.by_caching, saved.cost_if_all_large)
        remark = (
            f"of about {money(saved.cost_if_all_large)} with the large model alone: "
            f"routing {money(saved.by_routing)}, caching {money(saved.by_caching)}"
        )
        lines.append(("Saved, estimated", share, remark))
    if (talks := report.conversations).count:
        remark = f"{talks.without_a_person:,} of {talks.count:,} conversations"
        remark += " whose replies Kafka still has" if talks.read_from == "replies" else ""
        lines.append(("Without a person", percent(talks.share_without_a_person), remark))
    if rated := (thumbs := report.feedback.total).helpful + thumbs.unhelpful:
        remark = f"{thumbs.helpful:,} of {rated:,} rated replies"
        lines.append(("Helpful", share_of(thumbs.helpful, rated), remark))
    return lines


def overview(report: Report) -> list[Listing]:
    return [_lanes(report), _reasons(report), _models(report), _caches(report), _latency(report)]


def feedback(report: Report, most_rows: int) -> list[Listing]:
    figures = report.feedback
    corrections = [
        (_intent(each.intent), inert(each.right_intent), f"{each.requests:,}")
        for each in figures.corrections
    ]
    header = ("up", "down", "helpful", "confirmed", "corrected")
    listings = [
        Listing("Feedback by source", ("source", *header), list(map(_opinions, figures.by_source))),
        Listing("Feedback by intent", ("intent", *header), list(map(_opinions, figures.by_intent))),
        Listing("Corrections", ("routed to", "right intent", "requests"), corrections),
    ]
    return [
        each._replace(rows=each.rows[:most_rows], note=f"And {more:,} more, which --json lists.")
        if (more := len(each.rows) - most_rows) > 0
        else each
        for each in listings
    ]


def _intent(name: str | None) -> str:
    return _NAMELESS["intent"] if name is None else inert(name)


def _opinions(group: Opinions) -> Sequence[str]:
    return (
        _intent(group.name),
        f"{group.helpful:,}",
        f"{group.unhelpful:,}",
        share_of(group.helpful, group.helpful + group.unhelpful),
        f"{group.confirmed:,}",
        f"{group.corrected:,}",
    )


def breakdown(report: Report, by: str, most_rows: int | None = None) -> Listing:
    groups: Sequence[Totals] = getattr(report, f"by_{by}")
    shown = groups if by == "window" else groups[:most_rows]
    left_out = len(groups) - len(shown)
    return Listing(
        f"By window of {duration_text(report.window_seconds)}" if by == "window" else f"By {by}",
        (by, "requests", "cached", "escalated", "routed", "denied", "degraded", "cost"),
        [_group_row(group, by, report.total.cost) for group in shown],
        f"And {left_out:,} more, which --csv and --json list." if left_out else "",
    )


def _name(group: Totals, by: str) -> str:
    if group.name is None:
        return _NAMELESS[by]
    return group.name[5:-1].replace("T", " ") if by == "window" else inert(group.name)


def _group_row(group: Totals, by: str, total: float) -> list[str]:
    return [
        _name(group, by),
        f"{group.requests:,}",
        share_of(group.exact_cache + group.semantic_cache, group.requests),
        percent(group.escalation_rate),
        percent(group.routed_rate),
        f"{group.denied:,}",
        percent(group.degraded_share),
        money(group.cost, total),
    ]


def _lanes(report: Report) -> Listing:
    rows: list[Sequence[str]] = [
        (
            lane.lane,
            f"{lane.calls:,}",
            "-" if lane.bound is None else f"{lane.bound:,}",
            percent(lane.rate),
            percent(lane.budget_rate),
            counted(lane.denied),
        )
        for lane in report.lanes
    ]
    if offline := report.total.offline_calls:
        rows.append(("offline", f"{offline:,}", "-", "-", "-", "-"))
    note = "Rates are of all requests. The bound adds the lane's burst and allowance."
    return Listing("Budget", ("lane", "calls", "bound", "rate", "budget", "denied"), rows, note)


def _reasons(report: Report) -> Listing:
    rows = [
        (
            group.name,
            f"{group.requests:,}",
            f"{group.premium_calls:,}",
            share_of(group.premium_calls, report.total.premium_calls),
            f"{group.denied:,}",
            f"{group.degraded:,}",
            money(group.cost, report.total.cost),
        )
        for group in report.by_reason
        if group.name
    ]
    header = ("reason", "requests", "premium calls", "share", "denied", "degraded", "cost")
    return Listing("Why the large model was wanted", header, rows)


def _models(report: Report) -> Listing:
    rows = [
        (
            f"{inert(bill.model)} ({bill.size})",
            inert(bill.provider),
            *(f"{n:,}" for n in (bill.calls, bill.failed, bill.input_tokens, bill.output_tokens)),
            money(bill.cost, report.total.cost),
        )
        for bill in report.models
    ]
    header = ("model", "provider", "calls", "failed", "tokens in", "tokens out", "cost")
    return Listing("Models", header, rows, "Every attempt, with tokens as the provider reported.")


def _caches(report: Report) -> Listing:
    rows = [
        (use.level, f"{use.lookups:,}", f"{use.hits:,}", share_of(use.hits, use.lookups))
        for use in report.caches
    ]
    return Listing("Caches", ("level", "lookups", "hits", "hit rate"), rows)


def _latency(report: Report) -> Listing:
    def spread(times: Times) -> tuple[str, str]:
        return f"{times.p50:,} / {times.p95:,} / {times.p99:,}", percent(times.within_target)

    def row(each: Latency) -> Sequence[str]:
        target = f"{each.target:,}" if each.target else "-"
        return each.tier, target, *spread(each.working), *spread(each.end_to_end)

    header = ("tier", "target", "working", "met", "end to end", "met")
    note = "Milliseconds, p50 / p95 / p99. End to end adds the earlier stages and all queueing."
    return Listing("Latency", header, [row(each) for each in report.latency], note)
