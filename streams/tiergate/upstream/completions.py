"""The Chat Completions API: builds a request, and reads a response in each provider's dialect."""

import math
import re

import msgspec
from msgspec import Struct

from tiergate.core.events import UNREADABLE
from tiergate.core.json_depth import exceeds_json_depth
from tiergate.core.ports import Completion, Json, ToolRequest
from tiergate.settings import Provider
from tiergate.upstream.markup import FindAnswer, answer_in
from tiergate.upstream.usage import ReportedUsage, normalise_usage

PATH = "chat/completions"
# The status of a body without a choice. Some providers send their errors so, with a 200.
NO_CHOICE = "no_choice"
# What OpenAI gives for a token outside its top twenty.
NO_LOGPROB = -9999
# A turn that calls tools is sent back whole, and its bytes count toward the next call's cost.
MOST_TURN_BYTES = 256_000
MOST_TURN_DEPTH = 16
MOST_TOOL_CALLS = 64

_WHOLE = re.compile(
    r"stop|stop_sequence|stop_word|eos|eos_token|end|end_turn|end_of_\w+|endoftext|eot"
    r"|complete|completed|finish|finished|done|normal|success"
)
_REFUSED = re.compile(
    r"content_?filter|sensitive|safety|refus|recitation|prohibited|block|spii|guardrail|moderat"
    r"|censor|toxic"
)
_WANTED_TOOLS = re.compile(r"tool_?(call|use)|function_?call")


class _SentFunction(Struct):
    name: str
    arguments: str | Json | None = None


class _SentToolCall(Struct):
    function: _SentFunction
    id: str | None = None


class _SentPart(Struct):
    type: str = "text"
    text: str = ""


class _SentTurn(Struct):
    content: str | list[_SentPart] | None = None
    refusal: str | None = None
    tool_calls: list[_SentToolCall] | None = None

    def words(self) -> str:
        content = self.content or ""
        if not isinstance(content, str):
            content = "".join(part.text for part in content if part.type == "text")
        return content


class TokenLogprob(Struct, gc=False):
    logprob: float | None = None


class Logprobs(Struct):
    content: list[TokenLogprob] | None = None


class Choice(Struct):
    message: Json | None = None
    finish_reason: str | None = None
    logprobs: Logprobs | None = None


class _Body(Struct):
    choices: list[Choice] | None = None
    usage: ReportedUsage | None = None


_decode = msgspec.json.Decoder(_Body).decode


def build_request(model: Provider, messages: list[Json], tools: list[Json], logprobs: bool) -> Json:
    request: Json = {"model": model.model, model.max_tokens_field: model.max_tokens}
    request |= {"stream": False} | ({"logprobs": True} if logprobs else {})
    return request | {"messages": messages} | ({"tools": tools} if tools else {})


def read_completion(payload: bytes, tools: list[Json], find: FindAnswer = answer_in) -> Completion:
    try:
        body = _decode(payload)
    except UNREADABLE:
        return Completion(status="bad_response")
    completion = (
        read_choice(body.choices[0], tools, find) if body.choices else Completion(status=NO_CHOICE)
    )
    completion.usage = normalise_usage(body.usage)
    return completion


def read_choice(choice: Choice, tools: list[Json], find: FindAnswer) -> Completion:
    message, reason = choice.message or {}, (choice.finish_reason or "")[:100].lower()
    try:
        turn = msgspec.convert(message, _SentTurn)
    except UNREADABLE:
        return Completion(status="bad_response")
    is_whole = bool(_WHOLE.fullmatch(reason))
    if turn.refusal or (not is_whole and _REFUSED.search(reason)):
        return Completion(status="refused")
    wanted_tools = not is_whole and bool(_WANTED_TOOLS.search(reason))
    finish = "stop" if is_whole or wanted_tools else "length" if reason else None
    words, names = turn.words(), (tool["function"]["name"] for tool in tools)
    if turn.tool_calls:
        completion = _with_tool_calls(message, turn.tool_calls, finish)
        if completion.status == "ok":
            completion.text = answer_in(words, names) or ""
        return completion
    # The model set out to call a tool and the provider lost the call: the words only announce it.
    if wanted_tools or message.get("function_call") or len(words) > MOST_TURN_BYTES:
        return Completion(status="bad_response")
    text = find(words, names)
    if text is None:
        return Completion(status="bad_response")
    if not text:
        return Completion(status="empty", finish=finish)
    return Completion(text=text, finish=finish, probability=_probability(choice.logprobs))


def _with_tool_calls(message: Json, calls: list[_SentToolCall], finish: str | None) -> Completion:
    if (
        len(calls) > MOST_TOOL_CALLS
        or not _can_be_echoed(message, MOST_TURN_DEPTH)
        or len(msgspec.json.encode(message)) > MOST_TURN_BYTES
    ):
        return Completion(status="bad_response")
    requests: list[ToolRequest] = []
    for number, (call, written) in enumerate(zip(calls, message["tool_calls"], strict=True)):
        # Each result names its call, so each call needs an id of its own. Mistral wants nine
        # letters or digits.
        is_usable = call.id and all(call.id != earlier.id for earlier in requests)
        written["id"] = call.id if is_usable else f"call{number:05}"
        given = call.function.arguments or ""
        arguments = given if isinstance(given, str) else msgspec.json.encode(given).decode()
        if exceeds_json_depth(arguments.encode()):
            return Completion(status="bad_response")
        requests.append(ToolRequest(written["id"], call.function.name, arguments))
    turn = message | {"role": "assistant", "content": message.get("content") or None}
    return Completion(tool_requests=requests, turn=turn, finish=finish)


def _can_be_echoed(value: object, depth: int) -> bool:
    """JSON that could be decoded may still be too deep, or hold a number too long, to encode."""
    if isinstance(value, dict | list):
        inner = value.values() if isinstance(value, dict) else value
        return depth > 0 and all(_can_be_echoed(each, depth - 1) for each in inner)
    return not isinstance(value, int) or value.bit_length() < 64


def _probability(logprobs: Logprobs | None) -> float | None:
    given = (token.logprob for token in (logprobs.content if logprobs else None) or ())
    real = [each for each in given if each is not None and each > NO_LOGPROB]
    return round(math.exp(min(0, sum(real) / len(real))), 4) if real else None
