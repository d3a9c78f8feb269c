"""What a model is told about tools: how to use them, and what they have returned."""

from collections.abc import Iterator, Sequence

from msgspec import json

from tiergate.core.events import Arguments
from tiergate.core.message import Message, Result

NO_NEED_TO_ASK = (
    "When the customer wants a change, call its tool without asking first. They are then shown "
    "the call, and it runs only if they confirm it. For several changes, make the calls together."
)
NOT_SIGNED_IN = (
    "The customer is not signed in. For anything about their orders or account, first ask for the "
    "details that a tool needs to identify them, and call it. You then get more tools."
)
SIGNS_IN_ELSEWHERE = (
    "The customer is not signed in, so you can neither see nor change their orders or account. "
    "Say nothing of how those stand. Answer what can be answered in general."
)
NO_MORE_TOOLS = (
    "No tool can be called now. Answer from the results above, and say what is still open."
)
HAS_RUN = (
    "The customer has confirmed, and the calls below were made. Tell them what came of it. If one "
    "was refused, explain why; you may then call another tool that would help."
)
HAS_NOT_RUN = (
    "The changes that you last proposed have NOT been made, since the reply was no plain yes. If "
    "the customer still wants them, call their tools again, together with anything new."
)


def tool_notes(message: Message, results: Sequence[Result]) -> Iterator[str]:
    """Paragraphs of the system prompt."""
    notes = message.notes
    if notes.signed_in:
        yield f"The customer has been identified. Their id is {_escaped(notes.signed_in)}."
    if notes.dropped:
        yield HAS_NOT_RUN
    if message.consent:
        yield HAS_RUN
    for each in results:
        # Models are not shown the request's context, from which an argument may have come.
        shown = {name: its for name, its in each.arguments.items() if name not in message.context}
        call = "" if each.ahead else f"{each.tool}({_escaped(shown)}) returned:\n"
        yield f'{call}<result tool="{each.tool}">{each.body}</result>'


def _escaped(value: Arguments | str) -> str:
    return json.encode(value).decode().replace("<", "\\u003c")
