"""Tells from a model's error whose fault it was: the account's, the settings' or this request's.

An error may quote the customer, and a customer's words must not stop a model for everyone. So the
account and the key are blamed only by a field that holds a code, or by the opening words of the
message when the request did not hold those words. Words anywhere else can blame only the request.
"""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from tiergate.core.events import UNREADABLE
from tiergate.core.json_depth import exceeds_json_depth
from tiergate.core.ports import Json
from tiergate.upstream.faults import fault_of
from tiergate.upstream.http import Response

MOST_BYTES_SEARCHED = 16_000
_CODE_FIELDS = ("code", "type", "status", "status_code")
LOGPROB_FIELDS = "logprobs", "top_logprobs"
_CONVERSATION_FIELDS = "messages", "input"
# A field and the path below it, such as tools[2].function.name. It is safe to log.
_PARAMETER_PATH = re.compile(r"([a-z_]{1,64})(?:\[\d{1,3}\]|\.[a-z_]{1,64}){0,8}")
_REMEDY_BY_FIELD = {
    "reasoning_effort": 'set api = "responses", or change reasoning_effort in extra_body '
    '(with tools, "none")',
    "max_tokens": 'set max_tokens_field = "max_completion_tokens", or change max_tokens',
    "max_completion_tokens": 'set max_tokens_field = "max_tokens", or change max_tokens',
    "max_output_tokens": "change max_tokens",
    "model": "check model and api",
    "tools": 'check the tool definitions and that the model takes tools, or set api = "responses"',
}

# For each status, the whole codes and the openings of messages that mean it.
_FOR_EVERYONE = {
    "out_of_money": (
        re.compile(
            r"arrearage|1113|1008|insufficient_?(balance|credits?|funds|user_quota)|billing_\w+"
            r"|account_?overdue\w*|exceeded_current_quota_error|allocationquota\.freetieronly"
            r"|credit_balance_exhausted|((organization|project|api_key)_)?spend_limit_exceeded"
            r"|organization_usage_limit_exceeded"
        ),
        re.compile(
            r"(your )?credit balance is too low|insufficient (account )?(balance|credits?|funds)"
            r"|you have reached your specified[\w ]{0,20} (usage|spend) limit|余额不足|账户已欠费"
            r"|access denied, please make sure your account is in good standing"
        ),
    ),
    "misconfigured": (
        re.compile(
            r"api_?key_(invalid|expired)|invalid_?api_?key|authentication_error|unauthenticated"
            r"|model_not_found"
        ),
        re.compile(
            r"api key (not valid|expired)|(invalid|incorrect) api[ -]key"
            r"|please pass a valid api key"
        ),
    ),
}
_FILTERED = re.compile(
    r"content[_ ]?(filter|policy|management policy|exists risk)|sensitive[_ ]?(word|content)"
    r"|data_?inspection_?failed|inappropriate content|prohibited_content|moderation|flagged"
    r"|considered high risk|敏感|\A(1301|(bio|cyber)_policy|\w{1,32}_policy_violation)\Z"
)
_TOO_LONG = re.compile(
    r"context[ _](length|size|window)|exceed_context|(prompt|input|request) (is )?too (long|large)"
)
# For an error that arrives with HTTP 200, as a failed Responses API object does.
_STATUS_BY_CODE = {
    "rate_limit_exceeded": "throttled",
    "server_error": "server_error",
    "invalid_prompt": "refused",
}
_LOGPROBS = re.compile(r"log_?probs")


def classify_error(response: Response, request: Json, asked_logprobs: bool) -> tuple[str, str]:
    """Return the status of a response that holds no answer, and a remedy to append to the log.

    The remedy is empty unless `error.param` names a setting. It quotes no error message.
    """
    errors = list(_errors(response.body))
    status = _classify_by_content(response, errors, request, asked_logprobs)
    if status is None and response.code in (400, 422):
        for error in errors:
            if not (path := _PARAMETER_PATH.fullmatch(_text(error.get("param")))):
                continue
            if asked_logprobs and path[1] in (*LOGPROB_FIELDS, "include"):
                return "no_logprobs", ""
            if remedy := _get_remedy(path[1], request):
                return "misconfigured", f": it rejects the request field {path[0]}; {remedy}"
    return status or fault_of(response.code), ""


def _get_remedy(field: str, request: Json) -> str | None:
    """Return None unless `field` comes from the settings, and so fails for every customer."""
    # OpenAI blames reasoning_effort for its default value too, when the request omits it.
    if field in _CONVERSATION_FIELDS or (field not in request and field != "reasoning_effort"):
        return None
    if field == "reasoning_effort" and "input" in request:
        return "the Responses API takes extra_body.reasoning.effort instead"
    return _REMEDY_BY_FIELD.get(field, "change or remove it in extra_body, or check api")


def _classify_by_content(
    response: Response, errors: list[Json], request: Json, asked_logprobs: bool
) -> str | None:
    code, sent = response.code, request.get("messages") or request.get("input")
    codes = [word for error in errors for key in _CODE_FIELDS if (word := _text(error.get(key)))]
    messages = [_text(error.get("message")) for error in errors]

    def is_providers(found: re.Match[str] | None) -> bool:
        return bool(found and _letters(found[0]) not in _letters(str(sent)))

    for status, (known_codes, opening) in _FOR_EVERYONE.items():
        if any(map(known_codes.fullmatch, codes)):
            return status
        # A rate limit's message may speak of money too, and a pause that grows suits either.
        if code != 429 and any(is_providers(opening.match(each)) for each in messages):
            return status
    if code == 402:
        return "out_of_money"
    body = response.body[:MOST_BYTES_SEARCHED].decode(errors="replace").lower()
    # A failed Responses API object repeats the request's options, so only its error is searched.
    if any("output" in error for error in errors):
        body = ""
    prose = [*messages, body] if code in (200, 400, 403, 422, 500) else []
    if code == 451 or any(map(_FILTERED.search, codes + prose)):
        return "refused"
    # One request that exceeds the limit of tokens a minute by itself is answered with 429.
    if any(map(_TOO_LONG.search, codes + prose)) or any(map(_TOO_LONG.match, messages)):
        return "bad_request"
    if asked_logprobs and code in (400, 403, 422) and is_providers(_LOGPROBS.search(body)):
        return "no_logprobs"
    # A 403 that is not the API's own JSON is a firewall's, which may have objected to the words.
    if code in (404, 410) or (code == 403 and errors):
        return "misconfigured"
    if code == 200:
        return next(filter(None, map(_STATUS_BY_CODE.get, codes)), "empty")
    return None


def _errors(body: bytes) -> Iterator[dict[str, Any]]:
    """The objects where providers put a code. Nothing deeper is read: it may echo the request."""
    if exceeds_json_depth(body):
        return
    with suppress(*UNREADABLE):
        for outer in _objects(msgspec.json.decode(body)):
            yield outer
            if isinstance(words := outer.get("error"), str):
                yield {"message": words}
            for error in _objects(outer.get("error") or outer.get("base_resp")):
                yield error
                yield from ({"code": each.get("reason")} for each in _objects(error.get("details")))


def _objects(value: object) -> list[dict[str, Any]]:
    values = value[:5] if isinstance(value, list) else [value]
    return [each for each in values if isinstance(each, dict)]


def _text(value: object) -> str:
    return str(value)[:MOST_BYTES_SEARCHED].lower() if isinstance(value, str | int) else ""


def _letters(text: str) -> str:
    """A provider may quote the customer in another case or width, or with other spacing."""
    unescaped = re.sub(r"\\(x\w\w|u\w{4}|U\w{8}|.)", "", text)
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKD", unescaped).casefold())
