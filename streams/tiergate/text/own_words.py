"""What the customer wrote, apart from all that their channel delivered with it."""

import re
from typing import NamedTuple

from tiergate.text.cards import without_cards
from tiergate.text.placeholders import is_channel_event, without_faces, without_placeholders
from tiergate.text.quotes import without_quotes

# Most messages have none of these, and one scan for them is all that such a message costs.
_may_hold_more = re.compile(r"[\[【［<「\n:：#]").search
# No list has every channel's faces and stickers, and a customer may also type [help].
could_be_a_placeholder = re.compile(r"(?:\s*+\[(?:[A-Za-z ]{1,16}|\w{1,4})\])++\s*").fullmatch


class OwnWords(NamedTuple):
    text: str
    # True if something was taken out that could change the answer. A smiley could not.
    had_context: bool


def own_words(text: str) -> OwnWords:
    """Ordinary text comes back as it is. Where there is doubt, words count as the customer's."""
    if is_channel_event(text):
        return OwnWords("", True)
    if not (_may_hold_more(text) or "www." in text):
        return OwnWords(text, False)
    text = without_faces(text)
    own = without_quotes(text) if "\n" in text or "「" in text else text
    own = without_placeholders(without_cards(own))
    return OwnWords(text, False) if own.split() == text.split() else OwnWords(own, True)
