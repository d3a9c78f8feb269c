"""A server on loopback that sends exactly the bytes that a test gives it."""

import asyncio
import re
from contextlib import asynccontextmanager

import pytest

from tiergate.upstream.faults import NoResponse


def ok(body, *headers):
    return b"\r\n".join(
        [b"HTTP/1.1 200 OK", *headers, b"Content-Length: %d" % len(body), b"", body]
    )


class Server:
    """Sends each of `answers` in turn. A pair is a delay and an answer."""

    def __init__(self):
        self.answers, self.requests, self.writers, self.hangs_up = [], [], [], False
        self.hung_up = asyncio.Event()

    @property
    def connections(self):
        return len(self.writers)

    @property
    def writer(self):
        return self.writers[-1]

    async def serve(self, reader, writer):
        self.writers.append(writer)
        try:
            while True:
                head = (await reader.readuntil(b"\r\n\r\n")).decode()
                length = re.search(r"Content-Length: (\d+)", head)
                self.requests.append(
                    (head, await reader.readexactly(int(length[1]) if length else 0))
                )
                answer = self.answers.pop(0)
                if isinstance(answer, tuple):
                    await asyncio.sleep(answer[0])
                    answer = answer[1]
                if writer.is_closing():
                    return
                writer.write(answer)
                if self.hangs_up:
                    return
        except asyncio.IncompleteReadError, ConnectionError:
            pass
        finally:
            writer.close()
            self.hung_up.set()


@asynccontextmanager
async def listening(ssl=None):
    server = Server()
    async with await asyncio.start_server(server.serve, "127.0.0.1", ssl=ssl) as listener:
        server.address = f"127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        yield server
        # Leaving this block waits for the connections that are kept alive.
        for writer in server.writers:
            writer.close()


async def answered(call):
    response = await call
    return response.code, response.body


async def fault(call):
    with pytest.raises(NoResponse) as raised:
        await call
    return raised.value.status
