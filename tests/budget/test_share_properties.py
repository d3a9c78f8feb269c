"""P9 in the fold: what a tenant can count on, whatever the others do."""

from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.bench.budget_shares import NEIGHBOURS, denied_in_the_engine, denied_in_the_fold
from tests.budget.ledgers import Story
from tiergate.budget.books import DAY, TOKEN
from tiergate.budget.entries import Lease, LeaseEnd, Spending

REASONS = {"escalation": ["low_confidence", "judge"], "routed": ["large_intent", "unknown_intent"]}


@settings(max_examples=40)
@given(st.sampled_from([2, 7, 50]), st.sampled_from(list(REASONS)), st.integers(0, 10**6))
def test_a_saved_token_is_granted_beside_any_one_tenant_and_any_number_of_new_names(
    burst, lane, seed
):
    random, story = Random(seed), Story(escalation_burst=burst, routed_burst=burst)
    story.send("quiet"), story.send("loud")
    for step in range(60):
        tenant = random.choice(["quiet", "loud", "names"])
        if tenant != "names":
            story.send(tenant, random.choice([1, 20, 100, 5000]))
        for number in range(random.choice([0, 1, 5, 40])):
            name = f"{step}-{number}" if tenant == "names" else tenant
            has_saved = name == tenant and story.books.accounts[name].balance(lane) >= TOKEN
            verdict = story.claim(random.choice(REASONS[lane]), tenant=name)
            assert verdict.word == "granted" or not has_saved


@pytest.mark.parametrize("neighbours", NEIGHBOURS)
def test_at_half_its_rate_a_tenant_is_denied_under_one_claim_in_a_hundred(neighbours):
    assert denied_in_the_fold(neighbours, "escalation", claims=600) < 0.01


def test_quiet_tenants_are_not_denied_in_a_backlog_that_is_half_a_flood():
    for claims, denied in denied_in_the_engine(3000, pace=1e9, quiet_tenants=10).values():
        assert claims > 20 and denied < 0.01 * claims


@settings(max_examples=40)
@given(st.integers(0, 5000), st.integers(0, 9000), st.integers(0, 10**6))
def test_grants_and_leases_never_take_the_bill_past_a_ceiling(daily, monthly, seed):
    random = Random(seed)
    story = Story(bill_per_day=daily, bill_per_month=monthly, escalation_burst=1000)
    # The oracle: the most that each grant or lease may have cost, and the day on which it began.
    costs, still_open = {}, []
    for step in range(200):
        story.wait(random.choice([0, 0, 1, 700, 9000 * random.random() ** 8]))
        day, amount, kind = story.now // DAY, random.randrange(400), random.randrange(4)
        tenant = random.choice("abc")
        if kind == 0 and story.claim(cost=amount, tenant=tenant).word == "granted":
            costs[step] = day, amount
        elif kind == 1 and story.append(Lease(str(step), amount)).word == "granted":
            costs[step] = day, amount
            still_open.append(step)
        elif kind == 2 and still_open:
            lease = random.choice(still_open)
            began, most = costs[lease]
            costs[lease] = began, min(most, amount)
            story.append(LeaseEnd(str(lease), costs[lease][1]))
        elif kind == 3:
            story.append(Spending(str(step), {tenant: amount}))
        today = sum(cost for began, cost in costs.values() if began == day)
        assert today <= story.books.bill_today <= daily
        assert sum(cost for _, cost in costs.values()) <= story.books.bill_this_month <= monthly
