"""The messages are model-written."""

from pathlib import Path

import pytest

import tiergate.sandbox
from tiergate.policy.pack import load_pack
from tiergate.routing.labelled import as_examples
from tiergate.routing.training import classifier_for
from tiergate.text.normalise import normalise


@pytest.fixture(scope="module")
def classify(encoder):
    pack = load_pack(Path(tiergate.sandbox.__file__).with_name("pack"))
    classifier = classifier_for(as_examples(pack.examples()), encoder)
    return lambda text: classifier.classify([normalise(text)])[0]


@pytest.mark.parametrize(
    ("text", "intent"),
    [
        ("Where is my order SO12345?", "track_order"),
        ("快递到哪儿了", "track_order"),
        ("运费多少钱", "shipping_fee"),
        ("怎么退运费", "return_shipping"),
        ("怎么退货", "start_return"),
        ("does the return policy cover my order", "return_eligibility"),
        ("my kettle stopped working after 2 days", "faulty_item"),
        ("I was charged twice and want my money back", "refund_dispute"),
        ("你们客服态度太差了", "complaint"),
    ],
)
def test_shop_questions_are_known_and_right(classify, text, intent):
    prediction = classify(text)
    assert (prediction.intent, prediction.known) == (intent, True)


@pytest.mark.parametrize(
    "text",
    ["who is the president of France", "今天股市怎么样", "write a haiku about cats", "qwpoe"],
)
def test_off_topic_messages_are_not_known(classify, text):
    assert not classify(text).known
