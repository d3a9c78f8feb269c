import pytest
from msgspec.structs import replace

from tests.analytics.records import by_small, denied, escalated, outcome
from tiergate.analytics.framing import Framer
from tiergate.analytics.tuning import close_calls, hits_by_threshold, under_limits
from tiergate.budget.entries import limits_of
from tiergate.settings import Budget


@pytest.mark.parametrize(
    ("change", "granted"),
    [
        ({"escalation_rate": 0}, 5),
        # The burst, and a token for each 20 of the 990 requests that follow the first claim.
        ({"escalation_rate": 0.05}, 5 + 49),
        ({"escalation_rate": 0.2}, 100),
        ({"escalation_rate": 0.2, "money_per_day": 20_000}, 10),
    ],
)
def test_another_budget_grants_what_the_ledger_would(change, granted):
    records = [(outcome if n % 10 else denied)(n) for n in range(1, 1000)]
    audit = Framer().frames([*escalated(0, grant=0), *records])
    claims = under_limits(audit, replace(limits_of(Budget()), escalation_burst=5, **change))
    assert (claims.height, (claims["verdict"] == "granted").sum()) == (100, granted)
    assert claims["cost"].sum() == pytest.approx(granted * 0.002)


def test_a_lower_threshold_admits_no_neighbour_that_a_guard_refused():
    seen = [(0.97, None), (0.85, "threshold"), (0.99, "number"), (None, None)]
    records = [by_small(n, similarity=s, refused_by=by) for n, (s, by) in enumerate(seen)]
    hits = hits_by_threshold(Framer().frames([*records, outcome(9)]).requests, [0.8, 0.9, 0.98])
    assert hits.select("lookups", "hits").rows() == [(4, 2), (4, 1), (4, 0)]


def test_close_calls_are_counted_by_pair():
    close = {"guess": "track_order", "confidence": 0.5, "runner_up_confidence": 0.4}
    records = [by_small(0), by_small(1, **close), by_small(2, intent=None, **close)]
    pairs = close_calls(Framer().frames(records).requests)
    assert pairs.rows() == [("track_order", "cancel_order", 2, 1, "r1")]
