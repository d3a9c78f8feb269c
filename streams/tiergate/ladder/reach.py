"""Which tools a model is offered.

Each tool lengthens the prompt, so a plain question gets its intent's alone. Any other message gets
all that the pack names. That is safe, since a write that is reached in this way waits for a yes.
"""

from collections.abc import Mapping

from tiergate.ladder.case import Case
from tiergate.settings import Tool
from tiergate.text.scanning import scanner

# About forty English words or seventy Chinese characters: more than one plain question.
LONG_MESSAGE_BYTES = 200
TURNS_SEARCHED = 8
# Model-written. A miss costs little, since one tool call opens the rest.
_speaks_of_a_change = scanner(
    r"\b(?:cancel|chang|modif|return|exchang|updat(?:e|ing) (?:my|the|it)|swap|switch|replac|remov"
    r"|add\b|instead|rather|send (?:\w+ ){1,3}(?:back|to))|取消|[改退换換删加]|不要了|不想要"
)


def within_reach(
    case: Case, tools: Mapping[str, Tool], has_called: bool, most_sign_ins: int
) -> list[str]:
    """The intent's own tools come first. `has_called` is true once the model has asked for one."""
    policy, message, own = case.policy, case.message, case.intent.tools if case.intent else []
    others = filter(None, map(policy.intent, case.route.also))
    names = [*own, *(name for intent in others for name in intent.tools)]
    is_guest = message.customer is None
    lacks_customer = is_guest and any(tools[name].needs_customer for name in names)
    if has_called or lacks_customer or _may_need_more(case, [tools[name] for name in names]):
        names += [name for intent in policy.pack.intents.values() for name in intent.tools]
    may_write = message.is_known and not case.offline

    def may_use(name: str) -> bool:
        tool = tools[name]
        if tool.signs_in:
            return may_sign_in(case, most_sign_ins)
        if tool.needs_customer and is_guest:
            return False
        if tool.kind == "write" and not tool.confirm:
            return may_write and name in own and not case.has_written
        return may_write or tool.kind == "read"

    return list(filter(may_use, dict.fromkeys(names)))


def may_sign_in(case: Case, most_failures: int) -> bool:
    message = case.message
    has_tries_left = message.notes.failed_sign_ins < most_failures
    return has_tries_left and message.conversation_id is not None and not case.offline


def _may_need_more(case: Case, named: list[Tool]) -> bool:
    message, route, intent = case.message, case.route, case.intent
    if message.consent or message.notes.signed_in or message.notes.dropped:
        return True
    if not (intent or route.is_for_the_pages):
        return True
    if any(tool.kind == "write" or tool.signs_in for tool in named):
        return True
    # A follow-up keeps its topic's intent, whatever it asks for.
    is_follow_up = route.guess not in (None, route.intent)
    if named and (is_follow_up or len(message.question.encode()) > LONG_MESSAGE_BYTES):
        return True
    earlier = [turn.text for turn in message.history[-TURNS_SEARCHED:] if turn.is_customers]
    if not _speaks_of_a_change("\n".join([message.question, *earlier]).lower()):
        return False
    # "How do returns work?" is answered once for everyone, from a prompt that is no one's own.
    is_general = (not intent or intent.audience == "shared") and not message.history
    pack = case.policy.pack
    return not (is_general and pack.knows_every_word_of(message.question, route.passages))
