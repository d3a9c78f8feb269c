"""One model's part in a request: it is asked, and its tools are run, until it answers in words."""

from collections.abc import Callable
from functools import partial

from tiergate.core.ports import Completion, Json
from tiergate.ladder.case import Case, NeedsPerson
from tiergate.ladder.claims import claims_too_much
from tiergate.ladder.grounding import is_grounded
from tiergate.ladder.handing_off import hands_off
from tiergate.ladder.models import Ask, ToolLoopTurns
from tiergate.ladder.prompt import turns_for
from tiergate.ladder.tool_notes import (
    NO_MORE_TOOLS,
    NO_NEED_TO_ASK,
    NOT_SIGNED_IN,
    SIGNS_IN_ELSEWHERE,
)
from tiergate.ladder.tools import Toolbox

# Past either limit, a model must answer from what it has.
MOST_RESULTS = 100
MOST_RESULT_CHARACTERS = 200_000
# A model that makes the same calls in so many rounds running will not stop by itself.
STUCK_AFTER = 3


async def ask_in_rounds(
    case: Case, toolbox: Toolbox, ask: Ask, most_rounds: int, until: Callable[[], float]
) -> Completion:
    """`until` gives the moment by which a round must end, and is asked as each one begins."""
    offered = toolbox.within_reach(case)
    advice = _advice(case, toolbox, offered)
    turns, exchanges = turns_for(case, advice), list[Json]()
    case.shown = turns
    rounds: list[set[tuple[str, str]]] = []
    provider: str | None = None
    for rounds_left in reversed(range(most_rounds)):
        ends = until()
        request_turns = [*turns, *exchanges]
        if provider and exchanges:
            request_turns = ToolLoopTurns(request_turns, provider, partial(turns_for, case, advice))
        completion = await ask(request_turns, toolbox.for_models(offered), ends)
        requests = completion.tool_requests
        if completion.status != "ok":
            return completion
        if not requests:
            if hands_off(completion.text):
                case.trace.append("handoff")
                raise NeedsPerson("sensitive")
            if claims_too_much(completion.text, case, toolbox.settings):
                case.trace.append("false_claim")
                return Completion(status="false_claim")
            return completion
        if advice == [NO_MORE_TOOLS]:
            break
        if exchanges and completion.provider != provider:
            # After a failover, the loop continues from the portable turns that were sent.
            turns, exchanges = turns_for(case, advice), []
        provider = completion.provider
        told = await toolbox.run_round(case, requests, offered, ends)
        if case.offer:
            case.trace.append("offer")
            return Completion(text=_with_the_offer(case, toolbox, completion.text))
        exchanges.append(completion.turn)
        for request, body in zip(requests, told, strict=True):
            exchanges.append({"role": "tool", "tool_call_id": request.id, "content": body})
        rounds.append({(request.name, request.arguments) for request in requests})
        is_stuck = rounds[-STUCK_AFTER:] == [rounds[-1]] * STUCK_AFTER
        if rounds_left == 1 or is_stuck or _has_read_enough(case):
            # Some providers refuse turns that call tools unless they are given the tools, so the
            # results move into the system prompt.
            offered, advice, exchanges = [], [NO_MORE_TOOLS], []
            turns = turns_for(case, advice)
            continue
        offered = toolbox.within_reach(case, has_called=True)
        if (now_due := _advice(case, toolbox, offered)) != advice:
            lead = turns[0]["content"].removesuffix("".join(f"\n\n{each}" for each in advice))
            turns[0], advice = turns[0] | {"content": "\n\n".join([lead, *now_due])}, now_due
    return Completion(status="too_many_rounds")


def _advice(case: Case, toolbox: Toolbox, offered: list[str]) -> list[str]:
    advice: list[str] = []
    if case.message.customer is None and any(toolbox.settings[n].signs_in for n in offered):
        advice.append(NOT_SIGNED_IN)
    elif toolbox.must_sign_in_elsewhere(case):
        advice.append(SIGNS_IN_ELSEWHERE)
    for name in offered:
        if toolbox.needs_consent(case, name):
            return [*advice, NO_NEED_TO_ASK]
    return advice


def _has_read_enough(case: Case) -> bool:
    size = sum(len(result.body) for result in case.known)
    return len(case.results) >= MOST_RESULTS or size >= MOST_RESULT_CHARACTERS


def _with_the_offer(case: Case, toolbox: Toolbox, words: str) -> str:
    """A model's own words come before an offer only to explain what came of earlier writes."""
    assert case.offer
    if not case.writes:
        return case.offer.text
    given = "\n".join(turn["content"] for turn in turns_for(case))
    is_untrue = hands_off(words) or claims_too_much(words, case, toolbox.settings)
    if is_untrue or not is_grounded(words, given):
        words = ""
    report = toolbox.report(case, with_reasons=not words)
    return "\n".join(filter(None, [report, words, case.offer.text]))
