"""Tools that are called over HTTP. The shop is simulated."""

import pytest

from tests.upstream.tools import tool, tool_call
from tiergate.upstream.tools import ToolEndpoints


@pytest.mark.parametrize(
    ("code", "status", "pause"),
    [
        *((code, "misconfigured", None) for code in (302, 401, 405)),
        *((code, "bad_request", None) for code in (400, 402, 410, 423, 451)),
        *((code, "declined", None) for code in (409, 422)),
        (403, "forbidden", None),
        (404, "not_found", None),
        (429, "throttled", 7),
        (503, "server_error", 7),
        (200, "bad_response", None),
    ],
)
async def test_a_tools_http_status_says_whose_fault_it_was(server, code, status, pause):
    server.answers = [b"HTTP/1.1 %d X\r\nRetry-After: 7\r\nContent-Length: 1\r\n\r\n[" % code]
    call = ToolEndpoints({"mine": tool(url=f"http://{server.address}")}, {})
    result = await call(tool_call(), 60)
    assert (result.status, result.retry_after) == (status, pause)


async def test_a_tool_over_http_finds_only_its_customers_orders(upstreams):
    tools = {"get_order": tool(url=upstreams.shop_url)}
    call = ToolEndpoints(tools, {})
    for order, status in [("20270102001", "ok"), ("20270102011", "not_found")]:
        assert (await call(tool_call("get_order", order_id=order), 60)).status == status
