"""Excel's xlsx, read as a stream of rows.

A reader that loads a sheet as a rectangle needs gigabytes when one stray cell lies far from the
rest. Here a sheet that is not in use is read only as far as a header could be.
"""

import io
import warnings
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, time
from itertools import islice
from typing import Any

from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.stylesheet import apply_stylesheet
from openpyxl.utils.escape import unescape

from tiergate.rows.row import BadFile, Required, Row
from tiergate.rows.tables import HEADER_WITHIN, Cells, find_header, no_header, table_rows

_EXCEL_DIGITS = 15


def workbook_rows(data: bytes, required: Required) -> list[Row]:
    try:
        # openpyxl warns of features that it would lose if it saved the workbook.
        with warnings.catch_warnings(action="ignore"):
            return list(_rows(_visible_sheets(data), required))
    except BadFile:
        raise
    except Exception as error:  # Damage shows as an error of zipfile, of XML, or of any built-in.
        raise BadFile("not a readable workbook; save it as .xlsx with no password") from error


def _visible_sheets(data: bytes) -> dict[str, Any]:
    """The steps of `load_workbook` that values need. The others refuse many exporters' files."""
    reader = ExcelReader(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
    reader.read_manifest()
    reader.read_strings()
    reader.read_workbook()
    with suppress(TypeError, ValueError, IndexError):  # Styles only tell dates from numbers.
        apply_stylesheet(reader.archive, reader.wb)
    reader.read_worksheets()
    return {sheet.title: sheet for sheet in reader.wb.worksheets if sheet.sheet_state == "visible"}


def _rows(sheets: dict[str, Any], required: Required) -> Iterator[Row]:
    tops = {
        name: [(line, list(map(_text, row))) for line, row in islice(_values(sheet), HEADER_WITHIN)]
        for name, sheet in sheets.items()
    }
    headers = {name: found for name, top in tops.items() if (found := find_header(top, required))}
    if not headers:
        raise no_header(tops.values(), required)
    if len(headers) > 1:
        raise BadFile(f"sheets {', '.join(map(repr, headers))} each have the columns; keep one")
    name, header = headers.popitem()
    return table_rows(header, (_exact(line, row) for line, row in _values(sheets[name]) if row))


def _values(sheet: Any) -> Iterator[tuple[int, list[object]]]:
    """Each row's number and values. A cell that shows an error, such as #N/A, is empty."""
    # The size that a sheet declares may be too small, and a stray cell makes it huge.
    sheet.reset_dimensions()
    for line, row in enumerate(sheet.iter_rows(), 1):
        yield line, [None if cell.data_type == "e" else cell.value for cell in row]


def _exact(line: int, row: list[object]) -> Cells:
    for value in row:
        if isinstance(value, int | float) and abs(value) >= 10**_EXCEL_DIGITS:
            cause = f"Excel keeps {_EXCEL_DIGITS} digits of {value:.0f}; enter long ids as text"
            raise BadFile(cause, line)
    return line, list(map(_text, row))


def _text(value: object) -> str:
    match value:
        case None:
            return ""
        case bool():
            return str(value).upper()  # Excel shows it so, and writes it so to CSV.
        case float() if value.is_integer():
            return str(int(value))
        case datetime() if value.time() == time():
            return str(value.date())
    return str(unescape(str(value))).strip()
