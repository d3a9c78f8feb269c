"""HTML, Markdown and plain text, as a flat list of headings and blocks of readable text."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from markdown_it import MarkdownIt
from selectolax.lexbor import LexborHTMLParser, LexborNode

from tiergate.knowledge.clutter import content_of

TITLE, MINOR_HEADING = 0, 7
LONGEST_HEADING = 200


class TextBlock(NamedTuple):
    text: str
    # For a heading: TITLE, 1 to 6, or MINOR_HEADING for a question or a bold line. An empty
    # heading ends the section of its level.
    level: int | None = None


_MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
# People leave out the space after the marks of a heading, and more so in Chinese.
_TIGHT_HEADING = re.compile(r"^(#{2,6}(?=[^# \t\n])|#(?=[^\x00-\x7f]))", re.MULTILINE)
_BARE_TAG = re.compile(r"<(?!(?:br|hr|wbr|p|li)\b)([a-z][\w-]*+)[\w -]*>", re.IGNORECASE).fullmatch
_FRONT_MATTER = re.compile(r"\A\s*(---|\+\+\+) *\n(\w[\w-]* *[:=].*?)\n\1 *(?:\n|\Z)", re.DOTALL)
_TITLE_FIELD = re.compile(r"^title *[:=] *+[\"']?(.*[^\"' \n])", re.MULTILINE)
_UNPUBLISHED_FIELD = re.compile(
    r"^(?:(?:draft|internal|private) *[:=] *[\"']?(?:true|yes)"
    r"|published *[:=] *[\"']?(?:false|no))",
    re.MULTILINE | re.IGNORECASE,
)
_MARKED_HEADING = re.compile(r"(#{1,6}) ++(.+)")
_UNDERLINE = re.compile(r"={3,}|-{3,}")
_LABELLED_QUESTION = re.compile(r"(?:Q|Question|问|问题|問|問題) ?\d{0,3} ?[:：]\s*+(\S.*)")
_LIST_ITEM = re.compile(r"[-*•|]|\d+[.)] ")
_ENDS_A_SENTENCE = tuple(".,;:!。，；：！")
_HEADINGS = {f"h{level}": level for level in range(1, 7)} | {"summary": MINOR_HEADING}
_BLOCK_TAGS = """
    address article aside blockquote body caption center dd details div dl dt fieldset figcaption
    figure form header hr li main ol p section tbody td tfoot th thead tr ul
"""
_BLOCKS = frozenset(_BLOCK_TAGS.split())
# Zero-width and tag characters hide text from the person who checks a page, but not from a model.
_UNSEEN = re.compile("[\x00-\x08\x0e-\x1f\xad\u200b\u2060\ufeff\U000e0000-\U000e007f]")


def html_blocks(html: str | bytes) -> list[TextBlock]:
    """Bytes are read in the encoding that the page declares, or else as UTF-8."""
    page = LexborHTMLParser(html, encoding=True)
    page.raw_html.decode()  # The parser would put up with bytes that are not text.
    blocks = list(_blocks(content)) if (content := content_of(page)) else []
    if any(block.level == 1 for block in blocks):
        return blocks
    # A <title> often carries the site's name too, so it stands in only for a missing <h1>.
    title = page.css_first("h1") or page.css_first("head > title")
    return (
        [TextBlock(single_spaced(title.text())[:LONGEST_HEADING], TITLE), *blocks]
        if title
        else blocks
    )


def markdown_blocks(text: str) -> list[TextBlock]:
    if not (front := _FRONT_MATTER.match(text)):
        return html_blocks(_markdown(text))
    if _UNPUBLISHED_FIELD.search(front[2]):
        return []
    blocks = html_blocks(_markdown(text[front.end() :]))
    title = _TITLE_FIELD.search(front[2])
    return [TextBlock(title[1], TITLE), *blocks] if title else blocks


def _markdown(text: str) -> str:
    tokens = _MARKDOWN.parse(_TIGHT_HEADING.sub(r"\1 ", text))
    for line in tokens:
        for token in line.children or ():
            # An <order number> that is never closed is a blank for the reader to fill.
            tag = token.type == "html_inline" and _BARE_TAG(token.content)
            if tag and f"</{tag[1]}>" not in line.content:
                token.type = "text"
    return str(_MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {}))


def text_blocks(text: str) -> list[TextBlock]:
    """A heading follows # or Q:, is underlined, or is a short line that opens a paragraph."""
    lines = [single_spaced(line) for line in text.strip().splitlines()]
    blocks, is_code = [], False
    for number, (line, below) in enumerate(zip(lines, [*lines[1:], ""], strict=False)):
        if not line or _UNDERLINE.fullmatch(line):
            continue
        if line.startswith("```") and line.count("```") == 1:
            is_code = not is_code
        elif is_code or len(line) > LONGEST_HEADING:
            blocks.append(TextBlock(line))
        elif marked := _MARKED_HEADING.fullmatch(line):
            blocks.append(TextBlock(marked[2].rstrip("# "), len(marked[1])))
        elif _UNDERLINE.fullmatch(below):
            blocks.append(TextBlock(line, 1 if below[0] == "=" else 2))
        elif number == 0 and len(lines) > 1 and _is_a_title(line, below):
            blocks.append(TextBlock(line, TITLE))
        elif not lines[number - 1] and below.endswith(tuple(".!。！")) and _is_a_title(line, below):
            blocks.append(TextBlock(line, MINOR_HEADING))
        else:
            blocks.append(_paragraph(line))
    return blocks


def _is_a_title(line: str, below: str) -> bool:
    is_wrapped = below[:1].islower() or line.endswith(_ENDS_A_SENTENCE)
    is_marked = _LABELLED_QUESTION.match(line) or _LIST_ITEM.match(line)
    return len(line.encode()) <= LONGEST_HEADING / 2 and not (is_wrapped or is_marked)


def _paragraph(text: str) -> TextBlock:
    question = len(text) <= LONGEST_HEADING and _LABELLED_QUESTION.fullmatch(text)
    return TextBlock(question[1], MINOR_HEADING) if question else TextBlock(text)


def single_spaced(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", _UNSEEN.sub("", text)).split())


def _blocks(node: LexborNode) -> Iterator[TextBlock]:
    line: list[str] = []
    for piece in [*_pieces(node), TextBlock("")]:
        if isinstance(piece, str):
            line.append(piece)
            continue
        if text := single_spaced("".join(line)):
            yield _paragraph(text)
        line.clear()
        if piece.text or piece.level is not None:
            yield piece


def _pieces(parent: LexborNode) -> Iterator[str | TextBlock]:
    """The running text and the finished blocks under a node. An empty block ends a line."""
    number = 1
    with suppress(ValueError):
        number = int(parent.attributes.get("start") or 1)
    for node in parent.iter(include_text=True):
        tag = node.tag or ""
        if node.is_text_node:
            yield node.text_content or ""
        elif not node.is_element_node:
            continue
        elif (level := _heading_level(node)) and 0 < len(text := _line(node)) <= LONGEST_HEADING:
            yield TextBlock(text, level)
        elif tag == "li":
            yield from _item(node, f"{number}." if parent.tag == "ol" else "-")
            number += 1
        elif tag == "table" and not node.css_first("td table, td h1, td h2, td h3"):
            yield from _table(node)
        elif tag == "pre":
            yield TextBlock(_UNSEEN.sub("", node.text()).strip())
        elif tag in _BLOCKS or tag in _HEADINGS or tag in ("br", "table"):
            yield TextBlock("")
            yield from _pieces(node)
            yield TextBlock("", MINOR_HEADING if tag == "details" else None)
        else:
            yield from _pieces(node)
            address = node.attributes.get("href") or ""
            if address.startswith(("https://", "http://")) and node.text().strip() not in address:
                yield f" ({address})"


def _heading_level(node: LexborNode) -> int | None:
    if node.tag == "button":  # Of buttons, only those that open a panel are left.
        return MINOR_HEADING
    if node.tag in ("p", "dt") and (text := node.text().strip()):
        bold = node if node.tag == "dt" else node.css_first("b, strong")
        is_alone = bold and bold.text().strip() == text
        is_question = text.endswith(("?", "？"))
        if is_alone and (is_question or (node.tag == "p" and not text.endswith(_ENDS_A_SENTENCE))):
            return MINOR_HEADING
    return _HEADINGS.get(node.tag or "")


def _line(node: LexborNode) -> str:
    return " ".join(block.text for block in _blocks(node) if block.text)


def _item(node: LexborNode, marker: str) -> Iterator[TextBlock]:
    for position, block in enumerate(_blocks(node)):
        is_text = block.level is None
        yield TextBlock(f"{'  ' if position else marker + ' '}{block.text}") if is_text else block


def _table(table: LexborNode) -> Iterator[TextBlock]:
    """Each row names its columns, so that it can be read wherever the table is cut."""
    if caption := table.css_first("caption"):
        yield TextBlock(_line(caption))
    names: list[str] = []
    rows = table.css("tr")
    for row, cells in zip(rows, _grid(rows), strict=True):
        is_header = not row.css_first("td") or (row.parent and row.parent.tag == "thead")
        if is_header and len(set(cells)) > 1 and row is not rows[-1]:
            names = cells
            continue
        named = zip([*names, *[""] * len(cells)], cells, strict=False)
        parts = [f"{name}: {cell}" if name else cell for name, cell in named if cell]
        yield TextBlock(" | ".join(parts))


def _grid(rows: list[LexborNode]) -> Iterator[list[str]]:
    """The text of each row's cells. A merged cell stands in every place that it covers."""
    from_above: dict[tuple[int, int], str] = {}
    for number, row in enumerate(rows):
        cells: list[str] = []
        for cell in [*(child for child in row.iter() if child.tag in ("td", "th")), None]:
            while (number, len(cells)) in from_above:
                cells.append(from_above.pop((number, len(cells))))
            if cell is not None:
                text = _line(cell)
                for _ in range(_span(cell, "colspan")):
                    for below in range(1, _span(cell, "rowspan")):
                        from_above[number + below, len(cells)] = text
                    cells.append(text)
        yield cells[:1] if len(set(cells)) == 1 else cells


def _span(cell: LexborNode, name: str) -> int:
    written = cell.attributes.get(name) or ""
    return max(int(written), 1) if written.isdecimal() and len(written) < 3 else 1
