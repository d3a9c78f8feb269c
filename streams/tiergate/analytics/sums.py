"""Running sums over the audit log. Their size follows the number of groups, not of requests."""

from datetime import datetime
from typing import get_args

import polars as pl
from polars import col

from tiergate.analytics.framing import NO_OUTCOME, Audit
from tiergate.core.events import Lane, Source

SOURCES = tuple(source for source in get_args(Source) if source != "error")
# The groups that have all of the report's measures.
BREAKDOWNS = ("window", "tenant", "intent", "reason")

_HAS_USAGE = col("input_tokens") > 0
_OF_REQUESTS = {
    "requests": pl.lit(1),
    **{source: col("source") == source for source in SOURCES},
    "degraded": col("degraded"),
}
_OF_CLAIMS = {"denied": col("verdict") != "granted"}
_USAGE = {name: col(name) for name in ("input_tokens", "output_tokens", "cost")}
_OF_CALLS = {f"{lane}_calls": col("lane") == lane for lane in get_args(Lane)} | _USAGE
_OF_MODELS = _USAGE | {
    "calls": pl.lit(1),
    "failed": ~col("status").is_in(["ok", NO_OUTCOME]),
    "no_outcome": col("status") == NO_OUTCOME,
    "reserved": pl.when(col("status") == NO_OUTCOME).then("reserved"),
}


class Sums:
    def __init__(self, window_seconds: int) -> None:
        self._window = col("received_at").dt.truncate(f"{window_seconds}s").alias("window")
        self._sums: dict[str, pl.DataFrame] = {}
        # When the first and the last request came, if any did.
        self.moments: list[datetime] = []

    def __getitem__(self, name: str) -> pl.DataFrame:
        return self._sums[name]

    def add(self, audit: Audit) -> None:
        requests, claims, calls, tools = audit
        groups = [self._window, *map(col, BREAKDOWNS[1:])]
        kinds = (requests, _OF_REQUESTS), (claims, _OF_CLAIMS), (calls, _OF_CALLS)
        measured = [frame.select(*groups).hstack(_numbers(frame, of)) for frame, of in kinds]
        facts = pl.concat(measured, how="diagonal")
        for by in BREAKDOWNS:
            self._keep(by, facts.drop(set(BREAKDOWNS) - {by}), [by])

        premium = calls.filter(col("lane").is_not_null()).with_columns(self._window)
        self._sum("window_reasons", premium, ["window", "reason"])
        self._sum("denials", claims.filter(col("verdict") != "granted"), ["lane", "verdict"])
        self._sum("degraded", requests.filter("degraded"), ["cause"])
        self._sum("models", calls, ["size", "provider", "model"], _OF_MODELS)
        self._sum("tools", tools, ["cached"])
        looked = requests.with_columns(semantic=col("path").str.contains("semantic", literal=True))
        self._sum("paths", looked, ["tier", "source", "semantic"])
        self._add_prices(requests, calls)
        self._add_times(requests)
        moments = pl.concat([requests["received_at"], calls["received_at"]]).sort()
        self.moments = sorted({*self.moments, *moments.head(1), *moments.tail(1)})
        del self.moments[1:-1]

    def _add_prices(self, requests: pl.DataFrame, calls: pl.DataFrame) -> None:
        """What a request costs when models answer it: by its tier, and on the large model alone."""
        tiers = requests.select("attempt", "tier")
        by_request = calls.join(tiers, on="attempt").group_by("attempt", "tier")
        self._sum("tier_price", by_request.agg(col("cost").sum()), ["tier"], {"cost": col("cost")})
        asked = calls.filter(col("lane").is_in(["escalation", "routed"]), _HAS_USAGE)
        by_attempt = asked.filter(col("reason") != "judge").group_by("attempt", "size")
        self._sum("large_price", by_attempt.agg(col("cost").sum()), ["size"], {"cost": col("cost")})

    def _add_times(self, requests: pl.DataFrame) -> None:
        """Count requests by latency, rounded to three figures so that the counts stay few."""
        total = col("milliseconds")
        working = (total - col("queued_milliseconds")).clip(0)
        for name, time in (("working", working), ("end_to_end", total)):
            times = requests.select("tier", milliseconds=time.round_sig_figs(3))
            self._sum(name, times, ["tier", "milliseconds"])

    def _sum(
        self,
        name: str,
        frame: pl.DataFrame,
        by: list[str],
        measures: dict[str, pl.Expr] | None = None,
    ) -> None:
        numbers = _numbers(frame, {"count": pl.lit(1)} | (measures or {}))
        self._keep(name, frame.select(by).hstack(numbers), by)

    def _keep(self, name: str, rows: pl.DataFrame, by: list[str]) -> None:
        so_far = self._sums.get(name, rows.clear())
        self._sums[name] = pl.concat([so_far, rows]).group_by(by).sum()


def _numbers(frame: pl.DataFrame, measures: dict[str, pl.Expr]) -> pl.DataFrame:
    numbers = frame.with_columns(**measures).select(list(measures))
    return numbers.with_columns(col(pl.Boolean, pl.Int32).cast(pl.Int64))
