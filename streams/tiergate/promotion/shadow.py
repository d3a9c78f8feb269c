"""Tries a candidate small model on sampled traffic, and measures it against the large model."""

import asyncio
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from msgspec import Struct, structs
from pydantic import ValidationError

from tiergate.core.errors import TiergateError
from tiergate.core.events import Request
from tiergate.core.progress import Advance, progress
from tiergate.engine.decisions import Asked
from tiergate.ladder.case import Case, NeedsPerson
from tiergate.ladder.prompt import turns_for
from tiergate.promotion.agreement import Share, estimated_share
from tiergate.promotion.limits import SETTINGS_BEHIND
from tiergate.promotion.offline import Offline, RunEnds, is_reference, offline
from tiergate.promotion.sampling import sample_traffic
from tiergate.settings import Model, Settings
from tiergate.settings.toml_files import describe, suggestion

AT_ONCE = 8


class ComparedAnswers(Struct, kw_only=True):
    """One sample's answers. `doubt` is why it would escalate; `agrees` is None if undecided."""

    text: str
    intent: str | None
    answer: str | None
    reference: str | None
    doubt: str | None
    agrees: bool | None


class Shadow(Struct, kw_only=True):
    """A shadow run's report. `doubted` is the share of all answers that would have escalated,
    and `caught` that share of the disagreements. Undecided pairs count against `agreement`."""

    passed: bool
    failures: list[str]
    candidate: str
    traffic: str
    tolerance: float
    agreement: Share
    caught: Share
    doubted: Share
    undecided: int
    unanswered: int
    skipped: int
    stopped: str | None
    premium_calls: int
    premium_cost: float
    simulated: bool
    disagreements: list[ComparedAnswers]


def with_candidate(settings: Settings, model: str | None, base_url: str | None) -> Settings:
    """The same settings, with the candidate as the small model's first provider."""
    usual = settings.gate.candidate or settings.models.small
    if not usual and not model:
        raise TiergateError("there is no candidate; give --model, or set models.small")
    try:
        candidate = usual or Model(model=model or "")
        candidate = candidate.model_copy(update={"model": model or candidate.model})
        # A key is for one provider, and must not follow the candidate to another address.
        candidate = candidate.moved_to(base_url) if base_url else candidate
    except ValidationError as error:
        raise TiergateError(f"the candidate: {describe(error, Model)}") from None
    if candidate.is_among(settings.models.large):
        raise TiergateError("the candidate is the large model, whose every call needs a grant")
    further = settings.models.small.providers if settings.models.small else {}
    return _with_small(settings, candidate.model_copy(update={"providers": further}))


def with_provider_as_candidate(settings: Settings, name: str) -> Settings:
    small = settings.models.small
    providers = {each.name: each for each in (small.every_provider if small else ())}
    if name not in providers:
        raise TiergateError(f"the small model has no provider {name}{suggestion(name, providers)}")
    candidate = Model.model_construct(**dict(providers[name]))
    gate = settings.gate.model_copy(update={"candidate": candidate})
    return settings.model_copy(update={"gate": gate})


def _with_small(settings: Settings, small: Model) -> Settings:
    models = settings.models.model_copy(update={"small": small})
    return settings.model_copy(update={"models": models})


async def shadow(
    settings: Settings, given: Sequence[Request] | None, wanted: int, seed: int | None
) -> Shadow:
    """Compares the candidate, which is `settings.models.small`, with the large model."""
    assert settings.models.small
    # No other provider may answer in the candidate's place.
    settings = _with_small(settings, settings.models.small.model_copy(update={"providers": {}}))
    async with offline(settings) as run:
        with progress("Sampling traffic"):
            traffic, samples = await sample_traffic(run, given, wanted, seed)
        at_once = min(AT_ONCE, *(it.max_in_flight for _, it in settings.models.every_provider()))
        trials, queue = _Comparer(run, wanted), iter(samples)
        with progress(f"Comparing {wanted:,} answers with the large model's", wanted) as advance:
            await asyncio.gather(*(trials.work(queue, advance) for _ in range(at_once)))
    return trials.report(traffic)


@dataclass
class _Comparer:
    run: Offline
    wanted: int
    done: list[ComparedAnswers] = field(default_factory=list)
    skipped: int = 0
    stopped: str | None = None
    # The ledger grants a request once, and the next run may sample the same ones.
    name: str = field(default_factory=lambda: f"shadow-{secrets.token_hex(4)}")

    async def work(self, queue: Iterator[Asked], advance: Advance) -> None:
        while self.wanted and not self.stopped and (sample := next(queue, None)):
            self.wanted -= 1
            message, route, policy = sample
            message = structs.replace(message, id=f"{self.name}/{message.id}")
            case = self.run.case(message, route, policy, "shadow")
            try:
                trial = await self._try(case)
            except NeedsPerson:
                trial = None
            except RunEnds as end:
                self.stopped = end.cause
                return
            if trial:
                self.done.append(trial)
                advance(1)
            else:
                self.skipped, self.wanted = self.skipped + 1, self.wanted + 1

    async def _try(self, case: Case) -> ComparedAnswers | None:
        """None when the request would reach no model, or the large one gave no whole answer."""
        ladder = self.run.engine.ladder
        if await ladder.prepare(case):
            return None
        step = await ladder.small_step(case)
        said = step.completion if step.completion.status == "ok" else None
        trial = ComparedAnswers(
            text=case.message.text,
            intent=case.route.intent,
            answer=said.text if said else None,
            reference=None,
            doubt=step.doubt,
            agrees=False,
        )
        if said:
            reference = await self.run.ask_large(case, turns_for(case))
            if not is_reference(reference):
                return None
            trial.reference = reference.text
            trial.agrees = await self.run.agrees(case, reference.text, said.text)
        return trial

    def report(self, traffic: str) -> Shadow:
        settings, done = self.run.settings, self.done
        assert settings.models.small
        agreement = estimated_share(sum(trial.agrees is True for trial in done), len(done))
        differing = [trial for trial in done if trial.agrees is False]
        failures = list(_failures(agreement, settings.gate.tolerance, self.stopped))
        calls, cost = self.run.premium_spend()
        return Shadow(
            passed=not failures,
            failures=failures,
            candidate=settings.models.small.model,
            traffic=traffic,
            tolerance=settings.gate.tolerance,
            agreement=agreement,
            caught=estimated_share(sum(bool(trial.doubt) for trial in differing), len(differing)),
            doubted=estimated_share(sum(bool(trial.doubt) for trial in done), len(done)),
            undecided=sum(trial.agrees is None for trial in done),
            unanswered=sum(trial.answer is None for trial in done),
            skipped=self.skipped,
            stopped=self.stopped,
            premium_calls=calls,
            premium_cost=cost,
            simulated=self.run.simulated,
            disagreements=differing,
        )


def _failures(agreement: Share, tolerance: float, stopped: str | None) -> Iterator[str]:
    needed, why = 1 - tolerance, f" (stopped: {stopped})" if stopped else ""
    if limits := (SETTINGS_BEHIND | {"lane_empty": ("budget.offline.daily",)}).get(stopped or ""):
        why = f" (stopped: {stopped}, by {' or '.join(limits)})"
    if not agreement.of:
        yield f"no answer was compared{why}"
    elif agreement.high < needed:
        yield f"agreement is at most {agreement.high:.1%}, and {needed:.1%} is needed"
    elif agreement.low < needed:
        yield f"{agreement.of:,} answers do not show agreement of {needed:.1%} or more{why}"
