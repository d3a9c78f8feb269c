"""A made-up shop behind the sample pack's tools. Every customer has four orders."""

from collections import Counter
from datetime import date, timedelta
from zlib import crc32

from tiergate.core.ports import Json, ToolCall

PRODUCTS: list[Json] = [
    {"zh": "电热水壶", "en": "electric kettle", "price": 129, "stock": 240},
    {"zh": "笔记本电脑", "en": "laptop", "price": 4999, "stock": 18},
    {"zh": "无线耳机", "en": "wireless headphones", "price": 399, "stock": 0},
    {"zh": "跑鞋", "en": "running shoes", "price": 359, "stock": 64},
    {"zh": "羽绒服", "en": "down jacket", "price": 699, "stock": 5},
    {"zh": "手机壳", "en": "phone case", "price": 29, "stock": 900},
]
KNOWN_AS = [
    ("壶", "kettle"),
    ("笔记本", "电脑", "laptop", "notebook", "computer"),
    ("耳机", "headphone", "earphone", "earbud"),
    ("鞋", "shoe", "trainer", "sneaker"),
    ("羽绒", "外套", "jacket", "coat"),
    ("壳", "case", "cover"),
]
STATUSES = ("shipped", "not_shipped", "delivered", "refunding")
CITIES = [("杭州", "Hangzhou"), ("武汉", "Wuhan"), ("成都", "Chengdu"), ("广州", "Guangzhou")]


def order_numbers(customer_id: str) -> list[str]:
    """One for each of STATUSES. Customer c1 has 20270102001 to 20270102004, c2 the next ten."""
    digits = customer_id.removeprefix("c")
    numbered = digits.isascii() and digits.isdigit() and len(digits) < 7
    serial = 10_199 + int(digits) if numbered else crc32(customer_id.encode())
    return [f"2027{serial % 10**6:06d}{kind}" for kind in range(1, len(STATUSES) + 1)]


class Shop:
    def __init__(self) -> None:
        self.calls: Counter[str] = Counter()
        self._changes: dict[tuple[str, str | None, str], Json] = {}
        self._writes: dict[str | None, Json | None] = {}

    def __call__(self, call: ToolCall) -> Json | None:
        """None is "nothing found"."""
        self.calls[call.tool] += 1
        if call.tool == "find_product":
            return _find_products(call.arguments.get("query", "").lower())
        if call.tool == "get_account":
            seed = crc32(str(call.customer_id).encode())
            return {"balance": seed % 300, "points": seed % 4000}
        if call.tool == "get_order":
            orders = self._orders(call)
            return {"orders": orders} if orders else None
        if call.idempotency_key not in self._writes:
            self._writes[call.idempotency_key] = self._write(call)
        return self._writes[call.idempotency_key]

    def _orders(self, call: ToolCall) -> list[Json]:
        wanted = call.arguments.get("order_id")
        return [
            _new_order(number, status)
            | self._changes.get((call.tenant, call.customer_id, number), {})
            for number, status in zip(order_numbers(str(call.customer_id)), STATUSES, strict=True)
            if wanted in (None, number)
        ]

    def _write(self, call: ToolCall) -> Json | None:
        if call.tool not in ("cancel_order", "change_address") or not (
            orders := self._orders(call)
        ):
            return None
        order = orders[0]
        if order["status"] != "not_shipped":
            return {"done": False, "order": order}
        cancelling = call.tool == "cancel_order"
        change = {"status": "cancelled"} if cancelling else {"address": call.arguments["address"]}
        self._changes.setdefault((call.tenant, call.customer_id, order["order_id"]), {}).update(
            change
        )
        return {"done": True, "order": order | change}


def _new_order(number: str, status: str) -> Json:
    seed = int(number)
    product = PRODUCTS[seed % len(PRODUCTS)]
    order = {
        "order_id": number,
        "status": status,
        "item": {"zh": product["zh"], "en": product["en"]},
        "paid": product["price"],
    }
    in_two_days = (date.today() + timedelta(days=2)).isoformat()
    if status == "shipped":
        zh, en = CITIES[seed // 10 % len(CITIES)]
        return order | {"now_in": {"zh": zh, "en": en}, "expected": in_two_days}
    if status == "delivered":
        return order | {"days_since_delivery": 3}
    return order | {"expected": in_two_days} if status == "refunding" else order


def _find_products(query: str) -> Json | None:
    named = zip(PRODUCTS, KNOWN_AS, strict=True)
    found = [product for product, names in named if any(name in query for name in names)]
    return {"products": found} if found else None
