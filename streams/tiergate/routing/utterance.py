"""A customer's turn, reduced to the words that bear on its route."""

import re
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

from tiergate.policy.dialogue import asks, clauses_of, is_pleasantry
from tiergate.policy.rules import Rules
from tiergate.policy.screening import unquoted
from tiergate.routing.predictions import gist
from tiergate.text.normalise import normalise

# These bound the work on one message. A model still sees all of it.
CHARACTERS_SPLIT = 1000
MOST_CLAUSES = 16
MOST_PARTS = 8
# New messages are often made of clauses that have been seen, such as a greeting and a question.
REMEMBERED_CLAUSES = 8192
# A clause with no more than this beside a denied word, such as "I don't want to", only denies it.
DISCLAIMER_BYTES = 18
_NEXT_QUESTION = re.compile(
    r"\b(?:and also|also|plus)\b|\band (?=(?:how|what|when|where|which|can|do|does|is|are)\b)"
    r"|(?<=吗)(?=\w{4})|(?<=..)(?:另外|还有就是)|^(?:还有|另外)(?=...)"
)


class Utterance(NamedTuple):
    words: str
    """Normalised, without pleasantries, or sensitive words that are only mentioned."""
    parts: tuple[str, ...]
    """Its clauses, if it has several."""
    asks: bool


def utterance_of(text: str, question: str, rules: Rules) -> Utterance:
    """Only `text` has the punctuation, and only `question` is sure to be the customer's own."""
    question = unquoted(question, text, rules)
    is_marked = {
        part: clause.endswith("?")
        for clause in clauses_of(text[:CHARACTERS_SPLIT])[:MOST_CLAUSES]
        for part in _parts_of(clause)
        if part and part in question
    }
    said = {part: words for part in is_marked if (words := _telling_words(part, rules))}
    clauses = list(is_marked) if said else []
    for part in takewhile(lambda part: part not in said, clauses):
        question = question.removeprefix(part).strip(" ,")
    for part in takewhile(lambda part: part not in said, reversed(clauses)):
        question = question.removesuffix(part).strip(" ,")
    parts = tuple(map(gist, said.values()))[:MOST_PARTS]
    return Utterance(
        gist(said.get(question) or rules.without_mentions(question)),
        parts if len(parts) > 1 else (),
        any(is_marked[part] or asks(part) for part in said),
    )


@lru_cache(REMEMBERED_CLAUSES)
def _parts_of(clause: str) -> tuple[str, ...]:
    return tuple(map(normalise, _NEXT_QUESTION.split(clause)))


@lru_cache(REMEMBERED_CLAUSES)
def _telling_words(clause: str, rules: Rules) -> str:
    if is_pleasantry(clause):
        return ""
    words = rules.without_mentions(clause)
    return "" if words != clause and len(words.encode()) <= DISCLAIMER_BYTES else words
