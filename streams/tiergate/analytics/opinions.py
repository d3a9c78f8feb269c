"""Feedback beside the requests that it is about, and a report's figures of it."""

import polars as pl
from msgspec import convert
from polars import col

from tiergate.analytics.feedback import FeedbackLog
from tiergate.analytics.figures import Correction, FeedbackFigures, Opinions
from tiergate.analytics.period import Period
from tiergate.policy.pack import OUT_OF_SCOPE

_IS_CORRECTED = col("right_intent") != col("intent").fill_null(OUT_OF_SCOPE)
_COUNTS = {
    "helpful": col("helpful").sum(),
    "unhelpful": (~col("helpful")).sum(),
    "confirmed": (~_IS_CORRECTED).sum(),
    "corrected": _IS_CORRECTED.sum(),
}


def with_feedback(requests: pl.DataFrame, feedback: FeedbackLog) -> pl.DataFrame:
    """Those of the audit log's requests that have feedback."""
    keys = list(zip(requests["tenant"].to_list(), requests["id"].to_list(), strict=True))
    return (
        requests.select("received_at", "tenant", "id", "source", "intent")
        .with_columns(
            helpful=pl.Series(list(map(feedback.thumbs.get, keys)), dtype=pl.Boolean),
            right_intent=pl.Series(list(map(feedback.intents.get, keys)), dtype=pl.String),
        )
        .filter(col("helpful").is_not_null() | col("right_intent").is_not_null())
    )


def once_each(rated: pl.DataFrame) -> pl.DataFrame:
    """Of requests with one id, the customer was shown the first one's reply."""
    in_order = rated.sort("received_at", maintain_order=True)
    return in_order.unique(["tenant", "id"], keep="first", maintain_order=True)


def feedback_figures(rated: pl.DataFrame, feedback: FeedbackLog, period: Period) -> FeedbackFigures:
    rated = once_each(rated)
    given = {
        request
        for words in (feedback.thumbs, feedback.intents)
        for request in words
        if words.time_of(request) < period.until
    }
    corrections = rated.filter(_IS_CORRECTED).group_by("intent", "right_intent").len("requests")
    commonest = corrections.sort(
        "requests", "intent", "right_intent", descending=[True, False, False]
    )
    return FeedbackFigures(
        total=Opinions(name=None, **rated.select(**_COUNTS).row(0, named=True)),
        by_source=_worst_first(rated, "source"),
        by_intent=_worst_first(rated, "intent"),
        corrections=convert(commonest.to_dicts(), list[Correction]),
        unmatched=len(given.difference(rated.select("tenant", "id").rows())),
        bad_records=sorted(feedback.bad_records.values(), key=lambda each: each.cause),
    )


def _worst_first(rated: pl.DataFrame, by: str) -> list[Opinions]:
    groups = rated.group_by(name=by).agg(**_COUNTS)
    ordered = groups.sort(col("unhelpful") + col("corrected"), "name", descending=[True, False])
    return convert(ordered.to_dicts(), list[Opinions])
