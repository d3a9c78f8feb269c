"""Who may be given an answer again. One rule: the key covers everything that the model saw."""

from msgspec import Struct, structs

from tiergate.core.digest import digest
from tiergate.core.message import Message, Route
from tiergate.policy.dialogue import only_greetings
from tiergate.policy.pack import Intent
from tiergate.policy.policy import Policy

# It is in every shared key. Raise it when the rule for sharing gets stricter, so that answers
# which were shared under a looser one are never found again.
SHARING_RULE = 2
# For an answer that rests on the help pages alone. An edit to them ends it sooner.
PAGES_SECONDS = 3600


class Scope(Struct, frozen=True, gc=False):
    """One customer's cached answers, or with no `customer_id` those that a tenant shares."""

    # All that a model saw, apart from the question.
    name: object
    customer_id: str | None
    # The key under which this scope would hold the answer to the message in hand.
    key: bytes

    def neighbourhood(self, intent: str | None) -> bytes:
        """Names the entries among which the semantic cache may look for a like question."""
        return digest(self.name, intent)


def scopes_to_read(message: Message, policy: Policy) -> list[Scope]:
    """The customer's scope, then the shared one, which closes once more than greetings is said."""
    common: object = policy.version, message.tenant, message.language, message.context
    if message.has_context:
        common = common, message.text
    scopes = []
    if message.customer_id is not None:
        own = common, message.customer_id, message.history
        scopes.append(Scope(own, message.customer_id, digest(own, message.question)))
    if only_greetings(message.history):
        name = digest(SHARING_RULE, common)
        scopes.append(Scope(name, None, digest(name, message.question)))
    return scopes


def is_cached(message: Message, route: Route, policy: Policy) -> bool:
    """An answer about several intents is cached no more widely than each of them allows."""
    # A question under a product card or a quote is another question under the next one.
    if not ((route.intent or route.is_for_the_pages) and message.question) or message.has_context:
        return False
    return all(intent.audience != "never" for intent in _intents(route, policy))


def cache_seconds(route: Route, policy: Policy) -> float:
    return min((intent.cache_seconds for intent in _intents(route, policy)), default=PAGES_SECONDS)


def scope_to_write(
    message: Message, route: Route, policy: Policy, scopes: list[Scope]
) -> Scope | None:
    """The widest of the message's scopes that its answer may go to. It is chosen before any model
    is asked, since it decides what the model is shown."""
    if not is_cached(message, route, policy):
        return None
    for scope in reversed(scopes):
        if scope.customer_id is not None or may_be_shared(message.question, route, policy):
            return scope
    return None


def may_be_shared(question: str, route: Route, policy: Policy) -> bool:
    is_public = all(intent.audience == "shared" for intent in _intents(route, policy))
    return is_public and policy.pack.knows_every_word_of(question, route.passages)


def reworded(message: Message, route: Route) -> Message:
    """The message in the wording under which its answer is shared. Keys are made from that
    wording, so it is also all that a model may see."""
    if route.wording is None:
        return message
    return structs.replace(message, text=route.wording, question=route.wording)


def as_shown(message: Message, scope: Scope | None) -> Message:
    """The message for the model. For a shared answer, that is no more than its key holds: no
    greetings before it, and none of the invisible characters that the normaliser drops."""
    if scope and scope.customer_id is None:
        return structs.replace(message, text=message.question, history=[])
    return message


def _intents(route: Route, policy: Policy) -> list[Intent]:
    return [intent for name in (route.intent, *route.also) if (intent := policy.intent(name))]
