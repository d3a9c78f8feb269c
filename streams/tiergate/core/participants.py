"""A reply's `participant`: a token that shows when a conversation passes to another customer."""

from tiergate.core.digest import digest

# Marks a guest whom a tool has signed in. Their requests still name no customer.
_GUEST_PREFIX = "guest-"


def build_participant(
    conversation_id: str | None, customer_id: str | None, signed_in_id: str | None = None
) -> str | None:
    """Return None outside a conversation, and for a guest who has not signed in."""
    if not (conversation_id and (customer := customer_id or signed_in_id)):
        return None
    return ("" if customer_id else _GUEST_PREFIX) + digest(conversation_id, customer)[:8].hex()


def is_same_participant(previous: str | None, current: str | None) -> bool:
    """Return whether the writer with token `current` may see what was written to `previous`.

    A guest may sign in. Signing out, or signing in as someone else, is a change of participant.
    """
    if previous is None:
        return True
    if current is None:
        return previous.startswith(_GUEST_PREFIX)
    return previous.removeprefix(_GUEST_PREFIX) == current.removeprefix(_GUEST_PREFIX)
