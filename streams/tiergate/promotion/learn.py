"""A round of `learn`: reads traffic and feedback, and gives each tenant its lesson."""

import math
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import chain, product
from pathlib import Path

from msgspec import Struct

from tiergate.analytics.exchanges import Exchange, read_exchanges
from tiergate.analytics.feedback import FeedbackLog, read_feedback_log
from tiergate.analytics.figures import BadRecords
from tiergate.analytics.period import Period
from tiergate.core.errors import TiergateError
from tiergate.core.events import DEFAULT_TENANT
from tiergate.core.progress import progress
from tiergate.kafka.erasing import sign_ins
from tiergate.kafka.erasures import read_erasures
from tiergate.learning.corrections import Corrected
from tiergate.learning.erasing import erase_rows
from tiergate.learning.labeller import messages_a_call
from tiergate.learning.lesson import Learnt, Lesson, Teaching, TimedRow, sole_use_of
from tiergate.learning.saved_rows import Base, Labelling
from tiergate.learning.traffic import traffic_row
from tiergate.learning.writers import get_erasure_name, is_erased, writer_named
from tiergate.policy.catalogue import load_catalogue
from tiergate.policy.learned import learned_folder
from tiergate.policy.pack import OUT_OF_SCOPE
from tiergate.policy.policy import Policy
from tiergate.promotion.consulting import Consulting, usual_calls
from tiergate.promotion.offline import HALF_OF_LANE, offline
from tiergate.routing.configured import configured_encoder
from tiergate.routing.labelled import intents_of_labels
from tiergate.sandbox.standins import with_standins
from tiergate.settings import Settings
from tiergate.settings.toml_files import suggestion

MESSAGES_A_TENANT = 20_000
# With many tenants each gets fewer, but never so few that it could learn nothing.
MESSAGES_IN_ALL = 200_000
FEWEST_MESSAGES = 1_000


@dataclass(frozen=True, kw_only=True)
class Plan:
    seconds_back: int
    kept_seconds: int
    tenant: str | None = None
    # The most premium calls of the round. Without it, as many as leave the lane room for `gate`.
    calls: int | None = None
    corrections: Sequence[Corrected] = ()
    base: Base | None = None
    dry_run: bool = False


class TenantRound(Struct, kw_only=True):
    tenant: str
    # The messages that were read in this round, before those that teach nothing were left out.
    messages: int
    # The corrections that name no intent of the pack, by that name.
    unknown_intents: dict[str, int]
    learnt: Learnt | None = None
    # Another round was at work on this tenant.
    busy: bool = False
    error: str | None = None


class Round(Struct, kw_only=True):
    tenants: list[TenantRound]
    dry_run: bool
    # The large model's name, if the settings have one.
    teacher: str | None
    simulated: bool
    premium_calls: int
    premium_cost: float
    # Why the large model was asked no more.
    stopped: str | None
    failed_calls: dict[str, int]
    bad_feedback: list[BadRecords]


async def learn(settings: Settings, plan: Plan) -> Round:
    policies, large = _policies(settings, plan), settings.models.large
    from_file = _by_tenant(plan.corrections, policies, settings)
    teachers = large.every_provider if large else []
    simulated = settings.sandbox and not all(each.base_url for each in teachers)
    encoder, now = configured_encoder(settings), int(time.time() * 1000)
    async with AsyncExitStack() as stack:
        run = None
        if large and not plan.dry_run and plan.calls != 0:
            run = await stack.enter_async_context(offline(settings, for_data=True))
        elif settings.sandbox:
            await stack.enter_async_context(with_standins(settings))
        period = Period(now - plan.seconds_back * 1000)
        feedback, exchanges = await _read(settings, period, policies)
        consulting, calls, rounds = Consulting(run), plan.calls or 0, []
        if large and plan.calls is None and not (calls := await usual_calls(settings)):
            consulting.stopped = HALF_OF_LANE
        # The quietest tenant goes first, so that the calls which it leaves go to busier ones.
        waiting = sorted(policies, key=lambda name: len(exchanges.get(name, ())))
        for done, name in enumerate(waiting):
            policy, teaching = policies[name], None
            if large:
                share = math.ceil((calls - consulting.calls) / (len(waiting) - done))
                consult = partial(consulting.ask, name, policy)
                at_once = messages_a_call(min(each.max_tokens for each in teachers))
                teaching = Teaching(consult, share, at_once, simulated)
            its_exchanges = exchanges.pop(name, [])
            lesson = Lesson(
                settings=settings,
                policy=policy,
                encoder=encoder,
                now=now,
                teaching=teaching,
                base=plan.base,
                kept_seconds=plan.kept_seconds,
                dry_run=plan.dry_run,
                request_tenants={exchange.tenant for exchange in its_exchanges},
            )
            rounds.append(await _give(lesson, name, its_exchanges, feedback, from_file[name]))
    calls_made, cost = run.premium_spend() if run else (0, 0.0)
    return Round(
        tenants=sorted(rounds, key=lambda each: each.tenant),
        dry_run=plan.dry_run,
        teacher=large.model if large else None,
        simulated=simulated,
        premium_calls=calls_made,
        premium_cost=cost,
        stopped=consulting.stopped,
        failed_calls=dict(consulting.failures),
        bad_feedback=list(feedback.bad_records.values()),
    )


def _policies(settings: Settings, plan: Plan) -> dict[str, Policy]:
    catalogue = load_catalogue(settings)
    every = {DEFAULT_TENANT: catalogue.for_anyone} if catalogue.for_anyone else catalogue.named
    if plan.tenant not in (None, *every):
        hint = suggestion(str(plan.tenant), every) if settings.tenants else "; all share one policy"
        raise TiergateError(f"the settings name no tenant {plan.tenant!r}{hint}")
    chosen = {name: policy for name, policy in every.items() if plan.tenant in (None, name)}
    if plan.base and sum(bool(policy.classifier_file) for policy in chosen.values()) != 1:
        raise TiergateError(
            "--examples and --with-pack describe one `classifier` file that the settings name; "
            "leave them out, or choose its tenant with --tenant"
        )
    return chosen


def _by_tenant(
    corrections: Sequence[Corrected], policies: dict[str, Policy], settings: Settings
) -> dict[str, list[Corrected]]:
    """With each intent spelt as its pack does. A mistake is refused before anything is bought."""
    only = next(iter(policies)) if len(policies) == 1 else None
    found: dict[str, list[Corrected]] = {name: [] for name in policies}
    for each in corrections:
        tenant = (each.tenant if settings.tenants else None) or only
        if tenant is None:
            raise TiergateError(f"{each.place}: it has no tenant; add that column, or use --tenant")
        if tenant in found:
            found[tenant].append(each)
        elif tenant not in settings.tenants:
            hint = suggestion(tenant, settings.tenants)
            raise TiergateError(f"{each.place}: the settings name no tenant {tenant[:64]!r}{hint}")
    for name, rows in found.items():
        intents = _in_pack([each.intent for each in rows], policies[name])
        for each in rows:
            if each.intent not in intents:
                hint = suggestion(each.intent, policies[name].pack.intents)
                raise TiergateError(
                    f"{each.place}: the pack has no intent {each.intent[:64]!r}"
                    f"{hint or f'; write {OUT_OF_SCOPE} where none fits'}"
                )
        found[name] = [each._replace(intent=intents[each.intent]) for each in rows]
    return found


def _in_pack(labels: Sequence[str], policy: Policy) -> dict[str, str]:
    """The intent that each label names, for those that name exactly one."""
    known = {OUT_OF_SCOPE, *policy.pack.intents}
    meant = intents_of_labels(labels, known)
    return {label: its[0] for label, its in meant.items() if len(its) == 1 and its[0] in known}


async def _read(
    settings: Settings, period: Period, policies: dict[str, Policy]
) -> tuple[FeedbackLog, dict[str, list[Exchange]]]:
    def owner(tenant: str) -> str | None:
        if not settings.tenants:
            return DEFAULT_TENANT
        return tenant if tenant in policies else None

    most = max(FEWEST_MESSAGES, min(MESSAGES_A_TENANT, MESSAGES_IN_ALL // len(policies)))
    with progress("Reading traffic and feedback"):
        feedback = await read_feedback_log(settings.kafka, period.since)
        corrected = feedback.intents.get
        exchanges = await read_exchanges(settings.kafka, period, owner, most, corrected)
        if any(tool.signs_in for tool in settings.every_tool().values()):
            # Rows outlive the turns that say who a guest was, and must still be found to be erased.
            found = await sign_ins(settings.kafka, period.since)
            for each in chain(*exchanges.values()):
                if customer := found.get(get_erasure_name(each.writer)):
                    each.writer = writer_named(customer)
        return feedback, exchanges


async def _give(
    lesson: Lesson,
    tenant: str,
    exchanges: list[Exchange],
    feedback: FeedbackLog,
    from_file: list[Corrected],
) -> TenantRound:
    """One tenant's fault is reported, and keeps no other from learning."""
    given = [name for each in exchanges if (name := feedback.intents.get((each.tenant, each.id)))]
    intents = _in_pack(given, lesson.policy)
    unknown = Counter(name for name in given if name not in intents)
    result = TenantRound(tenant=tenant, messages=len(exchanges), unknown_intents=dict(unknown))
    try:
        with nullcontext(True) if lesson.dry_run else sole_use_of(lesson.folder) as is_ours:
            result.busy = not is_ours
            if is_ours:
                _refuse_sharing(lesson.settings, tenant)
                # Read under the lock, so that no erasure comes between this and the saving.
                erasures = await read_erasures(lesson.settings.kafka)
                if not lesson.dry_run:
                    erase_rows(lesson.folder, erasures)
                exchanges = [
                    e for e in exchanges if not is_erased(e.writer, e.received_at, erasures)
                ]
                from_file = [
                    c for c in from_file if not is_erased(c.writer, c.written_at, erasures)
                ]
                heard = [
                    *_heard(exchanges, feedback, intents, lesson),
                    *_read_in(from_file, lesson),
                ]
                result.learnt = await lesson.learn(heard)
    except (TiergateError, OSError) as error:
        result.error = str(error)
    return result


def _refuse_sharing(settings: Settings, tenant: str) -> None:
    """Two tenants can name one classifier file. They have one folder through a link, or where the
    file system ignores the case in which their names differ."""

    def places(name: str) -> list[Path]:
        file = settings.tenants[name].classifier
        named = [learned_folder(settings, name), *([settings.folder / file] if file else [])]
        return [path for path in named if path.exists()]

    for other in sorted(settings.tenants.keys() - {tenant}):
        for ours, theirs in product(places(tenant), places(other)):
            if ours.samefile(theirs):
                raise TiergateError(
                    f"{other} is served from {ours} too, and must not be given what this tenant's "
                    "customers wrote; give each its own"
                )


def _heard(
    exchanges: list[Exchange], feedback: FeedbackLog, intents: dict[str, str], lesson: Lesson
) -> Iterator[TimedRow]:
    for each in exchanges:
        request, label = (each.tenant, each.id), None
        if intent := intents.get(feedback.intents.get(request) or ""):
            label = Labelling(intent, "person", feedback.intents.time_of(request), is_feedback=True)
        if row := traffic_row(each.text, each.history, each.writer, lesson.policy, each.offered):
            yield row, each.received_at, label


def _read_in(corrections: list[Corrected], lesson: Lesson) -> Iterator[TimedRow]:
    for each in corrections:
        if row := traffic_row(each.text, (), each.writer, lesson.policy):
            yield row, each.read_at, Labelling(each.intent, "person", each.saved_at)
