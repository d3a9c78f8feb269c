"""Users' text in a spreadsheet stays text."""

_FORMULA_STARTS = tuple("=+-@＝＋－＠")


def as_cell(text: str) -> str:
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
