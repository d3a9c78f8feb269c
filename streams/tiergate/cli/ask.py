"""`tiergate ask` and `tiergate send`."""

import secrets
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from tiergate.cli.options import (
    DEFAULT_ENCODING,
    AsJson,
    Config,
    FileEncoding,
    broker_settings_from,
)
from tiergate.cli.running import run_async
from tiergate.core.errors import TiergateError
from tiergate.core.events import MAX_REQUEST_BYTES, Reply, Request

TenantOption = Annotated[str | None, typer.Option(help="The tenant.", show_default="default")]
Customer = Annotated[str | None, typer.Option(help="The signed-in customer, such as c1.")]
Timeout = Annotated[float, typer.Option("--timeout", min=0, help="Seconds to wait for a reply.")]
# The client decides how a reply finds its way back, whatever a file's columns say.
_OURS = {"reply_to": None, "correlation_id": None}
# Escape codes in a message must not drive the terminal that shows it.
_CONTROLS = dict.fromkeys({*range(32), *range(127, 160)} - {ord("\n"), ord("\t")}, "�")
# JSON's encoder escapes only the first 32.
_JSON_CONTROLS = {code: f"\\u{code:04x}" for code in range(127, 160)}


def ask(
    text: str,
    customer: Customer = None,
    conversation: Annotated[str | None, typer.Option(help="The conversation's id.")] = None,
    tenant: TenantOption = None,
    patience: Timeout = 60,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Publish one chat message and print its reply."""
    fields = {"customer_id": customer, "conversation_id": conversation, "tenant": tenant}
    request = checked_request({"text": text, **fields}, "the message")
    (reply,) = _exchange([request], patience, config)
    typer.echo(in_json(reply) if as_json else in_words(reply))
    if reply.source == "error":
        raise typer.Exit(1)


def send(
    file: Annotated[Path, typer.Argument(help="CSV, TSV, JSON Lines, xlsx or txt, with `text`.")],
    customer: Customer = None,
    tenant: TenantOption = None,
    encoding: FileEncoding = DEFAULT_ENCODING,
    patience: Timeout = 60,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Publish a file of chat messages and print their replies, in the file's order."""
    requests = read_requests(file, encoding, {"customer_id": customer, "tenant": tenant})
    replies = _exchange(requests, patience, config)
    for request, reply in zip(requests, replies, strict=True):
        shown = f"> {request.text.translate(_CONTROLS)}\n{in_words(reply)}\n"
        typer.echo(in_json(reply) if as_json else shown)


def read_requests(file: Path, encoding: str, defaults: dict[str, Any]) -> list[Request]:
    """Makes a request of each row. One bad row refuses the file, so that none of it is sent."""
    from tiergate.rows import read_rows

    sending, requests, lines = secrets.token_hex(4), [], dict[object, int]()
    for number, (line, fields) in enumerate(read_rows(file, ["text"], encoding), 1):
        given = {name: _as_text(value) for name, value in fields.items()}
        whole = {"id": f"{sending}-{number}"} | defaults | given | _OURS
        requests.append(request := checked_request(whole, f"{file}, line {line}"))
        if (first := lines.setdefault((request.tenant, request.id), line)) != line:
            raise TiergateError(f"{file}, line {line}: line {first} has the id {request.id} too")
    return requests


def in_words(reply: Reply, steps: str | None = None) -> str:
    """The reply's text, if it has any, above a dim note of how it was made."""
    notes = {
        "intent": reply.intent,
        "tier": reply.tier,
        "source": reply.source,
        "reason": reply.reason,
        "degraded" if reply.degraded else "cause": reply.cause,
        "merged into": reply.merged_into,
        "steps": steps,
        "id": reply.id,
    }
    summary = ", ".join(f"{name} {value}" for name, value in notes.items() if value)
    text, summary = reply.text.translate(_CONTROLS), summary.translate(_CONTROLS)
    note = typer.style(f"  [{summary}]", dim=True)
    return f"{text}\n{note}" if text else note


def _as_text(value: object) -> object:
    return str(value) if type(value) in (int, float) else value


def in_json(reply: Reply) -> str:
    return msgspec.json.encode(reply).decode().translate(_JSON_CONTROLS)


def checked_request(fields: dict[str, Any], where: str) -> Request:

    try:
        request = msgspec.convert(fields, Request)
        if len(msgspec.json.encode(request)) > MAX_REQUEST_BYTES:
            raise TiergateError(f"{where}: longer than {MAX_REQUEST_BYTES} bytes")
    except (msgspec.ValidationError, UnicodeError) as error:
        raise TiergateError(f"{where}: {error}") from None
    return request


def _exchange(requests: list[Request], patience: float, config: Path | None) -> list[Reply]:
    from tiergate.client.switchboard import switchboard
    from tiergate.core.progress import progress

    kafka = broker_settings_from(config).kafka

    async def ask_all() -> list[Reply]:
        async with switchboard(kafka) as chat:
            if len(requests) == 1:
                return await chat.ask_all(requests, patience)
            with progress(f"Waiting for {len(requests):,} replies", len(requests)) as advance:
                return await chat.ask_all(requests, patience, lambda: advance(1))

    return run_async(ask_all())
