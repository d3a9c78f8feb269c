"""A retailer's back end over the data set's tables. Each conversation has its own copy of them."""

import ast
import json
import operator
from copy import deepcopy

from aiohttp import web

OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}
WRITES = ("cancel", "modify", "return", "exchange")


def is_write(tool):
    return tool.startswith(WRITES)


def require(holds, reason):
    if not holds:
        raise web.HTTPConflict(text=json.dumps({"reason": reason}))


def value_of(node):
    if isinstance(node, ast.BinOp):
        return OPERATORS[type(node.op)](value_of(node.left), value_of(node.right))
    return ast.literal_eval(node)


class Store:
    """Each public method is a tool. A KeyError is "nothing found"."""

    def __init__(self, tables, owner):
        self._users, self._products = tables["users"], tables["products"]
        self._user = deepcopy(self._users[owner])
        self._orders = {id: deepcopy(tables["orders"][id]) for id in self._user["orders"]}
        self._owner = owner

    def find_user_id_by_email(self, email):
        return {user["email"].lower(): id for id, user in self._users.items()}[email.lower()]

    def find_user_id_by_name_zip(self, first_name, last_name, zip):
        found = {
            (user["name"]["first_name"], user["name"]["last_name"], user["address"]["zip"]): id
            for id, user in reversed(self._users.items())
        }
        return found[first_name, last_name, zip]

    def get_user_details(self, user_id):
        return {self._owner: self._user}[user_id]

    def get_order_details(self, order_id):
        return self._orders[order_id]

    def get_product_details(self, product_id):
        return self._products[product_id]

    def list_all_product_types(self):
        return {product["name"]: id for id, product in self._products.items()}

    def calculate(self, expression):
        return round(value_of(ast.parse(expression, mode="eval").body), 2)

    def cancel_pending_order(self, order_id, reason):
        return self._change(order_id, "pending", status="cancelled", cancel_reason=reason)

    def modify_pending_order_address(self, order_id, **address):
        return self._change(order_id, "pending", address=address)

    def modify_pending_order_payment(self, order_id, payment_method_id):
        require(payment_method_id in self._user["payment_methods"], "no such way to pay")
        return self._change(order_id, "pending", paid_by=payment_method_id)

    def modify_pending_order_items(self, order_id, item_ids, new_item_ids, payment_method_id):
        swaps = self._swaps(order_id, item_ids, new_item_ids)
        return self._change(order_id, "pending", swaps=swaps, difference_on=payment_method_id)

    def exchange_delivered_order_items(self, order_id, item_ids, new_item_ids, payment_method_id):
        swaps = self._swaps(order_id, item_ids, new_item_ids)
        changes = {"status": "exchange requested", "difference_on": payment_method_id}
        return self._change(order_id, "delivered", swaps=swaps, **changes)

    def return_delivered_order_items(self, order_id, item_ids, payment_method_id):
        paid_by = self._orders[order_id]["payment_history"][0]["payment_method_id"]
        is_allowed = payment_method_id == paid_by or payment_method_id.startswith("gift_card")
        require(is_allowed, "a refund goes the way that you paid, or to a gift card")
        return self._change(order_id, "delivered", status="return requested", returned=item_ids)

    def modify_user_address(self, user_id, **address):
        self.get_user_details(user_id)["address"] = address
        return self._user

    def _swaps(self, order_id, old, new):
        products = {item["item_id"]: item["product_id"] for item in self._orders[order_id]["items"]}
        require(len(old) == len(new) and {*old} <= products.keys(), "those items are not in it")
        for item, wanted in zip(old, new, strict=True):
            variant = self._products[products[item]]["variants"].get(wanted)
            require(variant and variant["available"], "that variant is not in stock")
        return list(zip(old, new, strict=True))

    def _change(self, order_id, needed_status, **changes):
        order = self._orders[order_id]
        require(order["status"] == needed_status, f"the order is {order['status']}")
        order.update(changes)
        return order
