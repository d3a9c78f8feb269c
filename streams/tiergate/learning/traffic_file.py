"""Users' files of unlabelled messages."""

from collections.abc import Iterator
from pathlib import Path

from tiergate.core.errors import TiergateError
from tiergate.core.events import Turn
from tiergate.learning.evidence import TrafficRow
from tiergate.policy.dialogue import asks, awaits_reply
from tiergate.routing.predictions import gist
from tiergate.rows import Row, list_in, read_rows, text_in
from tiergate.text.normalise import normalise
from tiergate.text.own_words import own_words

WRITER_COLUMNS = ("customer_id", "customer", "conversation_id", "conversation")
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")


def read_traffic(path: Path, encoding: str = "utf-8-sig") -> list[TrafficRow]:
    """A row is a message with `text` and maybe `history`, or a conversation with `turns`."""
    rows = read_rows(path, [] if path.suffix.lower() in JSON_SUFFIXES else ["text"], encoding)
    return [message for row in rows for message in _messages(path, row)]


def _messages(path: Path, row: Row) -> Iterator[TrafficRow]:
    ids = (f"{name} {text_in(path, row, name)}" for name in WRITER_COLUMNS if name in row.fields)
    writer = next(ids, None)
    if "text" in row.fields:
        said = [(text_in(path, row, "text"), list_in(path, row, "history", Turn))]
    elif "turns" in row.fields:
        turns = list_in(path, row, "turns", Turn)
        said = [(turn.text, turns[:at][-1:]) for at, turn in enumerate(turns) if turn.is_customers]
        writer = writer or f"turns {[turn.text for turn in turns if turn.is_customers]}"
    else:
        raise TiergateError(f"{path}, line {row.line}: 'text' is empty or missing")
    for text, history in said:
        if words := gist(normalise(own_words(text).text)):
            # With no id a text is its own writer, so that its repeats count once.
            yield TrafficRow(words, writer or words, awaits_reply(history) and not asks(words))
