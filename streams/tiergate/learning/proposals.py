"""Messages that fit no intent, grouped into intents for the shop to consider."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence, Set
from itertools import count
from pathlib import Path

from msgspec import Struct

from tiergate.core.folders import write_whole
from tiergate.embedding.encoder import Encoder
from tiergate.knowledge.library import Search, open_library
from tiergate.learning.saved_rows import SavedRows
from tiergate.learning.selection import select
from tiergate.policy.pack import OUT_OF_SCOPE, Pack
from tiergate.policy.policy import Policy
from tiergate.routing.discovery import discover_intents
from tiergate.text.language import language_of

PROPOSALS_FOLDER = "proposed"
SIMILARITY = 0.55
FEWEST_WRITERS = 3
MOST_PROPOSALS = 20
MOST_EXAMPLES = 20

_HEADER = """\
# Proposed by `tiergate learn`, which rewrites this folder. To serve it, move it to the pack's
# intents/, read the examples, which are customers' words, and give it a tier and an [answer].
"""


class Proposal(Struct):
    name: str
    writers: int
    # The most typical first.
    examples: list[str]


def propose(saved: SavedRows, policy: Policy, encoder: Encoder) -> list[Proposal]:
    """Those with the most writers come first. Each is named as the teacher most often named it."""
    pack = policy.pack
    settled = select([], saved.labels(), pack.intents).labels
    texts = [text for text, label in settled.items() if label.intent == OUT_OF_SCOPE]
    # A question that a help page answers needs no intent.
    if texts and policy.pages_version and policy.pages_folder:
        searches = [Search(text, language=language_of(text)) for text in texts]
        findings = open_library(policy.pages_folder, encoder).search(searches)
        texts = [text for text, found in zip(texts, findings, strict=True) if not found.is_clear]
    writers: dict[str, set[str]] = defaultdict(set)
    for row in saved.rows:
        writers[row.text].add(row.writer)
    topics = {row.text: row.label.topic for row in saved.rows if row.label and row.label.topic}
    groups = [
        (len({writer for text in each.wordings for writer in writers[text]}), each.wordings)
        for each in discover_intents(texts, encoder, SIMILARITY, min_size=1)
    ]
    proposals, taken = [], {OUT_OF_SCOPE, *(name.lower() for name in pack.intents)}
    for its_writers, wordings in sorted(groups, key=lambda group: -group[0])[:MOST_PROPOSALS]:
        if its_writers >= FEWEST_WRITERS:
            named = Counter(topics[text] for text in wordings if text in topics)
            topic = max(named, key=named.__getitem__, default="new_intent")
            names = (topic if number == 1 else f"{topic}_{number}" for number in count(1))
            taken.add(name := next(name for name in names if name not in taken))
            proposals.append(Proposal(name, its_writers, wordings[:MOST_EXAMPLES]))
    return proposals


def write_proposals(proposals: Sequence[Proposal], pack: Pack, folder: Path) -> None:
    """Earlier ones are removed, so that their customers' words expire with the rows."""
    files = {folder / f"{each.name}.toml": _as_intent_file(each, pack) for each in proposals}
    for stale in set(folder.glob("*.toml")) - files.keys():
        stale.unlink()
    for path, text in files.items():
        folder.mkdir(exist_ok=True)
        write_whole(path, text.encode())


def keep_only_examples(texts: Set[str], folder: Path) -> None:
    """Takes every other example out of the proposals. Each stands on an indented line."""
    kept = set(map(_as_line, texts))
    for path in folder.glob("*.toml"):
        lines = path.read_text("utf-8").split("\n")
        left = [line for line in lines if line in kept or not line.startswith('  "')]
        write_whole(path, "\n".join(left).encode())


def _as_line(example: str) -> str:
    """A string of normalised text is written the same in JSON and in TOML."""
    return f"  {json.dumps(example, ensure_ascii=False)},"


def _as_intent_file(proposal: Proposal, pack: Pack) -> str:
    by_language = defaultdict(list)
    for text in proposal.examples:
        by_language[language_of(text) or pack.general.language].append(text)
    description = proposal.name.replace("_", " ").capitalize()
    # Unknown messages go to the large tier already, so adopting the file as it is costs no more.
    lines = [_HEADER, f'description = "{description}"', 'tier = "large"', "", "[examples]"]
    for language, texts in by_language.items():
        lines += [f"{language} = [", *map(_as_line, texts), "]"]
    return "\n".join([*lines, ""])
