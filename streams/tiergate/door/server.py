"""The HTTP server. Every call passes the same checks: its key, its tenant's limits and its body."""

import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client.aiohttp import make_aiohttp_handler

from tiergate.audit import metrics
from tiergate.client.switchboard import NoReply
from tiergate.core.errors import TiergateError, report_bug
from tiergate.core.events import Request
from tiergate.door.backend import Backend
from tiergate.door.bodies import read_body
from tiergate.door.keyed_request import KeyedRequest
from tiergate.door.keys import Keys
from tiergate.door.openapi import description
from tiergate.door.refusals import Refused, json_response
from tiergate.door.routes import EVENTS, OPERATIONS, Operation
from tiergate.door.tenant_limits import Throttle
from tiergate.kafka.codecs import Unreadable
from tiergate.kafka.mending import MendingDecoder
from tiergate.upstream.listener import serve_application


class _Door:
    def __init__(self, backend: Backend, keys: Keys) -> None:
        self._backend, self._keys, self._description = backend, keys, description()
        self._allowances = {tenant: Throttle(backend.limits) for tenant in keys.tenants}
        self._decoders: dict[type, MendingDecoder[Any]] = {
            each.body: MendingDecoder(each.body, written_as=Request)
            for each in OPERATIONS
            if each.body
        }

    def application(self) -> web.Application:
        app = web.Application(middlewares=[_refusing])
        for each in OPERATIONS:
            # aiohttp's own pattern for a part of a path leaves out braces.
            path = each.path.replace("{id}", "{id:[^/]+}")
            app.router.add_route(each.method, path, partial(self._counted, each))
        app.router.add_get("/openapi.json", self._describe)
        app.router.add_get("/healthz", self._healthy)
        app.router.add_get("/readyz", self._ready)
        return app

    def monitoring(self) -> web.Application:
        """It has a port of its own, since metrics need no key."""
        app = web.Application()
        app.router.add_get("/metrics", make_aiohttp_handler())
        app.router.add_get("/readyz", self._ready)
        return app

    async def _counted(self, operation: Operation, http: web.Request) -> web.StreamResponse:
        is_stream = operation is EVENTS
        with metrics.DOOR_STREAMS.track_inprogress() if is_stream else metrics.DOOR_SECONDS.time():
            response = await _refusing(http, partial(self._admit, operation))
        metrics.DOOR_CALLS.labels(response.status).inc()
        return response

    async def _admit(self, operation: Operation, http: web.Request) -> web.StreamResponse:
        tenant = self._keys.tenant_of(authorization := http.headers.get("Authorization", ""))
        allowance = self._allowances[tenant]
        with allowance.stream() if operation is EVENTS else allowance.call(time.monotonic()):
            body = None
            if operation.body:
                payload = await read_body(http, self._backend.limits, operation.allows_attachments)
                body = self._decoders[operation.body].read(payload or b"{}")
            key_digests = self._keys.get_key_digests(authorization)
            keyed = KeyedRequest(http, tenant, self._backend, key_digests)
            return await operation.handler(keyed, body)

    async def _describe(self, http: web.Request) -> web.Response:
        return json_response(self._description)

    async def _healthy(self, http: web.Request) -> web.Response:
        return web.Response(text="alive\n")

    async def _ready(self, http: web.Request) -> web.Response:
        if await self._backend.catch_up():
            return web.Response(text="ready\n")
        return web.Response(status=503, text="not ready: cannot read the latest replies\n")


@web.middleware
async def _refusing(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except Exception as error:
        return _refusal(error).response()


def _refusal(error: Exception) -> Refused:
    if isinstance(error, Refused):
        return error
    if isinstance(error, Unreadable):
        return Refused(400, error.cause, f"the body is not valid: {error}")
    if isinstance(error, web.HTTPException):
        code = error.reason.lower().replace(" ", "_")
        return Refused(error.status, code, f"{error.reason}; /openapi.json lists the routes")
    if isinstance(error, NoReply):
        return Refused(504, "no_worker_answered", str(error), error.id)
    if isinstance(error, TiergateError):
        return Refused(503, "kafka_unavailable", str(error))
    report_bug(error)
    return Refused(500, "internal_error", "a bug in Tiergate; the door's log says where")


@asynccontextmanager
async def listening(
    backend: Backend, keys: Keys, host: str, port: int, metrics_host: str = "127.0.0.1"
) -> AsyncIterator[None]:
    """On leaving, streams end at once, and calls in flight may wait for their replies."""
    door, limits = _Door(backend, keys), backend.limits
    async with AsyncExitStack() as stack:

        async def listen(app: web.Application, host: str, port: int) -> None:
            await stack.enter_async_context(
                serve_application(app, host, port, limits.reply_seconds)
            )

        try:
            await listen(door.application(), host, port)
            if limits.metrics_port:
                await listen(door.monitoring(), metrics_host, limits.metrics_port)
            yield
        finally:
            backend.history.close()
