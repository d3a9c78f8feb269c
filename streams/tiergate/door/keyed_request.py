"""One HTTP call whose key is good, and the ids that it brings outside its body."""

from typing import NamedTuple

import msgspec
from aiohttp import web

from tiergate.core.events import Id
from tiergate.door.backend import Backend
from tiergate.door.refusals import Refused

IDEMPOTENCY_HEADER = "Idempotency-Key"


class KeyedRequest(NamedTuple):
    http: web.Request
    tenant: str
    door: Backend
    # Digests of the tenant's API keys, the caller's first. They are secrets that Kafka never holds.
    key_digests: list[bytes]

    @property
    def named_in_path(self) -> str:
        return _checked(self.http.match_info["id"], "the id in the path")

    @property
    def idempotency_key(self) -> str | None:
        return self.id_in_header(IDEMPOTENCY_HEADER)

    def id_in_header(self, name: str | None) -> str | None:
        return _checked(value, name) if name and (value := self.http.headers.get(name)) else None


def _checked(id: str, where: str) -> str:
    try:
        msgspec.json.decode(msgspec.json.encode(id), type=Id)
    except msgspec.ValidationError as error:
        raise Refused(400, "bad_field", f"{where}: {error}") from None
    except UnicodeError:
        raise Refused(400, "bad_field", f"{where} is not UTF-8") from None
    return id
