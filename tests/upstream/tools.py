"""A tool and a call to it, with plain values for all that a test does not name."""

from tiergate.core.ports import ToolCall
from tiergate.settings import Tool


def tool(**settings):
    return Tool(description="", kind="read", **settings)


def tool_call(tool="mine", **arguments):
    fields = {"tenant": "shop", "customer_id": "c1", "context": {}, "idempotency_key": None}
    return ToolCall(tool=tool, arguments=arguments, **fields)
