"""What other settings would have done to traffic that has already been answered."""

from collections.abc import Iterable

import polars as pl
from polars import col

from tiergate.analytics.framing import Audit
from tiergate.budget.entries import (
    LANE_OF,
    LIVE_LANES,
    MILLION,
    Claim,
    Credit,
    Limits,
    Settlement,
    Span,
)
from tiergate.budget.fold import Books, fold


def under_limits(audit: Audit, limits: Limits) -> pl.DataFrame:
    """Each request that wanted the large model, with its verdict from the ledger's own fold.

    The lanes start full. A request claims once, when it came, and costs the mean of those that
    the large model did answer, so tool loops and money ceilings are estimated.
    """
    answered = audit.calls.filter(col("lane").is_in(LIVE_LANES), col("input_tokens") > 0)
    price = round(float(answered["cost"].sum()) * MILLION / (answered["attempt"].n_unique() or 1))
    requests = audit.requests.sort("received_at", maintain_order=True).with_row_index("number")
    wanted = requests.filter(col("reason").is_not_null())
    books, verdicts, credited = Books(), [], 0
    for number, at, reason in wanted.select(
        "number", col("received_at").dt.epoch("ms"), "reason"
    ).rows():
        if not books.limits:
            fold(books, limits, at)
        span, credited = Span(0, credited, number, number + 1 - credited, at, at), number + 1
        for lane in LIVE_LANES:
            fold(books, Credit(lane, [span]), at)
        verdict = fold(books, Claim("", str(number), "", 1, reason, at, price), at)
        assert verdict
        if verdict.grant is not None:
            fold(books, Settlement(verdict.grant, price, failed=False), at)
        verdicts.append(verdict.word)
    return wanted.select(
        *("tenant", "id", "received_at", "intent", "reason"),
        lane=col("reason").replace_strict(LANE_OF, return_dtype=pl.String),
        verdict=pl.Series(verdicts, dtype=pl.String),
    ).with_columns(cost=(col("verdict") == "granted") * price / MILLION)


def hits_by_threshold(requests: pl.DataFrame, thresholds: Iterable[float]) -> pl.DataFrame:
    """An estimate of the semantic hits that each threshold would have given an intent.

    A neighbour that a guard refused stays refused. Whether the hits would be right is not in the
    log: `tiergate eval cache` measures that.
    """
    looked = requests.filter(col("path").str.contains("semantic", literal=True))
    passable = col("refused_by").is_null() | (col("refused_by") == "threshold")
    return pl.concat(
        looked.group_by("intent").agg(
            threshold=pl.lit(threshold, pl.Float64),
            lookups=pl.len(),
            hits=(passable & (col("similarity") >= threshold)).sum(),
        )
        for threshold in thresholds
    ).sort("intent", "threshold")


def close_calls(requests: pl.DataFrame, margin: float = 0.3) -> pl.DataFrame:
    """The pairs of intents whose confidences were within `margin`, commonest first."""
    close = requests.filter(col("confidence") - col("runner_up_confidence") < margin)
    pairs = close.group_by("guess", "runner_up").agg(
        requests=pl.len(), unknown=col("intent").is_null().sum(), example_id=col("id").first()
    )
    return pairs.sort("requests", "guess", "runner_up", descending=[True, False, False])
