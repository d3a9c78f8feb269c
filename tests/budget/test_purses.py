from types import SimpleNamespace

from tiergate.budget.entries import Span
from tiergate.budget.purses import Purses


def test_a_straggler_is_told_by_its_time_at_the_model_and_not_in_the_queue():
    paid_in, now = [], [0.0]
    purses = Purses(SimpleNamespace(append=paid_in.append), escalation_rate=0.05)
    credits = [[Span(0, offset, offset, 1, 0, 0)] for offset in (0, 1)]
    slow, quick = purses.deal(credits, [("shop", "escalation")] * 2)
    queued = {slow: 0, quick: 0}
    for purse in (slow, quick):
        purses.open(purse, lambda purse=purse: now[0] - queued[purse])
    now[0], queued[slow], queued[quick] = 10.0, 8, 9.7
    paid_in.clear()
    purses.close(quick)
    assert (len(slow.spans), paid_in) == (2, [])


def test_credit_is_not_held_back_for_another_tenants_straggler():
    paid_in, now = [], [0.0]
    purses = Purses(SimpleNamespace(append=paid_in.append), escalation_rate=0.05)
    credits = [[Span(0, n, n, 1, 0, 0, {tenant: 1})] for n, tenant in enumerate("ab")]
    slow, quick = purses.deal(credits, [("a", "escalation"), ("b", "escalation")])
    for purse in (slow, quick):
        purses.open(purse, lambda: now[0])
        now[0] += 10 if purse is slow else 0.1
    paid_in.clear()
    purses.close(quick)
    assert [credit.spans for credit in paid_in] == [credits[1]]
