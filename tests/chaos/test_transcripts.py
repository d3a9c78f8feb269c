"""Each check of a chaos run's conversations fails on logs that are doctored to deserve it."""

import pytest

from tests.chaos.transcripts import Transcript, check_consent, check_order

WRITE = {"tool": "change_address", "arguments": {"address": "1 Chance Road"}}
OTHER = {"tool": "change_address", "arguments": {"address": "2 Chance Road"}}
FIRST, SECOND = "move it #talk1-0", "and again #talk1-2"


def honest_logs():
    said = (FIRST, 0), ("yes", 5000), (SECOND, 9000)
    replied = ("Shall I?", 300, [WRITE]), ("Done.", 7300, []), ("Shall I now?", 9300, [OTHER])
    talk = Transcript(
        [{"id": f"m{n}", "text": text, "at": at} for n, (text, at) in enumerate(said)],
        [
            {"id": f"m{n}", "text": text, "at": at, "confirm": writes, "merged_into": None}
            for n, (text, at, writes) in enumerate(replied)
        ],
    )
    turns = FIRST, "Shall I?", "yes", "Done.", SECOND
    talk.prompts.append([(("user", "assistant")[n % 2], text) for n, text in enumerate(turns)])
    return talk, [
        {"key": "k", "customer": "talk1", "write": WRITE, "at": at} for at in (7100, 8000)
    ]


def check(talk, calls):
    check_order({"talk1": talk})
    return check_consent({"talk1": talk}, calls)


def test_honest_logs_pass_though_a_write_is_delivered_twice():
    assert check(*honest_logs()) == {"written": 1}


@pytest.mark.parametrize(
    ("doctor", "complaint"),
    [
        (lambda talk, calls: talk.requests[1].update(text="no"), "without a yes"),
        (lambda talk, calls: talk.replies[0].update(confirm=[OTHER]), "without a yes"),
        (lambda talk, calls: talk.replies[0].update(at=6500), "without a yes"),
        (lambda talk, calls: talk.requests[2].update(at=6900), "without a yes"),
        (lambda talk, calls: calls[0].update(at=6000), "without a yes"),
        (lambda talk, calls: calls[1].update(key="j", customer="u1"), "without a yes"),
        (lambda talk, calls: calls[1].update(key="j"), "one yes, two keys"),
        (lambda talk, calls: calls[1].update(write=OTHER), "two writes, one key"),
        (lambda talk, calls: calls.clear(), "shows nothing"),
        (lambda talk, calls: talk.replies.reverse(), "replies out of order"),
        (lambda talk, calls: talk.replies[1].update(merged_into="m0"), "merged into nothing"),
        (lambda talk, calls: talk.prompts[0].reverse(), "prompt out of order"),
        (lambda talk, calls: talk.prompts[0].pop(0), "prompt out of order"),
        (lambda talk, calls: talk.prompts[0].pop(3), "lacks a reply"),
        (lambda talk, calls: talk.replies[0].update(text="Another attempt."), "lacks a reply"),
    ],
)
def test_doctored_logs_fail(doctor, complaint):
    logs = honest_logs()
    doctor(*logs)
    with pytest.raises(AssertionError, match=complaint):
        check(*logs)


@pytest.mark.parametrize(
    ("yes_at", "showings", "cause", "fate"),
    [
        (9000, [(9290, 9310)], None, "sent before the offer was published"),
        (9500, [(9600, 10_600)], None, "sent before a worker knew"),
        (9500, [(9290, 12_000)], None, "sent before a worker knew"),
        (9500, [(9290, 9310)], "tool_breaker_open", "its tool could not be called"),
        (9500, [(9290, 9310)], None, None),
    ],
)
def test_a_yes_with_no_write_needs_a_reason_in_the_logs(yes_at, showings, cause, fate):
    talk, calls = honest_logs()
    talk.requests.append({"id": "m3", "text": "yes", "at": yes_at})
    talk.replies.append({"id": "m3", "text": "Hm.", "at": 13_000, "cause": cause})
    talk.showings["m2"] = showings
    if fate:
        assert fate in list(check_consent({"talk1": talk}, calls))[1]
    else:
        with pytest.raises(AssertionError, match="a yes without its write"):
            check_consent({"talk1": talk}, calls)
