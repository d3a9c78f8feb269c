"""One HTTP request: no retry, redirect or cookie, a wall-clock deadline, and a cap on the body."""

import asyncio
import ipaddress
import logging
import math
import re
import time
from contextlib import suppress
from datetime import UTC, timedelta
from email.utils import parsedate_to_datetime
from urllib.request import getproxies

from msgspec import Struct
from pyreqwest.client import Client, ClientBuilder
from pyreqwest.exceptions import BuilderError, RequestError, RequestTimeoutError
from pyreqwest.http import Url
from pyreqwest.proxy import ProxyBuilder
from pyreqwest.response import BaseResponse

from tiergate.core.errors import TiergateError
from tiergate.settings import Access
from tiergate.upstream.faults import NoResponse

log = logging.getLogger(__name__)

# Closing before servers do (often at 5 s) keeps a premium call from being sent down a dead
# connection.
IDLE_SECONDS = 4.0


class Response(Struct, gc=False):
    code: int
    body: bytes
    retry_after: float | None = None


class Endpoint:
    """One address and its open connections. `name` stands for it in errors and in the log.

    A call returns whatever status the server gave, or raises NoResponse. Breakers, not this class,
    cap the calls in flight.
    """

    def __init__(self, name: str, url: str, access: Access, most_bytes: int) -> None:
        self._name, self._url, self._most_bytes = name, Url(url), most_bytes
        self._reported: set[str] = set()
        is_local = _is_loopback(self._url.host_str or "")
        self._may_use_proxy = not is_local and bool(
            access.proxy or {self._url.scheme, "all"} & getproxies().keys()
        )
        try:
            uses_tls = self._url.scheme == "https" or self._may_use_proxy
            self._client = _client(access, is_local, uses_tls)
        except OSError as error:
            raise TiergateError(f"{name}: {error.filename}: {error.strerror}") from None
        except ValueError as error:
            cause = _cause(error) if isinstance(error, BuilderError) else error
            raise TiergateError(f"{name}: cannot use its certificates: {cause}") from None

    async def post(
        self,
        body: bytes,
        seconds: float,
        idempotency_key: str | None = None,
        headers: dict[str, str] | None = None,
    ) -> Response:
        request = self._client.post(self._url).body_bytes(body)
        if idempotency_key:
            request = request.header("Idempotency-Key", idempotency_key)
        if headers:
            request = request.headers(headers)
        if seconds <= 0:
            raise NoResponse("timeout")
        # The library counts bytes after decompression, and stops reading at this many.
        too_many = self._most_bytes + 1
        request = request.timeout(timedelta(seconds=seconds)).streamed_read_buffer_limit(too_many)
        task = asyncio.current_task()
        cancellations = task.cancelling() if task else 0
        try:
            async with request.build_streamed() as response:
                answer = await response.body_reader.read(too_many) or b""
                code = response.status
                pause = _retry_after(response) if code >= 400 else None
        except RequestTimeoutError:
            raise NoResponse("timeout") from None
        except RequestError as error:
            proxy = ", with a proxy set" if self._may_use_proxy else ""
            self.report_once(f"is unreachable{proxy}: {_cause(error)}")
            raise NoResponse("unreachable") from None
        finally:
            # The library drops a cancellation that arrives when its result is ready.
            if task and task.cancelling() > cancellations:
                raise asyncio.CancelledError
        if len(answer) >= too_many:
            raise NoResponse("bad_response")
        return Response(code, bytes(answer), pause)

    def report_once(self, trouble: str) -> None:
        """`trouble` must hold nothing of a body, where servers quote keys and customers."""
        # The cause that names an expired certificate also holds the time of day.
        if (kind := re.sub(r"\d{4,}", "", trouble)) not in self._reported:
            self._reported.add(kind)
            log.warning("%s", f"{self._name} at {self._url.host_str} {trouble}")


def _client(access: Access, is_local: bool, uses_tls: bool) -> Client:
    """The library itself reads the proxy variables, SSL_CERT_FILE and SSL_CERT_DIR."""
    builder = (
        ClientBuilder()
        # Over HTTP/2, reqwest sends a refused stream again. Over HTTP/1.1, it moves a request to a
        # new connection only if it has not begun to write it.
        .http1_only()
        .follow_redirects(False)
        .default_cookie_store(False)
        .pool_idle_timeout(timedelta(seconds=IDLE_SECONDS))
        .http1_ignore_invalid_headers_in_responses(True)
        .default_headers(
            {"user-agent": "tiergate", "content-type": "application/json"} | access.all_headers()
        )
    )
    if is_local:
        builder = builder.no_proxy()
    elif access.proxy:
        builder = builder.proxy(ProxyBuilder.all(access.proxy.get_secret_value()))
    if not uses_tls:
        # No certificate is ever met. This spares the library from loading the system's
        # authorities, which fails on a machine that has none.
        return builder.danger_accept_invalid_certs(True).build()
    if access.ca_file:
        if b"BEGIN CERTIFICATE" not in (authorities := access.ca_file.read_bytes()):
            raise ValueError(f"{access.ca_file} holds no PEM certificate")
        builder = builder.add_root_certificate_pem(authorities)
    if files := [file for file in (access.cert_file, access.key_file) if file]:
        try:
            builder = builder.identity_pem(b"\n".join(file.read_bytes() for file in files))
        except ValueError:
            names = " and ".join(map(str, files))
            raise ValueError(
                f"{names} must hold a PEM certificate and its unencrypted key"
            ) from None
    return builder.build()


def _cause(error: RequestError | BuilderError) -> str:
    """The error's causes, without any that quotes the address, whose query may hold a key."""
    causes = (cause["message"] for cause in error.details["causes"] or ())
    return ": ".join(each for each in causes if "://" not in each)


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    return host.rstrip(".").rpartition(".")[2] == "localhost"


def _retry_after(response: BaseResponse) -> float | None:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(ValueError):
            if math.isfinite(seconds := float(response.get_header(name) or "") / per_second):
                return max(0, seconds)
    try:
        moment = parsedate_to_datetime(response.get_header("retry-after") or "")
    except ValueError, OverflowError:
        return None
    # An HTTP date that names no zone is in GMT, not in this machine's.
    return max(0, moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - time.time())
