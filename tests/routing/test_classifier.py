"""The messages are model-written."""

import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import save_file

from tests.routing.examples import EXAMPLES, OFF_TOPIC
from tiergate.core.errors import TiergateError
from tiergate.policy.pack import OUT_OF_SCOPE
from tiergate.routing import fitting
from tiergate.routing.classifier import Example, load_classifier
from tiergate.routing.training import classifier_for, train

UNSEEN = {
    "where is my parcel": "track",
    "我的快递到哪里了": "track",
    "how much do you charge for delivery": "fee",
    "运费要多少钱": "fee",
    "i lost my password": "password",
    "密码忘了怎么办": "password",
    "你们的服务让人失望": "complaint",
}
# Shares no word with any example.
SPANISH = "olvidé mi contraseña"
TEXTS = [*UNSEEN, *OFF_TOPIC, SPANISH]


@pytest.fixture(scope="module")
def classifier(encoder):
    return train(EXAMPLES, encoder)


def test_ten_examples_an_intent_are_enough(classifier):
    predictions = classifier.classify(list(UNSEEN))
    assert [(p.intent, p.known) for p in predictions] == [(i, True) for i in UNSEEN.values()]


def test_off_topic_messages_are_unknown_with_no_examples_of_them(classifier):
    for prediction in classifier.classify(OFF_TOPIC):
        assert not prediction.known
        assert prediction.intent in classifier.intents


def test_examples_of_out_of_scope_teach_a_near_topic_to_be_unknown(classifier, encoder):
    near = ["reset my wifi password", "forgot the wifi password", "what is the wifi password"]
    taught = train([*EXAMPLES, *(Example(text, OUT_OF_SCOPE) for text in near)], encoder)
    question = ["how do i change the wifi password"]
    assert classifier.classify(question)[0].known
    assert not taught.classify(question)[0].known
    assert OUT_OF_SCOPE not in taught.intents


def test_the_transformer_rescues_what_the_ngrams_cannot_read(classifier):
    (prediction,) = classifier.classify([SPANISH])
    assert (prediction.intent, prediction.known, prediction.transformer) == ("password", True, True)


def test_shedding_skips_the_transformer_and_keeps_the_sure(classifier, encoder, monkeypatch):
    monkeypatch.setattr(encoder, "encode", None)
    sure, unsure = classifier.classify(["how do i reset my password", SPANISH], shed=True)
    assert (sure.known, unsure.known, unsure.transformer) == (True, False, False)


def test_confidences_are_probabilities_for_any_text(classifier):
    assert classifier.classify([]) == []
    for p in classifier.classify([*TEXTS, "", "\ud800", "a" * 100_000, "退" * 100_000]):
        assert 0 <= p.runner_up_confidence <= p.confidence <= 1.000001 - p.runner_up_confidence
        assert p.intent != p.runner_up


def test_batch_mates_and_order_numbers_change_nothing(classifier):
    alone = [classifier.classify([text])[0].confidence for text in TEXTS]
    assert [p.confidence for p in classifier.classify(TEXTS)] == pytest.approx(alone, abs=1e-4)
    short, long = classifier.classify(["track order 7", "track order 90817263544"], shed=True)
    assert short.confidence == pytest.approx(long.confidence)


def test_a_dearer_misroute_sends_more_to_the_large_tier(classifier, encoder):
    cautious = train(EXAMPLES, encoder, misroute_cost=99)
    assert cautious.threshold == 0.99
    assert cautious.version != classifier.version
    known = [sum(p.known for p in c.classify(TEXTS)) for c in (cautious, classifier)]
    assert known[0] < known[1]


def test_labels_that_mean_nothing_earn_no_confidence(encoder):
    texts = [f"{first.text} {second.text}" for first in EXAMPLES for second in EXAMPLES[:6]]
    labels = np.random.default_rng(0).choice(["a", "b", "c", "d"], len(texts)).tolist()
    guessing = train(list(map(Example, texts[:200], labels[:200], strict=True)), encoder)
    assert np.mean([p.confidence for p in guessing.classify(texts[200:])]) < 0.4


@pytest.mark.parametrize("each", [1, 2, 10])
def test_two_intents_train_from_any_number_of_examples(encoder, each):
    small = train(EXAMPLES[:each] + EXAMPLES[20 : 20 + each], encoder)
    order, password, stranger = small.classify([EXAMPLES[0].text, EXAMPLES[20].text, OFF_TOPIC[0]])
    assert (order.intent, password.intent, stranger.known) == ("track", "password", False)


def test_too_many_rows_for_the_kernel_thin_the_largest_intent_first(encoder, monkeypatch):
    monkeypatch.setattr(fitting, "MAX_KERNEL_ROWS", 8)
    vectors = encoder.encode([text for text, _ in EXAMPLES[:12]])
    scorer = fitting.fit_semantic(vectors, np.array([0] * 10 + [1] * 2), 2, stretch=1)
    assert scorer.in_scope.tolist() == [True] * 6 + [False] * 2


@pytest.mark.parametrize(
    "examples", [[], EXAMPLES[:10], [Example(str(n), str(n)) for n in range(1001)]]
)
def test_too_few_or_too_many_intents_are_refused(encoder, examples):
    with pytest.raises(TiergateError, match="needs 2 to 1,000 intents"):
        train(examples, encoder)


def test_a_saved_classifier_predicts_the_same(classifier, encoder, tmp_path):
    classifier.save(tmp_path / "model")
    loaded = load_classifier(tmp_path / "model", encoder)
    assert (loaded.version, loaded.intents) == (classifier.version, classifier.intents)
    assert loaded.classify(TEXTS) == classifier.classify(TEXTS)


def test_a_file_that_cannot_be_used_says_why(classifier, encoder, tmp_path, monkeypatch):
    def refused(message):
        with pytest.raises(TiergateError, match=message):
            load_classifier(path, encoder)

    path = tmp_path / "model"
    refused("no classifier at")
    save_file({}, path, {"tiergate_classifier": "99"})
    refused("upgrade Tiergate")
    classifier.save(path)
    whole = path.read_bytes()
    for damaged in (b"", whole[:-10], whole[:-10] + bytes([whole[-10] ^ 1]) + whole[-9:]):
        path.write_bytes(damaged)
        refused("damaged")
    path.write_bytes(whole)
    monkeypatch.setattr(encoder, "identity", "other")
    refused("another encoder")


def test_workers_agree_and_only_the_first_fits(classifier, encoder, tmp_path, monkeypatch):
    monkeypatch.setenv("TIERGATE_CACHE_DIR", str(tmp_path))
    reordered = classifier_for(EXAMPLES[::-1] + EXAMPLES[:3], encoder)
    assert reordered.version == classifier.version
    assert reordered.classify(TEXTS) == classifier.classify(TEXTS)
    assert classifier_for(EXAMPLES[1:], encoder).version != classifier.version

    with monkeypatch.context() as patch:
        patch.setattr("tiergate.routing.training.train", lambda *_: pytest.fail("it was fitted"))
        assert classifier_for(EXAMPLES, encoder).version == classifier.version
    (tmp_path / "classifiers" / f"{classifier.version}.safetensors").write_text("cut short")
    assert classifier_for(EXAMPLES, encoder).classify(TEXTS) == classifier.classify(TEXTS)


def test_a_worker_that_only_loads_imports_no_training_library():
    heavy = {"sklearn", "scipy.optimize"}
    code = f"import sys, tiergate.learning.refit; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
