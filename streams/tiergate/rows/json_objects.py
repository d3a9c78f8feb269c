"""JSON Lines, and JSON arrays of objects."""

import json
import re
from collections.abc import Iterator

from tiergate.core.json_depth import JSON_DEPTH_ERROR, exceeds_json_depth
from tiergate.rows.row import BadFile, Row, column_names, filled_lines, refuse_duplicates

_BETWEEN_ITEMS = re.compile(r"[\s,]*")


def json_rows(text: str) -> Iterator[Row]:
    items = _array_items(text) if text.lstrip().startswith("[") else filled_lines(text)
    for line, item in items:
        record = _parse(item, line)
        if not isinstance(record, dict):
            raise BadFile('expected a JSON object, such as {"text": "hello"}', line)
        # Parsed again as pairs, because a dict has already dropped a repeated key.
        names = column_names(key for key, _ in json.loads(item, object_pairs_hook=list))
        refuse_duplicates(names, line)
        fields = zip(column_names(record), record.values(), strict=True)
        yield Row(line, {name: value for name, value in fields if not _is_empty(value)})


def _is_empty(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _parse(text: str, line: int) -> object:
    if exceeds_json_depth(text.encode(errors="surrogatepass")):
        raise BadFile(JSON_DEPTH_ERROR, line)
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        cause = f"bad JSON ({error.msg}); expected one object a line, or one array of objects"
        raise BadFile(cause, line + error.lineno - 1) from error
    except ValueError as error:
        raise BadFile("JSON holds too long a number", line) from error


def _array_items(text: str) -> Iterator[tuple[int, str]]:
    """Yield each item's line and source, which `json.loads` does not report."""
    _parse(text, 1)  # the walk below relies on valid JSON
    decoder = json.JSONDecoder()
    line, counted, end = 1, 0, text.index("[") + 1
    while (gap := _BETWEEN_ITEMS.match(text, end)) and text[start := gap.end()] != "]":
        line += text.count("\n", counted, start)
        counted, end = start, decoder.raw_decode(text, start)[1]
        yield line, text[start:end]
