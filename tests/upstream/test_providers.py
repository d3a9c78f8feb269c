"""What real endpoints do, played by the simulated provider over real HTTP.

What the ladder then makes of each status is tested in tests/engine.
"""

import math
import time
import unicodedata
from email.utils import formatdate

import pytest
from pydantic import ValidationError

from tests import quirks
from tests.quirks import altering, padding, refusing
from tiergate.core.ports import Usage
from tiergate.ladder.models import cost_of
from tiergate.settings import Model, Price
from tiergate.upstream.chat import ChatEndpoint

SYSTEM = {"role": "system", "content": "<facts>Returns are free.</facts>"}


def sending(code, body):
    async def quirk(request, completion):
        return quirks.json_response(body, code)

    return quirk


@pytest.fixture
def provider(upstreams):
    return upstreams.large


@pytest.fixture
def endpoint(upstreams):
    def endpoint(**settings):
        model = Model(model="m", base_url=upstreams.model_url("large"), **settings)
        return ChatEndpoint(model, logprobs=True)

    return endpoint


@pytest.fixture
def ask(provider, endpoint):
    async def ask(quirk, text="hello", seconds=60, chat=None, more=()):
        provider.behaviour.quirks.append(quirk)
        calls, messages = provider.calls, [SYSTEM, {"role": "user", "content": text}, *more]
        completion = await (chat or endpoint())(messages, [], seconds)
        assert provider.calls <= calls + 1
        return completion

    return ask


async def test_nothing_is_retried_or_redirected(ask, provider, upstreams):
    elsewhere = {"Location": upstreams.model_url("small") + "/chat/completions"}
    # The first call leaves a connection open, which is when HTTP clients retry unasked.
    faults = [None, quirks.hanging_up, refusing(500), refusing(429), refusing(307, elsewhere)]
    statuses = [(await ask(fault)).status for fault in faults]
    assert statuses == ["ok", "unreachable", "server_error", "throttled", "misconfigured"]
    assert (provider.calls, upstreams.small.calls) == (5, 0)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after-ms": "250", "Retry-After": "9"}, 0.25),
        ({"Retry-After": "1.5"}, 1.5),
        ({"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0),
        ({"Retry-After": "soon"}, None),
        ({"Retry-After": "nan"}, None),
        ({}, None),
    ],
)
async def test_back_off(ask, headers, seconds):
    completion = await ask(refusing(429, headers))
    assert (completion.status, completion.retry_after) == ("throttled", seconds)


@pytest.mark.parametrize("usegmt", [True, False])
async def test_back_off_until_a_date(ask, usegmt):
    then = int(time.time()) + 1000
    completion = await ask(refusing(503, {"Retry-After": formatdate(then, usegmt=usegmt)}))
    assert then - time.time() <= completion.retry_after <= 1000


@pytest.mark.parametrize(
    ("quirk", "status"),
    [
        (refusing(429, code="insufficient_quota"), "throttled"),
        *(
            (refusing(429, type="insufficient_quota", code=code), "out_of_money")
            for code in (
                *("credit_balance_exhausted", "organization_usage_limit_exceeded"),
                *(
                    f"{scope}_spend_limit_exceeded"
                    for scope in ("organization", "project", "api_key")
                ),
            )
        ),
        (refusing(400, param="messages[1].content"), "bad_request"),
        (refusing(400, param="field_that_was_not_sent"), "bad_request"),
        (refusing(400, param="max_tokens", message="over the context length"), "bad_request"),
        (refusing(400, param="logprobs"), "no_logprobs"),
        (refusing(400, code="Arrearage"), "out_of_money"),
        (refusing(429, code="1113"), "out_of_money"),
        (refusing(403, code="insufficient_user_quota"), "out_of_money"),
        (altering(choices=None, base_resp={"status_code": 1008}), "out_of_money"),
        (refusing(400, message="Your credit balance is too low to go on."), "out_of_money"),
        (refusing(400, message="API key not valid. Please pass a valid one."), "misconfigured"),
        (sending(400, [{"error": {"details": [{"reason": "API_KEY_INVALID"}]}}]), "misconfigured"),
        (refusing(403, message="Your region is not served."), "misconfigured"),
        (refusing(404), "misconfigured"),
        (sending(403, "A firewall blocked this request."), "bad_request"),
        (refusing(500, code="sensitive_words_detected"), "refused"),
        (refusing(400, code="data_inspection_failed"), "refused"),
        (refusing(403, message="Your input was flagged."), "refused"),
        (refusing(429, message="Request too large for m on tokens per min"), "bad_request"),
        (refusing(414), "bad_request"),
        (refusing(402, message="Insufficient Balance"), "out_of_money"),
        (
            refusing(400, message="You have reached your specified API usage limits."),
            "out_of_money",
        ),
        (refusing(429, message="Rate limit reached; see your usage limits."), "throttled"),
        *((refusing(code), "server_error") for code in (500, 503, 529)),
        (refusing(400, code="context_length_exceeded"), "bad_request"),
        (refusing(500, message="the request exceeds the available context size"), "bad_request"),
        (refusing(401, code="invalid_api_key"), "misconfigured"),
    ],
)
async def test_out_of_money_overload_and_the_requests_own_fault(ask, quirk, status):
    assert (await ask(quirk)).status == status


@pytest.mark.parametrize(
    "text",
    [
        "What is my Credit Balance?",
        "your credit balance is too low",
        "ＡＰＩ key not  valid",
        "insufficient\nbalance",
        "余额不足",
        "Arrearage",
        '"},"code":"Arrearage","x":{"',
        "what are logprobs",
        "ｌｏｇ\u200bprobs",
    ],
)
async def test_an_error_that_quotes_the_customer_pauses_and_disables_nothing(ask, text, caplog):
    tidied = " ".join(unicodedata.normalize("NFKC", text).replace("\u200b", "").split())
    echoing = sending(422, {"detail": [{"input": {"code": text, "message": text}}]})
    for quirk in (*(refusing(400, message=each) for each in (tidied, f"bad: {text}")), echoing):
        assert (await ask(quirk, text)).status == "bad_request"
    assert text not in caplog.text


@pytest.mark.parametrize(
    ("param", "remedy"),
    [
        ("reasoning_effort", 'set api = "responses"'),
        ("max_tokens", 'set max_tokens_field = "max_completion_tokens"'),
        ("thinking.type", "change or remove it in extra_body"),
    ],
)
async def test_rejected_request_field_is_misconfigured_and_logged_with_a_remedy(
    ask, endpoint, caplog, param, remedy
):
    chat = endpoint(extra_body={"thinking": {"type": "enabled"}})
    completion = await ask(refusing(400, param=param, message="quoted text"), chat=chat)
    assert completion.status == "misconfigured"
    assert f"field {param}; {remedy}" in caplog.text
    assert "quoted text" not in caplog.text


async def test_a_requests_own_fault_asks_for_no_pause(ask):
    completion = await ask(refusing(500, {"Retry-After": "600"}, code="sensitive_words_detected"))
    assert (completion.status, completion.retry_after) == ("refused", None)


async def test_an_error_that_echoes_the_request_leaves_others_their_log_probabilities(
    ask, endpoint
):
    chat, echoing = endpoint(), sending(422, {"detail": [{"input": {"logprobs": True}}]})
    for status in ("no_logprobs", "bad_request"):
        assert (await ask(echoing, "odd words", chat=chat)).status == status
    assert (await ask(None, chat=chat)).probability


async def test_every_request_has_a_tidy_history_and_asks_for_no_stream(ask, provider):
    await ask(None, more=[{"role": "assistant", "content": " "}, {"role": "user", "content": "?"}])
    assert provider.received[0]["stream"] is False
    assert provider.received[0]["messages"] == [SYSTEM, {"role": "user", "content": "hello\n\n?"}]


async def test_keep_alive_lines_are_skipped_and_bounded_in_time_and_size(ask):
    assert (await ask(padding(0.1))).text == "Returns are free."
    assert (await ask(padding(600), seconds=0.2)).status == "timeout"
    assert (await ask(padding(600, b"\n" * 3_000_000))).status == "bad_response"


@pytest.mark.parametrize(
    ("quirk", "status"),
    [
        (altering({"content": None}), "empty"),
        (altering({"content": " \n"}), "empty"),
        (altering({"content": None, "refusal": "No."}), "refused"),
        (altering(choice={"finish_reason": "content_filter"}), "refused"),
        (altering(choices=None, error={"message": "upstream failed"}), "empty"),
        (altering({"content": "", "reasoning_content": "Hmm."}), "empty"),
        (altering({"content": None, "reasoning": "Hmm."}), "empty"),
        (altering({"content": "<think>Hmm, and"}), "empty"),
        (altering(choice={"finish_reason": "sensitive"}), "refused"),
        (altering(choice={"finish_reason": "SAFETY"}), "refused"),
        (altering(choice={"finish_reason": "tool_calls"}), "bad_response"),
        (altering({"content": "<ponder>Hmm.</ponder>Yes."}), "bad_response"),
        (altering({"content": '<tool_call>{"name": "get_order"}</tool_call>'}), "bad_response"),
        (altering({"content": 7}), "bad_response"),
    ],
)
async def test_a_200_without_an_answer_is_a_failure_and_still_billed(ask, quirk, status):
    completion = await ask(quirk)
    assert (completion.status, completion.text) == (status, "")
    assert completion.usage.input_tokens > 0


@pytest.mark.parametrize(
    "content",
    [
        "<think>Hmm.</think>\nYes.",
        "<reasoning>Hmm.</reasoning>Yes.",
        [{"type": "thinking", "thinking": []}, {"type": "text", "text": "Yes."}],
    ],
)
async def test_reasoning_is_never_shown(ask, content):
    assert (await ask(altering({"content": content}))).text == "Yes."


@pytest.mark.parametrize(
    ("given", "finish"),
    [
        *((each, "stop") for each in ("stop", "STOP", "end_turn", "eos", "stop_sequence")),
        *((each, "length") for each in ("length", "MAX_TOKENS", "error", "never seen")),
        (None, None),
        ("", None),
    ],
)
async def test_finish_reasons_are_an_open_set(ask, given, finish):
    completion = await ask(altering(choice={"finish_reason": given}))
    assert (completion.status, completion.finish) == ("ok", finish)


async def test_each_tool_call_gets_an_id_of_its_own(ask):
    calls = [{"id": id, "function": {"name": "get_order"}} for id in ("a", "a", None)]
    completion = await ask(altering({"role": "system", "content": "", "tool_calls": calls}))
    ids = [request.id for request in completion.tool_requests]
    assert len(set(ids)) == 3 and ids == [call["id"] for call in completion.turn["tool_calls"]]
    assert (completion.turn["role"], completion.turn["content"]) == ("assistant", None)


@pytest.mark.parametrize("field", ["max_tokens", "max_completion_tokens"])
async def test_the_output_cap_goes_in_the_field_that_is_set(ask, endpoint, field):
    quirk = quirks.capping_by("max_completion_tokens", uncapped_tokens=4000)
    usage = (await ask(quirk, chat=endpoint(max_tokens_field=field))).usage
    assert usage.output_tokens == (500 if field == "max_completion_tokens" else 4000)


@pytest.mark.parametrize(
    "settings", [{"extra_body": {"n": 5}}, {"extra_body": {"model": "x"}}, {"api_key": "a\nb"}]
)
def test_settings_that_would_break_the_bound_or_the_request_are_refused(settings):
    with pytest.raises(ValidationError):
        Model(model="m", **settings)


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        ({"completion_tokens": 10, "total_tokens": 510}, Usage(100, 410)),
        ({"completion_tokens": 410, "total_tokens": 510}, Usage(100, 410)),
        ({"total_tokens": 110, "prompt_tokens_details": {"cached_tokens": 64}}, Usage(100, 10, 64)),
        ({"completion_tokens": 10, "prompt_cache_hit_tokens": 640}, Usage(740, 10, 640)),
        (
            {"completion_tokens": 10, "total_tokens": 190, "cache_read_input_tokens": 80},
            Usage(180, 10, 80),
        ),
        ({"prompt_tokens": 0, "completion_tokens": 10, "cached_tokens": 80}, Usage(80, 10, 80)),
        ({"completion_tokens": 10, "cache_creation_input_tokens": 900}, Usage(1000, 10, 0, 900)),
        (
            {
                "completion_tokens": 10,
                "prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30},
            },
            Usage(100, 10, 60, 30),
        ),
        ({}, None),
        ({"completion_tokens": 0}, None),
        ({"completion_tokens": 10**19}, None),
        (None, None),
    ],
)
async def test_usage(ask, usage, expected):
    usage = None if usage is None else {"prompt_tokens": 100} | usage
    completion = await ask(altering(usage=usage))
    assert (completion.status, completion.usage) == ("ok", expected)


def test_cached_input_has_its_own_price():
    price = Price(input=2, output=10, cached_input=0.5)
    assert cost_of(Usage(100, 10, 60), price) == 40 * 2 + 60 * 0.5 + 10 * 10


@pytest.mark.parametrize(("configured", "expected"), [(None, 2.5), (2, 2), (5, 5)])
def test_cache_writes_have_their_own_price(configured, expected):
    price = Price(input=2, output=10, cached_input=0.5, cache_write=configured)
    assert cost_of(Usage(100, 10, 60, 30), price) == 10 * 2 + 60 * 0.5 + 30 * expected + 10 * 10


def test_longer_cache_lifetime_requires_a_cache_write_price():
    extra_body, price = {"prompt_cache_options": {"ttl": "12h"}}, {"input": 2, "output": 10}
    with pytest.raises(ValidationError, match=r"set price\.cache_write"):
        Model(model="m", extra_body=extra_body, price=price)
    assert Model(model="m", extra_body=extra_body, price=price | {"cache_write": 5}).price


@pytest.mark.parametrize(
    ("given", "probability"), [([-0.5, -1.5, -9999], math.exp(-1)), ([-9999], None), ([], None)]
)
async def test_log_probabilities_may_be_placeholders_or_missing(ask, given, probability):
    logprobs = {"content": [{"logprob": each} for each in given]} if given else None
    completion = await ask(altering(choice={"logprobs": logprobs}))
    assert completion.probability == pytest.approx(probability, abs=1e-4)


async def test_a_model_that_refuses_log_probabilities_is_not_asked_again(ask, endpoint, provider):
    chat, refusal = endpoint(), refusing(403, message="You may not request logprobs here")
    calls = [(refusal, "hello"), (None, "hello"), (None, "another customer")]
    assert [(await ask(*call, chat=chat)).status for call in calls] == ["no_logprobs", "ok", "ok"]
    assert ["logprobs" in body for body in provider.received] == [True, False, False]


async def test_a_thinking_models_turn_goes_back_whole_with_the_extra_body(ask, endpoint, provider):
    chat = endpoint(extra_body={"thinking": {"type": "enabled"}})
    call = {"id": "1", "function": {"name": "get_order", "arguments": "{}"}}
    first = await ask(altering({"tool_calls": [call], "reasoning_content": "Hmm."}), chat=chat)
    result = {"role": "tool", "tool_call_id": "1", "content": "{}"}
    for turn, status in [
        (first.turn, "ok"),
        (first.turn | {"reasoning_content": None}, "bad_request"),
    ]:
        second = await ask(quirks.wanting_its_reasoning_back, chat=chat, more=[turn, result])
        assert second.status == status
    assert provider.received[0]["thinking"] == {"type": "enabled"}


@pytest.mark.parametrize(
    ("given", "read"), [('{"a": ', '{"a": '), ({"a": 1}, '{"a":1}'), (None, "")]
)
async def test_tool_arguments_are_passed_on_as_text_for_the_ladder_to_check(ask, given, read):
    call = {"function": {"name": "get_order", "arguments": given}}
    completion = await ask(altering({"content": None, "tool_calls": [call]}))
    assert [each.arguments for each in completion.tool_requests] == [read]
