import pytest

from tests.engine.rig import sample_settings
from tiergate.core.errors import TiergateError
from tiergate.promotion.agreement import agree_in_figures, are_same_words, estimated_share
from tiergate.promotion.shadow import with_candidate, with_provider_as_candidate


@pytest.mark.parametrize(
    ("reference", "answer", "agrees"),
    [
        ("Your refund is ¥1,299.", "We will refund 1299.00 yuan.", True),
        ("Order 7 comes in 3 days.", "In 3 days you will have order 7.", True),
        ("Order 7 comes in 3 days.", "Order 7 comes in 5 days.", False),
        ("Order 7 comes in 3 days.", "It is on its way.", False),
        ("Yes, you may.", "No, you may not.", None),
    ],
)
def test_the_figures_verifier(reference, answer, agrees):
    assert agree_in_figures(reference, answer) is agrees


def test_only_the_same_words_are_spared_a_verifier():
    assert are_same_words("It has shipped.", "it has  shipped")
    assert not are_same_words("要", "不要") and not are_same_words("?", "!")


def test_the_interval_is_wilsons():
    share = estimated_share(96, 100)
    assert (share.low, share.high) == pytest.approx((0.9016, 0.9843), abs=1e-4)
    assert (estimated_share(0, 0).low, estimated_share(0, 0).high) == (0, 1)


def test_a_key_stays_with_its_provider_and_the_large_model_is_no_candidate():
    settings = sample_settings(models={"small": {"api_key": "secret"}})
    assert with_candidate(settings, "next", None).models.small.api_key
    assert not with_candidate(settings, "next", "http://127.0.0.1/v1").models.small.api_key
    with pytest.raises(TiergateError, match="is the large model"):
        with_candidate(settings, "simulated-large", None)
    with pytest.raises(TiergateError, match="base_url"):
        with_candidate(settings, None, "nowhere")


def test_a_further_provider_is_a_candidate_with_its_own_key_and_the_large_model_is_none():
    cloud = {"model": "theirs", "base_url": "http://127.0.0.1:2/v1", "api_key": "its-own"}
    spare = {"model": "dear", "base_url": "http://127.0.0.1:3/v1"}
    small = {"api_key": "the-firsts", "providers": {"cloud": cloud}}
    settings = sample_settings(models={"small": small, "large": {"providers": {"spare": spare}}})
    candidate = with_candidate(with_provider_as_candidate(settings, "cloud"), None, None)
    assert candidate.models.small.model == "theirs"
    assert candidate.models.small.all_headers() == {"authorization": "Bearer its-own"}
    with pytest.raises(TiergateError, match="did you mean cloud"):
        with_provider_as_candidate(settings, "clowd")
    with pytest.raises(TiergateError, match="is the large model"):
        with_candidate(settings, spare["model"], spare["base_url"])
