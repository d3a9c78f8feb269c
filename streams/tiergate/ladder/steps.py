"""The ladder.

small tier   small ─ sure ─▶ done
               └ unsure, rejected, timed out, failed twice ─▶ large ─ ok ─▶ done
                                                                └ denied or failed ─▶ fall
large tier   large ─ ok ─▶ done
               └ denied or failed ─▶ small ─▶ fall

fall         the small model's answer if it is usable, else the intent's FAQ, else a person
"""

from dataclasses import dataclass

from msgspec import Struct, structs

from tiergate.budget.ceilings import BILL_CEILING
from tiergate.budget.customers import CUSTOMER_LIMIT
from tiergate.budget.entries import UNREACHABLE
from tiergate.core.events import Reason, Source
from tiergate.core.message import Answer
from tiergate.core.ports import Completion
from tiergate.ladder.case import Case, NeedsPerson
from tiergate.ladder.confidence import Verifier
from tiergate.ladder.premium import Premium
from tiergate.ladder.providers import Providers
from tiergate.ladder.rounds import ask_in_rounds
from tiergate.ladder.tools import Toolbox, Toolboxes
from tiergate.policy.dialogue import only_greetings
from tiergate.policy.phrases import Phrase, phrase
from tiergate.settings import LadderLimits

# The limits that take all models from a request, and what the customer is then told. They make no
# ticket, since they would make one for every message.
LIMITS: dict[str, Phrase] = {CUSTOMER_LIMIT: "slow_down", BILL_CEILING: "resting"}


class SmallStep(Struct, frozen=True, gc=False):
    """What the small model made of a request. `doubt` is why the large model is wanted."""

    completion: Completion
    doubt: Reason | None

    @property
    def is_usable(self) -> bool:
        """An unsure answer may still be sent, as degraded. A rejected or missing one may not."""
        return self.doubt in (None, "low_confidence")


@dataclass(frozen=True)
class Ladder:
    limits: LadderLimits
    small: Providers
    premium: Premium | None
    verifier: Verifier
    toolboxes: Toolboxes

    async def answer(self, case: Case) -> Answer:
        toolbox, answer = self.toolboxes.of(case), await self._climb(case)
        if case.writes and not answer.offer:
            answer = _with_report(case, toolbox, answer)
        if answer.source in ("small", "large") and toolbox.must_sign_in_elsewhere(case):
            answer = _asking_to_sign_in(case, answer)
        notes = toolbox.notes_after(case)
        return structs.replace(answer, notes=notes) if notes else answer

    async def _climb(self, case: Case) -> Answer:
        # Before any tool is read. Writes that the customer has agreed to run whatever the limit.
        if not case.message.consent and not case.may_call():
            return _fall(case, CUSTOMER_LIMIT)
        try:
            if answer := await self.prepare(case):
                return answer
            premium = None if case.message.fragment else self.premium
            if premium and case.route.tier == "large":
                return await self._down_from_large(case, premium)
            return await self._up_from_small(case, premium)
        except NeedsPerson as need:
            if need.cause == "tool_busy" and not case.writes:
                return _fall(case, "overloaded")
            return case.policy.handoff(need.cause, case.message.language)

    async def prepare(self, case: Case) -> Answer | None:
        """Runs the writes that the customer has agreed to, or else the intent's reads. Returns an
        answer if the customer must give something first."""
        toolbox = self.toolboxes.of(case)
        if offer := case.message.consent:
            if await toolbox.run_consented(case, offer):
                return None
            case.trace.append("offer")
            offer = structs.replace(offer, may_have_run=True, context=case.message.context)
            return Answer(text=offer.text, source="faq", offer=offer)
        # A page that gave orders could else have a write run that nobody has agreed to.
        if case.route.passages and toolbox.writes_unasked(case):
            case.route = structs.replace(case.route, passages=())
        if toolbox.must_sign_in_elsewhere(case):
            route = case.route
            if route.is_certain and not route.passages and only_greetings(case.message.history):
                general = case.policy.template(case.route.intent, case.message.language)
                return _asking_to_sign_in(case, Answer(text=general or "", source="faq"))
            # The intent's tools cannot help a guest, but its facts or a page may.
            case.route = structs.replace(case.route, tier="small")
        toolbox.recall(case)
        if question := await toolbox.read_ahead(case):
            case.trace.append("ask")
            return Answer(text=question, source="faq")
        return None

    async def small_step(self, case: Case) -> SmallStep:
        case.trace.append("small")
        limits = self.limits
        # Each round has the model's time anew, but a long chain leaves an escalation its share.
        first_ends = min(case.now() + limits.small_seconds, case.deadline)
        last_ends = max(first_ends, case.deadline - limits.deadline_seconds / 4)
        ask = self.small.unmetered(case, last_ends)

        def until() -> float:
            return min(case.now() + limits.small_seconds, last_ends)

        completion = await ask_in_rounds(
            case, self.toolboxes.of(case), ask, limits.max_rounds, until
        )
        if completion.status == "false_claim":
            return SmallStep(completion, "verifier_reject")
        if completion.status != "ok":
            late = completion.status in ("timeout", "out_of_time")
            return SmallStep(completion, "timeout_primary" if late else "error_primary")
        # An offer is in a template's words, and the customer is its judge.
        if case.offer:
            return SmallStep(completion, None)
        # The signals get half of the time that is left, and an escalation the other half.
        opinion = await self.verifier.assess(case, completion, (case.now() + case.deadline) / 2)
        if opinion == "rejected":
            return SmallStep(completion, "verifier_reject")
        sure = opinion == "sure" and not completion.was_cut
        return SmallStep(completion, None if sure else "low_confidence")

    async def _up_from_small(self, case: Case, premium: Premium | None) -> Answer:
        small = await self.small_step(case)
        # An overload of the small model is no reason to spend the large one's budget.
        if small.completion.status == "busy":
            return _fall(case, "overloaded")
        if small.completion.status in (*LIMITS, UNREACHABLE.word):
            return _fall(case, small.completion.status)
        # A template says what came of the writes as truly as the large model could.
        if case.writes and small.completion.status == "false_claim":
            return Answer(text="", source="faq")
        if small.doubt and premium:
            large = await self._large_step(case, premium, small.doubt, case.deadline)
            if large.status == "ok":
                return _from_model(case, large, "large", small.doubt)
            return _fall_to(case, small, small.doubt, large.status)
        if not small.is_usable:
            return _fall(case, str(small.doubt))
        answer = _from_model(case, small.completion, "small", None)
        return structs.replace(answer, reusable=False) if small.doubt else answer

    async def _down_from_large(self, case: Case, premium: Premium) -> Answer:
        reason: Reason = "large_intent" if case.intent else "unknown_intent"
        left_for_small = min(self.limits.small_seconds, self.limits.deadline_seconds / 3)
        large = await self._large_step(case, premium, reason, case.deadline - left_for_small)
        if large.status == "ok":
            return _from_model(case, large, "large", reason)
        return _fall_to(case, await self.small_step(case), reason, large.status)

    async def _large_step(
        self, case: Case, premium: Premium, reason: Reason, until: float
    ) -> Completion:
        case.trace.append("large")
        toolbox, ask = self.toolboxes.of(case), premium.metered(case, reason)
        completion = await ask_in_rounds(case, toolbox, ask, self.limits.max_rounds, lambda: until)
        case.fell_from_large = completion.status != "ok"
        return completion


def _from_model(case: Case, completion: Completion, source: Source, why: Reason | None) -> Answer:
    if completion.was_cut:
        return _degraded(case, completion.text, source, why, "truncated")
    notes = case.message.notes
    is_private = case.is_private or case.writes or case.recalled or notes.signed_in or notes.dropped
    reusable = completion.finish == "stop" and not is_private
    return Answer(
        text=completion.text, source=source, reason=why, reusable=reusable, offer=case.offer
    )


def _asking_to_sign_in(case: Case, answer: Answer) -> Answer:
    case.trace.append("sign_in")
    request = case.policy.messages.sign_in[case.message.language]
    was_asked = any(request in turn.text for turn in case.message.history if not turn.is_customers)
    text = answer.text if was_asked else f"{answer.text}\n{request}".lstrip()
    return structs.replace(answer, text=text, reusable=False)


def _fall_to(case: Case, small: SmallStep, reason: Reason, cause: str) -> Answer:
    if small.is_usable:
        return _degraded(case, small.completion.text, "small", reason, cause)
    status = small.completion.status
    return _fall(case, status if status in LIMITS else cause, reason)


def _fall(case: Case, cause: str, reason: Reason | None = None) -> Answer:
    """The steps below the models: the intent's general answer, and then a person."""
    template = case.policy.template(case.route.intent, case.message.language)
    # A refusal needs no person: the report of the writes gives its reason.
    if case.writes and not case.has_written:
        return _degraded(case, "", "faq", reason, cause)
    if cause in LIMITS and not case.has_written:
        notice = phrase(case.policy, LIMITS[cause], case.message.language)
        text = f"{template}\n{notice}" if template else notice
        return Answer(text=text, source="faq", degraded=True, reason=reason, cause=cause)
    # After a write, the general answer could deny what has just been done.
    if template and not case.has_written:
        return _degraded(case, template, "faq", reason, cause)
    return structs.replace(case.policy.handoff(cause, case.message.language), reason=reason)


def _degraded(case: Case, text: str, source: Source, reason: Reason | None, cause: str) -> Answer:
    text = f"{text}\n{case.policy.messages.degraded[case.message.language]}"
    return Answer(
        text=text, source=source, degraded=True, reason=reason, cause=cause, offer=case.offer
    )


def _with_report(case: Case, toolbox: Toolbox, answer: Answer) -> Answer:
    """Only a model's account of writes that all went through is sent without the template's."""
    is_a_models = answer.source in ("small", "large")
    if is_a_models and all(each.fate == "done" for each in case.writes):
        return answer
    report = toolbox.report(case, with_reasons=not is_a_models)
    return structs.replace(answer, text=f"{report}\n{answer.text.lstrip()}".rstrip())
