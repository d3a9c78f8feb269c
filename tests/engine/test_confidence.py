import pytest

from tests.engine.rig import Rig, fails, says, unsure
from tiergate.core.errors import TiergateError
from tiergate.ladder.grounding import is_grounded
from tiergate.settings import load_settings

OWN_JUDGE = {"judge": {"model": "a judge"}}


@pytest.mark.parametrize(
    ("answer", "given", "grounded"),
    [
        ("It costs ¥1,299.00.", '{"paid":1299}', True),
        ("预计１月８日送达", "2027-01-08", True),
        ("1. Open the app\n2. Tap Orders", "", True),
        ("Order 7\nis due in 3 days", "days: 3\nnothing\norder: 7", True),
        ("Order 7\nis due in 4 days", "days: 3\nnothing\norder: 7", False),
        ("The fee is\u202825. Thank you", "", False),
        ("It costs 299", "1,299", False),
        ("Sizes 40,4100", "40 or 4100", True),
        ("It costs 1.5", "15", False),
        ("It costs 100", "10", False),
        ("Parcel SF12345", "parcel YT12345", False),
    ],
)
def test_every_number_and_id_must_have_been_given(answer, given, grounded):
    assert is_grounded(answer, given) == grounded


@pytest.mark.parametrize(
    ("confidence", "reasons"),
    [
        ({}, ["low_confidence", "verifier_reject"]),
        ({"signals": ["logprobs"]}, ["low_confidence", None]),
        ({"signals": ["rules"]}, [None, "verifier_reject"]),
        ({"combine": "any"}, [None, None]),
        ({"min_probability": 0.05}, [None, "verifier_reject"]),
    ],
)
def test_the_settings_choose_and_combine_the_signals(confidence, reasons):
    rig = Rig(confidence=confidence)
    assert [rig.ask(small=[each])[1] for each in (unsure(), says("In 99 days."))] == reasons


def test_missing_log_probabilities_are_not_confidence_and_are_mentioned_once(caplog):
    rig = Rig(confidence={"signals": ["logprobs"]})
    assert rig.ask(small=[says("In 99 days.", probability=None)])[1] == "verifier_reject"
    assert rig.ask(small=[says(probability=None)])[1] is None
    assert len(caplog.records) == 1


def test_a_judge_of_its_own_needs_no_grant_and_is_spared_a_settled_question():
    rig = Rig(confidence={"signals": ["logprobs", "judge"]}, models=OWN_JUDGE)
    assert (rig.ask(judge=[says("**Yes**")])[0], rig.events) == ("small", ["small", "judge"])
    assert rig.ask(judge=[says("No.")])[1] == "verifier_reject"
    rig.ask(small=[unsure()])
    assert "judge" not in rig.events


def test_the_large_model_as_judge_needs_a_grant_like_any_other_call():
    rig = Rig(confidence={"signals": ["judge"]}, budget={"escalation": {"burst": 2}})
    assert rig.ask(large=[says("NO")])[:2] == ("large", "verifier_reject")
    assert [record.reason for record in rig.records] == ["judge", "verifier_reject"]
    assert (rig.ask()[0], rig.events) == ("small", ["small", "claim"])


def test_after_the_large_model_fails_as_judge_it_is_not_asked_to_answer():
    rig = Rig(confidence={"signals": ["judge"]})
    assert rig.ask(small=[says("In 99 days.")], large=[fails()])[2] == "already_failed"
    assert rig.events.count("large") == 1


def test_a_users_own_function_sees_the_draft_and_has_a_say():
    async def no_apologies(draft, seconds):
        return "sorry" not in draft.answer and "return" in draft.given

    rig = Rig(own_signal=no_apologies)
    assert [rig.ask(small=[says(text)])[1] for text in ("ok", "sorry")] == [None, "low_confidence"]


def test_the_large_model_cannot_be_named_as_a_judge_without_grants(tmp_path):
    file = tmp_path / "tiergate.toml"
    file.write_text(
        'models.large = { model = "m", base_url = "http://127.0.0.1/v1" }\n'
        'models.judge = { model = "m", base_url = "http://127.0.0.1/v1/" }'
    )
    with pytest.raises(TiergateError, match="judge is the large model"):
        load_settings(file)
