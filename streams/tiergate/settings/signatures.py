"""Reads a tool's description and parameters from its Python function, and calls it by them."""

import inspect
from annotationlib import Format
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from tiergate.core.errors import Refusal, TiergateError
from tiergate.core.ports import Json, ToolCall
from tiergate.settings.functions import load_function
from tiergate.settings.tools import Parameter, Tool

# A function's parameters with these names are filled from the call, and never by a model.
FROM_THE_CALL = frozenset({"call", "tenant", "customer_id", "context", "idempotency_key"})
_BY_NAME = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY


def described(tool: Tool, folder: Path) -> Tool:
    """The tool with all that its function declares. What the settings say comes first."""
    if not tool.function:
        return tool
    import docstring_parser

    function = load_function(tool.function, folder)
    docstring = docstring_parser.parse(inspect.getdoc(function) or "")
    description = tool.description or " ".join((docstring.description or "").split())
    if not description and "description" not in tool.model_fields_set:
        raise TiergateError(f"{tool.function} needs a docstring, or its tool a description")
    if (named := _named_parameters(function, tool)) is None:
        return tool.model_copy(update={"description": description})
    told = {each.arg_name: each.description or "" for each in docstring.params}
    parameters = {}
    for name, each in named.items():
        if not _is_from_the_call(each):
            written = tool.parameters.get(name, Parameter()).model_dump(exclude_unset=True)
            try:
                parameters[name] = Parameter(**_fields(each, told.get(name, "")) | written)
            except PydanticUserError, ValidationError, RecursionError:
                raise TiergateError(f"{tool.function}: {name} has no JSON type that fits") from None
    for name in tool.parameters.keys() - parameters.keys():
        raise TiergateError(f"{tool.function} has no parameter {name} for a model to fill")
    return tool.model_copy(update={"description": description, "parameters": parameters})


def taking_a_call(tool: Tool, folder: Path) -> Callable[[ToolCall], Any]:
    """The tool's function, as one whose only argument is the call."""
    function = load_function(str(tool.function), folder)
    if (named := _named_parameters(function, tool)) is None:
        return function
    described(tool, folder)
    adapters = {name: _adapter(each) for name, each in named.items() if not _is_from_the_call(each)}

    def arguments(call: ToolCall) -> dict[str, Any]:
        given = {}
        for name, each in named.items():
            if name not in adapters:
                given[name] = getattr(call, name, call)
            elif name in call.arguments:
                try:
                    given[name] = adapters[name].validate_python(call.arguments[name])
                except ValidationError as error:
                    raise Refusal(f"{name}: {error.errors()[0]['msg']}") from None
            elif each.default is each.empty:
                given[name] = None
        return given

    async def call_async(call: ToolCall) -> Any:
        return await function(**arguments(call))

    if inspect.iscoroutinefunction(function):
        return call_async
    return wraps(function)(lambda call: function(**arguments(call)))


def _named_parameters(
    function: Callable[..., Any], tool: Tool
) -> dict[str, inspect.Parameter] | None:
    """None for a function whose one argument is the whole call."""
    try:
        every = list(inspect.signature(function, eval_str=True).parameters.values())
    except (NameError, AttributeError) as error:
        # The call's own type is often imported for type checkers alone.
        signature = inspect.signature(function, annotation_format=Format.STRING)
        first, *others = signature.parameters.values()
        if _is_the_whole_call(first.replace(annotation=first.empty), others, tool):
            return None
        raise TiergateError(f"{tool.function}: cannot read its types: {error}") from None
    except ValueError:
        return None
    if every and _is_the_whole_call(every[0], every[1:], tool):
        return None
    return {each.name: each for each in every if each.kind in _BY_NAME}


def _is_the_whole_call(
    first: inspect.Parameter, others: list[inspect.Parameter], tool: Tool
) -> bool:
    """Whether the function's one necessary argument is the call. It is if it is named or typed so,
    or if the settings describe the tool and it could be none of the tool's parameters."""
    if first.kind not in _BY_NAME:
        return True
    named = [each for each in others if each.kind in _BY_NAME]
    if any(each.default is each.empty or each.name in tool.parameters for each in named):
        return False
    if first.kind is first.KEYWORD_ONLY or first.name in (*tool.parameters, "customer_id"):
        return False
    if first.name == "call" or first.annotation is ToolCall:
        return True
    if "description" not in tool.model_fields_set:
        return False
    try:
        return bool(tool.parameters) or not _adapter(first).json_schema()
    except PydanticUserError:
        return True


def _is_from_the_call(parameter: inspect.Parameter) -> bool:
    return parameter.name in FROM_THE_CALL or parameter.annotation is ToolCall


def _adapter(parameter: inspect.Parameter) -> TypeAdapter[Any]:
    return TypeAdapter(Any if parameter.annotation is parameter.empty else parameter.annotation)


def _fields(parameter: inspect.Parameter, description: str) -> Json:
    whole = _adapter(parameter).json_schema()
    schema = _inlined(whole, whole.pop("$defs", {})) or {"type": "string"}
    # An argument that may be None is one that may be left out.
    choices = schema.pop("anyOf", [])
    real = [each for each in choices if each != {"type": "null"}]
    schema |= real[0] if len(real) == 1 else {"anyOf": real} if real else {}
    own = {name: schema.pop(name, None) for name in ("type", "items", "enum")}
    return own | {
        "description": description or schema.get("description", ""),
        "required": parameter.default is parameter.empty and real == choices,
        "keywords": {name: value for name, value in schema.items() if name != "description"},
    }


def _inlined(schema: Any, definitions: Json) -> Any:
    """Without references, which many providers' tool parsers do not follow."""
    if isinstance(schema, list):
        return [_inlined(each, definitions) for each in schema]
    if not isinstance(schema, dict):
        return schema
    named = definitions.get(schema.get("$ref", "").rpartition("/")[2], {})
    return {
        name: _inlined(value, definitions)
        for name, value in (named | schema).items()
        if not (name in ("$ref", "title") and isinstance(value, str))
    }
