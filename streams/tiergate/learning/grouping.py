"""One intent's near misses in one language: which group each is to be checked against next."""

import re
from collections import defaultdict
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

import numpy as np

from tiergate.cache.groups import is_altered, outline_of
from tiergate.embedding.encoder import Encoder
from tiergate.learning.checker import Check
from tiergate.learning.cores import SHOP, generalise
from tiergate.policy.confirmed import Group, Votes, digest_of_basis, id_of
from tiergate.policy.policy import Policy
from tiergate.text.language import guess_language
from tiergate.text.normalise import normalise

# So many customers must write a wording before it is kept as text, and served as it stands.
SEVERAL = 5
# By how many votes yes must lead. A wording that is believed with no other needs one more.
MARGIN = 2
MOST_LEADS = 16
# After so many leads have been refused for a wording, it is checked only against a nearer one.
FREE_TRIES = 2
MOST_VOTES_KEPT = 10_000
# Up to this many words, added or replaced in one place, are a detail of the question.
_DETAIL_WORDS = 3
_MOSTLY_THE_SAME = 0.7
_NAMES_AN_ORDER = re.compile(r"\d{4}")


class OpenPair(NamedTuple):
    group: Group
    check: Check
    writers: int

    @property
    def votes(self) -> Votes:
        return self.group.votes_on(self.check.message)

    def record(self, is_yes: bool) -> None:
        votes, kept = self.votes, self.group.votes
        kept[id_of(self.check.message)] = Votes(votes.yes + is_yes, votes.no + (not is_yes))
        if len(kept) > MOST_VOTES_KEPT:
            del kept[next(iter(kept))]


def language_in_pack(wording: str, policy: Policy) -> str:
    return policy.languages.choose(guess_language(wording), wording)


def _differ_in_one_place(wording: str, lead: str) -> bool:
    """Such a wording often asks about another thing, and a model that overlooks the change once
    overlooks it in every vote. Left out of the group, it still has a cached answer of its own."""
    # Chinese is cut into other words when a negation is added, so characters are compared too.
    if outline_of(wording).shape != outline_of(lead).shape:
        shared = SequenceMatcher(None, wording, lead, autojunk=False).ratio()
        if shared >= _MOSTLY_THE_SAME:
            return True
    ours, theirs = ([w.stem for w in outline_of(text).reading.words] for text in (wording, lead))
    blocks = SequenceMatcher(None, ours, theirs, autojunk=False).get_opcodes()
    changes = [max(b - a, d - c) for kind, a, b, c, d in blocks if kind != "equal"]
    return len(changes) == 1 < len(blocks) and changes[0] <= _DETAIL_WORDS


class NearMisses:
    """`groups` are those that earlier runs made for this intent and language, and it grows."""

    def __init__(
        self,
        intent: str,
        language: str,
        writers: dict[str, set[str]],
        groups: list[Group],
        policy: Policy,
        encoder: Encoder,
    ) -> None:
        self.groups, self._writers = groups, defaultdict(set, writers)
        self._name, self._language, self._intent = intent, language, policy.pack.intents[intent]
        self._template = policy.template(intent, language) if self._intent.tier == "faq" else None
        if self._template and not groups:
            self._add_group(None)
        self._examples = {
            text
            for text in map(normalise, self._intent.examples.all())
            if language_in_pack(text, policy) == language
            and policy.pack.knows_every_word_of(text)
            and not _NAMES_AN_ORDER.search(text)
        }
        common = (text for text in writers if self._is_common(text))
        self._may_lead = (
            sorted({*self._examples, *common}) if self._intent.audience == "shared" else []
        )
        # The examples are checked too, since they show more ways to ask than a day's traffic does.
        self._wordings = list(dict.fromkeys([*writers, *sorted(self._examples)]))
        texts = list({*self._wordings, *(group.lead for group in groups if group.lead)})
        self._vectors = dict(zip(texts, encoder.static(texts), strict=True))

    def open_pairs(self) -> list[OpenPair]:
        """Starts a new group when all pairs are settled and several customers' are left over."""
        pairs = list(self._unsettled())
        while not any(pair.writers for pair in pairs) and (lead := self._next_lead()):
            self._add_group(lead)
            pairs = list(self._unsettled())
        return pairs

    def settle(self) -> int:
        """Writes the verdicts into the groups, and returns how many wordings are confirmed."""
        members = {text: self._group_for(text) for text in self._wordings}
        total = 0
        for group in self.groups:
            confirmed = {
                text: self._writers[text] | ({SHOP} if text in self._examples else set())
                for text, its in members.items()
                if its is group and self._is_confirmed(text, group)
            }
            group.texts |= set(filter(self._is_common, confirmed))
            generalise(group, confirmed, [t for t in self._wordings if group.votes_on(t).refused])
            total += sum(bool(self._writers[text]) for text in confirmed)
        return total

    def _unsettled(self) -> Iterator[OpenPair]:
        topic = self._intent.description
        for text in self._wordings:
            writers = self._writers[text]
            if (group := self._group_for(text)) and not self._is_confirmed(text, group):
                if group.lead:
                    yield OpenPair(group, Check(text, topic, "question", group.lead), len(writers))
                elif self._template:
                    yield OpenPair(group, Check(text, topic, "reply", self._template), len(writers))

    def _group_for(self, text: str) -> Group | None:
        """The first group that has not refused the wording, and is worth asking about."""
        refused: list[str] = []
        for group in self.groups:
            if group.votes_on(text).refused:
                refused += filter(None, [group.lead])
            elif not group.lead or self._is_worth_asking(text, group.lead, refused):
                return group
        return None

    def _is_worth_asking(self, text: str, lead: str, refused: list[str]) -> bool:
        if text == lead:
            return True
        vector = self._vectors[text]
        if len(refused) >= FREE_TRIES:
            nearest = max(vector @ self._vectors[other] for other in refused)
            if vector @ self._vectors[lead] <= nearest:
                return False
        return not (is_altered(text, lead) or _differ_in_one_place(text, lead))

    def _next_lead(self) -> str | None:
        """The wording that is nearest to the most customers' wordings that have no group."""
        unplaced = {text: None for text in self._wordings if not self._group_for(text)}
        left = [text for text in unplaced if self._writers[text]]
        taken = {group.lead for group in self.groups}
        free = [text for text in self._may_lead if text in unplaced and text not in taken]
        writers = set().union(*(self._writers[text] for text in left))
        if not free or len(writers) < SEVERAL or len(self.groups) >= MOST_LEADS:
            return None
        ours, theirs = (np.stack([self._vectors[t] for t in texts]) for texts in (free, left))
        # The power makes a few near wordings count for more than many far ones.
        pull = np.maximum(ours @ theirs.T, 0) ** 4 @ [len(self._writers[text]) for text in left]
        return free[int(pull.argmax())]

    def _add_group(self, lead: str | None) -> None:
        basis = digest_of_basis(self._intent, self._language)
        self.groups.append(
            Group(intent=self._name, language=self._language, lead=lead, basis=basis)
        )

    def _is_common(self, text: str) -> bool:
        return len(self._writers[text]) >= SEVERAL

    def _is_confirmed(self, text: str, group: Group) -> bool:
        counts_alone = self._is_common(text) or text in self._examples
        return text == group.lead or group.votes_on(text).confirm(MARGIN + counts_alone)
