"""The HTTP client, against a server that sends exactly the bytes that a test gives it."""

import asyncio
import gzip
import socket
import struct
import time

import pytest

from tests.upstream.scripted_server import answered, fault, ok
from tiergate.settings import Access
from tiergate.upstream import http
from tiergate.upstream.http import Endpoint

ZIPPED = gzip.compress(b"hello", mtime=0)


@pytest.fixture
def endpoint(server):
    return Endpoint("it", f"http://{server.address}/a b?v=1", Access(api_key=" key\n"), 1000)


async def test_calls_share_a_connection_and_nothing_else(server, endpoint):
    server.answers = [ok(b"one", b"Set-Cookie: customer=1"), ok(b"two")]
    assert (await endpoint.post(b"x" * 300_000, 30, idempotency_key="abc")).body == b"one"
    assert (await endpoint.post(b"{}", 30)).body == b"two"
    (first, long_body), (second, body) = server.requests
    assert (server.connections, len(long_body), body) == (1, 300_000, b"{}")
    assert second.startswith("POST /a%20b?v=1 HTTP/1.1\r\n")
    assert "Authorization: Bearer key\r\n" in second
    assert "Idempotency-Key: abc" in first
    assert "Idempotency-Key" not in second and "Cookie" not in second


@pytest.mark.parametrize(
    "answer",
    [
        ok(ZIPPED, b"Content-Encoding: gzip"),
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhe\r\n3\r\nllo\r\n0\r\n\r\n",
        b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\n\r\n" + ok(b"hello"),
        b"HTTP/1.0 200 OK\r\n\r\nhello",
        b"HTTP/1.1 200 OK\nContent-Length: 5\n\nhello",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5 \r\nhello\r\n0\r\n\r\n",
    ],
)
async def test_each_way_of_sending_a_body_is_read(server, endpoint, answer):
    server.answers, server.hangs_up = [answer], True
    assert await answered(endpoint.post(b"{}", 30)) == (200, b"hello")


@pytest.mark.parametrize("reused", [True, False])
async def test_a_request_that_gets_no_answer_is_not_sent_again(server, endpoint, reused):
    server.answers = [ok(b"warm")] * reused + [b"", ok(b"sent twice")]
    if reused:
        await endpoint.post(b"{}", 30)
    server.hangs_up = True
    call = endpoint.post(b"{}", 30)
    assert (await fault(call), len(server.requests)) == ("unreachable", 1 + reused)


@pytest.mark.parametrize("code", [301, 302, 303, 307, 308])
async def test_a_redirect_is_not_followed(server, endpoint, code):
    server.answers = [b"HTTP/1.1 %d X\r\nLocation: /b\r\nContent-Length: 0\r\n\r\n" % code]
    assert ((await endpoint.post(b"{}", 30)).code, len(server.requests)) == (code, 1)


@pytest.mark.parametrize("seconds", [-1, 0, 0.05])
async def test_the_deadline_covers_the_body(server, endpoint, seconds):
    server.answers = [ok(b"hello")[:-2]]
    assert await fault(endpoint.post(b"{}", seconds)) == "timeout"


async def test_a_retry_after_that_is_not_text_is_ignored(server, endpoint):
    server.answers = [b"HTTP/1.1 429 X\r\nRetry-After: \xff\r\nContent-Length: 0\r\n\r\n"]
    assert (await endpoint.post(b"{}", 30)).retry_after is None


async def test_an_answer_may_have_no_body(server, endpoint):
    server.answers = [b"HTTP/1.1 204 No Content\r\n\r\n", ok(b"next")]
    assert await answered(endpoint.post(b"{}", 30)) == (204, b"")
    assert (await endpoint.post(b"{}", 30)).body == b"next"


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        (b"", "unreachable"),
        (b"SSH-2.0\r\n\r\n", "unreachable"),
        (ok(b"hello")[:-2], "unreachable"),
        (ok(b"not zipped", b"Content-Encoding: gzip"), "unreachable"),
        (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhe\r\n", "unreachable"),
        (ok(b"x" * 1001), "bad_response"),
        pytest.param(ok(b"", b"Long: " + b"x" * 2**21), "unreachable", id="endless header"),
        (ok(gzip.compress(b"x" * 10**5, mtime=0), b"Content-Encoding: gzip"), "bad_response"),
    ],
)
async def test_a_broken_answer_is_a_fault_and_is_not_asked_for_again(
    server, endpoint, answer, status
):
    server.answers, server.hangs_up = [answer], True
    assert await fault(endpoint.post(b"{}", 30)) == status
    assert len(server.requests) == 1


async def test_a_late_answer_never_goes_to_the_next_caller(server, endpoint):
    server.answers = [ok(b"warm"), (0.5, ok(b"first customer's"))]
    await endpoint.post(b"{}", 30)
    assert await fault(endpoint.post(b"{}", 0.1)) == "timeout"
    server.answers = [(0.6, ok(b"second customer's"))]
    assert (await endpoint.post(b"{}", 30)).body == b"second customer's"


async def test_a_caller_that_gives_up_leaves_its_answer_to_nobody(server, endpoint):
    server.answers = [(0.2, ok(b"first customer's")), (0.4, ok(b"second customer's"))]
    first = asyncio.create_task(endpoint.post(b"{}", 30))
    while not server.requests:
        await asyncio.sleep(0)
    first.cancel()
    with pytest.raises(asyncio.CancelledError):
        await first
    assert (await endpoint.post(b"{}", 30)).body == b"second customer's"


@pytest.mark.parametrize("unasked", [ok(b"another's"), b"HTTP/1.1 200 OK\r\n", b"junk"])
@pytest.mark.parametrize("at_once", [True, False])
async def test_what_follows_an_answer_closes_the_connection(server, endpoint, unasked, at_once):
    server.answers = [ok(b"one") + unasked * at_once, ok(b"two")]
    assert (await endpoint.post(b"{}", 30)).body == b"one"
    if not at_once:
        server.writer.write(unasked)
    await server.hung_up.wait()
    assert (await endpoint.post(b"{}", 30)).body == b"two"


@pytest.mark.parametrize("resets", [True, False])
async def test_a_connection_that_the_server_ended_is_not_used_again(server, endpoint, resets):
    server.answers = [ok(b"one"), ok(b"two")]
    await endpoint.post(b"{}", 30)
    linger = socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", resets, 0)
    server.writer.get_extra_info("socket").setsockopt(*linger)
    server.writer.close()
    await server.hung_up.wait()
    await asyncio.sleep(0.05)
    assert (await endpoint.post(b"{}", 30)).body == b"two"


async def test_an_idle_connection_is_closed_and_a_slow_call_is_not(server, monkeypatch):
    monkeypatch.setattr(http, "IDLE_SECONDS", 0.1)
    endpoint = Endpoint("it", f"http://{server.address}", Access(), 1000)
    server.answers = [ok(b"quick"), (0.3, ok(b"slow"))]
    await endpoint.post(b"{}", 30)
    assert (await endpoint.post(b"{}", 30)).body == b"slow"
    await server.hung_up.wait()


async def test_a_cancellation_is_not_lost_when_the_answer_is_already_there(server, endpoint):
    server.answers = [ok(b"hello")] * 50
    for _ in range(50):
        sent, call = len(server.requests), asyncio.create_task(endpoint.post(b"{}", 30))
        while len(server.requests) == sent:
            await asyncio.sleep(0)
        # The client's own thread reads the answer while the loop is blocked.
        time.sleep(0.001)  # noqa: ASYNC251
        was_running = call.cancel()
        await asyncio.wait([call])
        assert call.cancelled() == was_running
