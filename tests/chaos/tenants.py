"""One loud tenant among ten quiet ones, and the check that the quiet ones lose nothing to it."""

from collections import Counter
from itertools import count

from tiergate.sandbox.traffic import SaleMix

LOUD = "loud"
QUIET = [f"quiet{number}" for number in range(10)]
HARD = "I am torn between two pairs of headphones, which would you recommend for running"
# A quiet tenant's messages, over and over. It wants under half of each lane's rate.
QUIET_ROUND = ["hi"] * 22 + [HARD, "what is your return policy"]
# Why the storm's own faults keep a request from the large model.
CAUSES_OF_FAULTS = {"ledger_unreachable", "audit_unreachable", "already_granted"}
CAUSES_OF_FAULTS |= {"too_old", "out_of_time", "breaker_open"}


def single_messages():
    """Of each five, two are quiet tenants'. Of the loud tenant's three, one is a hard question."""
    mix = SaleMix()
    for number in count():
        request, _ = mix.request()
        turn, place = divmod(number, 5)
        tenant, text = LOUD, HARD if place == 2 else request.text
        if place < 2:
            sent, whose = divmod(2 * turn + place, len(QUIET))
            tenant, text = QUIET[whose], QUIET_ROUND[sent % len(QUIET_ROUND)]
        mark = "" if text == "hi" else f" #{request.id}"
        ids = {"id": request.id, "tenant": tenant, "customer_id": request.customer_id}
        yield {"text": text + mark, **ids}


def check_fairness(replies, at_small, at_large):
    """`at_small` and `at_large` count each request's calls at the providers."""
    quiet = [each for each in replies if each["tenant"] in QUIET]
    wanting = [each for each in quiet if each["reason"] and each["cause"] not in CAUSES_OF_FAULTS]
    lost = Counter(each["cause"] for each in wanting if not at_large[each["id"]])
    denied = sum(each["cause"] == "lane_empty" for each in replies if each["tenant"] == LOUD)
    assert wanting and denied, "the tenants did not compete, so the run shows nothing"
    assert lost.total() < 0.01 * len(wanting), f"quiet tenants lost their share: {lost}"
    assert any(at_small[each["id"]] for each in quiet), "no quiet tenant had the small model"
    assert not [each for each in quiet if each["cause"] in ("overloaded", "busy")]
    return {
        "quiet requests that wanted the large model": len(wanting),
        "of those, not seen by a provider": lost.total(),
        "loud requests denied": denied,
    }
