"""Lets an agent answer a guest whose front end names no conversation.

Strangers may write the very same words, so a transcript cannot say whose chat it is. But a reply
that hands a guest to a person ends with a random reference, which the front end sends back in every
later call, and which names the ticket's conversation.
"""

import re

from tiergate.core.events import Turn

# It keeps a reference from naming any conversation that a shop has named itself.
_PREFIX = "guest-"
_REFERENCE = re.compile(r"\[ref ([0-9a-f]{20})\]")


def build_conversation_id(token: bytes) -> str:
    """`token` is unguessable, and has at least 10 bytes."""
    return _PREFIX + token[:10].hex()


def reference_to(conversation_id: str) -> str:
    return f"[ref {conversation_id.removeprefix(_PREFIX)}]"


def without_references(turns: list[Turn]) -> tuple[list[Turn], str | None]:
    """The turns as models and agents should read them, and the conversation that they name."""
    kept, conversation_id = [], None
    for turn in turns:
        if not turn.is_customers and (found := _REFERENCE.findall(turn.text)):
            conversation_id = _PREFIX + found[-1]
            turn = Turn(turn.role, _remove_references(turn.text))
        kept.append(turn)
    return kept, conversation_id


def _remove_references(text: str) -> str:
    """Remove each reference with the white space before it. A pattern that began with that white
    space would be quadratic in a long run of it."""
    *segments, last_segment = _REFERENCE.split(text)[::2]
    return "".join(map(str.rstrip, segments)) + last_segment
