"""Makes one call of a tool, through its cache, its places and its breaker, and notes the result."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

from msgspec import json, structs

from tiergate.cache.results import ToolResults, basis_of
from tiergate.core.digest import digest
from tiergate.core.events import UNREADABLE, Arguments, ToolUse, Write
from tiergate.core.message import Result
from tiergate.core.ports import CallTool, ToolCall, ToolResult
from tiergate.core.trace import Wrote
from tiergate.ladder.admission import Admission
from tiergate.ladder.arguments import Signature
from tiergate.ladder.breaker import SUCCESSES
from tiergate.ladder.case import Attempted, Case, Fate, NeedsPerson
from tiergate.ladder.sign_in import SignInRejected, extract_customer_id
from tiergate.ladder.truncation import truncate_result
from tiergate.settings import Tool
from tiergate.state.invalidations import Invalidation, after_write

log = logging.getLogger(__name__)

LONGEST_REASON = 300
# As a whole result, or as its `status` or `result`, these report that the call had no effect.
_FAILURE_CODES = frozenset({"error", "fail", "failed", "failure", "not_found"})
# A write that was sent and ended so may have run.
_IN_DOUBT = frozenset({"timeout", "out_of_time", "server_error", "unreachable", "bad_response"})
_NOT_THIS_CUSTOMER = (
    '{"error":"These are not the details of the customer who is signed in. One conversation '
    'serves one customer."}'
)


@dataclass(frozen=True)
class AdmittedTool:
    name: str
    settings: Tool
    signature: Signature
    admission: Admission


@dataclass(frozen=True)
class Caller:
    """Each method returns what to tell the model, and raises NeedsPerson if the tool fails."""

    call: CallTool
    results: ToolResults
    announce: Callable[[Invalidation], object]

    async def read(
        self, case: Case, tool: AdmittedTool, arguments: Arguments, until: float, ahead: bool
    ) -> str:
        call, began = _call_of(case, tool, arguments), case.now()

        async def fetch() -> ToolResult:
            return _truncate_body(await self._admitted(case, tool, call, until))

        read = await self.results.read(call, tool.settings.ttl_seconds, fetch, until - began)
        case.results_expire_at = min(case.results_expire_at, read.expires_at)
        case.basis = "public" if case.basis == "public" else basis_of(call)
        body = _noted(case, tool, read.result, began, read.cached)
        case.learn(Result(tool.name, arguments, body, read.key, read.expires_at, ahead))
        return body

    def is_fresh(self, case: Case, tool: AdmittedTool, result: Result) -> bool:
        """Whether a remembered result is still what the same call would find in the cache."""
        call = _call_of(case, tool, result.arguments)
        return result.expires_at > case.clock() and result.key == self.results.key_of(call)

    async def sign_in(
        self, case: Case, tool: AdmittedTool, arguments: Arguments, until: float
    ) -> str:
        began, message, notes = case.now(), case.message, case.message.notes
        result = await self._admitted(case, tool, _call_of(case, tool, arguments), until)
        body, found = _noted(case, tool, _truncate_body(result), began), None
        if result.status == "ok" and not (found := _find_customer_id(result, tool)):
            # The body may describe an account that the guest has not proved to be theirs.
            reason = _get_reason(_decoded(result.body))
            body = json.encode({"error": "Not signed in.", "reason": reason}).decode()
            body = body.replace("<", "\\u003c")
        if not found or message.customer not in (None, found):
            notes = structs.replace(notes, failed_sign_ins=notes.failed_sign_ins + 1)
            # The same words whether or not the other customer exists.
            body = _NOT_THIS_CUSTOMER if message.customer is not None else body
        elif message.customer is None:
            notes = structs.replace(notes, signed_in=found)
            case.trace.append("signed_in")
        case.message, case.is_private = structs.replace(message, notes=notes), True
        case.learn(Result(tool.name, arguments, body))
        return body

    async def write(
        self, case: Case, tool: AdmittedTool, arguments: Arguments, request_id: str
    ) -> str:
        message, began, write = case.message, case.now(), Write(tool.name, arguments)
        # Request ids can repeat, as when a topic is made anew, so the key covers the whole write.
        key = digest(message.tenant, request_id, message.customer, tool.name, arguments).hex()
        call = structs.replace(_call_of(case, tool, arguments), idempotency_key=key)
        before = len(case.trace)
        result = await self._admitted(case, tool, call, case.deadline)
        fate, reason = _fate_of(result)
        result = _truncate_body(result)
        if len(case.trace) > before and result.status in _IN_DOUBT:
            fate = "maybe_done"
        elif result.status == "declined":
            case.trace.pop()
        case.writes.append(Attempted(write, fate, reason, result.body))
        # What was read before a write still explains it, but is not carried to the next turn.
        case.results = [structs.replace(each, expires_at=0) for each in case.results]
        case.learn(Result(tool.name, arguments, _noted(case, tool, result, began)))
        return result.body

    async def _admitted(
        self, case: Case, tool: AdmittedTool, call: ToolCall, until: float
    ) -> ToolResult:
        timeout, is_write = tool.settings.timeout_seconds, tool.settings.kind == "write"
        place = await tool.admission.enter(case)
        if isinstance(place, str):
            return ToolResult(place)
        with place:
            if (seconds := min(timeout, until - case.now())) <= 0:
                return ToolResult("out_of_time")
            # A write is noted and followed up whatever it returns: one that times out may have run.
            if is_write:
                case.trace.append(Wrote(call.tool))
            try:
                result = await self.call(call, seconds)
            finally:
                if is_write:
                    self.announce(after_write(case.clock(), call.tenant, call.customer_id))
            if result.status == "timeout" and seconds < timeout / 2:
                result = ToolResult("out_of_time")
            place.call.status, place.call.retry_after = result.status, result.retry_after
        return result


def _call_of(case: Case, tool: AdmittedTool, arguments: Arguments) -> ToolCall:
    message = case.message
    return ToolCall(
        tool=tool.name,
        tenant=message.tenant,
        customer_id=message.customer if tool.settings.needs_customer else None,
        context=message.context,
        arguments=arguments,
        idempotency_key=None,
    )


def _noted(
    case: Case, tool: AdmittedTool, result: ToolResult, began: float, cached: bool = False
) -> str:
    took = round((case.now() - began) * 1000)
    use = ToolUse(tool=tool.name, status=result.status, cached=cached, milliseconds=took)
    case.trace.append(use)
    if result.status not in SUCCESSES:
        raise NeedsPerson(f"tool_{result.status}")
    return result.body


def _decoded(body: str) -> object:
    with suppress(*UNREADABLE):
        return json.decode(body)
    return None


def _truncate_body(result: ToolResult) -> ToolResult:
    return structs.replace(result, body=truncate_result(result.body))


def _fate_of(result: ToolResult) -> tuple[Fate, str]:
    """Whether a call did what it was asked, and else the reason that it gave. Many back ends say
    no in the body of a success. `result` must not have been truncated."""
    value = _decoded(result.body)
    if isinstance(value, str) and value.lower().startswith("error"):
        value = {"error": value}
    fields = value if isinstance(value, dict) else {}
    codes = value, fields.get("status"), fields.get("result")
    has_failed = (
        value is False
        or any(fields.get(name) is False for name in ("done", "ok", "success"))
        or any(fields.get(name) for name in ("error", "errors"))
        or any(isinstance(code, str) and code.lower() in _FAILURE_CODES for code in codes)
    )
    if result.status == "ok" and not has_failed:
        return "done", ""
    return "not_done", _get_reason(fields)


def _get_reason(value: object) -> str:
    fields = value if isinstance(value, dict) else {"reason": value}
    if isinstance(refusal := fields.get("refused"), dict):
        fields = refusal
    reasons = map(fields.get, ("refused", "reason", "message", "detail", "error"))
    return next((reason for reason in reasons if isinstance(reason, str)), "")[:LONGEST_REASON]


def _find_customer_id(result: ToolResult, tool: AdmittedTool) -> str | None:
    id_field = tool.settings.signs_in if isinstance(tool.settings.signs_in, str) else "customer_id"
    try:
        return extract_customer_id(_decoded(result.body), id_field)
    except SignInRejected as error:
        _log_rejection_once(tool.name, str(error))
        return None


@lru_cache(256)
def _log_rejection_once(tool_name: str, cause: str) -> None:
    log.warning("tool %s succeeded, but signed nobody in: %s", tool_name, cause)
