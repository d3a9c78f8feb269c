"""The messages are model-written. The numbers are issuers' test cards, or made up."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from stdnum import luhn

from tiergate.text.masking import mask_secrets

CARD, EXPIRY, CODE, ID = "[card number]", "[expiry date]", "[security code]", "[id number]"
CARDS = ["4111111111111111", "5555555555554444", "378282246310005", "6205500000000000004"]
SECRETS = [
    ("pay with {}", "4111 1111 1111 1111", CARD),
    ("pay for the order with {}.", "4111111111111111", CARD),
    ("order 20270102001 {}", "5555-5555-5555-4444", CARD),
    ("refund my order {}", "4111 1111 1111 1111", CARD),
    ("{} was charged 299 dollars", "3782 822463 10005", CARD),
    ("{}, 299 dollars", "2223003122003222", CARD),
    ("退到{}一直没到", "6205 5000 0000 0000 004", CARD),
    ("退到{}", "六二〇〇〇〇〇〇〇〇〇〇〇〇〇五", CARD),
    ("卡號：{}。", "６２２２０２１２３４５６７８９０１２", CARD),
    ("my card number is {}", "4111 1111 1111 1112", CARD),
    ("{}", "4 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1", CARD),
    ("pagué el pedido con {}", "4111111111111111", CARD),
    ("el número de mi tarjeta es {}", "4111 1111 1111 1112", CARD),
    ("Kartennummer: {}", "4111111111111112", CARD),
    ("el código de seguridad es {}", "123", CODE),
    ("cvv {}", "123", CODE),
    ("CVV2: {}!", "1234", CODE),
    ("the security code on the back is {}", "123", CODE),
    ("{} is my cvc", "123", CODE),
    ("安全码是{}", "１２３", CODE),
    ("卡背面后三位{}", "123", CODE),
    ("我是{}，帮我查下", "11010519491231002X", ID),
    ("{}", "110105 19491231 002x", ID),
    ("身份证号码：{}", "110105194912310021", ID),
    ("身份证{}", "110105491231002", ID),
    ("it is {}", "536-90-4399", ID),
    ("my SSN is {}, order 20270102001", "536904399", ID),
    ("我的SSN是{}", "536904399", ID),
    ("mine is {}", "AB 12 34 56 C", ID),
    ("NI number {}", "AB123456C", ID),
    ("passport no. {}", "E12345678", ID),
    ("{}", "A123456(3)", ID),
    ("{}", "390.533.447-05", ID),
]


@pytest.mark.parametrize(("message", "secret", "placeholder"), SECRETS)
def test_a_secret_is_replaced_and_the_rest_is_kept(message, secret, placeholder):
    assert mask_secrets(message.format(secret)) == message.format(placeholder)


@pytest.mark.parametrize(
    ("message", "masked"),
    [
        ("4111 1111 1111 1111 12/29 123", f"{CARD} {EXPIRY} {CODE}"),
        ("card 4111 1111 1111 1111 1229 123", f"card {CARD} {EXPIRY} {CODE}"),
        ("4111111111111111|12|2029|123", f"{CARD}|{EXPIRY}|{CODE}"),
        ("4111111111111111\nAnn Lee\n03/2029\n123", f"{CARD}\nAnn Lee\n{EXPIRY}\n{CODE}"),
        ("4111111111111112 exp 0329 cvv 123", f"{CARD} exp {EXPIRY} cvv {CODE}"),
        ("order 4111111111111111 12/29", f"order {CARD} {EXPIRY}"),
        ("卡6200000000000005有效期2029年3月安全码123", f"卡{CARD}有效期{EXPIRY}安全码{CODE}"),
        ("4111 1111 1111 1111 5555 5555 5555 4444", f"{CARD} {CARD}"),
    ],
)
def test_a_card_takes_its_details_with_it(message, masked):
    assert mask_secrets(message) == masked


@pytest.mark.parametrize(
    "message",
    [
        "where is my parcel",
        "订单 202701020019345678 到哪了",
        "order number: 4111111111111111",
        "4111111111111111这个订单到哪了",
        "快递单号YT4111111111111111",
        "https://shop.example/item?id=4111111111111111",
        "tracking 9400 4111 1111 1111 1111 00",
        "order 270102-378282246310005",
        "call +86 138 0013 8000 or 415-555-0132",
        "I paid by card, order 202701020019",
        "do you have 40 41 42 43 44 45 46 47",
        "my coupon expires 12/29 and takes off 100",
        "is 123456 a valid code",
        "order 536-90-4399",
        "model AB123456C",
        "the card ending 1111",
        "¿Dónde está mi pedido? El número de pedido es 4512039877661208.",
        "Mon numéro de commande est le 4111111111111111",
        "commande n° 4111111111111111",
        "Meine Bestellnummer lautet 4111111111111111",
        "Sendungsnummer: 4111111111111111",
        "o número do pedido é 4111111111111111",
        "il numero d'ordine è 4111111111111111",
        "mijn bestelnummer is 4111111111111111",
        "номер заказа 4111111111111111",
        "注文番号は4111111111111111です",
        "주문번호는 4111111111111111",
        "4111111111111111 es mi número de pedido",
        "IBAN ES38 4111 1111 1111 1111 0001",
    ],
)
def test_other_numbers_are_left_alone(message):
    assert mask_secrets(message) is message


def test_a_long_order_number_that_passes_luhn_is_no_card():
    numbers = random.Random(0)
    for _ in range(500):
        start = str(numbers.randrange(10**16, 10**17))
        order = start + luhn.calc_check_digit(start)
        assert mask_secrets(order) == order


@given(
    st.sampled_from(CARDS),
    st.sampled_from("0０٠०๐𝟎"),
    st.lists(st.sampled_from(["", "\u200b", "\u00ad", "\ufe0f\u20e3", "\U000e0041", "\u3164"])),
    st.sampled_from(["", " ", "-", "\u3000", " – ", "."]),
)
def test_a_card_is_found_however_it_is_typed(card, zero, invisible, gap):
    digits = [chr(ord(zero) + int(digit)) for digit in card]
    for place, character in enumerate(invisible[: len(card) - 1]):
        digits[place] += character
    typed = gap.join("".join(digits[at : at + 4]) for at in range(0, len(card), 4))
    assert mask_secrets(f"用 {typed} 付") == f"用 {CARD} 付"


PIECES = [*CARDS, *(secret for _, secret, _ in SECRETS), *" -/,x1\u200b", "12/29", "cvv", "card"]


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*PIECES, "order", "ssn", CARD]) | st.text(max_size=2), max_size=8))
def test_masking_twice_changes_nothing(pieces):
    for gap in ("", " "):
        once = mask_secrets(gap.join(pieces))
        assert mask_secrets(once) == once
