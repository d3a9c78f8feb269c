"""How the door says no. Every route uses the shape of OpenAI's errors."""

from aiohttp import web
from msgspec import Struct, json


class Fault(Struct):
    message: str
    type: str
    code: str
    param: str | None = None
    # Set when the request was published: send it again with this id to get its reply.
    request_id: str | None = None


class Error(Struct):
    error: Fault


_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}


class Refused(Exception):
    def __init__(self, status: int, code: str, message: str, request_id: str | None = None) -> None:
        super().__init__(message)
        self.status, self.code, self.request_id = status, code, request_id

    def response(self) -> web.Response:
        usual = "server_error" if self.status >= 500 else "invalid_request_error"
        fault = Fault(str(self), _TYPES.get(self.status, usual), self.code, None, self.request_id)
        response = json_response(Error(fault), self.status)
        response.headers.update(_HEADERS.get(self.status, {}))
        return response


def json_response(value: object, status: int = 200) -> web.Response:
    return web.Response(body=json.encode(value), status=status, content_type="application/json")
