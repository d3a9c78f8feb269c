"""Tells when a model says that something was changed, and neither a write nor a result shows it.

"I have cancelled it" needs a write of this conversation. "It was cancelled on Monday" may also rest
on a tool's result or on an earlier turn.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

from msgspec import json

from tiergate.core.events import UNREADABLE, Turn, Write
from tiergate.ladder.arguments import scalars_in
from tiergate.ladder.case import Case
from tiergate.ladder.claim_wordings import ClaimedDeed, claims_in, compile_result_pattern, deeds_of
from tiergate.ladder.offers import summary_of
from tiergate.ladder.prompt import prompt_for
from tiergate.settings import Tool
from tiergate.text.characters import fold

# In bytes. A longer clause that stands in the prompt is one of the shop's facts, and no claim.
SHORTEST_QUOTE = 24
_ID = re.compile(r"[a-z]{0,32}+\d{4,}(?![.\d]\d)")
# A field with such a name says what may be done, not what has been.
_PERMISSION = re.compile(
    r"(?i)^can(?!cel)|^may|able|allow|eligib|policy|fee|window|deadline|until|days|method|_by$"
)
_NOT_YET = re.compile(r"\b(?:not|no|never|can|cannot|may|will|if|only)\b|n't|[没未不无可]")


def claims_too_much(answer: str, case: Case, tools: Mapping[str, Tool]) -> bool:
    return any(not _is_borne_out(claim, case, tools) for claim in claims_in(answer))


def _is_borne_out(claim: ClaimedDeed, case: Case, tools: Mapping[str, Tool]) -> bool:
    message, deed = case.message, claim.deed

    def does_it(write: Write) -> bool:
        tool = tools.get(write.tool)
        about = fold(f"{write.tool} {summary_of(tool, message.language) if tool else ''}")
        return deed in deeds_of(about)

    failed = [_text_of(w.write) for w in case.writes if w.fate != "done" and does_it(w.write)]
    done = [(w.write, w.body) for w in case.writes if w.fate == "done"]
    done += [(write, "") for write in message.notes.written]
    by_writes = [f"{_text_of(write)} {fold(body)}" for write, body in done if does_it(write)]
    shown = [] if claim.is_own else list(_shown_done(claim, case))
    named = set(_ID.findall(claim.clause))
    if failed:
        # Where a like write has failed, the claim must say which one it means.
        others = {id for each in (*by_writes, *shown) for id in _ID.findall(each)}
        if (by_writes or not deed.in_a_tool) and not named & others:
            return False
        if named & {id for each in failed for id in _ID.findall(each)} - others:
            return False
    if not (support := " ".join([*by_writes, *shown])):
        return False
    # An id of the same shape as one in the evidence is another order, which needs its own.
    known = set(_ID.findall(support))
    meant = named or set(_ID.findall(fold(message.text)))
    strangers = {id for id in meant - known if _shape(id) in map(_shape, known)}
    return not strangers or (not named and bool(meant & known))


def _shown_done(claim: ClaimedDeed, case: Case) -> Iterator[str]:
    """The texts that show the claim's deed as done: records of results, and earlier words."""
    message = case.message
    if len(claim.clause.encode()) > SHORTEST_QUOTE and claim.clause in fold(prompt_for(case)):
        yield claim.clause
    # A model may take the customer's word for what happened, but not over a write's own result.
    for turn in (*message.history, Turn("user", message.text)):
        if not (turn.is_customers and case.writes):
            yield from (c.clause for c in claims_in(turn.text) if c.deed is claim.deed)
    shows = compile_result_pattern(claim.deed).search
    for result in case.known:
        with suppress(*UNREADABLE):
            about = fold(" ".join(map(str, scalars_in(result.arguments))))
            for states, ids in _records(json.decode(result.body), about):
                if any(shows(each) and not _NOT_YET.search(each) for each in states):
                    yield ids


def _records(value: object, around: str) -> Iterator[tuple[list[str], str]]:
    """For each object in a result: what it states, and all the text that says what it is about."""
    if isinstance(value, list):
        for each in value:
            yield from _records(each, around)
    elif isinstance(value, dict):
        flat = {n: v for n, v in value.items() if v and not isinstance(v, dict | list)}
        around = f"{around} {fold(' '.join(map(str, flat.values())))}"
        names = [name for name in value if value[name] and not _PERMISSION.search(name)]
        states = [*names, *(each for each in flat.values() if isinstance(each, str))]
        whole = f"{around} {fold(' '.join(map(str, scalars_in(value))))}"
        yield [fold(each).replace("not_", "not ") for each in states], whole
        for each in value.values():
            yield from _records(each, around) if isinstance(each, dict | list) else ()
    elif isinstance(value, str):
        yield [fold(value)], f"{around} {fold(value)}"


def _text_of(write: Write) -> str:
    return fold(" ".join(map(str, scalars_in(write.arguments))))


def _shape(id: str) -> str:
    return re.sub(r"\d", "0", id)
