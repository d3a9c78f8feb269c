import gzip
from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from tests.routing.examples import EXAMPLES, OFF_TOPIC
from tiergate.learning import recipe, safeguards, selection
from tiergate.learning.evidence import Label, TrafficRow
from tiergate.learning.refit import fit_with_traffic, least_sure, refit
from tiergate.learning.selection import is_held_out, select
from tiergate.learning.teacher import nearness_to_centres
from tiergate.routing.classifier import Example, load_classifier
from tiergate.routing.features import Glance, glance_at
from tiergate.routing.recipe import TrainingRows
from tiergate.routing.scorers import first_guess, guess_from, second_guess
from tiergate.routing.storage import Trial
from tiergate.routing.training import classifier_for, examples_version

# Model-written. The examples lack `job`.
ASKED = {
    "track": ["has the courier got my parcel", "when does my package arrive", "parcel status"],
    "fee": ["what does postage cost", "price of delivery", "do i pay for shipping"],
    "password": ["i cant log in", "locked out of my account", "lost my login details"],
    "complaint": ["your service is awful", "i am very unhappy with you", "this is unacceptable"],
    "job": ["are you hiring", "any vacancies in the warehouse", "can i work for you"],
}
OPENINGS = ["", "hi ", "hello ", "well ", "ok so ", "hey "]
ENDINGS = ["", " please", " thanks", " today", " now"]
TRUTH = {
    f"{opening}{text}{ending}": intent
    for intent, texts in ASKED.items()
    for opening, text, ending in product(OPENINGS, texts, ENDINGS)
}
PRIVATE = "parcel status for zbigniew kwiatkowski 朝阳区芍药居"
TRAFFIC = [TrafficRow(text, text) for text in TRUTH] + [
    TrafficRow(f"{PRIVATE}{ending}", f"neighbour {number % 4}")
    for number, ending in enumerate(ENDINGS * 3)
]
FRESH = {f"sorry {text}": intent for intent, texts in ASKED.items() for text in texts}
SENSITIVE = ["complaint"]


@pytest.fixture(scope="module")
def plain(encoder):
    return classifier_for(EXAMPLES, encoder)


@pytest.fixture(scope="module")
def learn(plain):
    def learn(traffic=TRAFFIC, labels=(), current=plain):
        return refit(EXAMPLES, traffic, labels, current, plain.encoder, 2, SENSITIVE)

    return learn


@pytest.fixture(scope="module")
def learnt(learn):
    return learn()


def decisions(classifier, texts=FRESH, shed=False):
    return [p.intent if p.known else None for p in classifier.classify(list(texts), shed)]


def test_the_first_step_learns_the_traffic_and_rejects_a_missing_intent_alone(plain, learnt):
    right = [None if intent == "job" else intent for intent in FRESH.values()]
    before, after = (
        sum(map(lambda a, b: a == b, decisions(each, shed=True), right, strict=True))
        for each in (plain, learnt.classifier)
    )
    assert before < after
    assert decisions(learnt.classifier, shed=True)[-3:] == [None] * 3
    assert decisions(learnt.classifier, OFF_TOPIC) == [None] * len(OFF_TOPIC)


def test_the_least_support_rises_by_what_the_final_model_has_gained_on_the_folds(learnt):
    model, in_folds = learnt.classifier.model._replace(least_support=0.3), np.array([0.1, 0.5, 0.9])
    grown, shrunk = (
        safeguards.with_support_growth(model, in_folds, in_folds + gain).least_support
        for gain in (0.1, -0.1)
    )
    assert (grown, shrunk) == pytest.approx((0.4, 0.3))


def test_strange_traffic_stays_unknown_where_the_folds_asked_for_no_bar(learnt, encoder):
    model = learnt.classifier.model._replace(least_support=None, threshold=0)
    texts = [text for text, intent in TRUTH.items() if intent in ("job", "fee")][::5]
    is_job = np.array([TRUTH[text] == "job" for text in texts])
    lexical = model.lexical.score(glance_at(texts, encoder))
    semantic = model.semantic.score(encoder.encode(texts))
    guesses = first_guess(lexical), second_guess(lexical, semantic)
    plainly = Trial(guesses[0].best, guesses[0].best, 1.0 * ~is_job, ~is_job)
    guarded = safeguards.with_rejection_of_traffic(model, guesses, plainly, is_job, alarm=1)
    calm = safeguards.with_rejection_of_traffic(model, guesses, plainly, is_job, alarm=0)
    assert calm.least_support is None
    known = safeguards.trial_of(guarded, guesses, plainly.labels).known
    assert known[is_job].mean() < 0.25 and known[~is_job].all()


def test_centres_mend_guesses_that_an_irrelevant_direction_misled():
    chance = np.random.default_rng(0)
    truth = np.arange(400) % 2
    points = np.column_stack([truth + chance.normal(0, 0.1, 400), chance.normal(0, 1, 400)])
    lean = points[:, 0] - 0.5 + 0.4 * points[:, 1]
    guess = guess_from(np.column_stack([lean < 0, lean > 0, 0 * lean, 0 * lean]))
    guess = guess._replace(best=np.where(np.arange(400) % 7 < 2, guess.best, truth))
    rows = TrainingRows(Glance([], points[:, :1]), points[:, 1:], truth, 3, 1)
    nearness = nearness_to_centres(rows, np.arange(400) < 4, guess)
    assert (guess.best != truth).any()
    assert np.array_equal(nearness.argmax(axis=1), truth)


def test_with_no_labels_the_comparison_rests_on_the_examples_and_the_traffic(learnt):
    found = learnt.comparison
    assert found.is_better
    assert found.new.transformer_share < found.old.transformer_share
    assert found.new.rejection >= found.old.rejection
    assert found.new.sensitive_recall >= found.old.sensitive_recall
    assert (found.model_labels, found.person_labels, found.new.model_agreement) == (0, 0, None)
    assert found.examples > 20 and found.traffic_rows > 20


def test_a_second_run_on_the_same_traffic_replaces_nothing(learn, learnt, encoder, tmp_path):
    learnt.classifier.save(tmp_path / "file")
    loaded = load_classifier(tmp_path / "file", encoder)
    assert loaded.classify(list(FRESH)) == learnt.classifier.classify(list(FRESH))
    again = learn(TRAFFIC[::-1] * 2, current=loaded)
    assert again.classifier.version == loaded.version
    assert again.comparison.old == again.comparison.new == learnt.comparison.new
    assert not again.comparison.is_better


def test_a_loss_against_the_current_classifier_is_refused_and_named(learn, learnt, monkeypatch):
    monkeypatch.setattr(recipe, "with_rejection", lambda model, *_: model._replace(threshold=0))
    found = learn(current=learnt.classifier).comparison
    assert not found.is_better
    assert any("Rejection is worse than the current" in reason for reason in found.reasons)


def test_the_file_keeps_no_rare_text_and_no_customers_vector(plain, learnt, tmp_path):
    learnt.classifier.save(tmp_path / "file")
    kept = set(learnt.classifier.model.lexical.vocabulary.known)
    tokens = {f"\t{token}" for token in plain.encoder.tokens.ids("zbigniew kwiatkowski 芍药居")}
    new = kept - set(plain.model.lexical.vocabulary.known)
    assert "hiri" in new
    assert not new & {"zbig", "wski", "芍药", "芍", *tokens}
    assert np.array_equal(load_file(tmp_path / "file")["examples"], plain.model.semantic.examples)


def test_one_writers_flood_and_false_corrections_change_no_decision(learn, learnt):
    flood = [f"{text} {ending}" for text in TRUTH for ending in ("xx", "yy", "zz")]
    lies = ["your service is awful", "hi your service is awful", "your service is awful xx"]
    labels = [Label(text, "fee", "person", "troll") for text in [*flood, *lies]]
    attacked = learn([*TRAFFIC, *(TrafficRow(text, "troll") for text in flood)], labels)
    assert attacked.comparison.person_labels == selection.LABELS_A_WRITER
    texts = [*ASKED["complaint"], *ASKED["fee"], *ASKED["track"]]
    assert decisions(attacked.classifier, texts) == decisions(learnt.classifier, texts)
    assert decisions(attacked.classifier, lies[:1]) == ["complaint"]


def test_corrections_outrank_a_model_and_held_out_labels_are_only_judged(learn):
    hiring = [text for text in TRUTH if "hiring" in text]
    held_out = [text for text in TRUTH if is_held_out(text) and "vacancies" in text]
    labels = [Label(text, "password", "person", text) for text in hiring]
    labels += [Label(text, "fee", "model", text) for text in hiring + held_out]
    new, found = learn(labels=labels)
    assert decisions(new, ["sorry are you hiring"]) == ["password"]
    assert (found.person_labels, found.model_labels) == (len(hiring), len(held_out))
    assert found.new.corrections_followed == 1 > found.old.corrections_followed
    assert held_out and "fee" not in decisions(new, held_out)


@pytest.mark.parametrize("texts", [[], [""], ["\ud800"], ["parcel", "a" * 100_000]])
def test_next_to_no_traffic_still_gives_a_working_classifier(encoder, texts):
    examples = [EXAMPLES[0], EXAMPLES[20]]
    labels = [Label(text, "removed since", "person", "") for text in texts]
    fitted = fit_with_traffic(examples, [TrafficRow(t, t) for t in texts], labels, encoder, 2)
    assert fitted.classify([examples[1].text])[0].intent == examples[1].intent


def test_a_classifier_says_which_examples_it_was_fitted_on(plain, learnt):
    assert plain.examples_version == learnt.classifier.examples_version
    assert plain.examples_version == examples_version(EXAMPLES[::-1])
    assert plain.examples_version != examples_version([*EXAMPLES, Example("more", "fee")])


def test_a_file_from_0_3_0_hands_over_all_that_is_under_its_gate(encoder, tmp_path):
    sample = Path(__file__).parents[1] / "upgrade/samples/classifier.safetensors.gz"
    (tmp_path / "file").write_bytes(gzip.decompress(sample.read_bytes()))
    old = load_classifier(tmp_path / "file", encoder)
    firsts = old.classify([*FRESH, *OFF_TOPIC, "where is my order"], shed=True)
    assert [p.wants_transformer for p in firsts] == [p.confidence < old.gate for p in firsts]
    assert old.examples_version is None


def test_a_teacher_is_asked_distinct_doubtful_messages_of_many_writers(plain):
    flood = [TrafficRow(f"zxqv {text}", "troll") for text in list(TRUTH)[::9]]
    reply = TrafficRow("qwpoe", "someone", is_reply=True)
    chosen = least_sure(plain, [*TRAFFIC, *TRAFFIC, *flood, reply], 40)
    assert len({row.text for row in chosen}) == 40
    assert max(Counter(row.writer for row in chosen).values()) <= 3
    assert reply not in chosen
    assert sum(is_held_out(row.text) for row in chosen) == 4
    assert Counter(TRUTH.get(row.text) for row in chosen).most_common(1)[0][0] == "job"
    assert least_sure(plain, [], 5) == least_sure(plain, TRAFFIC, 0) == []


def test_more_traffic_is_sampled_to_the_same_size(monkeypatch):
    monkeypatch.setattr(selection, "MOST_TEXTS", 50)
    common = [TrafficRow("a common question", str(number)) for number in range(3)]
    sample = select([*TRAFFIC, *common], [], []).writers
    assert len(sample) == 50 and "a common question" in sample
