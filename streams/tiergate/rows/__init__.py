"""Reads users' files of messages: CSV, TSV, JSON Lines, JSON arrays, xlsx and plain text."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from tiergate.core.errors import TiergateError
from tiergate.core.events import Turn
from tiergate.rows.delimited import delimited_rows
from tiergate.rows.json_objects import json_rows
from tiergate.rows.row import BadFile, Required, Row, filled_lines
from tiergate.rows.workbook import workbook_rows

__all__ = ["Row", "list_in", "read_rows", "text_in"]

_ENCODING_HINT = "save it as UTF-8, or name its encoding, such as --encoding gb18030 (or utf-16)"


def read_rows(path: Path, required: Required, encoding: str = "utf-8-sig") -> list[Row]:
    """Return every row of the file, each with all the `required` fields.

    A column that goes by several names may have empty cells.
    The suffix decides the format. A .txt file is one message a line when only `text` is required,
    and otherwise a table. Anything broken or ambiguous raises `TiergateError`.
    """
    try:
        rows = list(_read(path, required, encoding))
        if not rows:
            raise BadFile("no rows to read")
        for row in rows:
            for name in required:
                if isinstance(name, str) and name not in row.fields:
                    raise BadFile(f"{name!r} is empty or missing", row.line)
    except OSError as error:
        raise TiergateError(f"{path}: {error.strerror or error}") from error
    except BadFile as error:
        place = f"{path}, line {error.line}" if error.line else path
        raise TiergateError(f"{place}: {error}") from error
    return rows


def text_in(path: Path, row: Row, name: str) -> str:
    if isinstance(value := row.fields[name], list | dict):
        raise TiergateError(f"{path}, line {row.line}: {name!r} must be text")
    # JSON can carry half of a surrogate pair, which cannot be printed.
    return str(value).strip().encode(errors="replace").decode()


def list_in(path: Path, row: Row, name: str, item: Any) -> list[Any]:
    """A list of `item`s, which a table's cell holds as JSON. It is empty if the row has none."""
    value = row.fields.get(name, [])
    read = msgspec.json.decode if isinstance(value, str) else msgspec.convert
    try:
        return list(read(value, type=list[item]))
    except (msgspec.DecodeError, UnicodeError) as error:
        example = '[{"role": "user", "text": "hi"}]' if item is Turn else '["a", "b"]'
        cause = f"{name!r} must be a list like {example} ({error})"
        raise TiergateError(f"{path}, line {row.line}: {cause}") from error


def _read(path: Path, required: Required, encoding: str) -> Iterable[Row]:
    data = path.read_bytes()
    match path.suffix.lower():
        case ".xlsx":
            return workbook_rows(data, required)
        case ".json" | ".jsonl" | ".ndjson":
            return json_rows(_decode(data, encoding))
        case ".txt" if list(required) == ["text"]:
            return (
                Row(line, {"text": text}) for line, text in filled_lines(_decode(data, encoding))
            )
        case ".csv" | ".tsv" | ".txt":
            return delimited_rows(_decode(data, encoding), required)
    raise BadFile("unknown file type; use .csv, .tsv, .jsonl, .json, .xlsx or .txt")


def _decode(data: bytes, encoding: str) -> str:
    try:
        text = data.decode(encoding)
    except LookupError as error:
        raise BadFile(f"unknown encoding {encoding!r}; {_ENCODING_HINT}") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadFile(f"not {error.encoding} text; {_ENCODING_HINT}", line) from error
    if "\0" in text:
        raise BadFile(f"holds NUL characters; {_ENCODING_HINT}")
    return _strip_code_fence(text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))


def _strip_code_fence(text: str) -> str:
    """Remove a Markdown code fence around the whole of `text`, and keep its line numbers."""
    if not (text.startswith("```") and text.rstrip().endswith("\n```")):
        return text
    return text[text.index("\n") : text.rindex("```")]
