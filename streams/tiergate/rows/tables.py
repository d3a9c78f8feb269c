"""From the cells of a table to rows: finds the header below any title."""

from collections.abc import Iterable, Iterator, Sequence

from tiergate.rows.row import BadFile, Required, Row, column_names, refuse_duplicates

HEADER_WITHIN = 30  # rows

Cells = tuple[int, list[str]]  # a line number and the cells that start there


def find_header(rows: Sequence[Cells], required: Required) -> Cells | None:
    widest = above = 0
    for line, cells in rows[:HEADER_WITHIN]:
        filled = sum(map(bool, cells))
        # A title is narrower than its table, or set apart. Below a row that is neither, "text" is
        # a value, as in an export with a column for the message's type.
        if _named(cells, required) == len(required) and (not above or widest < max(filled, 2)):
            return line, column_names(cells)
        widest, above = max(widest, filled), filled
    return None


def no_header(tables: Iterable[Sequence[Cells]], required: Required) -> BadFile:
    rows = [row for table in tables for row in table[:HEADER_WITHIN] if any(row[1])]
    if not rows:
        return BadFile("no rows to read")
    # Show the likeliest header: the first row with some of the names, else the first row.
    partial = (row for row in rows if 0 < _named(row[1], required) < len(required))
    line, cells = next(partial, rows[0])
    found = ", ".join(repr(cell[:30]) for cell in [cell for cell in cells if cell][:8])
    wanted = ", ".join(name if isinstance(name, str) else name[0] for name in required)
    return BadFile(f"expected a header with {wanted}; found {found}", line)


def _named(cells: list[str], required: Required) -> int:
    names = set(column_names(cells))
    return sum(not names.isdisjoint([each] if isinstance(each, str) else each) for each in required)


def table_rows(header: Cells, rows: Iterable[Cells]) -> Iterator[Row]:
    header_line, names = header
    refuse_duplicates(names, header_line)
    named = list(filter(None, names))
    for line, cells in rows:
        # Exports that were joined end to end repeat their header.
        if line <= header_line or (len(named) > 1 and column_names(filter(None, cells)) == named):
            continue
        fields = {}
        for column, cell in enumerate(cells):
            name = names[column] if column < len(names) else ""
            if cell and name:
                fields[name] = cell
            elif cell and not (column == 0 and cell.isdigit()):  # a data frame's unnamed index
                raise BadFile(
                    f"more cells than the header names ({cell[:30]!r}); "
                    "name the column, empty the cell, or quote text that holds the separator",
                    line,
                )
        if fields:
            yield Row(line, fields)
