"""Calls an OpenAI-compatible endpoint: one HTTP request for one call, whatever happens."""

from collections import deque

from msgspec import json
from yarl import URL

from tiergate.core.json_depth import exceeds_json_depth
from tiergate.core.ports import Completion, Json, Usage
from tiergate.settings import Provider
from tiergate.settings.upstreams import TEMPLATE_TOKENS
from tiergate.upstream import completions, responses
from tiergate.upstream.completions import NO_CHOICE
from tiergate.upstream.faults import WORTH_WAITING, NoResponse
from tiergate.upstream.history import tidy
from tiergate.upstream.http import Endpoint
from tiergate.upstream.markup import FindAnswer, answer_in
from tiergate.upstream.provider_errors import LOGPROB_FIELDS, classify_error
from tiergate.upstream.usage import is_prompt_truncated

MOST_BYTES = 8 << 20


class ChatEndpoint:
    """Whatever the provider does, a call returns a Completion."""

    def __init__(
        self, model: Provider, logprobs: bool = False, find: FindAnswer = answer_in
    ) -> None:
        self._model, self._find = model, find
        self._api = responses if model.uses_responses_api else completions
        base = URL(str(model.base_url))
        url = (base / self._api.PATH).with_query(base.query)
        self._endpoint = Endpoint(f"model {model.model}", str(url), model, MOST_BYTES)
        self._extra_body = dict(model.extra_body)
        self._extra_logprob_fields = {
            key: self._extra_body.pop(key) for key in LOGPROB_FIELDS if key in self._extra_body
        }
        self._requests_logprobs = logprobs or bool(self._extra_logprob_fields)
        # Hashes of conversations whose error spoke of log-probabilities. An error's words prove
        # nothing, so only the same conversation's success without them ends the asking for all.
        self._blamed_on_logprobs: deque[int] = deque(maxlen=model.max_in_flight)

    async def __call__(self, messages: list[Json], tools: list[Json], seconds: float) -> Completion:
        messages, blamed = tidy(messages), self._blamed_on_logprobs
        is_second_try = bool(blamed) and hash(json.encode(messages)) in blamed
        logprobs = self._requests_logprobs and not is_second_try
        request = self._extra_body | self._api.build_request(self._model, messages, tools, logprobs)
        request |= self._extra_logprob_fields if logprobs else {}
        payload = json.encode(request)
        if self._may_exceed_context(payload):
            self._endpoint.report_once("was not sent a prompt that may exceed its context_tokens")
            return Completion(status="bad_request", usage=Usage(0, 0))
        try:
            response = await self._endpoint.post(payload, seconds)
        except NoResponse as fault:
            return Completion(status=fault.status)
        completion = self._read_completion(response.body, tools) if response.code == 200 else None
        if completion and completion.status != NO_CHOICE:
            if is_second_try:
                self._requests_logprobs = False
                blamed.clear()
            return self._check_token_limits(completion, messages, len(payload))
        status, remedy = classify_error(response, request, logprobs)
        if status == "no_logprobs":
            blamed.append(hash(json.encode(messages)))
        self._endpoint.report_once(f"answered HTTP {response.code} ({status}){remedy}")
        return Completion(
            status=status,
            usage=completion.usage if completion else None,
            retry_after=response.retry_after if status in WORTH_WAITING else None,
        )

    def _may_exceed_context(self, payload: bytes) -> bool:
        """Count one token per byte of `payload`, which no tokenizer exceeds."""
        limit = self._model.context_tokens
        return bool(limit and len(payload) + TEMPLATE_TOKENS + self._model.max_tokens > limit)

    def _read_completion(self, body: bytes, tools: list[Json]) -> Completion:
        if exceeds_json_depth(body):
            return Completion(status="bad_response")
        completion: Completion = self._api.read_completion(body, tools, self._find)
        return completion

    def _check_token_limits(
        self, completion: Completion, messages: list[Json], request_bytes: int
    ) -> Completion:
        """Turn an answer to a truncated prompt into a context overflow, and mark a cut-off one."""
        usage = completion.usage
        if usage and is_prompt_truncated(messages, request_bytes, usage.input_tokens):
            self._endpoint.report_once(
                "counted far fewer prompt tokens than were sent, so it truncated the prompt: "
                "raise the server's context window (OLLAMA_CONTEXT_LENGTH, for Ollama), "
                "and set context_tokens to it"
            )
            status = "refused" if completion.status == "refused" else "bad_request"
            return Completion(status=status, usage=usage)
        # Ollama's Responses API reports an answer that reached the cap as completed.
        if self._api is responses and usage and usage.output_tokens == self._model.max_tokens:
            completion.finish = "length"
        if completion.status == "empty" and completion.was_cut:
            self._endpoint.report_once(
                "was cut off before its answer began: raise max_tokens, or lower its reasoning"
            )
        return completion
