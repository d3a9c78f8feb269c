"""Tools that a function's signature declares, refusals, and each tenant's own tools."""

from datetime import date
from enum import Enum
from pathlib import Path
from typing import Literal

import pytest
from pydantic import BaseModel

from tiergate.core.errors import Refusal, TiergateError
from tiergate.core.ports import ToolCall
from tiergate.settings import Settings, Tool, load_settings
from tiergate.settings.signatures import described
from tiergate.upstream.endpoints import tool_endpoints

COMMON = '[tools.t]\ndescription = "T"\nkind = "read"\nurl = "http://127.0.0.1:1/a"\n'


class Speed(Enum):
    SLOW = "slow"


class Line(BaseModel):
    title: str
    speed: Speed


def send_back(
    customer_id: str,
    lines: list[Line],
    why: Literal["size", "fault"],
    day: date | None = None,
    count: int = 1,
):
    """Send items back.

    Args:
        lines: What goes back.
    """
    if count > 5:
        raise Refusal("too many")
    return [customer_id, lines[0].speed.name, why, day and day.year, count]


async def whole_call(anything, extra=1):
    """Takes the call itself."""
    return anything.arguments


async def no_arguments():
    return "open"


def typed_call(request: Unimported):  # noqa: F821
    return request.tool


def untyped(colour):
    """Finds by colour."""
    return colour


def unusable(where: type):
    """Has no JSON type."""


def tool(function, **fields):
    return Tool(kind="read", function=f"{__name__}:{function.__name__}", **fields)


def call(tenant="shop", **arguments):
    fields = {"customer_id": "c1", "context": {}, "idempotency_key": None}
    return ToolCall(tool="t", tenant=tenant, arguments=arguments, **fields)


def test_a_signature_and_a_docstring_declare_a_tool_and_the_settings_add_to_it():
    found = described(tool(send_back, parameters={"count": {"pattern": r"\d"}}), Path())
    lines, why, day, count = found.parameters.values()
    assert (found.description, lines.description) == ("Send items back.", "What goes back.")
    assert lines.items["properties"] == {
        "title": {"type": "string"},
        "speed": {"enum": ["slow"], "type": "string"},
    }
    assert (why.enum, why.required, day.required) == (["size", "fault"], True, False)
    assert (day.json_schema["format"], count.type, count.pattern) == ("date", "integer", r"\d")


def test_an_untyped_argument_is_a_string_unless_the_settings_describe_the_tool():
    assert described(tool(untyped), Path()).parameters["colour"].type == "string"
    assert described(tool(untyped, description="T"), Path()).parameters == {}


LINES = {"lines": [{"title": "hat", "speed": "slow"}], "why": "size"}


@pytest.mark.parametrize(
    ("function", "arguments", "status", "body"),
    [
        (send_back, LINES | {"day": "2027-01-04"}, "ok", '["c1","SLOW","size",2027,1]'),
        (send_back, LINES | {"count": 6}, "declined", '{"refused":"too many"}'),
        (send_back, LINES | {"day": "soon"}, "declined", '{"refused":"day: Input should be'),
        (whole_call, {"a": "1"}, "ok", '{"a":"1"}'),
        (typed_call, {}, "ok", '"t"'),
        (no_arguments, {}, "ok", '"open"'),
    ],
)
async def test_a_function_gets_its_own_types_and_may_refuse(function, arguments, status, body):
    endpoints = tool_endpoints(Settings(tools={"t": tool(function, description="T")}))
    result = await endpoints(call(**arguments), 60)
    assert (result.status, result.body[: len(body)]) == (status, body)


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        (tool(no_arguments), "needs a docstring"),
        (tool(unusable), "where has no JSON type"),
        (tool(send_back, parameters={"customer_id": {}}), "no parameter customer_id"),
    ],
)
def test_a_function_that_declares_too_little_is_named(declared, message):
    with pytest.raises(TiergateError, match=message):
        described(declared, Path())


async def test_a_tenants_tool_takes_the_place_of_the_common_one():
    own = {"pack": "p", "tools": {"t": {"function": f"{__name__}:no_arguments"}}}
    common = tool(whole_call, description="T").model_dump(exclude_unset=True)
    endpoints = tool_endpoints(Settings(tools={"t": common}, tenants={"own": own}))
    assert [(await endpoints(call(each), 60)).body for each in ("own", "shop")] == ['"open"', "{}"]


def test_a_key_stays_with_the_address_that_it_was_meant_for(tmp_path, monkeypatch):
    moved = '{ pack = "p", tools.t.url = "http://127.0.0.1:1/b" }'
    slower = '{ pack = "p", tools.t.timeout_seconds = 9 }'
    file = tmp_path / "tiergate.toml"
    file.write_text(f"{COMMON}[tenants]\nmoved = {moved}\nkeyed = {moved}\nslower = {slower}")
    monkeypatch.setenv("TIERGATE_TOOLS__T__API_KEY", "common")
    monkeypatch.setenv("TIERGATE_TENANTS__KEYED__TOOLS__T__API_KEY", "own")
    tools = [tenant.tools["t"] for tenant in load_settings(file).tenants.values()]
    assert [(t.url.path, t.api_key and t.api_key.get_secret_value()) for t in tools] == [
        ("/b", None),
        ("/b", "own"),
        ("/a", "common"),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('parameters.p.type = "list"', "parameters.p.type: Input should be 'string'"),
        ('parameters.p.items.type = "string"', "items needs type"),
        ('parameters.p = { type = "array", items.type = "text" }', "not a usable JSON Schema"),
        ("parameters.p.enum = [1, 2]", "1 is not of type 'string'"),
        ('[tenants.a]\npack = "p"\ntools.new.kind = "read"', "tenants.a.tools.new: .*description"),
        ('[tenants.a]\npack = "p"\ntools.t.headers.x-token = "s"', "only from the environment"),
    ],
)
def test_a_mistake_in_a_tool_is_named(tmp_path, text, message):
    (file := tmp_path / "tiergate.toml").write_text(COMMON + text)
    with pytest.raises(TiergateError, match=message):
        load_settings(file)
