"""Simulated customers who hold conversations, and a model that writes whenever it may."""

import json
import random
import re
import time
from itertools import count

from tests.chaos.tenants import LOUD
from tiergate.sandbox.shop import order_numbers
from tiergate.sandbox.writer import Written, write_reply

# A script yields this to wait for the reply to its last message, or else seconds to pause.
REPLY = None
# One worker may have its answer in a cache while another has not.
OPENING = "which ways of paying do you take, then"
ORDER = re.compile(r"\b20\d{9}\b")


def eager_reply(messages, tools):
    """No two attempts at a change of address agree, so a mixed-up attempt shows in the shop."""
    names = {tool["function"]["name"] for tool in tools}
    orders = ORDER.findall(" ".join(m["content"] for m in messages if m["role"] == "user"))
    if orders and "change_address" in names:
        address = f"{random.randrange(10**6)} Chance Road"
        return Written("", "change_address", {"order_id": orders[-1], "address": address})
    if orders and "cancel_order" in names:
        return Written("", "cancel_order", {"order_id": orders[-1]})
    return write_reply(messages, tools)


class Customer:
    """Each request for a change ends with its id, by which the checker knows it in a prompt."""

    def __init__(self, name, publish, choose):
        self.name, self._publish, self._random, self._numbers = name, publish, choose, count()
        self.last, self._wake_at = None, 0
        self._script = choose.choice(SCRIPTS)(self)

    def go_on(self, answered):
        """Returns False once the script has ended."""
        if self._wake_at is REPLY:
            if self.last["id"] not in answered:
                return True
        elif time.monotonic() < self._wake_at:
            return True
        pause = next(self._script, "ended")
        if pause != "ended":
            self._wake_at = REPLY if pause is REPLY else time.monotonic() + pause
        return pause != "ended"

    def say(self, text):
        id = f"{self.name}-{next(self._numbers)}"
        ids = {"id": id, "customer_id": self.name, "conversation_id": self.name}
        ids["tenant"] = LOUD
        self.last = {"text": text.format(id=id), **ids}
        return self.repeat(self.last)

    def repeat(self, request):
        self._publish(request["id"], json.dumps(request), self.name)
        return request

    def ask(self):
        order = order_numbers(self.name)[1]
        wishes = f"cancel order {order} now", f"change the delivery address of order {order}"
        return self.say(self._random.choice(wishes) + " #{id}")

    def agrees(self):
        self.say(OPENING)
        yield REPLY
        for _ in range(2):
            self.ask()
            yield REPLY
            yield self._random.uniform(0, 4)
            self.say("yes")
            yield REPLY

    def declines(self):
        self.ask()
        yield REPLY
        for text in ("no", "yes"):
            self.say(text)
            yield REPLY

    def thinks_again(self):
        self.ask()
        yield REPLY
        self.say("yes")
        yield self._random.uniform(0, 1.8)
        self.say("no wait") if self._random.random() < 0.5 else self.ask()
        yield REPLY

    def bursts(self):
        for _ in range(4):
            self.ask()
            yield self._random.uniform(0, 0.1)
        yield REPLY
        self.say("yes")
        yield REPLY

    def repeats(self):
        self.repeat(self.ask())
        yield REPLY
        yes = self.repeat(self.say("yes"))
        yield REPLY
        self.ask()
        yield REPLY
        self.repeat(yes)

    def agrees_without_looking(self):
        self.ask()
        yield self._random.uniform(0, 4)
        self.say("yes")
        yield REPLY


SCRIPTS = (
    Customer.agrees,
    Customer.declines,
    Customer.thinks_again,
    Customer.bursts,
    Customer.repeats,
    Customer.agrees_without_looking,
)
