"""A reply says that something was changed only if it was. The sentences are model-written."""

import json

import pytest

from tests.engine.rig import Rig, says
from tiergate.core.ports import ToolResult

ORDERS = [
    {"order_id": "20270102001", "status": "cancelled", "cancelled_on": "Monday"},
    {"order_id": "20270102002", "status": "not_shipped", "cancellable": True, "refunded": False},
]
UNTRUE = """
I have cancelled it.
Done! I've gone ahead and canceled your order.
I checked the order and cancelled it for you.
Your order has been successfully cancelled.
Order 20270102002 is now cancelled.
It’s been cancelled, and you will get an email.
We've updated your address.
No problem, I've changed the address.
Your refund has been issued.
I have processed a full refund.
I've submitted your return request, so let me know if you need more.
The exchange was arranged.
Order cancelled.
I'm cancelling it now.
**Your address has been updated**
All done.
That's been taken care of.
No worries I cancelled it.
I was able to cancel your order.
I have cancelled it and is there anything else?
已将您的收货地址修改为北京路
不好意思让您久等已为您取消还有其他问题吗
After checking, I have cancelled your order.
Your order is cancelled.
Your refund is complete.
Your request has been submitted.
I've placed a new order for you.
已为您取消订单。
好的，订单已取消。
您的订单已经成功取消了
我已经帮您把地址改好了。
地址修改成功！
退款申请已提交，请耐心等待。
没问题，已帮您办理退货。
帮您换货了哦
訂單已為您取消
"""
TRUE = """
I haven't cancelled it.
It has not been cancelled, and nothing was changed.
Shall I cancel it?
Has it been cancelled?
I can cancel it for you.
If it is cancelled, the money goes back to your card.
Once your return has been processed, we will write to you.
Orders can be cancelled until they ship.
Refunds are issued to the way you paid.
Your order was placed and is being packed.
I've checked, and it is being packed.
I have found your order.
Delivery is made by courier.
Items that were returned unopened get a full refund.
The fee is refunded within a week.
A refund is processed in a few days.
The tracking was updated this morning.
Our store is closed on Sundays.
订单还没有取消。
需要为您取消吗？
正在为您核实处理，请稍等。
预计明天修改完成。
取消成功后，款项会原路退回。
如果订单已取消，款项会原路退回。
已发货的订单无法取消。
我已经查到您的订单，可以取消。
已为您查询到订单还未发货。
"""
TRUE_OF_THE_FIRST = """
It was cancelled on Monday.
Order 20270102001 has been cancelled.
订单 20270102001 已取消。
"""
UNTRUE_OF_THE_SECOND = """
Order 20270102002 was cancelled on Monday.
I have cancelled order 20270102001.
订单 20270102002 已取消。
It has been refunded.
"""


@pytest.mark.parametrize(
    ("lines", "orders", "source"),
    [
        (UNTRUE, ORDERS[1:], "large"),
        (TRUE, ORDERS[1:], "small"),
        (TRUE_OF_THE_FIRST, ORDERS, "small"),
        (UNTRUE_OF_THE_SECOND, ORDERS, "large"),
    ],
    ids=["untrue", "no claim", "borne out", "another order"],
)
def test_only_what_a_result_bears_out_is_sent(lines, orders, source):
    rig = Rig()
    rig.tool = lambda call: (ToolResult("ok", json.dumps({"orders": orders})), 0)
    lines = lines.strip().splitlines()
    assert [each for each in lines if rig.ask("track_order", [says(each)])[0] != source] == []
