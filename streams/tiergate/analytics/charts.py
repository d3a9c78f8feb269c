"""The page's charts: stacked bars over the windows, as shapes for its template to draw in SVG."""

import math
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import partial
from typing import NamedTuple

from tiergate.analytics.figures import Report, WindowTotals
from tiergate.analytics.framing import REASONS
from tiergate.analytics.sums import SOURCES
from tiergate.analytics.wording import money, percent

WIDTH, HEIGHT = 420, 150
WIDEST_BAR = 40
TIME_LABELS = 4
# Mostly Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#56b4e9", "#009e73", "#e69f00", "#d55e00", "#cc79a7", "#6b5b3e", "#999999")

Measure = Callable[[WindowTotals], float]


class Bar(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    colour: str
    tooltip: str


class Chart(NamedTuple):
    title: str
    bars: list[Bar]
    legend: list[tuple[str, str]]
    # Each level, time and limit is a position on its axis and a label.
    levels: list[tuple[float, str]]
    times: list[tuple[float, str]]
    limit: tuple[float, str] | None


def charts(report: Report) -> list[Chart]:
    if not report.by_window:
        return []
    escalations: dict[str, Measure] = {"escalation calls": lambda w: w.escalation_rate or 0}
    reasons = [r for r in REASONS if any(r in w.reasons for w in report.by_window)]
    budget, spend = report.lanes[0].budget_rate, partial(money, total=report.total.cost)
    return [
        _chart(report, "Escalation rate, over all requests", escalations, percent, budget),
        _chart(report, "Premium calls by reason", {r: _reason(r) for r in reasons}, _whole),
        _chart(report, "Requests by what answered", {s: _field(s) for s in SOURCES}, _whole),
        _chart(report, "Cost", {"all models": _field("cost")}, spend),
        _chart(report, "Denied claims", {"both lanes": _field("denied")}, _whole),
        _chart(report, "Degraded replies", {"share": _field("degraded_share")}, percent),
    ]


def _whole(count: float) -> str:
    return f"{count:,.0f}"


def _field(name: str) -> Measure:
    return lambda window: getattr(window, name) or 0


def _reason(name: str) -> Measure:
    return lambda window: window.reasons.get(name, 0)


def _chart(
    report: Report,
    title: str,
    series: Mapping[str, Measure],
    words: Callable[[float], str],
    limit: float | None = None,
) -> Chart:
    starts = [datetime.fromisoformat(str(window.name)) for window in report.by_window]
    # A window with no requests keeps its place, so that the axis is true to time.
    slots = [(start - starts[0]).total_seconds() / report.window_seconds for start in starts]
    step = WIDTH / (slots[-1] + 1)
    width = min(WIDEST_BAR, max(step * 0.85, 0.5))
    tallest = max(sum(measure(w) for measure in series.values()) for w in report.by_window)
    top = _round_up(max(tallest, (limit or 0) * 1.1))
    # The middle line of a count must be a whole number too.
    top = 2 * math.ceil(top / 2) if words is _whole else top
    colours = {name: COLOURS[n % len(COLOURS)] for n, name in enumerate(series)}

    bars = []
    for slot, window in zip(slots, report.by_window, strict=True):
        x, y = (slot + 0.5) * step - width / 2, float(HEIGHT)
        for name, measure in series.items():
            if value := measure(window):
                y -= (height := HEIGHT * value / top)
                tooltip = f"{window.name} {name}: {words(value)}"
                bars.append(Bar(x, y, width, height, colours[name], tooltip))
    return Chart(
        title,
        bars,
        legend=list(colours.items()),
        levels=[(HEIGHT * (1 - mark / top), words(mark)) for mark in (0, top / 2, top)],
        times=_time_labels(starts, [(slot + 0.5) * step for slot in slots], report.window_seconds),
        limit=None if limit is None else (HEIGHT * (1 - limit / top), f"budget {words(limit)}"),
    )


def _round_up(value: float) -> float:
    if not value:
        return 1
    scale = 10.0 ** math.floor(math.log10(value))
    return next(scale * n for n in (1, 1.2, 1.6, 2, 3, 4, 6, 8, 10, 20) if scale * n >= value)


def _time_labels(starts: list[datetime], xs: list[float], seconds: int) -> list[tuple[float, str]]:
    one_day = starts[0].date() == starts[-1].date()
    clock = "%H:%M:%S" if seconds < 60 else "%H:%M"
    shape = "%m-%d" if seconds >= 86_400 else clock if one_day else f"%m-%d {clock}"
    labels: list[tuple[float, str]] = []
    for start, x in zip(starts, xs, strict=True):
        if not labels or x - labels[-1][0] >= WIDTH / TIME_LABELS:
            labels.append((x, start.strftime(shape)))
    return labels
