"""The third stage's step, L2: reuse the answer to an earlier question that meant the same."""

from collections.abc import Awaitable, Callable, Sequence
from itertools import islice

from msgspec import structs

from tiergate.cache.answers import Answers
from tiergate.cache.scopes import Scope, is_cached, reworded, scopes_to_read
from tiergate.cache.semantic import Neighbour, Query
from tiergate.cache.thresholds import DEFAULT_THRESHOLD, WORDING_MATTERS_FROM
from tiergate.core.message import Answer, Message, Route
from tiergate.core.trace import Nearest, Trace
from tiergate.engine.decisions import Answered, Asked, Decision, Forward
from tiergate.engine.recall import recall, recall_routed
from tiergate.policy.policy import Policy

FindNeighbours = Callable[[Sequence[Query]], Awaitable[list[Neighbour | None]]]


async def look_up(answers: Answers, find: FindNeighbours, asked: Sequence[Asked]) -> list[Decision]:
    asked = [(reworded(message, route), route, policy) for message, route, policy in asked]
    scopes = [_scopes(*each) for each in asked]
    queries = [_queries(answers, its, *each) for its, each in zip(scopes, asked, strict=True)]
    all_queries = [query for its in queries for query in its]
    found = iter(await find(all_queries) if all_queries else ())
    # The entries are read only now, since one may have ended during the search.
    decisions: list[Decision] = []
    for (_, route, _), its_scopes, its_queries in zip(asked, scopes, queries, strict=True):
        neighbours = list(islice(found, len(its_queries)))
        if its_scopes:
            recalled = recall_routed(answers, its_scopes, route)
            decisions.append(recalled or _through(answers, neighbours, route))
        else:
            decisions.append(Forward(route))
    return decisions


def _scopes(message: Message, route: Route, policy: Policy) -> list[Scope]:
    return scopes_to_read(message, policy) if is_cached(message, route, policy) else []


def _queries(
    answers: Answers, scopes: list[Scope], message: Message, route: Route, policy: Policy
) -> list[Query]:
    """What to ask the index: nothing about an empty scope, a fragment or an exact repeat, and
    nothing about several intents, of which a like question may have had only one answered."""
    intent, index = policy.intent(route.intent), answers.index
    if not intent or not index or message.fragment or route.also or recall(answers, scopes):
        return []
    threshold = intent.cache_threshold or DEFAULT_THRESHOLD
    # Where wording does not matter, a stored question may say more than the one that is asked.
    # What one customer has added must not reach another.
    to_share = max(threshold, WORDING_MATTERS_FROM)
    return [
        Query(near, message.question, to_share if scope.customer_id is None else threshold)
        for scope in scopes
        if index.holds(near := scope.neighbourhood(route.intent))
    ]


def _through(answers: Answers, neighbours: list[Neighbour | None], route: Route) -> Decision:
    """The answer of the first neighbour that the guards accepted and that is still fresh."""
    trace: Trace = ("semantic",)
    for neighbour in filter(None, neighbours):
        entry = answers.get(neighbour.key)
        refused_by = neighbour.refused_by or (None if entry else "stale")
        similarity = round(neighbour.similarity, 4)
        trace = "semantic", Nearest(entry.request_id if entry else None, similarity, refused_by)
        if entry and not refused_by:
            route = structs.replace(route, passages=entry.route.passages)
            return Answered(Answer(text=entry.text, source="semantic_cache"), route, trace)
    return Forward(route, trace)
