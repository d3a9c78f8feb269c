"""The step of the second stage: find each message's intent, and answer those that need no model."""

import math
from collections.abc import Awaitable, Callable, Sequence

from msgspec import structs

from tiergate.cache.answers import Freshness, cached_answer
from tiergate.cache.scopes import scopes_to_read
from tiergate.core.message import Message, Route
from tiergate.engine.decisions import Answered, Asked, Decision, Forward
from tiergate.policy.dialogue import only_greetings
from tiergate.policy.policy import Policy

# The transformer's time grows with a text's length. Once a batch has waited this long, texts of
# more bytes than a long chat message do without it, so that a flood of them holds nobody up.
BEHIND_SECONDS = 1.0
LONG_TEXT_BYTES = 240

Pairs = Sequence[tuple[Message, Policy]]
# Given the length in bytes up to which a text may have the transformer, it routes messages.
FindRoutes = Callable[[float, Pairs], list[Route]]


def longest_encoded(seconds_waited: float, queue_seconds: float) -> float:
    if seconds_waited > queue_seconds:
        return 0
    return LONG_TEXT_BYTES if seconds_waited > BEHIND_SECONDS else math.inf


async def classify(
    routes_of: Callable[[Pairs], Awaitable[list[Route]]], now: float, asked: Sequence[Asked]
) -> list[Decision]:
    pairs = [(message, policy) for message, _, policy in asked]
    routes = await routes_of(pairs)
    # A rule has already named the intent of a FAQ that has no template in the customer's language.
    routes = [
        structs.replace(by_rule, passages=found.passages) if by_rule.intent else found
        for (_, by_rule, _), found in zip(asked, routes, strict=True)
    ]
    return [_decide(*pair, route, now) for pair, route in zip(pairs, routes, strict=True)]


def _decide(message: Message, policy: Policy, route: Route, now: float) -> Decision:
    trace = ("classifier",)
    if route.tier == "human":
        return Answered(policy.handoff("sensitive", message.language), route, trace)
    if route.tier != "faq":
        return Forward(route, trace)
    if not (answer := policy.faq(route.intent, message.language)):
        return Forward(structs.replace(route, tier="small"), trace)
    keep = None
    # Kept so that a repeat needs no classifier. A template changes only with the policy's version.
    if only_greetings(message.history):
        shared = scopes_to_read(message, policy)[-1]
        keep = cached_answer(message, route, shared, answer.text, Freshness(now, math.inf))
    return Answered(answer, route, trace, keep)
