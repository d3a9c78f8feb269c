"""Gives a message the answer that other wordings of its question have."""

from msgspec import structs

from tiergate.cache.groups import group_of
from tiergate.cache.scopes import may_be_shared
from tiergate.core.message import Message, Route
from tiergate.policy.dialogue import only_greetings
from tiergate.policy.policy import Policy


def is_confirmed_for_template(
    words: str, intent: str, confidence: float, language: str, policy: Policy
) -> bool:
    group = group_of(words, policy.confirmed.groups(intent, language), confidence)
    return bool(group and group.lead is None)


def with_shared_wording(route: Route, message: Message, words: str, policy: Policy) -> Route:
    """Names the wording under which an opening question's answer is shared, if not its own.

    That is its group's lead, or else `words`: the question without its pleasantries.
    """
    if route.tier not in ("small", "large") or not route.intent or message.has_context:
        return route
    # Words that the customer did not write, such as those read from pinyin, are only for routing.
    if message.fragment or words not in message.question:
        return route
    groups = [] if route.also else policy.confirmed.groups(route.intent, message.language)
    if not (groups or words != message.question) or not only_greetings(message.history):
        return route
    confidence = route.confidence if route.guess == route.intent else None
    group = group_of(words, groups, confidence or 0)
    wording = (group and group.lead) or words
    if wording == message.question or not may_be_shared(wording, route, policy):
        return route
    return structs.replace(route, wording=wording)
