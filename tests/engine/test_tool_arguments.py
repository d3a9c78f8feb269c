"""Typed arguments, as a model gives them and as they are shown and sent."""

import json

import pytest

from tests.engine.chat import SWAP, ScriptedChat
from tests.engine.rig import Rig, calls_tools
from tiergate.core.events import Reply
from tiergate.core.message import Route
from tiergate.kafka.codecs import Decoder, encode


def test_typed_values_are_shown_sent_and_encoded_as_they_will_run():
    chat = ScriptedChat(new_tools={"swap": SWAP})
    slips = {"items": [7, "a\u200b, b"], "count": "2", "price": "1.5", "gift": "false", "note": ""}
    lines = [{"ids": [1, 2.5, None, True]}]
    reply = chat.turn("swap them", calls_tools(("swap", slips | {"lines": lines})))
    meant = {"items": ["7", "a, b"], "count": 2, "price": 1.5, "gift": False, "note": ""}
    meant["lines"] = lines
    assert reply.text.startswith(
        'Swap items. (items: ["7", "a, b"], count: 2, price: 1.5, gift: false, note: "", '
        'lines: [{"ids": [1, 2.5, null, true]}])\n'
    )
    for encoding in ("json", "avro"):
        [write] = Decoder(Reply)(encode(reply, encoding)).confirm
        assert json.dumps(write.arguments) == json.dumps(meant)
    chat.say("yes")
    assert json.dumps(chat.writes) == json.dumps([("swap", meant)])


@pytest.mark.parametrize(
    "wrong",
    [
        {"items": "a, b"},
        {"items": [True]},
        {"count": 2.5},
        {"count": "two"},
        {"count": True},
        {"count": 2**64},
        {"gift": 1},
        {"why": "whim"},
        {"lines": [{"a": [[1]]}]},
    ],
)
def test_a_value_of_the_wrong_type_goes_back_to_the_model(wrong):
    chat = ScriptedChat(new_tools={"swap": SWAP})
    assert not chat.turn("swap", calls_tools(("swap", {"items": ["a"]} | wrong))).confirm
    assert next(iter(wrong)) in chat.told[0]


@pytest.mark.parametrize(
    ("found", "text"),
    [
        ({"guess": "track_order"}, "Which order?"),
        ({"guess": "thanks"}, "Sure."),
        ({"guess": "track_order", "also": ("invoice",)}, "Sure."),
    ],
)
def test_a_missing_argument_is_asked_for_only_if_the_message_calls_for_nothing_else(found, text):
    order_id = {"required": True, "ask": {"zh": "订单号？", "en": "Which order?"}}
    rig = Rig(
        find_routes=lambda _, asked: [Route("small", "track_order", **found)] * len(asked),
        tools={"get_order": {"parameters": {"order_id": order_id}}},
    )
    rig.ask()
    assert rig.answer.text == text
