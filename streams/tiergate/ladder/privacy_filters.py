"""Filters on everything that tools and models return, whatever a provider's settings."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

from msgspec import json, structs

from tiergate.core.events import UNREADABLE
from tiergate.core.ports import CallTool, Chat, Completion, Json, ToolCall, ToolResult
from tiergate.ladder.arguments import scalars_in
from tiergate.ladder.assembly import Callees
from tiergate.ladder.contact_hiding import INVENTED
from tiergate.text.links import LinkFilter
from tiergate.text.structured_masking import mask_json


def add_privacy_filters(callees: Callees) -> Callees:
    return replace(
        callees,
        chat=lambda size, provider: partial(_call_model, callees.chat(size, provider)),
        call_tool=partial(_call_tool, callees.call_tool),
    )


async def _call_tool(call_tool: CallTool, call: ToolCall, seconds: float) -> ToolResult:
    """Mask the result before any cache, conversation or prompt holds it."""
    result = await call_tool(call, seconds)
    # An order number that the customer labelled may come back under a key that is no label.
    body = mask_json(result.body, known_values=set(map(str, scalars_in(call.arguments))))
    return result if body is result.body else structs.replace(result, body=body)


async def _call_model(
    chat: Chat, turns: list[Json], tools: list[Json], seconds: float
) -> Completion:
    """`chat` has restored its placeholders, so one that was put in a URL makes that URL unknown."""
    completion = await chat(turns, tools, seconds)
    links = LinkFilter(lambda: "\n".join(_iterate_prompt_texts(turns, tools)))
    # An argument is shown in a confirmation, and a result may echo it into the next prompt.
    for request in completion.tool_requests:
        with suppress(*UNREADABLE):
            values = scalars_in(json.decode(request.arguments))
            if any(links.has_unknown_url(value) for value in values if isinstance(value, str)):
                return Completion(status=INVENTED, usage=completion.usage)
    text = links.remove_unknown_links(completion.text)
    return completion if text == completion.text else structs.replace(completion, text=text)


def _iterate_prompt_texts(turns: list[Json], tools: list[Json]) -> Iterator[str]:
    """Skip turns that call tools: a model wrote those, and their text was never filtered."""
    yield from (str(turn.get("content")) for turn in turns if "tool_calls" not in turn)
    yield json.encode(tools).decode()
