"""Decides whether a message answers a pending confirmation, and how.

A yes belongs to one confirmation. The message identifies it by the first of these that it has:

1. `confirmation_id`;
2. its own history, whose last turn must be the confirmation's text;
3. neither, and then the confirmation must be the conversation's latest reply.
"""

import re

from tiergate.core.digest import digest
from tiergate.core.events import MAX_TEXT_CHARACTERS
from tiergate.core.message import Message, Offer
from tiergate.text.consent import is_no, is_yes
from tiergate.text.masking import mask_secrets
from tiergate.text.own_words import own_words

_ADDITION = re.compile(r"\b(?:and|also|plus|one more thing)\b|另外|还有|顺便|而且|同时|再|对了")
_RETRACTION = re.compile(r"\b(?:but|instead|actually|wait|not|dont|no)\b|不|但|别|等")


def hash_turn_text(text: str) -> bytes:
    """Return a digest of `text` that is the same after it has come back in a request's history,
    where it is truncated and masked, and where front ends change its white space."""
    return digest("".join(mask_secrets(text[:MAX_TEXT_CHARACTERS]).split()))


def refers_to_confirmation(message: Message, offer: Offer) -> bool:
    """Return whether `offer` is the turn that `message` answers, by the module's three rules."""
    if message.confirmation_id:
        return message.confirmation_id == offer.id
    if not message.has_own_history:
        return offer.is_latest_reply
    turns = message.history.copy()
    # Some producers include the message itself in its history.
    while turns and turns[-1].is_customers and turns[-1].text.strip() == message.text.strip():
        turns.pop()
    if not turns or turns[-1].role != "assistant":
        return False
    return hash_turn_text(turns[-1].text) in (offer.reply_digest, hash_turn_text(offer.text))


def is_from_other_chat(message: Message, offer: Offer) -> bool:
    """Return whether the customer wrote `message` in another tab or on another branch of the chat.

    A history that ends with the customer's own turn is not evidence of that: the message may have
    been sent while the confirmation, or the reply to a yes, was on its way.
    """
    follows_own_turn = bool(message.history) and message.history[-1].is_customers
    is_related = follows_own_turn or refers_to_confirmation(message, offer)
    return _is_same_customer(message, offer) and not is_related


def is_ambiguous_retry(message: Message, offer: Offer) -> bool:
    """Return whether `message` could be either a yes to `offer`, or a retry of the yes that
    produced `offer`, from a client that never received it."""
    is_identical = message.may_be_retry and message.question == offer.excluded_answer
    return is_identical and _can_answer(message, offer)


def is_consent(message: Message, offer: Offer) -> bool:
    return (
        _can_answer(message, offer)
        and not is_ambiguous_retry(message, offer)
        and is_yes(own_words(message.text).text, message.question, offer.tool_names)
    )


def is_consent_with_addition(messages: list[Message], offer: Offer) -> bool:
    """Return whether `messages` say "yes, and also…". That runs nothing, since the addition may
    alter a write."""
    joined = " and ".join(message.question for message in messages)
    first_clause, *additions = _ADDITION.split(joined, maxsplit=1)
    return (
        bool(additions)
        and not _RETRACTION.search(additions[0])
        and _can_answer(messages[0], offer)
        and is_yes(first_clause, first_clause, offer.tool_names)
    )


def is_refusal(message: Message, offer: Offer) -> bool:
    """Return whether `message` declines `offer`, even if it was sent before `offer` arrived.

    If the writes may have run, "nothing has changed" could be false, so a model answers instead,
    from a fresh read.
    """
    return (
        not offer.may_have_run
        and _is_same_customer(message, offer)
        and not is_from_other_chat(message, offer)
        and is_no(message.question, offer.tool_names)
    )


def was_sent_after_confirmation(message: Message, offer: Offer) -> bool:
    return message.received_at >= offer.shown_at


def _can_answer(message: Message, offer: Offer) -> bool:
    return (
        _is_same_customer(message, offer)
        and was_sent_after_confirmation(message, offer)
        and refers_to_confirmation(message, offer)
    )


def _is_same_customer(message: Message, offer: Offer) -> bool:
    return not message.from_agent and message.customer_id == offer.customer_id
