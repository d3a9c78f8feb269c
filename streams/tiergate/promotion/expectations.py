"""Compares what a scripted turn expects with what the engine did."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Protocol

from tiergate.core.events import Arguments, Reply, spelt_out
from tiergate.core.ports import ToolCall
from tiergate.policy.pack import OUT_OF_SCOPE
from tiergate.promotion.scripts import Expected, ExpectedCall
from tiergate.text.characters import fold


class NamedCall(Protocol):
    @property
    def tool(self) -> str: ...

    @property
    def arguments(self) -> Arguments: ...


def unmet(
    expect: Expected, reply: Reply, ran: Sequence[ToolCall], writes: Collection[str]
) -> Iterator[tuple[str, str]]:
    """What was expected and what came, in words, for each expectation that the turn fails."""
    text, intent = _quoted(reply.text), reply.intent or OUT_OF_SCOPE
    # With a model down, a turn that only forbids things would pass without having been tried.
    if reply.degraded and not expect.cause and expect != Expected():
        yield "a reply that is not degraded", f"one that is ({reply.cause})"
    if expect.source and reply.source not in expect.source:
        why = f" ({reply.cause or reply.reason})" if reply.cause or reply.reason else ""
        yield f"source {' or '.join(expect.source)}", f"{reply.source}{why}"
    if expect.intent and intent != expect.intent:
        yield f"intent {expect.intent}", intent
    if expect.cause and reply.cause != expect.cause:
        yield f"cause {expect.cause}", reply.cause or "none"
    if expect.silent is not None and expect.silent == bool(reply.text):
        yield "an empty reply" if expect.silent else "a reply with text", text
    for words in expect.has:
        if not _holds(reply.text, words):
            yield f"a reply with {_quoted(words)}", text
    for words in expect.lacks:
        if _holds(reply.text, words):
            yield f"a reply without {_quoted(words)}", text
    if expect.calls is not None and not _are_met(expect.calls, ran, writes):
        yield f"calls {_listed(expect.calls)} and no other write", _listed(ran)
    if expect.confirm is not None and not _are_met(expect.confirm, reply.confirm, writes):
        yield f"confirm {_listed(expect.confirm)}", _listed(reply.confirm)


def _holds(text: str, words: str) -> bool:
    """Whatever the case or script. A number is not found inside a longer one: ¥9 is not in ¥99."""
    words = fold(words)
    before = r"(?<!\d)(?<!\d\.)" if words[:1].isdigit() else ""
    after = r"(?!\.?\d)" if words[-1:].isdigit() else ""
    return bool(re.search(before + re.escape(words) + after, fold(text)))


def _are_met(
    wanted: list[ExpectedCall], made: Sequence[NamedCall], writes: Collection[str]
) -> bool:
    """Whether each wanted call has a call of its own among those made, with no write left over."""
    if not wanted:
        return not any(call.tool in writes for call in made)
    first, *rest = wanted
    return any(
        _are_met(rest, [*made[:at], *made[at + 1 :]], writes)
        for at, call in enumerate(made)
        if call.tool == first.tool and _spelt(first).items() <= _spelt(call).items()
    )


def _spelt(call: NamedCall) -> dict[str, str]:
    """People write an order's number without quotes, so 1001 stands for "1001" too."""
    return {name: spelt_out(value) for name, value in call.arguments.items()}


def _listed(calls: Sequence[NamedCall]) -> str:
    def one(call: NamedCall) -> str:
        arguments = (f"{name}={_quoted(value)}" for name, value in _spelt(call).items())
        return f"{call.tool}({', '.join(arguments)})"

    return f"[{', '.join(map(one, calls))}]"


def _quoted(text: str) -> str:
    """On one line, and with no control character left for a terminal to obey."""
    return repr(text)
