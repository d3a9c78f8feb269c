"""A customer's message as a row to learn from."""

from collections.abc import Sequence

from tiergate.core.events import Turn
from tiergate.learning.evidence import TrafficRow
from tiergate.policy.dialogue import awaits_reply, is_parting, is_pleasantry
from tiergate.policy.policy import Policy
from tiergate.routing.utterance import utterance_of
from tiergate.text.consent import is_no, is_yes
from tiergate.text.language import guess_language
from tiergate.text.normalise import normalise
from tiergate.text.own_words import could_be_a_placeholder, own_words


def traffic_row(
    text: str, history: Sequence[Turn], writer: str, policy: Policy, offered: Sequence[str] = ()
) -> TrafficRow | None:
    """Takes masked text, and the writes that the turn before it offered. Gives None for what names
    no intent: a yes or a no, a courtesy, a fragment."""
    own = own_words(text).text
    question, writes = normalise(own), list(offered)
    if not guess_language(own) or could_be_a_placeholder(own) or is_parting(question, history):
        return None
    if is_yes(own, question, writes) or is_no(question, writes):
        return None
    said, match = utterance_of(own, question, policy.rules), policy.rules.match(question)
    if is_pleasantry(said.words) or (match and match.kind == "fragment"):
        return None
    is_reply = not said.asks and (bool(writes) or awaits_reply(history))
    return TrafficRow(said.words, writer, is_reply)
