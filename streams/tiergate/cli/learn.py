"""`tiergate learn`."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tiergate.cli.options import (
    DEFAULT_ENCODING,
    AsJson,
    Config,
    FileEncoding,
    broker_settings_from,
)
from tiergate.cli.running import run_async
from tiergate.cli.verdicts import columns, show
from tiergate.core.errors import TiergateError

if TYPE_CHECKING:
    from tiergate.learning.comparison import Comparison
    from tiergate.learning.lesson import Learnt
    from tiergate.learning.saved_rows import Base
    from tiergate.promotion.learn import Round, TenantRound
    from tiergate.settings import Settings

log = logging.getLogger(__name__)

EXAMPLES_SHOWN = 3


def learn(
    since: Annotated[str, typer.Option(help="How far back to read, such as 12h.")] = "3d",
    tenant: Annotated[str | None, typer.Option(help="Only this tenant of the settings.")] = None,
    corrections: Annotated[
        Path | None, typer.Option(help="Rows of text and intent, as from `report --review`.")
    ] = None,
    calls: Annotated[
        int | None,
        typer.Option(
            min=0, help="The most premium calls.", show_default="40, within half the lane"
        ),
    ] = None,
    keep: Annotated[str, typer.Option(help="How long messages and labels are kept.")] = "30d",
    examples: Annotated[
        Path | None, typer.Option(help="What the settings' classifier file was trained on.")
    ] = None,
    with_pack: Annotated[
        bool, typer.Option("--with-pack", help="That file was trained on the pack's examples.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Compare, but call no model and write nothing.")
    ] = False,
    every: Annotated[
        str | None, typer.Option(help="Go on, with this pause between rounds, such as 6h.")
    ] = None,
    encoding: FileEncoding = DEFAULT_ENCODING,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Learn from recent traffic and feedback; replace the classifier if the new one is better."""
    from tiergate.analytics.period import seconds_in
    from tiergate.learning.corrections import read_corrections
    from tiergate.promotion.learn import Plan
    from tiergate.promotion.learn import learn as one_round
    from tiergate.promotion.offline import is_a_fault

    settings, pause = broker_settings_from(config), every and seconds_in(every)
    plan = Plan(
        seconds_back=seconds_in(since),
        kept_seconds=seconds_in(keep),
        tenant=tenant,
        calls=calls,
        corrections=read_corrections(corrections, encoding) if corrections else (),
        base=_base(settings, tenant, examples, with_pack, encoding),
        dry_run=dry_run,
    )
    if not pause:
        report = run_async(one_round(settings, plan))
        passed = not is_a_fault(report.stopped) and not any(each.error for each in report.tenants)
        show(report, _in_words(report), as_json, passed)
        return

    async def shown_round() -> None:
        # Read afresh, as the packs are, so that a new tenant or model needs no restart.
        report = await one_round(broker_settings_from(config), plan)
        show(report, _in_words(report), as_json)

    run_async(_on_a_schedule(shown_round, pause), stopped_code=0)


async def _on_a_schedule(one_round: Callable[[], Awaitable[None]], pause: float) -> None:
    while True:
        try:
            await one_round()
        except Exception as error:
            # Only our own errors are known not to quote a customer.
            cause = error if isinstance(error, TiergateError | OSError) else type(error).__name__
            log.error("this round of learning failed, and the next is in %g s: %s", pause, cause)
        await asyncio.sleep(pause)


def _base(
    settings: Settings, tenant: str | None, file: Path | None, with_pack: bool, encoding: str
) -> Base | None:
    from tiergate.learning.saved_rows import Base
    from tiergate.routing.labelled import as_examples, pack_tiers, read_labelled

    if not file:
        return Base([], True, []) if with_pack else None
    owners = (
        its for name, its in settings.tenants.items() if its.classifier and tenant in (None, name)
    )
    intents = pack_tiers(settings.folder / next(owners, settings).pack)
    return Base(as_examples(read_labelled(file, encoding, intents).messages), with_pack, [])


def _in_words(report: Round) -> Iterator[str]:
    from tiergate.analytics.wording import bad_feedback, counted, inert

    for each in report.tenants:
        yield from map(inert, _tenant_in_words(each, report))
        yield ""
    yield from map(bad_feedback, report.bad_feedback)
    if not report.teacher:
        yield "The settings have no large model, so no labels were bought."
    elif report.dry_run:
        yield "This was a dry run: no model was called, and nothing was written."
    else:
        yield f"Premium calls: {report.premium_calls:,}, costing {report.premium_cost:,.4f}."
    if report.failed_calls:
        yield f"Calls that failed: {counted(report.failed_calls)}."
    if report.stopped == "half_of_lane":
        yield "Half of today's offline lane is spent, so nothing was asked. --calls goes past that."
    elif report.stopped:
        yield f"The large model was asked no more: {report.stopped}."
    if report.simulated:
        yield "The teacher is simulated, so its labels say nothing of a real model's."


def _tenant_in_words(result: TenantRound, report: Round) -> Iterator[str]:
    yield f"{result.tenant}: {result.messages:,} recent messages"
    for name, count in result.unknown_intents.items():
        yield f"  Corrections left out, since the pack has no intent {name!r}: {count:,}"
    if result.busy:
        yield "  Skipped: another `tiergate learn` is at work on it."
    if result.error:
        yield f"  Failed: {result.error}"
    if result.learnt:
        yield from (f"  {line}" for line in _learnt_in_words(result.learnt, report))


def _learnt_in_words(learnt: Learnt, report: Round) -> Iterator[str]:
    if learnt.ignored_feedback:
        yield (
            f"Feedback left out, since it would weaken a sensitive intent: "
            f"{learnt.ignored_feedback:,}. Give reviewed corrections with --corrections."
        )
    if not (comparison := learnt.comparison):
        yield "There is nothing to learn from yet."
        return
    yield (
        f"{learnt.rows:,} rows, of which a model has labelled {learnt.model_labels:,} "
        f"and people {learnt.person_labels:,}."
    )
    if learnt.wanted_labels and report.dry_run:
        yield f"The teacher would be asked about {learnt.wanted_labels:,} more."
    elif learnt.wanted_labels:
        yield f"The teacher labelled {learnt.new_labels:,} of {learnt.wanted_labels:,} unsure ones."
        if report.premium_calls and not (learnt.new_labels or report.failed_calls):
            yield "Its answers were not the JSON that it was asked for, or failed their checks."
    yield from _compared(comparison)
    if learnt.replaced:
        yield f"Replaced the classifier: {learnt.replaced}"
    else:
        yield "It would be replaced." if comparison.is_better else "Kept the current classifier."
    if (near := learnt.near_misses) and near.near_misses:
        yield (
            f"Near misses of templates and shared answers: {near.near_misses:,}, "
            f"of which {near.confirmed:,} are confirmed and {near.unchecked:,} wait."
        )
    for proposal in learnt.proposals:
        yield f"Proposed intent {proposal.name}, from {proposal.writers:,} customers:"
        yield from (f"  {text[:100]}" for text in proposal.examples[:EXAMPLES_SHOWN])
    if learnt.proposals and not report.dry_run:
        yield f"To serve one, move its file from {Path(learnt.folder, 'proposed')} into the pack."


def _compared(comparison: Comparison) -> Iterator[str]:
    from tiergate.analytics.wording import percent

    old, new = comparison.old, comparison.new
    rows = [
        [name.replace("_", " "), percent(getattr(old, name)), percent(getattr(new, name))]
        for name in old.__struct_fields__
        if getattr(new, name) is not None
    ]
    yield from columns([["", "current", "new"], *rows])
    yield (
        f"From {comparison.examples:,} examples, each scored by a fit that lacked it; "
        f"{comparison.traffic_rows:,} held-out messages, {comparison.model_labels:,} of them "
        f"labelled by a model; and {comparison.person_labels:,} corrections."
    )
    yield from comparison.reasons
