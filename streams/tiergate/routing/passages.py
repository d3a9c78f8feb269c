"""Gives routes the passages of the help pages that are likely to help."""

from collections.abc import Mapping

from cachebox import LRUCache
from msgspec import structs

from tiergate.core.message import CERTAIN, Message, Route
from tiergate.engine.embed import Pairs
from tiergate.knowledge.library import Finding, Library, Search
from tiergate.policy.dialogue import CHARACTERS_A_TURN, is_pleasantry, only_greetings
from tiergate.policy.policy import Policy
from tiergate.routing.router import Router

REMEMBERED_QUESTIONS = 8192


class PassageFinder:
    """Only one thread may use it at a time."""

    def __init__(
        self, libraries: Mapping[Policy, Library], routers: Mapping[Policy, Router]
    ) -> None:
        self._libraries, self._routers = libraries, routers
        self._findings: LRUCache[object, Finding] = LRUCache(REMEMBERED_QUESTIONS)

    def add_to(self, routes: list[Route], asked: Pairs) -> list[Route]:
        return [
            _with_finding(route, self._search(message, route, policy), policy)
            if policy.pages_version and _is_for_a_model(route, message)
            else route
            for route, (message, policy) in zip(routes, asked, strict=True)
        ]

    def _search(self, message: Message, route: Route, policy: Policy) -> Finding:
        library, language = self._libraries[policy], message.language
        question = route.wording or self._routers[policy].said_in(message, policy).words
        # The answer to an opening question may be shared, so only its key may decide its passages.
        history = () if only_greetings(message.history) else message.history
        if history or len(question) > CHARACTERS_A_TURN:
            return library.search([Search(question, history, language)])[0]
        key = library.version, question, language
        if not (finding := self._findings.get(key)):
            finding = self._findings[key] = library.search([Search(question, (), language)])[0]
        return finding


def _is_for_a_model(route: Route, message: Message) -> bool:
    return route.tier in ("small", "large") and not is_pleasantry(message.question)


def _with_finding(route: Route, finding: Finding, policy: Policy) -> Route:
    """A question that a page clearly answers needs no premium call, and no intent."""
    if not finding.passages:
        return route
    route, intent = structs.replace(route, passages=finding.passages), policy.intent(route.intent)
    if not finding.is_clear:
        return route
    if not intent:
        return structs.replace(route, tier="small", also=())
    # A doubtful intent would have the customer give a number, or sign in, before any answer.
    if intent.tools and route.intent == route.guess and (route.confidence or 0) < CERTAIN:
        also = (str(route.intent), *route.also)
        return structs.replace(route, tier="small", intent=None, also=also, wording=None)
    return structs.replace(route, tier="small")
