"""The index of a set of pages, and how it is built from the pages and from an earlier index."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from msgspec import Raw, Struct, msgpack
from numpy.typing import NDArray
from usearch.index import Index as Graph

from tiergate.core.digest import digest
from tiergate.core.progress import progress
from tiergate.embedding.encoder import Encoder, unit_rows
from tiergate.knowledge.entry import IndexEntry
from tiergate.knowledge.folder import PageChanged, PageFile
from tiergate.knowledge.postings import Postings, postings_of
from tiergate.knowledge.terms import codes_of, wording_of
from tiergate.text.language import language_of

log = logging.getLogger(__name__)

# A heading's terms count as if they stood this many times in the text.
HEADING_REPEATS = 3
# The encoder reads only the start of a text, so a passage's words reach it in groups.
WORDS_AT_ONCE = 24
VECTORS_AT_ONCE = 1024
# The longest that a vector can be and still fit in bytes.
VECTOR_LENGTH = 127


class Contents(Struct, array_like=True):
    """The lists have an item for each passage. Items stay packed until they are needed."""

    # For each page's name: its digest, its first row, and the row after its last.
    pages: dict[str, tuple[bytes, int, int]]
    entries: list[Raw]
    # The codes of the passage's terms, as the bytes of an array.
    terms: list[Raw]
    languages: list[str]
    # For each language, its passages' average vector, as the bytes of an array.
    averages: dict[str, bytes] = {}


@dataclass(frozen=True)
class Index:
    contents: Contents
    postings: Postings
    vectors: NDArray[np.int8]
    # The graph knows a passage by a hash, which stays the same when other pages change.
    keys: NDArray[np.uint64]
    graph: Graph


def build_index(files: Sequence[PageFile], encoder: Encoder, earlier: Index | None) -> Index:
    """Reads only the pages that `earlier` lacks, and takes over its graph."""
    from tiergate.knowledge.pages import entries_of

    contents = Contents({}, [], [], [])
    vectors = [np.zeros((0, encoder.width), np.int8)]
    known = earlier.contents.pages if earlier else {}
    changed = {file.name for file in files if known.get(file.name, (None,))[0] != file.digest}
    with progress(f"Reading {len(changed):,} of {len(files):,} help pages", len(files)) as advance:
        for file in files:
            start = len(contents.entries)
            if earlier and file.name not in changed:
                rows = slice(*known[file.name][1:])
                contents.entries += earlier.contents.entries[rows]
                contents.terms += earlier.contents.terms[rows]
                contents.languages += earlier.contents.languages[rows]
                vectors.append(earlier.vectors[rows])
                advance(1)
            else:
                entries = list(dict.fromkeys(entries_of(file)))
                if file.has_changed():
                    raise PageChanged(f"{file.path} changed while it was being read")
                if not entries:
                    log.warning("%s has no published text", file.path)
                for first in range(0, len(entries), VECTORS_AT_ONCE):
                    batch = entries[first : first + VECTORS_AT_ONCE]
                    vectors.append(_add_entries(batch, contents, encoder))
                    advance(len(batch) / len(entries))
            contents.pages[file.name] = file.digest, start, len(contents.entries)
    with progress(f"Indexing {len(contents.entries):,} passages", len(contents.entries)) as advance:
        postings = postings_of(
            [np.frombuffer(msgpack.decode(t), np.uint32) for t in contents.terms]
        )
        hashes = b"".join(digest(entry)[:8] for entry in contents.entries)
        keys = np.frombuffer(hashes, np.uint64) >> np.uint64(1)  # USearch reserves the highest.
        table = np.concatenate(vectors)
        contents.averages = _averages(table, contents.languages)
        graph = earlier.graph if earlier else new_graph(encoder.width)
        held = earlier.keys if earlier else keys[:0]
        if len(gone := np.setdiff1d(held, keys)):
            graph.remove(gone, threads=1)
        new = np.flatnonzero(~np.isin(keys, held))
        advance(len(keys) - len(new))
        for first in range(0, len(new), VECTORS_AT_ONCE):
            some = new[first : first + VECTORS_AT_ONCE]
            graph.add(keys[some], table[some], threads=1)
            advance(len(some))
    return Index(contents, postings, table, keys, graph)


def _averages(vectors: NDArray[np.int8], languages: list[str]) -> dict[str, bytes]:
    """By language, since a static vector says more about a text's language than its subject."""
    averages, of_row = {}, np.array(languages)
    for language in dict.fromkeys(languages):
        averages[language] = vectors[of_row == language].mean(0, np.float32).tobytes()
    return averages


def new_graph(width: int) -> Graph:
    return Graph(ndim=width, metric="cos", dtype="i8", expansion_add=64, expansion_search=12)


def _add_entries(
    entries: list[IndexEntry], contents: Contents, encoder: Encoder
) -> NDArray[np.int8]:
    """Appends the entries and their terms to `contents`, and returns their vectors."""
    tokens = []
    for entry in entries:
        heading = wording_of(entry.passage.heading)
        text = wording_of(f"{entry.other_wordings}\n{entry.passage.text}")
        contents.entries.append(Raw(msgpack.encode(entry)))
        contents.languages.append(language_of(entry.passage.text) or "")
        terms = heading.terms * HEADING_REPEATS + text.terms + heading.phrases() + text.phrases()
        contents.terms.append(Raw(msgpack.encode(codes_of(terms).tobytes())))
        words = heading.words * HEADING_REPEATS + list(dict.fromkeys(text.words))
        groups = (words[at : at + WORDS_AT_ONCE] for at in range(0, len(words), WORDS_AT_ONCE))
        tokens.append(list(chain(*encoder.tokens.ids_of_each([" ".join(g) for g in groups]))))
    return np.asarray(np.rint(VECTOR_LENGTH * unit_rows(encoder.tokens.totals(tokens))), np.int8)
