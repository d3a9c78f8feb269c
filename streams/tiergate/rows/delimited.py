"""CSV and TSV."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice

from tiergate.rows.row import BadFile, Required, Row
from tiergate.rows.tables import HEADER_WITHIN, Cells, find_header, no_header, table_rows

_NO_DELIMITER = "\0"  # A file that holds a NUL has already been refused.
_SEP_LINE = re.compile(r'"?sep=([^"\n])"?[,;\t ]*\n', re.IGNORECASE)
# A help article with a picture pasted into it is far larger than the default limit on a cell.
csv.field_size_limit(2**26)


def delimited_rows(text: str, required: Required) -> Iterator[Row]:
    delimiters = ",;\t"
    if declared := _SEP_LINE.match(text):
        delimiters, text = declared[1], "\n" + text[declared.end() :]
    # The delimiter is the one that reveals the header: messages are too full of commas to count.
    tops = {d: list(islice(_split(text, d, strict=False), HEADER_WITHIN)) for d in delimiters}
    for delimiter, top in tops.items():
        if header := find_header(top, required):
            # In a file of one column, a comma can only be part of the message.
            cells = _split(text, delimiter if len(header[1]) > 1 else _NO_DELIMITER, strict=True)
            return table_rows(header, cells)
    raise no_header(tops.values(), required)


def _split(text: str, delimiter: str, *, strict: bool) -> Iterator[Cells]:
    reader = csv.reader(
        io.StringIO(text), delimiter=delimiter, skipinitialspace=delimiter != " ", strict=strict
    )
    line = 1
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        cause = 'broken quoting or a huge cell; close each quote, and write " inside quotes as ""'
        raise BadFile(cause, line) from error
