"""Reads request bodies within their size and time limits.

A chat front end sends every attachment again with each turn. No model receives attachments, so
their bytes are discarded as they arrive, and only the rest of the body is buffered and parsed.
"""

import asyncio
import re

from aiohttp import web

from tiergate.door.refusals import Refused
from tiergate.settings.serve import Serve

BODY_TIMEOUT_SECONDS = 30
# Each so many bytes received extend the timeout by one second.
MIN_BYTES_PER_SECOND = 1 << 18

# The key pattern cannot match inside a JSON string, where each quote follows a backslash.
_ATTACHMENT_START = re.compile(
    rb'"(?:url|image_url|image|data|file_data)"\s{0,16}:\s{0,16}"|;base64,'
)
_STRING_CONTENT = re.compile(rb'(?:[^"\\]++|\\.)*+', re.DOTALL)
# Some JSON encoders escape `/`, `+` and `=`.
_BASE64_CONTENT = re.compile(rb"(?:[A-Za-z0-9+/=]++|\\/|\\u00(?:2[BbFf]|3[Dd]))*+")
# Longer than a match of `_ATTACHMENT_START`, and than an escape sequence.
_LOOKAHEAD_BYTES = 64


class AttachmentFilter:
    """Removes from streamed JSON the values of attachment fields and the payloads of data URLs."""

    def __init__(self) -> None:
        self._pending = b""
        # Matches the rest of the current attachment. None between attachments.
        self._content_pattern: re.Pattern[bytes] | None = None

    def filter_chunk(self, chunk: bytes) -> bytes:
        """Return the bytes to keep. An empty `chunk` ends the input."""
        data, kept, offset = self._pending + chunk, [], 0
        # A token that starts at or after this offset may continue in the next chunk.
        safe_end = len(data) - _LOOKAHEAD_BYTES if chunk else len(data)
        if self._content_pattern is _STRING_CONTENT and b'"' not in data and b"\\" not in data:
            offset = len(data)
        while offset < safe_end:
            if self._content_pattern and (content := self._content_pattern.match(data, offset)):
                offset = content.end()
                if offset < safe_end:
                    self._content_pattern = None
            elif start := _ATTACHMENT_START.search(data, offset):
                kept.append(data[offset : start.end()])
                offset = start.end()
                self._content_pattern = (
                    _STRING_CONTENT if start[0][-1:] == b'"' else _BASE64_CONTENT
                )
            else:
                kept.append(data[offset:safe_end])
                offset = safe_end
        self._pending = data[offset:]
        return b"".join(kept)


async def read_body(request: web.Request, limits: Serve, allows_attachments: bool) -> bytes:
    """Return the body of `request`, without its attachments if `allows_attachments` is set."""
    attachment_filter = AttachmentFilter() if allows_attachments else None
    total_setting = "upload_bytes" if allows_attachments else "body_bytes"
    max_total_bytes = max(limits.body_bytes, getattr(limits, total_setting))
    _check_size(request.content_length or 0, max_total_bytes, total_setting)
    body, total_bytes, started_at = bytearray(), 0, asyncio.get_running_loop().time()
    try:
        async with asyncio.timeout(BODY_TIMEOUT_SECONDS) as timeout:
            while True:
                chunk = await request.content.readany()
                total_bytes += len(chunk)
                _check_size(total_bytes, max_total_bytes, total_setting)
                body += attachment_filter.filter_chunk(chunk) if attachment_filter else chunk
                _check_size(len(body), limits.body_bytes, "body_bytes")
                if not chunk:
                    return bytes(body)
                if not request.content.at_eof():
                    extra_seconds = total_bytes / MIN_BYTES_PER_SECOND
                    timeout.reschedule(started_at + BODY_TIMEOUT_SECONDS + extra_seconds)
                    # `readany` does not yield while a compressed body has more output.
                    await asyncio.sleep(0)
    except TimeoutError:
        cause = f"the body timed out after {total_bytes} bytes and over {BODY_TIMEOUT_SECONDS} s"
        raise Refused(408, "slow_body", cause) from None
    except web.RequestPayloadError:
        raise Refused(400, "bad_body", "the body's encoding or framing is broken") from None


def _check_size(size: int, max_size: int, setting: str) -> None:
    if size > max_size:
        raise Refused(413, "too_large", f"the body is over {max_size} bytes (serve.{setting})")
