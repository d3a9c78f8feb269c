"""A report, its premium calls and the questions to review, as CSV that a spreadsheet can open
without running a formula."""

import csv
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from shutil import copyfileobj
from tempfile import TemporaryFile

from msgspec.structs import asdict
from polars import col

from tiergate.analytics.exchanges import latest_exchanges
from tiergate.analytics.feedback import read_feedback_log
from tiergate.analytics.figures import Report, Totals
from tiergate.analytics.framing import REASONS, Audit
from tiergate.analytics.period import Period
from tiergate.analytics.sums import BREAKDOWNS
from tiergate.settings import Kafka
from tiergate.text.cells import as_cell
from tiergate.text.masking import mask_secrets

_CALL_COLUMNS = (
    *("received_at", "tenant", "id", "attempt", "intent", "lane", "reason", "grant"),
    *("model", "status", "input_tokens", "output_tokens", "cost", "reserved", "provider"),
)
_REVIEW_COLUMNS = (
    *("text", "answer", "source", "routed_to", "helpful", "intent"),
    *("received_at", "tenant", "id", "writer"),
)
_THUMBS = {True: "yes", False: "no", None: ""}

SheetRows = Iterable[Mapping[str, object]]


def write_report(report: Report, path: Path) -> None:
    """One row a group. The rows of any one `by` add up to the total."""
    columns = ["by", *Totals.__struct_fields__, "calls", *REASONS, "provider"]
    with _sheet(path, columns) as write:
        write([asdict(report.total) | {"by": "total"}])
        for by in BREAKDOWNS:
            groups = map(asdict, getattr(report, f"by_{by}"))
            write(group | group.get("reasons", {}) | {"by": by} for group in groups)
        write(asdict(bill) | {"by": "model", "name": bill.model} for bill in report.models)


@contextmanager
def premium_call_sheet(path: Path) -> Iterator[Callable[[Audit], None]]:
    """Yields a function that adds the premium calls of one part of the audit log to the file."""
    moment = col("received_at").dt.strftime("%Y-%m-%dT%H:%M:%S%.3fZ")
    with _sheet(path, _CALL_COLUMNS) as write:
        yield lambda audit: write(
            audit.calls.filter(col("lane").is_not_null()).with_columns(moment).to_dicts()
        )


async def export_review(
    kafka: Kafka, period: Period, tenant: str | None, most: int, path: Path
) -> int:
    """Writes the answered questions, newest first, and returns how many. `intent` is the reviewer's
    to fill in: a correction that was copied there would come back to outrank a later one."""
    feedback, rows = await read_feedback_log(kafka, period.since, tenant), []
    for each in await latest_exchanges(kafka, period, tenant, most):
        if (reply := each.reply) and each.text.strip():
            moment = datetime.fromtimestamp(each.received_at / 1000, UTC)
            helpful = feedback.thumbs.get((each.tenant, each.id))
            rows.append(
                asdict(each)
                | {"answer": mask_secrets(reply.text), "source": reply.source}
                | {"routed_to": reply.intent, "helpful": _THUMBS[helpful]}
                | {"received_at": f"{moment:%Y-%m-%dT%H:%M:%SZ}"}
            )
    with _sheet(path, _REVIEW_COLUMNS) as write:
        write(rows)
    return len(rows)


@contextmanager
def _sheet(path: Path, columns: Sequence[str]) -> Iterator[Callable[[SheetRows], None]]:
    """The file is written only at the end, so a failed reading leaves no list that looks whole."""
    with TemporaryFile("w+", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        yield lambda rows: writer.writerows([_cell(row.get(c)) for c in columns] for row in rows)
        file.seek(0)
        # Without the byte order mark, Excel takes Chinese for a local encoding.
        with path.open("w", encoding="utf-8-sig", newline="") as target:
            copyfileobj(file, target)


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.6f}"
    return as_cell(value.replace("\0", " ")) if isinstance(value, str) else value
