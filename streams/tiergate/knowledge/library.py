"""A pack's help pages, ready to search."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tiergate.core.events import Turn
from tiergate.core.passage import Passage
from tiergate.embedding.encoder import Encoder
from tiergate.knowledge.entry import IndexEntry
from tiergate.knowledge.evidence import LEAST_FAMILIAR
from tiergate.knowledge.folder import PageChanged, PageFile, page_files, version_of
from tiergate.knowledge.ranking import Ranker, Ranking
from tiergate.knowledge.storage import index_of

READS_AGAIN = 2


class Search(NamedTuple):
    text: str
    # The turns before it, oldest first.
    history: Sequence[Turn] = ()
    language: str | None = None


class Finding(NamedTuple):
    # At most three, best first. Empty unless they are likely to help.
    passages: tuple[Passage, ...] = ()
    # True if the first passage clearly answers.
    is_clear: bool = False


class Library:
    """Never changes, so threads may share it. `source` is the folder or file of the `files`."""

    def __init__(self, source: Path, files: Sequence[PageFile], encoder: Encoder) -> None:
        self.version = version_of({file.name: file.digest for file in files})
        self._ranker = Ranker(index_of(source, files, encoder), encoder) if files else None

    def __len__(self) -> int:
        """The number of passages."""
        return self._ranker.size if self._ranker else 0

    def entries(self) -> Iterator[IndexEntry]:
        return map(self._ranker.entry, range(len(self))) if self._ranker else iter(())

    def search(self, queries: Sequence[Search]) -> list[Finding]:
        return [_finding(self.rank(query, LEAST_FAMILIAR)) for query in queries]

    def rank(self, query: Search, least_familiar: float = 0) -> Ranking:
        """The best passages, whether or not they are likely to help."""
        return self._ranker.rank(*query, least_familiar) if self._ranker else Ranking()


def open_library(folder: Path, encoder: Encoder) -> Library:
    """Blocks while it indexes the pages that have changed. A missing folder is an empty library."""
    for _ in range(READS_AGAIN):
        with suppress(PageChanged):
            return Library(folder, page_files(folder), encoder)
    return Library(folder, page_files(folder), encoder)


def _finding(ranking: Ranking) -> Finding:
    if not ranking.evidence.is_likely_to_help:
        return Finding()
    return Finding(tuple(entry.passage for entry in ranking.entries), ranking.evidence.is_clear)
