"""The simulated models' words. They understand nothing: they restate the prompt's facts, passages
and tool results, and call a write tool when the customer's words fit a plain pattern."""

import re
from datetime import date
from html import unescape
from typing import Any, NamedTuple

from msgspec import json

from tiergate.core.ports import Json
from tiergate.learning.labeller import INSTRUCTIONS
from tiergate.sandbox.labeller import label_messages
from tiergate.text.scripts import TRADITIONAL, in_script

PHRASES = {
    "shipped": (
        "您的订单 {order_id}（{item}）已发货，目前在{now_in}，预计{expected}送达。",
        "Your order {order_id} ({item}) is on its way: it's in {now_in}, and due on {expected}.",
    ),
    "not_shipped": (
        "您的订单 {order_id}（{item}）还在备货，尚未发出。",
        "Your order {order_id} ({item}) is being packed and hasn't shipped yet.",
    ),
    "delivered": (
        "您的订单 {order_id}（{item}）已于 {days_since_delivery} 天前签收。",
        "Your order {order_id} ({item}) was delivered {days_since_delivery} days ago.",
    ),
    "refunding": (
        "订单 {order_id}（{item}）的退款 ¥{paid} 正在处理，预计{expected}前原路退回。",
        "Your ¥{paid} refund for order {order_id} ({item}) is on its way, and due by {expected}.",
    ),
    "cancelled": (
        "订单 {order_id}（{item}）已取消，¥{paid} 会原路退回。",
        "Order {order_id} ({item}) is cancelled, and ¥{paid} will go back the way you paid.",
    ),
    "moved": (
        "好的，订单 {order_id} 的收货地址已改为：{address}。",
        "Done: order {order_id} will now go to {address}.",
    ),
    "no_order": (
        "您的账户下没有找到这个订单，请再核对一下订单号。",
        "I can't find that order on your account. Could you check the number?",
    ),
    "cancel_order": (
        "如果需要我来取消，请问是哪个订单号？",
        "If you'd like me to cancel an order for you, what is its number?",
    ),
    "tell_me": ("如需取消，请告诉我。", "Tell me if you'd like it cancelled."),
    "change_address": (
        "如果需要我来修改，请问订单号和完整的新地址是什么？",
        "If you'd like me to make the change, what are the order number and the full new address?",
    ),
    "address": ("请问完整的新地址是什么？", "What is the full new address?"),
    "account": (
        "您的账户余额为 ¥{balance}，积分 {points} 分。",
        "Your balance is ¥{balance}, and you have {points} points.",
    ),
    "in_stock": ("{item}现价 ¥{price}，有现货。", "In stock: {item}, at ¥{price}."),
    "sold_out": ("{item}现价 ¥{price}，暂时缺货。", "Sold out for now: {item}, at ¥{price}."),
    "no_product": ("请问您想了解哪件商品？", "Which product do you mean?"),
    "perhaps": (
        "不太确定是否理解了您的意思，这条信息也许有用：",
        "I'm not sure I've understood, but this may help. ",
    ),
    "unknown": (
        "抱歉，这个问题我没有可靠的信息。我可以帮您处理订单、配送、退换货和账户问题，也可以回复“转人工”。",
        "Sorry, I don't have reliable information on that. I can help with orders, delivery, "
        'returns and your account, or you can type "talk to a person".',
    ),
    "anything_else": (
        "好的，还有其他需要帮忙的吗？",
        "All right. Is there anything else I can help with?",
    ),
}
_TAG = re.compile(r"<(facts|perhaps_relevant|result tool=\"(\w+)\")>((?:[^<]|<(?![a-z/]))*+)</\w+>")
_PASSAGE = re.compile(r"<passage [^<>]*+>([^<]*+)</passage>")
_EARLIER_READ = re.compile(r"^(?:get|find)_\w+\(.*\) returned:\n.*", re.MULTILINE)
# Each write, and the words of a topic that calls for it.
_WRITES = {"cancel_order": "cancel", "change_address": "chang"}
_IN_CHINESE = re.compile(r"Reply in (Traditional )?Chinese\.")
_TOPIC = re.compile(r"^Topic: ([^.]*)", re.MULTILINE)
_ORDER = re.compile(r"(?<!\d)20\d{9}(?!\d)")
_ADDRESS = re.compile(
    r"(?:改成|改为|改到|换成|寄到|送到|地址是|[，,]是|\bto(?= \d))[:： ]*(.{6,})"
    r"|\d{11}[,，] ?(.{6,})"
)
_STREET = re.compile(
    r"\w{2}[路街道巷].{0,60}\d|\d.{0,60}\b(?:road|rd|street|st|avenue|ave|lane|drive|way|square)\b",
    re.I,
)
_REFUSES = re.compile(r"不要取消|不想取消|别|\b(not|no|don.?t)\b", re.I)
_AGREES = re.compile(r"\W*(好|是|对|嗯|要|确认|确定|可以|yes|yeah|ok|sure|go ahead|do it)", re.I)


class Written(NamedTuple):
    text: str = ""
    tool: str | None = None
    arguments: dict[str, str] | None = None


def write_reply(messages: list[Json], tools: list[Json]) -> Written:
    prompt = messages[0]["content"]
    if prompt.startswith(INSTRUCTIONS):
        return Written(label_messages(prompt, messages[-1]["content"]))
    if "Answer YES" in prompt:
        return Written("YES")
    written = _Writer(prompt, messages).reply({tool["function"]["name"] for tool in tools})
    if "Reply in Traditional Chinese." in prompt:
        return written._replace(text=in_script(written.text, TRADITIONAL))
    return written


def _address_in(text: str) -> str | None:
    if found := _ADDRESS.search(text):
        return found[1] or found[2]
    return text if _STREET.search(text) and not _ORDER.search(text) else None


class _Writer:
    def __init__(self, prompt: str, messages: list[Json]) -> None:
        self.language = "zh" if _IN_CHINESE.search(prompt) else "en"
        self.topic = "".join(_TOPIC.findall(prompt)).lower()
        tags = _TAG.findall(_EARLIER_READ.sub("", prompt))
        self.given = {tool or tag: body for tag, tool, body in tags}
        self.facts = self._join(*(body for tag, _, body in tags if tag == "facts"))
        self.passages = [unescape(" ".join(text.split())) for text in _PASSAGE.findall(prompt)]
        self.said = [each["content"] for each in messages if each["role"] == "user"]
        if messages[-1]["role"] == "tool":
            self.given[messages[-2]["tool_calls"][0]["function"]["name"]] = messages[-1]["content"]

    def reply(self, tools: set[str]) -> Written:
        for write in _WRITES.keys() & self.given:
            return Written(self._after_write(json.decode(self.given[write])))
        for write, words in _WRITES.items():
            if write in tools and words in self.topic and "get_order" in self.given:
                return self._before_write(write)
        if self.passages and not self.facts:
            return Written(self.passages[0])
        if "get_order" in self.given:
            return Written(self._about_orders())
        if account := self.given.get("get_account"):
            return Written(self._say("account", json.decode(account)))
        if "find_product" in self.given:
            return Written(self._about_products(json.decode(self.given["find_product"])))
        if "perhaps_relevant" in self.given:
            return Written(self._say("perhaps") + self.given["perhaps_relevant"])
        if (
            len(self.said) > 1
            and len(self.said[-1]) <= len("okay")
            and _AGREES.match(self.said[-1])
        ):
            return Written(self._say("anything_else"))
        return Written(self._join(self.facts, *self.passages[:1]).strip() or self._say("unknown"))

    def _orders(self) -> list[Json]:
        return list(json.decode(self.given.get("get_order", "{}")).get("orders", []))

    def _about_orders(self) -> str:
        if not (orders := self._orders()):
            return self._say("no_order")
        wanted = (
            "refunding" if "refund" in self.topic else "shipped" if "where" in self.topic else None
        )
        if not wanted and len(orders) > 1:
            return self.facts
        order = next((each for each in orders if each["status"] == wanted), orders[0])
        status = self._say(order["status"], order)
        return (
            status
            if "where" in self.topic or order["status"] == wanted
            else self._join(status, self.facts)
        )

    def _before_write(self, tool: str) -> Written:
        orders, last = self._orders(), self.said[-1]
        if not orders:
            return Written(self._say("no_order"))
        if not _ORDER.search(" ".join(self.said)) or len(orders) > 1:
            return Written(self._join(self.facts, self._say(tool)))
        order = orders[0]
        arguments = {"order_id": order["order_id"]}
        if order["status"] != "not_shipped":
            return Written(self._too_late(order))
        if tool == "change_address":
            # The order's number may be the answer to our question, after the address.
            given = self.said[-2:] if _ORDER.search(last) else [last]
            if not (address := next(filter(None, map(_address_in, reversed(given))), None)):
                return Written(self._say("address"))
            arguments["address"] = address.rstrip("。.!！?？吗 ")
        elif _REFUSES.search(last):
            return Written(self._join(self._say("not_shipped", order), self._say("tell_me")))
        return Written(tool=tool, arguments=arguments)

    def _after_write(self, result: Json) -> str:
        if not (order := result.get("order")):
            return self._say("no_order")
        if not result["done"]:
            return self._too_late(order)
        return self._say("cancelled" if order["status"] == "cancelled" else "moved", order)

    def _too_late(self, order: Json) -> str:
        status = self._say(order["status"], order)
        return (
            self._join(status, self.facts)
            if order["status"] in ("shipped", "delivered")
            else status
        )

    def _about_products(self, result: Json) -> str:
        lines = [
            self._say("in_stock" if each["stock"] else "sold_out", each | {"item": each})
            for each in result.get("products", [])
        ]
        return self._join(*lines) or self._join(self.facts, self._say("no_product"))

    def _say(self, phrase: str, values: Json | None = None) -> str:
        local = {name: self._localise(name, value) for name, value in (values or {}).items()}
        return PHRASES[phrase][self.language == "en"].format_map(local)

    def _localise(self, name: str, value: Any) -> Any:
        if name == "expected":
            day = date.fromisoformat(value)
            return (
                f" {day.month} 月 {day.day} 日" if self.language == "zh" else f"{day.day} {day:%B}"
            )
        return value[self.language] if isinstance(value, dict) else value

    def _join(self, *sentences: str) -> str:
        return ("" if self.language == "zh" else " ").join(sentences)
