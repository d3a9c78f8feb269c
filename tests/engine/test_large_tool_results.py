"""Tool results that exceed the size that a model is given."""

import json
from random import Random

import pytest

from tests.engine.chat import CANCEL, ScriptedChat, cancel
from tests.engine.rig import calls_tools
from tests.upstream.tools import tool_call
from tiergate.core.ports import ToolResult
from tiergate.ladder.truncation import (
    MAX_RESULT_BYTES,
    TRUNCATED_RESULT_BYTES,
    TRUNCATION_NOTICE,
    truncate_result,
)
from tiergate.upstream.tools import ToolEndpoints


def make_orders(count, description="Soft cotton. " * 10):
    return [{"id": f"A{n}", "status": "sent", "description": description} for n in range(count)]


def truncate_value(value):
    body = truncate_result(json.dumps(value, ensure_ascii=False))
    assert len(body.encode()) <= TRUNCATED_RESULT_BYTES and "<" not in body
    document = json.loads(body)
    assert document["notice"] == TRUNCATION_NOTICE
    return document["result"]


def test_result_at_the_limit_is_unchanged():
    body = json.dumps("x" * (MAX_RESULT_BYTES - 2))
    assert truncate_result(body) == body


def test_long_strings_are_cut_before_any_record_is_omitted():
    orders = truncate_value(make_orders(40, "Soft cotton. " * 200))
    assert [order["id"] for order in orders] == [f"A{n}" for n in range(40)]
    assert orders[0]["description"].endswith(" [rest omitted]")


def test_array_keeps_both_ends_and_states_the_omitted_count():
    result = truncate_value({"orders": make_orders(5000), "total": 5000})
    orders = result["orders"]
    (marker,) = [item for item in orders if isinstance(item, str)]
    assert marker == f"[{5000 - len(orders) + 1} of 5000 items omitted]" and len(orders) > 150
    assert (orders[0]["id"], orders[-1]["id"], result["total"]) == ("A0", "A4999", 5000)


@pytest.mark.parametrize("unit", ["4111111111111111 ", "价格12345元"])
def test_string_is_not_cut_inside_a_number(unit):
    for padding in range(len(unit)):
        text = truncate_value("x" * padding + unit * 20_000).removesuffix(" [rest omitted]")
        assert not text[-1].isdigit()


@pytest.mark.parametrize("seed", range(20))
def test_any_shape_is_truncated_to_valid_json(seed):
    random = Random(seed)

    def make_value(size):
        if size < 20 or random.random() < 0.1:
            return random.choice(["<", "字", '"', "😀", "7"]) * size
        count = min(size // 10, random.choice([1, 2, 5, 80, 3000]))
        children = [make_value(size // count - 1) for _ in range(count)]
        key = random.choice(["k", "k" * 300]) if count < 80 else "k"
        return random.choice([children, {f"{key}{n}": child for n, child in enumerate(children)}])

    assert truncate_value([make_value(100_000), "x" * MAX_RESULT_BYTES])


async def test_endpoint_returns_a_megabyte_whole():
    orders = make_orders(6000)
    result = await ToolEndpoints({}, {"mine": lambda _: orders})(tool_call(), 60)
    assert (result.status, json.loads(result.body)) == ("ok", orders)


def test_model_gets_a_truncated_read_in_this_turn_and_the_next():
    chat = ScriptedChat("track_order")
    chat.results["get_order"] = ToolResult("ok", json.dumps(make_orders(500)))
    for intent in "track_order", "return_policy":
        chat.intent = intent
        reply = chat.say(f"and my latest order? {intent}")
        assert (reply.source, reply.degraded, chat.tickets) == ("small", False, [])
        assert TRUNCATION_NOTICE in chat.prompt and "A499" in chat.prompt
        assert len(chat.prompt) < MAX_RESULT_BYTES


@pytest.mark.parametrize(
    ("outcome", "is_done"),
    [
        ({"done": True}, True),
        ({"errors": []}, True),
        ({"success": False}, False),
        ({"errors": [{"field": "order_id"}]}, False),
        ({"status": "FAILED"}, False),
    ],
)
def test_write_is_judged_on_its_whole_result(outcome, is_done):
    chat = ScriptedChat()
    fields = {f"line_{n}": "x" * 50 for n in range(2000)} | outcome
    chat.results["cancel_order"] = ToolResult("ok", json.dumps(fields))
    chat.turn(CANCEL, calls_tools(cancel()))
    assert chat.say("yes").text.startswith("Not done") != is_done
    assert chat.writes == [cancel()] and TRUNCATION_NOTICE in chat.prompt
