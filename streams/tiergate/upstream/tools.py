"""Calls the tools that the settings declare: HTTP endpoints, or Python functions."""

from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from tiergate.core.errors import Refusal
from tiergate.core.events import UNREADABLE
from tiergate.core.json_depth import JSON_DEPTH_ERROR, exceeds_json_depth
from tiergate.core.ports import ToolCall, ToolResult
from tiergate.settings import Tool
from tiergate.settings.tools import own_name
from tiergate.settings.upstreams import USUAL_IN_FLIGHT
from tiergate.upstream.faults import WORTH_WAITING, NoResponse, fault_of
from tiergate.upstream.functions import Function
from tiergate.upstream.http import Endpoint

# Bounds the memory of a call. Smaller results are truncated for the model in `ladder.truncation`.
MAX_RESPONSE_BYTES = 4_000_000
LONGEST_REFUSAL = 2_000
NOT_FOUND = ToolResult("not_found", '{"error":"not found"}')
BAD_RESPONSE = ToolResult("bad_response")

_encode = msgspec.json.Encoder().encode


class ToolEndpoints:
    """Whatever a tool returns or raises, a call returns a ToolResult.

    Tools and functions are named as `Settings.every_tool` names them.
    """

    def __init__(
        self,
        tools: Mapping[str, Tool],
        functions: Mapping[str, Callable[[ToolCall], Any]],
    ) -> None:
        most_calls = {name: tool.max_in_flight for name, tool in tools.items()}
        self._functions = {
            name: Function(f"tool {name}", function, most_calls.get(name, USUAL_IN_FLIGHT))
            for name, function in functions.items()
        }
        self._endpoints = {
            name: Endpoint(f"tool {name}", str(tool.url), tool, MAX_RESPONSE_BYTES)
            for name, tool in tools.items()
            if tool.url
        }

    async def __call__(self, call: ToolCall, seconds: float) -> ToolResult:
        own = own_name(call.tenant, call.tool)
        name = own if own in self._functions or own in self._endpoints else call.tool
        try:
            if function := self._functions.get(name):
                value = await function(call, seconds)
                if isinstance(value, Refusal):
                    return _declined(str(value))
                return NOT_FOUND if value is None else _result(value)
            return await _post(self._endpoints[name], call, seconds)
        except NoResponse as fault:
            return ToolResult(fault.status)


async def _post(endpoint: Endpoint, call: ToolCall, seconds: float) -> ToolResult:
    # The address is fixed, and all else is in the body, where no text can redirect the call.
    response = await endpoint.post(_encode(call), seconds, idempotency_key=call.idempotency_key)
    if response.code == 404:
        return NOT_FOUND
    if response.code in (409, 422) and response.body.strip():
        try:
            return _declined(_decode_json(response.body))
        except UNREADABLE:
            return _declined(response.body.decode(errors="replace"))
    if not 200 <= response.code < 300:
        status = "forbidden" if response.code == 403 else fault_of(response.code)
        endpoint.report_once(f"answered HTTP {response.code} ({status})")
        return ToolResult(
            status, retry_after=response.retry_after if status in WORTH_WAITING else None
        )
    try:
        return _result(_decode_json(response.body) if response.body else {"done": True})
    except UNREADABLE:
        return BAD_RESPONSE


def _decode_json(document: bytes) -> object:
    if exceeds_json_depth(document):
        raise msgspec.DecodeError(JSON_DEPTH_ERROR)
    return msgspec.json.decode(document)


def _declined(reason: object) -> ToolResult:
    reason = reason[:LONGEST_REFUSAL] if isinstance(reason, str) else reason
    return _result({"refused": reason}, "declined")


def _result(value: object, status: str = "ok") -> ToolResult:
    try:
        body = _encode(value)
        text = body.decode()
    except BaseException:
        # Encoding a user's object runs the user's code, such as a dataclass's properties.
        return BAD_RESPONSE
    if len(body) > MAX_RESPONSE_BYTES or exceeds_json_depth(body):
        return BAD_RESPONSE
    # Escaped, so that text inside a result cannot close the tag that holds it in the prompt.
    return ToolResult(status, text.replace("<", "\\u003c"))
