"""How tenants share the lanes and the ceilings: each rule by the story that would break it."""

import msgspec
import pytest
from msgspec.structs import replace

from tests.budget.ledgers import MIDNIGHT, NOON, Story, limits
from tiergate.budget import shares
from tiergate.budget.books import DAY, TOKEN
from tiergate.budget.carry import pass_on
from tiergate.budget.entries import Amendment, Credit, Span, TenantLimits
from tiergate.core.digest import digest


def beside_a_neighbour(**changes):
    story = Story(**changes)
    story.send("neighbour")
    return story


def test_a_flood_leaves_a_newcomer_room_to_borrow():
    story = beside_a_neighbour()
    assert story.drain(tenant="flood") == 27
    assert story.drain(tenant="new") == 6


def test_new_names_mint_nothing_and_cannot_take_what_a_tenant_has_saved():
    story = Story()
    story.send("shop", 1000)
    assert sum(story.claim(tenant=f"t{n}").grant is not None for n in range(500)) == 39
    assert story.drain() == 5


def test_a_tenant_cannot_save_enough_to_empty_the_bucket():
    story = beside_a_neighbour()
    story.send("shop", 100_000)
    story.drain()
    assert story.tokens() >= 20


def test_what_a_tenant_leaves_unused_another_may_use():
    story = beside_a_neighbour()
    granted = 0
    for _ in range(200):
        story.send("neighbour", 20)
        granted += story.drain()
    assert granted == 200 + 25 - 1


def test_a_tenant_that_was_alone_makes_room_as_soon_as_another_writes():
    story = Story()
    assert story.drain() == 50
    story.send("new")
    story.send("shop", 400)
    assert (story.drain(), story.drain(tenant="new")) == (0, 5)


def test_a_debt_is_at_most_one_burst():
    story = Story(routed_hourly_allowance=100)
    for _ in range(5):
        story.drain("large_intent")
        story.wait(3600)
    assert story.books.accounts["shop"].routed == -100 * TOKEN


def test_tenants_named_in_the_settings_are_left_room_before_they_write():
    assert Story().drain(has_neighbours=True) == 27


def test_a_full_bucket_refuses_nobody_however_small_it_is():
    assert beside_a_neighbour(escalation_burst=1).drain() == 1


def test_offline_work_under_another_name_leaves_a_tenant_alone():
    story = Story()
    story.claim("replay", tenant="default")
    assert story.drain() == 50


def test_a_heavy_customer_leaves_half_of_a_lane_and_spends_no_savings():
    assert Story().drain(is_heavy=True) == 25
    story = Story()
    story.send("shop", 100)
    story.drain(tenant="flood")
    assert (story.drain(is_heavy=True), story.claim().word) == (0, "granted")


def test_a_tenants_own_rate_is_all_that_it_earns_and_is_never_above_the_lanes():
    story = Story(tenants={"shop": TenantLimits(0.01, 0.9)})
    story.drain(), story.drain("large_intent")
    story.send("shop", 300)
    assert (story.drain(), story.drain("large_intent")) == (3, 30)


def test_a_redelivered_span_earns_its_tenants_nothing():
    story = Story()
    for last in (39, 39, 59):
        span = Span(0, 0, last, last + 1, NOON, NOON, {"a": last - 9, "b": 10})
        story.append(Credit("escalation", [span]))
    assert {name: its.requests for name, its in story.books.accounts.items()} == {"a": 40, "b": 10}


def test_the_accounts_are_bounded_and_a_flood_of_names_closes_its_own(monkeypatch):
    monkeypatch.setattr(shares, "MOST_ACCOUNTS", 100)
    monkeypatch.setattr(shares, "CLOSED_AT_ONCE", 10)
    story = Story(tenants={"capped": TenantLimits(money_per_day=1)})
    story.send("capped"), story.send("saver", 20)
    for number in range(1000):
        story.send(f"t{number}")
    assert {"capped", "saver"} < story.books.accounts.keys() and len(story.books.accounts) <= 100


def test_twenty_thousand_tenants_fit_in_a_megabyte():
    story = Story()
    earners = {f"tenant-{number}": 1 for number in range(20_000)}
    for lane in ("escalation", "routed"):
        story.append(Credit(lane, [Span(0, 0, 19_999, 20_000, NOON, NOON, earners)]))
    assert len(story.books.accounts) == 20_000
    assert len(msgspec.msgpack.encode(story.books)) < 1_000_000


def test_a_tenant_is_alone_again_once_the_others_have_been_silent_for_a_week():
    story = beside_a_neighbour()
    story.wait(8 * DAY / 1000)
    assert story.drain() == 50


@pytest.mark.parametrize(
    ("ceiling", "word"),
    [
        ("money_per_day", "day_ceiling"),
        ("money_per_month", "month_ceiling"),
        ("bill_per_day", "bill_ceiling"),
        ("bill_per_month", "bill_ceiling"),
    ],
)
def test_a_tenants_own_ceiling_stops_it_alone(ceiling, word):
    story = Story(tenants={"shop": TenantLimits(**{ceiling: 1000})})
    story.settle(story.claim(cost=800), 300)
    assert story.drain(cost=300) == 2
    assert story.claim(cost=300).word == word
    assert story.claim(cost=5000, tenant="other").word == "granted"
    story.wait(DAY / 1000)
    assert (story.claim(cost=300).word == "granted") == ceiling.endswith("day")
    story.wait(30 * DAY / 1000)
    assert story.claim(cost=300).word == "granted"


@pytest.mark.parametrize(
    ("ceiling", "most", "at_noon", "then_the_other"),
    [
        ("money_per_day", 1000, 67, 22),
        ("money_per_month", 1000, 59, 24),
        ("bill_per_day", 1000, 60, 20),
        ("bill_per_month", 1000, 53, 21),
        ("calls_per_minute", 100, 80, 16),
    ],
)
def test_one_tenant_cannot_use_up_a_ceiling(ceiling, most, at_noon, then_the_other):
    story = beside_a_neighbour(escalation_burst=10_000, **{ceiling: most})
    assert story.drain(cost=10) == at_noon
    assert story.drain(cost=10, tenant="neighbour") == then_the_other


def test_what_is_kept_for_others_shrinks_as_the_day_passes_but_never_to_nothing():
    story = beside_a_neighbour(escalation_burst=10_000, money_per_day=1000)
    story.now = MIDNIGHT - 1
    assert story.drain(cost=10) == 80


def test_an_amendment_replaces_only_the_limits_that_its_writer_had():
    story, first = Story(), limits()
    second, third = (replace(first, offline_daily=daily) for daily in (1, 2))

    def amend(old, new):
        return story.append(Amendment("id", digest(old), new)).word

    assert [amend(first, second), amend(first, second)] == ["granted"] * 2
    assert amend(first, third) == "superseded" and story.books.limits == second
    assert amend(first, replace(third, revision=2)) == "granted"
    assert amend(story.books.limits, first) == "superseded"


def test_credit_travels_with_its_own_tenant_and_neighbouring_spans_are_joined():
    tenants = ["a", "b", "a", "b", "c", "d"]
    credits = [[Span(0, n, n, 1, 0, 0, {tenant: 1})] for n, tenant in enumerate(tenants)]
    (of_b, of_a), _ = pass_on(credits, [None, "b", "a", None, None, None])
    assert [span.earners for span in of_b] == [{"b": 1}] * 2
    assert [span.earners for span in of_a] == [{"a": 1}, {"a": 1}, {"c": 1, "d": 1}]
    assert pass_on(credits, [None] * 6)[1] == [
        Span(0, 0, 5, 6, 0, 0, {"a": 2, "b": 2, "c": 1, "d": 1})
    ]
