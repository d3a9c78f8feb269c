"""A mock helpdesk, which checks each webhook's signature as a real one would."""

import base64
import secrets
from contextlib import asynccontextmanager

from aiohttp import web
from standardwebhooks import Webhook, WebhookVerificationError

from tiergate.core.events import Ticket
from tiergate.sandbox.broker import free_port


def new_secret():
    return "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()


def ticket(id, **fields):
    usual = {"attempt": "a", "tenant": "shop", "customer_id": None, "conversation_id": id}
    usual |= {"text": "a person, please", "history": [], "context": {}, "language": "en"}
    usual |= {"intent": None, "cause": "sensitive", "held": True, "writes": [], "received_at": 0}
    return Ticket(id=id, **usual | fields)


class Desk:
    def __init__(self):
        self.secret, self._port = new_secret(), free_port()
        self.url = f"http://127.0.0.1:{self._port}/tickets"
        self.tried, self.taken, self.badly_signed = [], [], 0
        self.respond = lambda event: web.Response(status=204)

    def ids(self):
        return [event["data"]["id"] for event in self.taken]

    async def _receive(self, request):
        try:
            event = Webhook(self.secret).verify(await request.read(), dict(request.headers))
        except WebhookVerificationError:
            self.badly_signed += 1
            return web.Response(status=401)
        self.tried.append(event := event | {"webhook-id": request.headers["webhook-id"]})
        if (response := self.respond(event)).status < 300:
            self.taken.append(event)
        return response

    @asynccontextmanager
    async def open(self):
        app = web.Application()
        app.router.add_post("/{path:.*}", self._receive)
        await (runner := web.AppRunner(app)).setup()
        await web.TCPSite(runner, "127.0.0.1", self._port).start()
        try:
            yield self
        finally:
            await runner.cleanup()
