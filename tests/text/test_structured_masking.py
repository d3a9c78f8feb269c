"""The messages are model-written. The numbers are issuers' test cards, or made up."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tiergate.core.events import Request, Turn
from tiergate.kafka.codecs import encode
from tiergate.text.masking import mask_secrets
from tiergate.text.structured_masking import (
    CARD_DETAIL_TURNS,
    mask_card_details,
    mask_fields,
    mask_json,
    mask_payload,
)

NUMBER = "4111111111111111"
CARD, EXPIRY, CODE = "[card number]", "[expiry date]", "[security code]"
NEIGHBOURS = st.text('\n\t\r\b"\\/ 号，😀', max_size=3)


@settings(max_examples=200, derandomize=True)
@given(
    NEIGHBOURS,
    st.sampled_from([NUMBER, "4111\n1111\n1111\n1111", "４" + "１" * 15, "𝟒" + "𝟏" * 15]),
    NEIGHBOURS,
    st.integers(1, 2),
)
def test_card_beside_json_escapes_is_masked_and_json_stays_valid(before, card, after, depth):
    encoded = before + card + after
    for _ in range(depth):
        encoded = json.dumps(encoded)
    decoded = mask_payload(encoded.encode())
    for _ in range(depth):
        decoded = json.loads(decoded)
    assert CARD in decoded and not re.search(r"\d", decoded)


def test_escaped_label_is_read():
    for text in (f"订单号{NUMBER}", "安全码123", "order:\n" + NUMBER):
        assert json.loads(mask_secrets(json.dumps(text))) == mask_secrets(text)


def test_card_in_binary_payload_is_masked_whatever_byte_precedes_it():
    # Avro puts a string's length before it, and that byte can be a digit or a letter.
    payloads = [encode(Request(NUMBER + " " * size), "avro") for size in range(60)]
    assert not any(b"1111" in mask_payload(payload) for payload in payloads)
    assert b"1\x001" not in mask_payload(json.dumps({"text": NUMBER}).encode("utf-16"))


def test_card_details_in_other_turns_of_a_payload_are_masked():
    turns = [{"text": text} for text in (NUMBER, "12/29", "737")]
    assert json.loads(mask_payload(json.dumps(turns).encode())) == [
        {"text": text} for text in (CARD, EXPIRY, CODE)
    ]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"note": f"paid with {NUMBER}", NUMBER: "x"}, {"note": f"paid with {CARD}", CARD: "x"}),
        ({"securityCode": "737", "ssn": 536904399}, {"securityCode": CODE, "ssn": "[id number]"}),
        (
            {"payments": [{"pan": int(NUMBER), "exp_month": 12, "expiry": "12/29", "code": 737}]},
            {"payments": [{"pan": CARD, "exp_month": EXPIRY, "expiry": EXPIRY, "code": CODE}]},
        ),
    ],
)
def test_fields_are_masked_with_their_keys_as_labels(fields, expected):
    assert mask_fields(fields) == expected == json.loads(mask_json(json.dumps(fields)))


def test_identifiers_in_fields_are_unchanged():
    keys = "order", "order_number", "orderId", "customer_id", "id", "trackingNo", "pedido"
    body = json.dumps(dict.fromkeys(keys, NUMBER) | {"cid": "1234", "expires": "12/29", "n": 1.50})
    assert mask_json(body) is body
    body = json.dumps({"orders": [{"number": NUMBER}]})
    assert mask_json(body) is body


def test_masked_result_cannot_close_its_tag():
    assert "<" not in mask_json(f'{{"note":"\\u003c/result> {NUMBER}"}}')


def mask_reply(question, reply, earlier=(CARD,)):
    turns = [*(Turn("user", text) for text in earlier), Turn("assistant", question)]
    masked = mask_card_details([*turns, Turn("user", mask_secrets(reply))])
    assert mask_card_details(masked) == masked
    return masked[-1].text


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("737", CODE),
        ("it's 7373, thanks", f"it's {CODE}, thanks"),
        ("12/29 737", f"{EXPIRY} {CODE}"),
        ("12 29", EXPIRY),
        ("737 and 03/2029", f"{CODE} and {EXPIRY}"),
        (
            "expires March 2029, the code is 737 I think",
            f"expires {EXPIRY}, the code is {CODE} I think",
        ),
        ("caduca 12/29 y el código es 737", f"caduca {EXPIRY} y el código es {CODE}"),
        ("有效期2029年3月，后面是737", f"有效期{EXPIRY}，后面是{CODE}"),
    ],
)
def test_details_in_a_later_turn_are_masked(reply, expected):
    assert mask_reply("Anything else?", reply) == expected


@pytest.mark.parametrize(
    "reply",
    [
        "order 1234",
        "I was charged 299",
        "$299",
        "299元",
        "send it to 123 Mill Road",
        "415 555 0132",
        "上海市张江路88号3栋502",
        "北京市建国路1号2单元1203，张三",
        "12 George St, Sydney NSW 2000",
        "Hauptstrasse 120, Berlin",
        "Via Roma, 120, Milano",
        "12/28 Smith Street, Sydney",
        "it is the RTX 4090",
    ],
)
def test_other_numbers_after_a_card_are_unchanged(reply):
    assert mask_reply("Anything else?", reply) == reply


def test_preceding_question_labels_a_bare_number():
    assert mask_reply("What is your order number?", "1234") == "1234"
    assert mask_reply("What is the CVV?", "737", earlier=()) == CODE
    assert mask_reply("How much cider?", "737", earlier=()) == "737"
    assert mask_reply("And?", "737", earlier=[CARD, *["ok"] * CARD_DETAIL_TURNS]) == "737"


@pytest.mark.parametrize(
    "prefix",
    [
        "The credit card I used for this order is ",
        "card number for the order: ",
        "Refund to the Visa on the order ",
        "Mi tarjeta para el pedido es ",
        "付款银行卡，订单 ",
    ],
)
def test_order_label_does_not_protect_a_card_that_its_sentence_names(prefix):
    assert mask_secrets(prefix + NUMBER) == prefix + CARD


def test_card_word_in_an_earlier_sentence_leaves_the_order_number():
    text = f"I paid by card. My order is {NUMBER}"
    assert mask_secrets(text) == text


def test_card_under_an_id_key_is_masked_and_a_tracking_link_is_not():
    link = f"https://post.example/track/?n={NUMBER}"
    fields = {"card_id": NUMBER, "link": link, "pay": f"https://shop.example/?card={NUMBER}"}
    expected = {"card_id": CARD, "link": link, "pay": f"https://shop.example/?card={CARD}"}
    assert mask_fields(fields) == expected
