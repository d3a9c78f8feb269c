"""A passage with what the index keeps about it."""

from msgspec import Struct

from tiergate.core.passage import Passage


class IndexEntry(Struct, frozen=True, array_like=True, gc=False):
    passage: Passage
    # The page's file or the row's id, by which `eval knowledge` knows it.
    document: str
    # A helpdesk's keywords and similar questions: searched, and not shown to a model.
    other_wordings: str = ""
