"""How writes are put to the customer, and reported. The words are templates', never a model's."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

from tiergate.core.events import Write, spelt_out
from tiergate.ladder.case import Attempted
from tiergate.policy.phrases import phrase
from tiergate.policy.policy import Policy
from tiergate.settings import Tool

_PLACEHOLDER = re.compile(r"\{([\w-]+)\}")
_AFTER_A_SENTENCE = re.compile(r"(?<=[a-z]{2}\.) (?=[A-Z])|(?<=。)")
# What a Markdown or HTML renderer could hide or replace. An underscore inside a word is literal.
_MARKUP = re.compile(r"[<\[\]`\\*~]|\|\||&#?\w{1,32};|(?<![^\W_])_|_(?![^\W_])")
_BACKTICKS = re.compile("`+")
# Control, format, surrogate, private-use and unassigned code points.
_INVISIBLE_CATEGORIES = frozenset({"Cc", "Cf", "Cs", "Co", "Cn"})
# The letters and marks that have Unicode's Default_Ignorable_Code_Point property.
_IGNORABLE = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)


def remove_invisible_characters(value: Any) -> Any:
    """Return `value` with each string on one line and with nothing that a terminal or a font would
    hide, so that the arguments that run are the ones that the customer read."""
    if isinstance(value, list):
        return list(map(remove_invisible_characters, value))
    if isinstance(value, dict):
        return dict(map(remove_invisible_characters, map(list, value.items())))
    if not isinstance(value, str):
        return value
    visible = (
        character
        for character in _IGNORABLE.sub("", value)
        if character.isspace() or unicodedata.category(character) not in _INVISIBLE_CATEGORIES
    )
    return " ".join("".join(visible).split())


def format_confirmation(
    writes: Iterable[Write], tools: Mapping[str, Tool], question: str, language: str
) -> str:
    """Return one line for each write, followed by `question`."""
    return "\n".join([*(_stated(write, tools[write.tool], language) for write in writes), question])


def report_in_words(
    attempts: Iterable[Attempted],
    tools: Mapping[str, Tool],
    policy: Policy,
    language: str,
    with_reasons: bool,
) -> str:
    """A line for each write: whether it was done, was not, or may have been."""
    lines = []
    for write, fate, reason, _ in attempts:
        line = f"{phrase(policy, fate, language)} {_stated(write, tools[write.tool], language)}"
        if reason and with_reasons:
            line += f" ({_format_argument(remove_invisible_characters(reason))})"
        lines.append(line)
    return "\n".join(lines)


def summary_of(tool: Tool, language: str) -> str:
    """The rest of a description is usually advice to the model, so only its start stands in."""
    return tool.summary[language] if tool.summary else _AFTER_A_SENTENCE.split(tool.description)[0]


def _stated(write: Write, tool: Tool, language: str) -> str:
    """Every argument is shown, also one that the tool's summary leaves out."""
    summary = summary_of(tool, language)
    named = _PLACEHOLDER.findall(summary)
    values = {name: _format_argument(value) for name, value in write.arguments.items()}
    rest = [f"{name}: {value}" for name, value in values.items() if name not in named]
    text = _PLACEHOLDER.sub(lambda found: values.get(found[1], "-"), summary)
    return f"{text} ({', '.join(rest)})" if rest else text


def _format_argument(value: object) -> str:
    """Return `value` as text, inside a Markdown code span if a renderer could hide part of it."""
    text = spelt_out(value)
    if not _contains_markup(value):
        return text
    fence = "`" * (1 + max(map(len, _BACKTICKS.findall(text)), default=0))
    padding = " " if len(fence) > 1 else ""
    return f"{fence}{padding}{text}{padding}{fence}"


def _contains_markup(value: object) -> bool:
    """Check only the strings in `value`: JSON's own brackets cannot form a link."""
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        return any(map(_contains_markup, value))
    return isinstance(value, str) and bool(_MARKUP.search(value))
