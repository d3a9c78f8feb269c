"""Which rows and labels count, so that no writer has much say and memory stays bounded."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from tiergate.core.digest import digest
from tiergate.learning.evidence import Label, TrafficRow
from tiergate.policy.pack import OUT_OF_SCOPE
from tiergate.routing.features import MAX_CHARACTERS
from tiergate.routing.predictions import gist

ROWS_A_WRITER = 20
LABELS_A_WRITER = 5
# A classifier file keeps an n-gram from the traffic only if so many writers have used it.
SEVERAL_WRITERS = 5
# These bound a refit's time and memory, however much traffic there is.
MOST_TEXTS = 12_000
MOST_LABELS = 5000
MOST_CHARACTERS = 1_000_000
# One text in so many is never trained on, and is there to judge classifiers by.
HELD_OUT_ONE_IN = 10


class Selection(NamedTuple):
    writers: dict[str, set[str]]
    """Each text to learn from, labelled or not, with the writers that it counts for."""
    labels: dict[str, Label]
    seconded: set[str]
    """The texts on whose label people agree for two writers or more."""

    def is_unseen(self, text: str) -> bool:
        """A person's correction is always learnt, or one in ten would never take effect."""
        return is_held_out(text) and not (text in self.labels and self.labels[text].by == "person")


def select(
    traffic: Iterable[TrafficRow], labels: Sequence[Label], intents: Collection[str]
) -> Selection:
    """Labels of intents that no longer exist are dropped."""
    writers = writers_of_texts(traffic)
    votes = _votes(labels, {*intents, OUT_OF_SCOPE})
    # People's labels come first, should there be too many.
    winners = sorted(
        (_winner(votes[text]) for text in shuffled(votes)), key=lambda won: won[0].by != "person"
    )
    selection = Selection(writers, {}, set())
    characters = 0
    for label, count in winners[:MOST_LABELS]:
        if (characters := characters + len(label.text)) > MOST_CHARACTERS:
            break
        writers.setdefault(label.text, {label.writer})
        selection.labels[label.text] = label
        if label.by == "person" and count > 1:
            selection.seconded.add(label.text)
    return selection


def as_read(text: str) -> str:
    """Texts that differ only in an order number, or past what is read, are one text."""
    return gist(text[:MAX_CHARACTERS])


def is_held_out(text: str) -> bool:
    """Depends on the text alone, so no earlier classifier was trained on it either."""
    return int.from_bytes(digest("held out", _bytes(as_read(text)))) % HELD_OUT_ONE_IN == 0


def shuffled(texts: Iterable[str]) -> list[str]:
    """An order that is as good as random, and the same on every run."""
    return sorted(texts, key=lambda text: digest(_bytes(text)))


def writers_of_texts(traffic: Iterable[TrafficRow]) -> dict[str, set[str]]:
    """A sample of the distinct texts, each with the writers that it counts for."""
    writers: dict[str, set[str]] = defaultdict(set)
    for row in traffic:
        if row.text:
            writers[as_read(row.text)].add(row.writer)
    taken: Counter[str] = Counter()
    sample: dict[str, set[str]] = {}
    characters = 0
    for text in sorted(shuffled(writers), key=lambda text: -len(writers[text])):
        if len(sample) == MOST_TEXTS or characters >= MOST_CHARACTERS:
            break
        if free := {writer for writer in writers[text] if taken[writer] < ROWS_A_WRITER}:
            taken.update(free)
            sample[text] = free
            characters += len(text)
    return sample


def _votes(labels: Sequence[Label], intents: Collection[str]) -> dict[str, list[Label]]:
    """For each text, those of its labels that are among their writers' last few, latest first."""
    latest = {
        (as_read(label.text), label.writer, label.by): label
        for label in labels
        if label.text and label.intent in intents
    }
    taken: Counter[tuple[str, str]] = Counter()
    votes: dict[str, list[Label]] = defaultdict(list)
    for (text, writer, by), label in reversed(latest.items()):
        taken[writer, by] += 1
        if taken[writer, by] <= LABELS_A_WRITER:
            votes[text].append(label._replace(text=text))
    return votes


def _winner(labels: Sequence[Label]) -> tuple[Label, int]:
    """A person's before a model's, then the most writers', then the latest; and its votes."""
    counts = Counter((label.by, label.intent) for label in labels)
    best = max(labels, key=lambda label: (label.by == "person", counts[label.by, label.intent]))
    return best, counts[best.by, best.intent]


def _bytes(text: str) -> bytes:
    # JSON can carry half of a surrogate pair, which has no UTF-8.
    return text.encode(errors="replace")
