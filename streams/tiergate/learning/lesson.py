"""One round of learning for one tenant: take in traffic, buy labels, refit, and keep the better."""

import asyncio
import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout
from msgspec import Struct

from tiergate.core.errors import TiergateError
from tiergate.core.folders import write_whole
from tiergate.embedding.encoder import Encoder
from tiergate.learning.comparison import Comparison
from tiergate.learning.consult import Consult
from tiergate.learning.evidence import TrafficRow
from tiergate.learning.labeller import Labeller
from tiergate.learning.near_misses import NearMissCounts, confirm_near_misses
from tiergate.learning.proposals import PROPOSALS_FOLDER, Proposal, propose, write_proposals
from tiergate.learning.refit import Refit, least_sure, refit
from tiergate.learning.saved_rows import ROWS_FILE, Base, Labelling, SavedRows, load_rows
from tiergate.learning.selection import LABELS_A_WRITER, as_read, writers_of_texts
from tiergate.learning.sensitive_texts import find_lost_handoffs, find_sensitive_texts
from tiergate.policy.learned import CLASSIFIER_FILE, PREVIOUS_FILE
from tiergate.policy.pack import OUT_OF_SCOPE
from tiergate.policy.policy import Policy
from tiergate.routing.classifier import Classifier, Example
from tiergate.routing.configured import configured_classifier, misroute_cost
from tiergate.routing.labelled import as_examples
from tiergate.routing.pack_check import compute_example_digests
from tiergate.routing.router import Router
from tiergate.routing.training import classifier_for, examples_version
from tiergate.settings import Settings

# The teacher labels so many messages to begin with, and this share of the distinct ones besides.
FIRST_TAUGHT = 200
TAUGHT_SHARE = 0.1
MOST_TIMES_SHOWN = 3
# Labels may take this share of a round's calls. Near misses get all that they leave.
LABELLING_SHARE = 2 / 3
KEPT_SECONDS = 30 * 86_400

TimedRow = tuple[TrafficRow, int, Labelling | None]


class Teaching(NamedTuple):
    consult: Consult
    calls: int
    messages_a_call: int
    simulated: bool


class Learnt(Struct, kw_only=True):
    """What a round did for one tenant. Rows and labels are all that are kept, not only the new."""

    folder: str
    rows: int
    model_labels: int = 0
    person_labels: int = 0
    # The messages that the teacher was to label in this round, and those that it did.
    wanted_labels: int = 0
    new_labels: int = 0
    # Corrections from feedback that would have weakened a sensitive intent, in this round.
    ignored_feedback: int = 0
    # None where there was nothing to learn from.
    comparison: Comparison | None = None
    # The file that now holds a new classifier.
    replaced: str | None = None
    # None where no model could check them.
    near_misses: NearMissCounts | None = None
    proposals: list[Proposal] = []


@dataclass(kw_only=True)
class Lesson:
    """A dry run calls no model and writes nothing."""

    settings: Settings
    policy: Policy
    encoder: Encoder
    now: int
    teaching: Teaching | None = None
    # What the classifier that the settings name was trained on, if the user has said.
    base: Base | None = None
    kept_seconds: int = KEPT_SECONDS
    dry_run: bool = False
    # The tenant names in the requests. They vary where the settings name no tenant.
    request_tenants: Collection[str] = ()

    @property
    def folder(self) -> Path:
        assert self.policy.learned_folder
        return self.policy.learned_folder

    async def learn(self, heard: Iterable[TimedRow]) -> Learnt:
        """Fitting is done on a thread, since the caller's loop may be following the ledger."""
        saved = load_rows(self.folder)
        saved.note_pack(self.policy.pack.intents, self.settings.sandbox)
        saved.tenants = sorted({*saved.tenants, *self.request_tenants, self.folder.name})
        rows, ignored = await asyncio.to_thread(self._screen_feedback, saved, list(heard))
        saved.add(rows)
        saved.expire(self.now - self.kept_seconds * 1000)
        self._save(saved)
        learnt = Learnt(
            folder=str(self.folder), rows=len(saved.rows), ignored_feedback=len(ignored)
        )
        if saved.rows:
            classifier = await asyncio.to_thread(self._load_current_classifier)
            examples = self._base_examples(saved, classifier)
            wanted = await asyncio.to_thread(self._worth_a_label, saved, classifier)
            learnt.wanted_labels = len(wanted)
            learnt.new_labels, calls = await self._buy_labels(saved, wanted)
            new, removed_count = await asyncio.to_thread(
                self._refit_keeping_handoffs, saved, examples, classifier, ignored
            )
            learnt.ignored_feedback += removed_count
            learnt.comparison = new.comparison
            if new.comparison.is_better and not self.dry_run:
                learnt.replaced = str(self._put_in_service(saved, classifier, new.classifier))
                classifier = new.classifier
            learnt.near_misses = await self._check_near_misses(saved, classifier, calls)
        learnt.proposals = await asyncio.to_thread(propose, saved, self.policy, self.encoder)
        if not self.dry_run:
            write_proposals(learnt.proposals, self.policy.pack, self.folder / PROPOSALS_FOLDER)
        labellers = Counter(label.by for label in saved.labels())
        learnt.model_labels, learnt.person_labels = labellers["model"], labellers["person"]
        return learnt

    def _load_current_classifier(self) -> Classifier:
        # Another round may have left a classifier since the policy was loaded.
        is_stored = (self.folder / CLASSIFIER_FILE).exists()
        policy = replace(self.policy, has_learned_classifier=is_stored)
        return configured_classifier(self.settings, policy, self.encoder)

    def _screen_feedback(
        self, saved: SavedRows, rows: list[TimedRow]
    ) -> tuple[list[TimedRow], list[str]]:
        """Return `rows` without the feedback that gives a sensitive text another intent, and the
        texts of those rows. They are dropped whole: an unlabelled row would be given the intent of
        its neighbours, which the same sender can label."""
        intents = self.policy.sensitive_intents
        texts_by_index = {
            index: as_read(row.text)
            for index, (row, _, label) in enumerate(rows)
            if self._is_non_sensitive_feedback(label)
        }
        if not texts_by_index:
            return rows, []
        classifiers = [self._load_current_classifier()]
        if not self.policy.classifier_file:
            # The pack's own classifier never drifts, so that small losses cannot add up.
            examples = as_examples(self.policy.pack.examples())
            classifiers.append(classifier_for(examples, self.encoder, misroute_cost(self.settings)))
        sensitive = find_sensitive_texts(set(texts_by_index.values()), classifiers, self.policy)
        sensitive.update(label.text for label in saved.labels() if label.intent in intents)
        sensitive.update(
            as_read(row.text) for row, _, label in rows if label and label.intent in intents
        )
        kept = [row for index, row in enumerate(rows) if texts_by_index.get(index) not in sensitive]
        return kept, [text for text in texts_by_index.values() if text in sensitive]

    def _is_non_sensitive_feedback(self, label: Labelling | None) -> bool:
        return bool(
            label and label.is_feedback and label.intent not in self.policy.sensitive_intents
        )

    def _refit_keeping_handoffs(
        self, saved: SavedRows, examples: list[Example], current: Classifier, ignored: list[str]
    ) -> tuple[Refit, int]:
        """Refit, and return the result with the count of feedback labels that it had to remove.

        Labels on harmless texts can still move a sensitive one that shares their words. If a known
        text loses its handoff, and keeps it without the new feedback, that feedback is removed.
        """
        result, intents = self._refit(saved, examples, current), self.policy.sensitive_intents
        new_feedback = [
            (row, row.label)
            for row in saved.rows
            if not row.is_fitted and self._is_non_sensitive_feedback(row.label)
        ]
        if not new_feedback:
            return result, 0
        texts = {*ignored, *writers_of_texts(saved.traffic())}
        texts.update(example.text for example in examples if example.intent in intents)
        if not (lost := find_lost_handoffs(texts, current, result.classifier, intents)):
            return result, 0
        for row, _ in new_feedback:
            row.label = None
        control = self._refit(saved, examples, current)
        if find_lost_handoffs(lost, control.classifier, result.classifier, intents):
            self._save(saved)
            return control, len(new_feedback)
        for row, label in new_feedback:
            row.label = label
        return result, 0

    def _base_examples(self, saved: SavedRows, current: Classifier) -> list[Example]:
        """A classifier file does not hold its examples, and a refit without them would lose all
        that they alone taught it. So they must be the pack's, or given, or remembered."""
        of_pack, file = as_examples(self.policy.pack.examples()), self.policy.classifier_file
        if not file:
            return of_pack
        version, base = current.examples_version, self.base
        if not base and saved.base and version in saved.base.versions:
            base = saved.base
        if not base and version != examples_version(of_pack):
            raise TiergateError(
                f"{file} is not known to be trained on the pack's examples as they are now; say "
                "once what it was trained on, with --examples FILE, --with-pack or both"
            )
        own, with_pack = (base.examples, base.with_pack) if base else ([], True)
        examples = [*own, *(of_pack if with_pack else ())]
        if strangers := {each.intent for each in examples} - {OUT_OF_SCOPE, *saved.intents}:
            raise TiergateError(
                f"the examples have the intent {min(strangers)}, which the pack lacks"
            )
        saved.base = Base(own, with_pack, [version, examples_version(examples)])
        self._save(saved)
        return examples

    def _worth_a_label(self, saved: SavedRows, current: Classifier) -> list[TrafficRow]:
        if not (teaching := self.teaching):
            return []
        labels = saved.labels()
        bought = Counter(label.writer for label in labels if label.by == "model")
        done = {label.text for label in labels}
        done |= {row.text for row in saved.rows if row.passed_over >= MOST_TIMES_SHOWN}
        due = FIRST_TAUGHT + int(TAUGHT_SHARE * len({row.text for row in saved.rows}))
        calls = math.ceil(LABELLING_SHARE * teaching.calls)
        count = min(due - bought.total(), calls * teaching.messages_a_call)
        open_rows = [
            row
            for row in saved.traffic()
            if row.text not in done and bought[row.writer] < LABELS_A_WRITER
        ]
        wanted = []
        for row in least_sure(current, open_rows, count) if open_rows else ():
            bought[row.writer] += 1
            if bought[row.writer] <= LABELS_A_WRITER:
                wanted.append(row)
        return wanted

    async def _buy_labels(self, saved: SavedRows, wanted: Sequence[TrafficRow]) -> tuple[int, int]:
        """Returns the labels gained and the calls made. It saves after each call, so that a round
        which is stopped has wasted nothing."""
        if self.dry_run or not (teaching := self.teaching):
            return 0, 0
        labeller = Labeller(self.policy.pack, teaching.consult, teaching.messages_a_call)
        chosen, bought, calls = {(row.text, row.writer) for row in wanted}, 0, 0
        rows = {row.text: row for row in saved.rows if (row.text, row.writer) in chosen}
        async for answers in labeller.label(list(rows)):
            for text, taught in answers.items():
                if taught:
                    label = Labelling(
                        taught.intent, "model", self.now, taught.topic, teaching.simulated
                    )
                    rows[text].label, rows[text].is_fitted = label, False
                    bought += 1
                else:
                    rows[text].passed_over += 1
            self._save(saved)
            calls += 1
        return bought, calls

    def _refit(self, saved: SavedRows, examples: list[Example], current: Classifier) -> Refit:
        evidence, cost = (examples, saved.traffic(), saved.labels()), misroute_cost(self.settings)
        return refit(*evidence, current, self.encoder, cost, self.policy.sensitive_intents)

    def _put_in_service(self, saved: SavedRows, old: Classifier, new: Classifier) -> Path:
        """The classifier goes last, so that whoever sees it change finds its rows already there."""
        old.save(self.folder / PREVIOUS_FILE)
        saved.note_fitted(misroute_cost(self.settings))
        self._save(saved)
        if self.policy.classifier_file and saved.base and saved.base.with_pack:
            digests = compute_example_digests(self.policy.pack)
            new = Classifier(new.model._replace(pack_digests=digests), new.encoder)
        new.save(file := self.policy.classifier_file or self.folder / CLASSIFIER_FILE)
        return file

    async def _check_near_misses(
        self, saved: SavedRows, classifier: Classifier, calls_made: int
    ) -> NearMissCounts | None:
        """A simulated model is not asked: it cannot tell, and its yes would reach customers."""
        teaching = self.teaching
        if self.dry_run or not teaching or teaching.simulated or teaching.calls <= calls_made:
            return None
        return await confirm_near_misses(
            saved.traffic(),
            self.policy,
            Router(classifier),
            self.encoder,
            teaching.consult,
            self.folder,
            teaching.calls - calls_made,
        )

    def _save(self, saved: SavedRows) -> None:
        if not self.dry_run:
            saved.save(self.folder)


@contextmanager
def sole_use_of(folder: Path) -> Iterator[bool]:
    """Makes the folder and locks it. Yields False, and does not wait, if another round has it."""
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(folder / ".lock", timeout=0))
        except Timeout:
            yield False
            return
        if not (ignored := folder / ".gitignore").exists():
            private = "# These hold customers' words.", ROWS_FILE, f"{PROPOSALS_FOLDER}/", ".lock"
            write_whole(ignored, "\n".join([*private, ""]).encode())
        yield True
