"""L1: the answer that is stored for this very question.

It is tried at three stages, since in a backlog most repeats are answered while they are queued.
"""

from collections.abc import Sequence

from tiergate.cache.answers import Answers
from tiergate.cache.scopes import Scope, scopes_to_read
from tiergate.core.message import Answer, Message, Route
from tiergate.core.trace import Nearest
from tiergate.engine.decisions import Answered, Decision, Forward
from tiergate.policy.policy import Policy


def recall(answers: Answers, scopes: Sequence[Scope]) -> Answered | None:
    """On a hit, the message takes the route of the question that was stored."""
    for scope in scopes:
        if entry := answers.get(scope.key):
            is_template = entry.route.tier == "faq"
            answer = Answer(text=entry.text, source="faq" if is_template else "exact_cache")
            return Answered(answer, entry.route, ("exact", Nearest(entry.request_id)))
    return None


def recall_routed(answers: Answers, scopes: Sequence[Scope], route: Route) -> Answered | None:
    """A message that is found under another wording is L2's hit, and keeps its own route."""
    found = recall(answers, scopes)
    if not found or route.wording is None or found.answer.source == "faq":
        return found
    answer = Answer(text=found.answer.text, source="semantic_cache")
    return Answered(answer, route, ("semantic", *found.trace[1:]))


def first_recall(answers: Answers, message: Message, route: Route, policy: Policy) -> Decision:
    """L1 as a step of its own, which shows in the trace even when it misses."""
    return recall(answers, scopes_to_read(message, policy)) or Forward(route, ("exact",))
