"""Refits the classifier on traffic, and says which messages a teacher should label first.

The modules that fit are imported where they are used, since a worker must not load scikit-learn.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tiergate.core.digest import digest
from tiergate.embedding.encoder import Encoder
from tiergate.learning import comparison
from tiergate.learning.comparison import Comparison
from tiergate.learning.evidence import Label, TrafficRow
from tiergate.learning.selection import (
    HELD_OUT_ONE_IN,
    LABELS_A_WRITER,
    Selection,
    as_read,
    is_held_out,
    select,
    shuffled,
    writers_of_texts,
)
from tiergate.routing.classifier import Classifier, Example
from tiergate.routing.training import classifier_for, distinct

if TYPE_CHECKING:
    from tiergate.learning.recipe import Refitted


class Refit(NamedTuple):
    classifier: Classifier
    comparison: Comparison


def least_sure(
    classifier: Classifier, traffic: Sequence[TrafficRow], count: int
) -> list[TrafficRow]:
    """Up to `count` distinct messages to label. A tenth are held-out ones, drawn without regard
    to doubt, so that their labels favour no classifier. Replies are left out."""
    from tiergate.learning.queries import most_telling

    if count <= 0:
        return []
    rows = {(as_read(row.text), row.writer): row for row in traffic if not row.is_reply}
    writers = writers_of_texts(rows.values())
    held_out = shuffled(filter(is_held_out, writers))
    taught = [text for text in writers if not is_held_out(text)]
    chosen: dict[str, TrafficRow] = {}
    taken: Counter[str] = Counter()
    most_a_writer = min(LABELS_A_WRITER, 1 + count // 20)

    def choose(texts: Iterable[str], total: int) -> None:
        for text in texts:
            if len(chosen) >= total:
                break
            writer = min(sorted(writers[text]), key=taken.__getitem__)
            if text not in chosen and taken[writer] < most_a_writer:
                taken[writer] += 1
                chosen[text] = rows[text, writer]

    choose(most_telling(classifier, taught), count - min(count // HELD_OUT_ONE_IN, len(held_out)))
    choose(held_out, count)
    return list(chosen.values())


def fit_with_traffic(
    examples: Sequence[Example],
    traffic: Sequence[TrafficRow],
    labels: Sequence[Label],
    encoder: Encoder,
    misroute_cost: float,
    sensitive: Collection[str] = (),
) -> Classifier:
    """With nothing to learn from, this is the classifier of the examples alone."""
    plain = classifier_for(examples, encoder, misroute_cost)
    selection = select(traffic, labels, plain.intents)
    return _fit(examples, selection, plain, sensitive)[0] if selection.writers else plain


def refit(
    examples: Sequence[Example],
    traffic: Sequence[TrafficRow],
    labels: Sequence[Label],
    current: Classifier,
    encoder: Encoder,
    misroute_cost: float,
    sensitive: Collection[str],
) -> Refit:
    """Fits a new classifier, and compares it with `current`. `sensitive` names the intents that
    go to a person."""
    plain = classifier_for(examples, encoder, misroute_cost)
    selection = select(traffic, labels, plain.intents)
    if not selection.writers:
        empty, reasons = comparison.Figures(), ["There is nothing to learn from."]
        return Refit(plain, Comparison(empty, empty, 0, 0, 0, 0, False, reasons))
    new, learnt = _fit(examples, selection, plain, sensitive)
    on_examples = partial(
        comparison.results_on_examples,
        weights=learnt.weights,
        intents=new.intents,
        sensitive=sensitive,
    )
    alone = old = on_examples(learnt.plain_trial)
    same_examples, earlier = current.examples_version == new.examples_version, current.model.trial
    if same_examples and earlier and np.array_equal(earlier.labels, learnt.trial.labels):
        old = on_examples(earlier)
    has_learnt = old is not alone
    unseen = [text for text in selection.writers if selection.is_unseen(text)]
    judged = [
        label
        for text, label in selection.labels.items()
        if label.by == "person" or is_held_out(text)
    ]
    before = comparison.with_traffic(old, current, unseen, judged)
    after = comparison.with_traffic(on_examples(learnt.trial), new, unseen, judged)

    losses = list(comparison.losses(before, after, "the current classifier's"))
    if has_learnt:  # Or losses too small to notice could add up over many runs.
        losses += comparison.losses(alone, after, "with the examples alone")
    gains = list(comparison.gains(before, after))
    if not same_examples:
        gains.append("The current classifier was not fitted on these examples.")
    kinds = Counter(label.by for label in judged)
    compared = Comparison(
        old=before.figures(),
        new=after.figures(),
        examples=len(after.right["accuracy"]),
        model_labels=kinds["model"],
        person_labels=kinds["person"],
        traffic_rows=len(unseen),
        is_better=bool(gains) and not losses,
        reasons=losses or gains or ["Nothing is clearly better."],
    )
    return Refit(new, compared)


def _fit(
    examples: Sequence[Example], selection: Selection, plain: Classifier, sensitive: Collection[str]
) -> tuple[Classifier, Refitted]:
    from tiergate.learning.material import gather
    from tiergate.learning.recipe import fit_on_traffic

    material = gather(distinct(examples), selection, plain)
    learnt = fit_on_traffic(material, plain.model, sensitive)
    version = digest(plain.version, learnt.model.lexical.static_weights.tobytes()).hex()[:16]
    model = learnt.model._replace(version=version, trial=learnt.trial)
    return Classifier(model, plain.encoder), learnt
