"""A piece of a help page, as a model is given it."""

from msgspec import Struct


class Passage(Struct, frozen=True, gc=False):
    """It travels in jobs: add fields only at the end, with defaults."""

    # The page's file and the section's anchor, such as returns.md#sale-items.
    source: str
    # The headings above the text, from the page's title down, joined by " > ".
    heading: str
    text: str
