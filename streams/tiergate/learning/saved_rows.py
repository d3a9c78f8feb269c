"""The messages and labels that one tenant has learnt from, and their file."""

from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Literal

from msgspec import Struct, json, structs

from tiergate.core.errors import TiergateError
from tiergate.core.events import UNREADABLE
from tiergate.core.folders import write_whole
from tiergate.learning.evidence import Label, TrafficRow
from tiergate.learning.selection import as_read
from tiergate.learning.writers import get_erasure_name, get_row_author
from tiergate.policy.pack import OUT_OF_SCOPE
from tiergate.routing.classifier import Example

ROWS_FILE = "rows.json"
# Raise it when an earlier Tiergate would misread the file. Add fields with defaults otherwise.
FORMAT = 1
# Labelled rows are kept until they expire. Of the others, only the latest so many are.
MOST_UNLABELLED = 50_000
UNLABELLED_A_WRITER = 50
MAX_CONVERSATIONS_PER_ROW = 50


class Labelling(Struct, frozen=True, omit_defaults=True, gc=False):
    intent: str
    by: Literal["model", "person"]
    at: int
    # A model's name for what the message is about, where no intent fits.
    topic: str | None = None
    simulated: bool = False
    # True of "none fits" once the pack has gained an intent, which might.
    is_outdated: bool = False
    # True of a label from the feedback topic, and false of one from a reviewed file.
    is_feedback: bool = False


class SavedRow(Struct, omit_defaults=True, gc=False):
    text: str
    writer: str
    # When it was last written or corrected, in milliseconds since 1970. It expires from then.
    at: int
    is_reply: bool = False
    label: Labelling | None = None
    # How often a model was shown it and gave it no label.
    passed_over: int = 0
    # Whether the classifier in service was fitted on the row as it stands.
    is_fitted: bool = False
    # The generated conversations in which an anonymous row was written. If such a guest signs in
    # later, their erasure names the conversation.
    conversations: tuple[str, ...] = ()


class Base(Struct, frozen=True):
    """What a classifier that the settings name was trained on, which the file does not hold."""

    examples: list[Example]
    with_pack: bool
    # The `examples_version` of the classifiers that this is known to be true of.
    versions: list[str | None]


class _Versioned(Struct):
    format: int


class SavedRows(_Versioned):
    format: int = FORMAT
    # The pack's intents when the rows were last brought up to date with it.
    intents: list[str] = []
    # What the classifier in service was fitted with, that its own file does not say.
    fitted_on_simulated: bool = False
    misroute_cost: float | None = None
    base: Base | None = None
    rows: list[SavedRow] = []
    # Every tenant name in the rows' author digests, so that an erasure finds them after a rename.
    tenants: list[str] = []

    def note_pack(self, intents: Collection[str], simulated: bool) -> None:
        """Sets aside the labels that these intents, or a real teacher, leave in doubt."""
        has_grown = bool(set(intents) - set(self.intents))
        for row in self.rows:
            if row.label and row.label.simulated and not simulated:
                row.label = None
            elif row.label and row.label.intent == OUT_OF_SCOPE and has_grown:
                row.label = structs.replace(row.label, is_outdated=True)
        self.intents = sorted(intents)

    def add(self, heard: Iterable[tuple[TrafficRow, int, Labelling | None]]) -> None:
        """Takes each message with its time, and its label if it has one. A person's label replaces
        a model's, and otherwise the later one holds."""
        known = {(row.text, row.writer): row for row in self.rows}
        for (text, writer, is_reply), at, label in heard:
            row_text = as_read(text)
            new = SavedRow(row_text, get_row_author(writer, row_text), at, is_reply)
            row = known.setdefault((new.text, new.writer), new)
            if writer not in (row.writer, *row.conversations) and get_erasure_name(writer):
                row.conversations = (*row.conversations, writer)[-MAX_CONVERSATIONS_PER_ROW:]
            row.at, row.is_reply = max(row.at, at), row.is_reply and is_reply
            if label and self._outranks(label, row):
                row.label, row.is_fitted = label, False
        self.rows = sorted(known.values(), key=lambda row: (row.at, row.text, row.writer))

    def expire(self, before: int) -> None:
        """A model's label passes to a later writer of the same words, so it is not bought again."""
        live = {row.text: row for row in self.rows if row.at >= before and not row.label}
        for row in self.rows:
            if row.at < before and row.label and row.label.by == "model" and row.text in live:
                live[row.text].label = row.label
        kept, room, taken = [], MOST_UNLABELLED, Counter[str]()
        for row in reversed(self.rows):
            if row.at >= before and row.label:
                kept.append(row)
            elif row.at >= before and room and taken[row.writer] < UNLABELLED_A_WRITER:
                kept.append(row)
                room, taken[row.writer] = room - 1, taken[row.writer] + 1
        self.rows = kept[::-1]

    def note_fitted(self, misroute_cost: float) -> None:
        """Says that the classifier in service is now one that was fitted on all of these rows."""
        self.misroute_cost = misroute_cost
        self.fitted_on_simulated = any(row.label and row.label.simulated for row in self.rows)
        for row in self.rows:
            row.is_fitted = True

    def label_of(self, row: SavedRow) -> Labelling | None:
        """The row's label, unless a change of the pack has made it useless."""
        label = row.label
        fits = label and (label.intent == OUT_OF_SCOPE or label.intent in self.intents)
        return label if label and fits and not label.is_outdated else None

    def traffic(self) -> list[TrafficRow]:
        return [TrafficRow(row.text, row.writer, row.is_reply) for row in self.rows]

    def labels(self) -> list[Label]:
        """The latest comes last."""
        labelled = [(row, label) for row in self.rows for label in [self.label_of(row)] if label]
        labelled.sort(key=lambda each: each[1].at)
        return [Label(row.text, label.intent, label.by, row.writer) for row, label in labelled]

    def save(self, folder: Path) -> None:
        write_whole(folder / ROWS_FILE, json.encode(self))

    def _outranks(self, label: Labelling, row: SavedRow) -> bool:
        if not (old := row.label):
            return True
        if label.by != old.by:
            return label.by == "person" or not self.label_of(row)
        return label.at > old.at or (label.at == old.at and label.intent != old.intent)


def load_rows(folder: Path) -> SavedRows:
    path = folder / ROWS_FILE
    try:
        stored = path.read_bytes()
        if (found := json.decode(stored, type=_Versioned).format) > FORMAT:
            raise TiergateError(
                f"{path} is in format {found}, and this Tiergate reads {FORMAT}: upgrade Tiergate"
            )
        return json.decode(stored, type=SavedRows)
    except FileNotFoundError:
        return SavedRows()
    except UNREADABLE as error:
        raise TiergateError(
            f"{path} is damaged ({error}); restore it, or delete it to learn afresh"
        ) from None
