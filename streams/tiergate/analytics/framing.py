"""Audit records to data frames. A request counts once; what it used counts in every attempt."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any, NamedTuple, get_args

import polars as pl
from pyroaring import BitMap64

from tiergate.audit.windows import request_number
from tiergate.budget.entries import LANE_OF, MILLION
from tiergate.core.events import (
    AuditRecord,
    ModelUse,
    Outcome,
    PremiumCall,
    Reason,
)

# The status of a premium call that no outcome tells of: under way, offline, or lost in a crash.
NO_OUTCOME = "no_outcome"
REASONS = get_args(Reason)
TIME = pl.Datetime("ms", "UTC")

_Columns = dict[str, Any]


def _typed(kind: Any, names: str) -> _Columns:
    return dict.fromkeys(names.split(), kind)


_REQUEST_KEY = _typed(pl.String, "tenant id attempt intent") | {"received_at": pl.Int64}
_REQUEST = (
    _typed(pl.String, "tier source reason cause language policy customer conversation")
    | _typed(pl.String, "guess runner_up refused_by neighbour")
    | _typed(pl.Float64, "confidence runner_up_confidence similarity")
    | {"degraded": pl.Boolean}
    | _typed(pl.Int64, "queued_milliseconds at")
)
_CALL = _typed(pl.String, "size provider model status") | _typed(
    pl.Int64, "input_tokens output_tokens cost milliseconds grant"
)
_GRANT = _typed(pl.String, "lane reason") | {"reserved": pl.Int64}
_CLAIM = _typed(pl.String, "lane reason verdict")
_TOOL = _typed(pl.String, "tool status") | {"cached": pl.Boolean, "milliseconds": pl.Int64}


class Audit(NamedTuple):
    """Each row names its tenant, id, attempt, intent and `received_at`. Money is in whole units."""

    # One row a request, from its first outcome, and that outcome's claims.
    requests: pl.DataFrame
    claims: pl.DataFrame
    # The model calls and tool uses of every attempt. Only a premium call has a lane.
    calls: pl.DataFrame
    tools: pl.DataFrame


def joined(parts: Sequence[Audit]) -> Audit:
    return Audit(*(pl.concat(frames) for frames in zip(*parts, strict=True)))


class _Grant(NamedTuple):
    lane: str | None
    reason: Reason | None
    reserved: int | None


class Framer:
    """Takes each partition's records in order, and remembers which requests it has seen."""

    def __init__(self) -> None:
        # Requests are remembered by minute: a requests topic that is made anew repeats offsets.
        self._seen: dict[int, BitMap64] = defaultdict(BitMap64)
        self._announced: dict[tuple[str, int], PremiumCall] = {}

    def frames(self, records: Iterable[AuditRecord]) -> Audit:
        outcomes = []
        for record in records:
            if isinstance(record, Outcome):
                outcomes.append(record)
            else:
                self._announced[record.attempt, record.grant] = record
        firsts = [outcome for outcome in outcomes if self._is_new_request(outcome)]
        callers, calls = _each(outcomes, "calls")
        claimants, claims = _each(firsts, "claims")
        users, tools = _each(outcomes, "tools")
        requests = _frame((firsts, _REQUEST_KEY | _REQUEST)).with_columns(
            path=pl.Series([" ".join(each.path) for each in firsts], dtype=pl.String),
            milliseconds=(pl.col("at") - pl.col("received_at").dt.epoch("ms")).clip(0),
        )
        return Audit(
            requests=requests.drop("at"),
            claims=_frame((claimants, _REQUEST_KEY), (claims, _CLAIM)),
            calls=_calls(callers, calls, list(map(self._grant, callers, calls, strict=True))),
            tools=_frame((users, _REQUEST_KEY), (tools, _TOOL)),
        )

    def leftovers(self) -> Audit:
        """The premium calls that no outcome told of. Call this once the whole log is read."""
        lost = list(self._announced.values())
        unknown = dict.fromkeys(("input_tokens", "output_tokens", "cost", "milliseconds"), 0)
        calls = [
            ModelUse(
                size="large",
                model=each.model,
                status=NO_OUTCOME,
                grant=each.grant,
                provider=each.provider,
                **unknown,
            )
            for each in lost
        ]
        return self.frames([])._replace(calls=_calls(lost, calls, lost))

    def _is_new_request(self, outcome: Outcome) -> bool:
        seen, number = self._seen[outcome.received_at // 60_000], request_number(outcome)
        if number in seen:
            return False
        seen.add(number)
        return True

    def _grant(self, outcome: Outcome, call: ModelUse) -> PremiumCall | _Grant:
        if call.grant is None:
            return _Grant(None, outcome.reason, None)
        # A live reading may have begun between the announcement and the outcome.
        reason = outcome.reason or "judge"
        announced = self._announced.pop((outcome.attempt, call.grant), None)
        return announced or _Grant(LANE_OF[reason], reason, None)


def _each(outcomes: list[Outcome], field: str) -> tuple[list[Outcome], list[Any]]:
    """Flattens the outcomes' lists named `field`: returns each item's outcome, and the items."""
    items_of = attrgetter(field)
    owners = [outcome for outcome in outcomes for _ in items_of(outcome)]
    return owners, [item for outcome in outcomes for item in items_of(outcome)]


def _calls(callers: Sequence[object], calls: list[ModelUse], why: Sequence[object]) -> pl.DataFrame:
    frame = _frame((callers, _REQUEST_KEY), (calls, _CALL), (why, _GRANT))
    return frame.with_columns(pl.col("cost", "reserved") / MILLION)


def _frame(*sources: tuple[Sequence[object], _Columns]) -> pl.DataFrame:
    columns = [
        pl.Series(name, list(map(attrgetter(name), rows)), kind)
        for rows, schema in sources
        for name, kind in schema.items()
    ]
    return pl.DataFrame(columns).with_columns(pl.col("received_at").cast(TIME))
