"""The step of the fourth stage: take one request down the ladder, and say what to cache."""

from msgspec import structs

from tiergate.cache.answers import Answers, CachedAnswer, Freshness, cached_answer
from tiergate.cache.flights import Flight
from tiergate.cache.lifetime import jittered
from tiergate.cache.scopes import (
    Scope,
    as_shown,
    cache_seconds,
    is_cached,
    reworded,
    scope_to_write,
    scopes_to_read,
)
from tiergate.core.message import Answer
from tiergate.engine.decisions import Answered
from tiergate.engine.recall import recall_routed
from tiergate.ladder.case import Case
from tiergate.ladder.prompt import prompt_for
from tiergate.ladder.steps import Ladder


class Dispatch:
    def __init__(self, ladder: Ladder, answers: Answers) -> None:
        self.ladder = ladder
        self._answers = answers
        self._flights: dict[bytes, Flight[None]] = {}

    async def answer(self, case: Case) -> Answered:
        """The caller must store the decision's entry before it awaits anything, since requests
        that waited for this one look for it next."""
        case.message = reworded(case.message, case.route)
        message, route, policy = case.message, case.route, case.policy
        # A write can be offered under any intent, and no stored answer may stand in for running it.
        may_reuse = is_cached(message, route, policy) and not message.consent
        scopes = scopes_to_read(message, policy) if may_reuse else []
        scope = scope_to_write(message, route, policy, scopes)
        if scope and (same_question := self._flights.get(scope.key)):
            await case.queue(same_question.join, at_least=self.ladder.limits.deadline_seconds / 2)
        if recalled := recall_routed(self._answers, scopes, route):
            return structs.replace(recalled, seconds_queued=case.seconds_queued)
        if not scope:
            return _answered(case, await self.ladder.answer(case), None)
        case.message, began_at = as_shown(message, scope), case.clock()
        with Flight(self._flights, scope.key):
            answer = await self.ladder.answer(case)
        return _answered(case, answer, _entry(case, scope, answer, began_at))


def _entry(case: Case, scope: Scope, answer: Answer, began_at: float) -> CachedAnswer | None:
    """An entry lives no longer than the tool results that its answer was made from."""
    if not answer.reusable or case.results_expire_at <= case.clock():
        return None
    lifetime = jittered(cache_seconds(case.route, case.policy))
    expires_at = min(case.results_expire_at, began_at + lifetime)
    freshness = Freshness(began_at, expires_at, case.basis)
    return cached_answer(case.message, case.route, scope, answer.text, freshness)


def _answered(case: Case, answer: Answer, keep: CachedAnswer | None) -> Answered:
    prompt = prompt_for(case) if answer.degraded else ""
    return Answered(answer, case.route, tuple(case.trace), keep, prompt, case.seconds_queued)
