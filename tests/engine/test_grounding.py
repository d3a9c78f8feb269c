"""Sums, differences and counts follow from a result, and other numbers do not."""

import json
import random

import pytest

from tiergate.ladder.grounding import is_grounded

ITEMS = [
    {"item_id": "4410002911", "price": 41.35, "quantity": 2, "in_stock": True},
    {"item_id": "4410002912", "price": 120.5, "quantity": 1, "in_stock": True},
    {"item_id": "4410002913", "price": 18.99, "quantity": 1, "in_stock": True},
    {"item_id": "4410002914", "price": 230, "quantity": 2, "in_stock": False},
]


def given(*values):
    return "\n\n".join(f'<result tool="t">{json.dumps(each)}</result>' for each in values)


@pytest.mark.parametrize(
    ("answer", "follows"),
    [
        ("There are 4 items, and 3 are in stock.", True),
        ("That is 6 pieces, for $682.19.", True),
        ("一共 410.84 元", True),
        ("The first three come to $180.84.", True),
        ("You would pay $79.15 more.", True),
        ("2 at $41.35 make $82.70, or $90.70 with delivery.", True),
        ("It is 10 days old, and returns take 30, so 20 days are left.", True),
        ("There are 5 items.", False),
        ("It takes 3 days.", False),
        ("That is $4.", False),
        ("The total is $410.85.", False),
        ("Item 8820005823 is in stock.", False),
    ],
)
def test_what_follows_from_an_order(answer, follows):
    facts = "Delivery costs $8. Returns take 30 days. It came 10 days ago.\n"
    assert is_grounded(answer, facts + given({"items": ITEMS})) == follows


@pytest.mark.parametrize("decimals", [0, 2])
def test_a_long_result_does_not_explain_every_number(decimals):
    draw = random.Random(0)

    def price():
        return round(draw.uniform(20, 900), decimals)

    results = given(*({"items": [{"price": price()} for _ in range(5)]} for _ in range(8)))
    invented = [each for each in (price() for _ in range(100)) if f" {each}}}" not in results]
    assert sum(is_grounded(f"That is ${each}.", results) for each in invented) <= 8
