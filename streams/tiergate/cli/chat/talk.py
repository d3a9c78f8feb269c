"""Sends each line of standard input as a turn of one conversation, and prints the replies."""

import asyncio
import sys
import threading
from queue import Queue

import typer
from msgspec import structs

from tiergate.cli.ask import checked_request, in_json, in_words
from tiergate.cli.chat.path import following_paths
from tiergate.client.switchboard import switchboard
from tiergate.core.errors import TiergateError
from tiergate.core.events import Reply, Request
from tiergate.settings import Kafka

LINES_READ_AHEAD = 100
POLL_SECONDS = 0.02


async def talk(kafka: Kafka, blank: Request, patience: float, as_json: bool) -> bool:
    """Sends `blank` with each line as its text. Returns False if a reply was an error.

    A person may type on while a reply is awaited. From a pipe each line waits for the last one's
    reply, since a yes counts only when it is sent after the offer.
    """
    is_typed, has_ended, is_well = sys.stdin.isatty(), False, True
    awaited: list[asyncio.Task[Reply]] = []
    async with switchboard(kafka) as chat, following_paths(kafka) as paths:
        if is_typed:
            typer.secho(f"Conversation {blank.conversation_id}. Ctrl-D ends.", dim=True, err=True)
        lines = _lines_of_input()
        try:
            while awaited or not has_ended:
                while not lines.empty() and (is_typed or not awaited):
                    has_ended = not (line := lines.get())
                    if request := _request_from(line, blank, is_typed):
                        paths.expect((sending := chat.start(request)).id)
                        awaited.append(asyncio.create_task(chat.reply_to(sending, patience)))
                await asyncio.sleep(POLL_SECONDS)
                while awaited and awaited[0].done():
                    reply = awaited.pop(0).result()
                    is_error = reply.source == "error"
                    steps = None if as_json or is_error else await paths.take(reply.id)
                    typer.echo(in_json(reply) if as_json else f"{in_words(reply, steps)}\n")
                    is_well = is_well and not is_error
        finally:
            for task in awaited:
                task.cancel()
    return is_well


def _request_from(line: bytes, blank: Request, is_typed: bool) -> Request | None:
    """A bad line ends a pipe, whose later lines lean on it. A person is told, and may try again."""
    # Bytes that are not text become surrogates, which the request's check refuses.
    text = line.decode(sys.stdin.encoding, "surrogateescape").removeprefix("\ufeff").strip()
    fields = structs.asdict(blank) | {"text": text}
    try:
        return checked_request(fields, "the message") if text else None
    except TiergateError as error:
        if not is_typed:
            raise
        typer.echo(f"Not sent: {error}", err=True)
        return None


def _lines_of_input() -> Queue[bytes]:
    """Fills as lines come. An empty one is the end of the input."""
    lines = Queue[bytes](LINES_READ_AHEAD)

    def read() -> None:
        try:
            # Unbuffered: Python aborts at exit if a thread is waiting inside a buffered reader.
            with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as source:
                for line in source:
                    lines.put(line)
        finally:
            lines.put(b"")

    threading.Thread(target=read, daemon=True).start()
    return lines
