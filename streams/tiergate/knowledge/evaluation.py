"""Measures retrieval on questions whose right documents are known."""

from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from msgspec import Struct

from tiergate.core.errors import TiergateError
from tiergate.embedding.encoder import Encoder
from tiergate.knowledge.entry import IndexEntry
from tiergate.knowledge.folder import HTML, MARKDOWN, TABLES, TEXT, PageFile, content_digest
from tiergate.knowledge.library import Library, Search, open_library


class JudgedQuestion(NamedTuple):
    query: Search
    # Empty if nothing answers.
    documents: frozenset[str]


class Miss(Struct):
    text: str
    documents: list[str]
    found: list[str]


class RetrievalScores(Struct):
    """A share is None where there is no question to take it of."""

    answerable: int
    unanswerable: int
    hit_at_1: float | None
    hit_at_3: float | None
    answerable_kept: float | None
    unanswerable_refused: float | None
    # Of all the questions, and of those that were called clearly answered.
    clear: float | None
    clear_and_right: float | None
    misses: list[Miss]


def open_documents(path: Path, encoder: Encoder, encoding: str) -> Library:
    """A folder of pages, or a single page or table."""
    if path.is_dir():
        library = open_library(path, encoder)
    else:
        content = path.read_bytes()
        if path.suffix.lower() not in MARKDOWN + HTML + TEXT + TABLES:
            raise TiergateError(f"{path}: unknown file type; use .jsonl, .csv, .xlsx or a folder")
        file = PageFile(path.name, path, content_digest(path.name, content), encoding)
        library = Library(path, [file], encoder)
    if not len(library):
        raise TiergateError(f"{path} holds no published text to search")
    return library


def names_of(entry: IndexEntry) -> set[str]:
    """What a question may call an entry's document: its id, its source, or its file."""
    file = PurePosixPath(entry.passage.source.partition("#")[0])
    stem = file.with_suffix("")
    return {entry.document, entry.passage.source, str(file), file.name, str(stem), stem.name}


def evaluate(library: Library, questions: Sequence[JudgedQuestion]) -> RetrievalScores:
    """Hits count the ranking, whether or not its passages would be given to a model."""
    first, among, kept, refused, clear, clear_and_right, misses = [], [], [], [], [], [], []
    for query, documents in questions:
        ranking = library.rank(query)
        right = [not documents.isdisjoint(names_of(entry)) for entry in ranking.entries]
        clear.append(ranking.evidence.is_clear)
        if ranking.evidence.is_clear:
            clear_and_right.append(any(right))
        if not documents:
            refused.append(not ranking.evidence.is_likely_to_help)
            continue
        first.append(any(right[:1]))
        among.append(any(right))
        kept.append(ranking.evidence.is_likely_to_help)
        if not any(right):
            found = [entry.passage.source for entry in ranking.entries]
            misses.append(Miss(query.text, sorted(documents), found))
    counted = (first, among, kept, refused, clear, clear_and_right)
    hit_1, hit_3, keeps, refuses, clears, rights = (sum(c) / len(c) if c else None for c in counted)
    return RetrievalScores(
        len(first), len(refused), hit_1, hit_3, keeps, refuses, clears, rights, misses
    )
