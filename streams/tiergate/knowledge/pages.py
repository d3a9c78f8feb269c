"""Reads one file of any kind into the entries that are indexed."""

import html
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import PurePosixPath

from tiergate.core.errors import TiergateError
from tiergate.knowledge.entry import IndexEntry
from tiergate.knowledge.exports import articles_in
from tiergate.knowledge.folder import HTML, MARKDOWN, TABLES, PageFile
from tiergate.knowledge.markup import (
    TITLE,
    TextBlock,
    html_blocks,
    markdown_blocks,
    single_spaced,
    text_blocks,
)
from tiergate.knowledge.splitting import anchor_of, passages_of

_HAS_TAG = re.compile(r"</[a-z]+\d?>|<(?:p|br|img|div)\b[^<>]*>|<!--", re.IGNORECASE)
_ENTITY = re.compile(r"&#?\w{2,8};")


def entries_of(file: PageFile) -> list[IndexEntry]:
    try:
        is_table = file.path.suffix.lower() in TABLES
        return list(_of_table(file) if is_table else _of_page(file))
    except OSError as error:
        raise TiergateError(f"{file.path}: {error.strerror or error}") from error
    except UnicodeDecodeError as error:
        raise TiergateError(f"{file.path}: not UTF-8 text; save it as UTF-8") from error
    except RecursionError as error:
        raise TiergateError(f"{file.path}: its tags are nested too deeply") from error


def _of_page(file: PageFile) -> Iterator[IndexEntry]:
    suffix = file.path.suffix.lower()
    if suffix in HTML:
        blocks = html_blocks(file.path.read_bytes())
    elif "\0" in (text := file.path.read_text(file.encoding)):
        raise TiergateError(f"{file.path}: holds NUL characters; save it as UTF-8")
    else:
        blocks = markdown_blocks(text) if suffix in MARKDOWN else text_blocks(text)
    title = re.sub("[-_]", " ", PurePosixPath(file.name).stem)
    for passage in passages_of(file.name, blocks, title):
        yield IndexEntry(passage, file.name)


def _of_table(file: PageFile) -> Iterator[IndexEntry]:
    taken: Counter[str] = Counter()
    for article in articles_in(file.path, file.encoding):
        question = single_spaced(article.question)
        anchor = anchor_of(question) if question else article.id[:100]
        taken[anchor] += 1
        source = f"{file.name}#{anchor}" + (f"-{taken[anchor]}" if taken[anchor] > 1 else "")
        blocks = _answer_blocks(article.answer)
        if question:
            # The question is the title, so a short first line is part of the answer.
            blocks = [TextBlock(block.text) if block.level == TITLE else block for block in blocks]
            blocks.insert(0, TextBlock(question, TITLE))
        for passage in passages_of(source, blocks):
            yield IndexEntry(passage, article.id or source, article.other_wordings)


def _answer_blocks(answer: str) -> list[TextBlock]:
    if not _HAS_TAG.search(answer):  # Some exports escape their HTML, or only drop its tags.
        answer = _ENTITY.sub(lambda entity: html.unescape(entity[0]), answer)
    if not _HAS_TAG.search(answer):
        return text_blocks(answer)
    return html_blocks(answer) if answer.startswith("<") else markdown_blocks(answer)
