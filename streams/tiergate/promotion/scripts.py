"""The scripted conversations in a pack's tests/ folder, and the reading of their files."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    BeforeValidator,
    Field,
    JsonValue,
    StringConstraints,
    ValidationError,
    model_validator,
)

from tiergate.core.errors import TiergateError
from tiergate.core.events import MAX_TEXT_CHARACTERS, Source
from tiergate.policy.pack import OUT_OF_SCOPE, Pack
from tiergate.settings import Tool
from tiergate.settings.toml_files import Section, describe, read_toml, suggestion

# As a canned result, this says that the tool found nothing. TOML has no null.
NOT_FOUND = "not_found"
_PLACE = re.compile(r"conversation\.(\d+)(?:\.turn\.(\d+))?(?:\.|: )?")

# People write an order's number without quotes, and one word without brackets.
_as_text = BeforeValidator(lambda value: str(value) if type(value) is int else value)
_as_list = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
ScriptText = Annotated[
    str, StringConstraints(min_length=1, max_length=MAX_TEXT_CHARACTERS), _as_text
]


class ExpectedCall(Section):
    tool: str
    # An argument that is left out may have any value.
    arguments: dict[str, JsonValue] = {}


class Expected(Section):
    """What a turn's reply must be like. Whatever is left out is not checked."""

    source: Annotated[list[Source], Field(min_length=1), _as_list] | None = None
    intent: ScriptText | None = None
    cause: ScriptText | None = None
    has: Annotated[list[ScriptText], _as_list] = []
    lacks: Annotated[list[ScriptText], _as_list] = []
    silent: bool | None = None
    calls: Annotated[list[ExpectedCall], _as_list] | None = None
    confirm: Annotated[list[ExpectedCall], _as_list] | None = None


class Circumstances(Section):
    """What a conversation gives all its turns, and a turn may give itself."""

    customer_id: ScriptText | None = None
    context: dict[str, ScriptText] = {}
    results: dict[str, Any] = {}


class ScriptedTurn(Circumstances):
    customer: ScriptText | None = None
    agent: ScriptText | None = None
    id: ScriptText | None = None
    expect: Expected = Expected()

    @model_validator(mode="after")
    def _has_one_speaker(self) -> Self:
        if (self.customer is None) == (self.agent is None):
            raise ValueError('a turn needs either customer = "..." or agent = "..."')
        return self

    @property
    def text(self) -> str:
        return self.customer or self.agent or ""


class Script(Circumstances):
    name: ScriptText
    turn: list[ScriptedTurn] = Field(min_length=1)

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        if all(turn.expect == Expected() for turn in self.turn):
            raise ValueError("no turn expects anything, so this conversation could never fail")
        return self


class ScriptFile(Section):
    conversation: list[Script] = Field(min_length=1)


def read_scripts(folder: Path, pack: Pack, tools: Mapping[str, Tool]) -> list[tuple[Path, Script]]:
    """Each conversation in a pack's tests/ folder, with its file."""
    found = []
    for file in sorted(folder.rglob("[!.~]*.[Tt][Oo][Mm][Ll]")):
        for number, script in enumerate(_read(file), 1):
            for place, fault in _faults(script, pack, tools):
                raise TiergateError(f"{file}: conversation {number}{place}: {fault}")
            found.append((file, script))
    return found


def _read(file: Path) -> list[Script]:
    try:
        return ScriptFile.model_validate(read_toml(file)).conversation
    except ValidationError as error:
        fault = describe(error, ScriptFile).replace("unknown setting", "unknown key")
    # Pydantic counts from nought, and people from one.
    if place := _PLACE.search(fault):
        turn = f", turn {int(place[2]) + 1}" if place[2] else ""
        fault = f"conversation {int(place[1]) + 1}{turn}: {fault.replace(place[0], '', 1)}"
    raise TiergateError(f"{file}: {fault}")


def _faults(script: Script, pack: Pack, tools: Mapping[str, Tool]) -> Iterator[tuple[str, str]]:
    """Names that the pack or the settings lack, each with the turn that uses it."""
    for name in script.results:
        yield from (("", fault) for fault in _faults_of_call(ExpectedCall(tool=name), tools))
    for number, turn in enumerate(script.turn, 1):
        place, expect = f", turn {number}", turn.expect
        if expect.intent and expect.intent not in (OUT_OF_SCOPE, *pack.intents):
            hint = suggestion(expect.intent, pack.intents)
            yield place, f"the pack has no intent {expect.intent}{hint}"
        canned = [ExpectedCall(tool=name) for name in turn.results]
        for call in (*canned, *(expect.calls or ()), *(expect.confirm or ())):
            yield from ((place, fault) for fault in _faults_of_call(call, tools))


def _faults_of_call(call: ExpectedCall, tools: Mapping[str, Tool]) -> Iterator[str]:
    if not (tool := tools.get(call.tool)):
        yield f"the settings declare no tool {call.tool}{suggestion(call.tool, tools)}"
        return
    for name in call.arguments.keys() - tool.parameters:
        yield f"{call.tool} has no parameter {name}{suggestion(name, tool.parameters)}"
