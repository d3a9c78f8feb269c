"""A real door on a thread of this process, and a shop's server that calls it."""

import asyncio
import http.client
import json
import secrets
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager
from functools import cache
from urllib.parse import quote

import openai

from tests.harness import in_background
from tiergate.door.backend import connected_backend
from tiergate.door.keys import Keys
from tiergate.door.server import listening
from tiergate.sandbox.broker import free_port
from tiergate.settings import Settings

KEYS = {"door-a": "a-key-for-the-first-shop", "door-b": "a-key-for-the-second-shop"}
FAQ = "运费多少？"
FOR_A_PERSON = "运费多少？再乱扣钱我就投诉"


def new_name():
    return secrets.token_hex(6)


def path_of(conversation, action):
    return f"/v1/conversations/{quote(conversation, safe='')}/{action}"


class Door:
    def __init__(self, kafka, **serve):
        self._settings = Settings(kafka=kafka, serve={"keys": KEYS, **serve})
        self.port, self._stack = free_port(), ExitStack()

    def __enter__(self):
        self.backend = self._stack.enter_context(in_background(self._open()))
        return self

    def __exit__(self, *_):
        self._stack.close()

    @asynccontextmanager
    async def _open(self):
        async with (
            connected_backend(self._settings) as backend,
            listening(backend, Keys(self._settings), "127.0.0.1", self.port),
        ):
            upkeep = asyncio.create_task(backend.keep_up())
            try:
                yield backend
            finally:
                upkeep.cancel()
                await asyncio.wait([upkeep])

    @cache  # noqa: B019
    def openai(self, tenant="door-a"):
        url = f"http://127.0.0.1:{self.port}/v1"
        direct = openai.DefaultHttpxClient(trust_env=False)
        client = openai.OpenAI(base_url=url, api_key=KEYS[tenant], http_client=direct)
        return self._stack.enter_context(client)

    @contextmanager
    def begin(self, path, body=None, tenant="door-a", **headers):
        """A POST if there is a body, and else a GET. Yields the response, unread."""
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        key = {"Authorization": f"Bearer {KEYS[tenant]}"} if tenant else {}
        payload = json.dumps(body).encode() if isinstance(body, dict) else body
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request("GET" if body is None else "POST", path, payload, key | headers)
            with connection.getresponse() as response:
                yield response

    def call(self, path, body=None, **options):
        with self.begin(path, body, **options) as response:
            return response.status, json.loads(response.read())

    def is_ready(self):
        with self.begin("/readyz") as response:
            return response.status == 200

    def say(self, text, tenant="door-a", **fields):
        status, reply = self.call("/v1/messages", {"text": text, **fields}, tenant=tenant)
        assert status == 200, reply
        return reply

    @contextmanager
    def events(self, conversation, **options):
        with self.begin(path_of(conversation, "events"), **options) as response:
            assert response.status == 200
            yield _events_in(response)


def _events_in(response):
    frame = {}
    for line in response:
        # As a reader does that ends a line wherever Python would.
        (line,) = line.decode().splitlines()
        name, _, value = line.partition(": ")
        frame[name] = value
        if not line:
            if "data" in frame:
                yield frame | {"data": json.loads(frame["data"])}
            frame = {}
