"""For notebooks: the audit log and the windowed tables as Polars frames, past or live.

Everything is a coroutine, to `await` in a cell, and nothing joins the workers' groups.
"""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from typing import get_args

import polars as pl

from tiergate.analytics.audit import AuditLog
from tiergate.analytics.feedback import read_feedback_log
from tiergate.analytics.framing import TIME, Audit, Framer, joined
from tiergate.analytics.opinions import once_each, with_feedback
from tiergate.analytics.period import Moment, Period, period_of
from tiergate.analytics.tables import Tables, windowed_tables
from tiergate.core.events import Lane, Reason, Source, Tier
from tiergate.settings import Kafka

__all__ = ["Audit", "follow_audit", "follow_windows", "read_audit", "read_feedback", "read_windows"]

# Each column of the windows: the table that it comes from, and its label there.
_COLUMNS = {
    "requests": ("requests", "all"),
    "degraded": ("requests", "degraded"),
    **{f"tier_{tier}": ("requests", f"tier:{tier}") for tier in get_args(Tier)},
    **{f"source_{source}": ("requests", f"source:{source}") for source in get_args(Source)},
    **{f"{lane}_calls": ("escalations", f"calls:{lane}") for lane in get_args(Lane)},
    **{f"{lane}_denied": ("escalations", f"denied:{lane}") for lane in get_args(Lane)},
    **{reason: ("reasons", reason) for reason in get_args(Reason)},
}


async def read_audit(kafka: Kafka, since: Moment = None, until: Moment = None) -> Audit:
    """The requests that the broker took in that time, and all that they used, oldest first."""
    parts = [part async for part in audit_parts(AuditLog(kafka), period_of(since, until))]
    return Audit(*(frame.sort("received_at", maintain_order=True) for frame in joined(parts)))


async def read_feedback(kafka: Kafka, since: Moment = None, until: Moment = None) -> pl.DataFrame:
    """Each request of that time that has feedback, with its `helpful` and its `right_intent`."""
    period = period_of(since, until)
    feedback = await read_feedback_log(kafka, period.since)
    parts = audit_parts(AuditLog(kafka), period)
    return once_each(pl.concat([with_feedback(part.requests, feedback) async for part in parts]))


async def audit_parts(log: AuditLog, period: Period) -> AsyncIterator[Audit]:
    """The audit log's frames, a few thousand records at a time, so that any period fits memory."""
    framer = Framer()
    async for records in log.during(period):
        yield framer.frames(records)
    yield framer.leftovers()


async def follow_audit(kafka: Kafka) -> AsyncIterator[Audit]:
    """Yields frames of what is answered from now on: empty ones at once and each quiet second."""
    framer = Framer()
    async for records in AuditLog(kafka).live():
        yield framer.frames(records)


async def read_windows(kafka: Kafka, since: Moment = None, until: Moment = None) -> pl.DataFrame:
    """One row for each window of the tally agent's tables that starts in that time."""
    async with windowed_tables(kafka) as tables:
        return _windows(tables, period_of(since, until))


async def follow_windows(
    kafka: Kafka, since: Moment = None, every: float = 1
) -> AsyncIterator[pl.DataFrame]:
    """All windows from `since` on, again every so many seconds: late answers change old ones."""
    async with windowed_tables(kafka) as tables:
        while True:
            yield _windows(tables, period_of(since))
            await asyncio.sleep(every)
            await tables.refresh()


def _windows(tables: Tables, period: Period) -> pl.DataFrame:
    counts = {table: tables.counts(table) for table in {table for table, _ in _COLUMNS.values()}}
    every_start = {start for windows in counts.values() for start in windows}
    starts = sorted(start for start in every_start if period.since <= start * 1000 < period.until)
    nothing = Counter[str]()
    columns = [
        pl.Series(name, [counts[table].get(start, nothing)[label] for start in starts], pl.Int64)
        for name, (table, label) in _COLUMNS.items()
    ]
    window = pl.Series("window", [round(start * 1000) for start in starts], pl.Int64).cast(TIME)
    return pl.DataFrame([window, *columns])
