"""L1 and L3: scopes, lifetimes and invalidation."""

from secrets import token_hex

import pytest

from tests.engine.rig import HANG, Rig, calls_tool, says, unsure, writing_at_once
from tiergate.core.events import Turn
from tiergate.core.ports import ToolResult
from tiergate.state import invalidations
from tiergate.state.invalidations import Invalidation, after_write

WARRANTY = {"intent": "warranty", "text": "how long is the warranty"}
TRACKING = {"intent": "track_order", "text": "where is my order", "customer_id": "c1"}
ABOUT_A_KETTLE = [Turn("user", "about the kettle")]


@pytest.fixture
def rig():
    return Rig()


def is_cached(rig, question, **changes):
    return rig.ask(**question | changes)[0] == "exact_cache"


def test_a_shared_answer_serves_other_customers_and_nothing_that_the_model_did_not_see(rig):
    rig.ask(**WARRANTY)
    assert is_cached(rig, WARRANTY) and is_cached(rig, WARRANTY, customer_id=None)
    assert not is_cached(rig, WARRANTY, tenant="other")
    assert not is_cached(rig, WARRANTY, context={"region": "eu"})
    assert not is_cached(rig, WARRANTY, history=ABOUT_A_KETTLE)


def test_a_customers_answer_needs_the_same_customer_tenant_context_and_history(rig):
    rig.ask(**TRACKING)
    assert is_cached(rig, TRACKING)
    for change in (
        {"customer_id": "c2"},
        {"customer_id": None},
        {"tenant": "other"},
        {"context": {"region": "eu"}},
        {"history": ABOUT_A_KETTLE},
    ):
        assert not is_cached(rig, TRACKING, **change)


@pytest.mark.parametrize("intent", [None, "stock_and_price", "cancel_order"])
def test_unknown_and_uncacheable_intents_are_never_stored(rig, intent):
    rig.ask(**TRACKING | {"intent": intent})
    assert not is_cached(rig, TRACKING, intent=intent)


@pytest.mark.parametrize("finish", ["length", None])
def test_only_a_clean_stop_may_be_cached(rig, finish):
    rig.ask(**WARRANTY, small=[unsure()], large=[says(finish=finish)])
    assert rig.answer.cause == ("truncated" if finish else None)
    assert not is_cached(rig, WARRANTY)


def test_a_degraded_answer_is_not_cached():
    rig = Rig(budget={"calls_per_minute": 0})
    rig.ask(**WARRANTY, small=[unsure()])
    assert not is_cached(rig, WARRANTY)


def test_an_answer_ends_with_its_tool_results_or_its_intents_time(rig):
    rig.ask(**TRACKING), rig.ask(**WARRANTY)
    assert is_cached(rig, TRACKING, after=26)
    assert not is_cached(rig, TRACKING, after=4) and is_cached(rig, WARRANTY)
    assert not is_cached(rig, WARRANTY, after=3600)


def test_lifetimes_are_spread_and_memory_is_bounded():
    rig = Rig(cache={"answers": 100})

    def hits(tenants, after=0):
        asked = [rig.start(**WARRANTY, tenant=str(n), after=after + n / 100) for n in tenants]
        rig.run()
        return sum(each.reply.source == "exact_cache" for each in asked)

    hits(range(300))
    assert hits(range(200, 300)) == 100
    assert 20 < hits(range(200, 300), after=3420) < 80
    assert hits(range(100)) == 0


def test_an_answer_begun_before_an_invalidation_is_dead_even_if_stored_after_it(rig):
    rig.engine.shared.learn(Invalidation(rig.clock() + 0.05, "shop"))
    rig.ask(**WARRANTY)
    assert not is_cached(rig, WARRANTY)


def test_forgetting_old_writes_never_revives_an_entry(monkeypatch):
    monkeypatch.setattr(invalidations, "MOST_SUBJECTS", 2)
    known = invalidations.Invalidations()
    for number in range(10):
        known.apply(after_write(1 + number, "t", f"c{number}"))
        assert known.latest("t", None, "c0", "personal") >= 1


@pytest.mark.parametrize(("personal", "others_orders_stay"), [(True, True), (False, False)])
def test_a_write_drops_what_it_may_have_changed_and_no_more(personal, others_orders_stay):
    tools = writing_at_once(find_product={"ttl_seconds": 30}, cancel_order={"personal": personal})
    rig = Rig(tools=tools)

    def stock_is_cached():
        rig.ask("stock_and_price", text="is the kettle in stock")
        return rig.last.outcome.tools[0].cached

    for question in (WARRANTY, TRACKING, TRACKING | {"customer_id": "c2"}):
        rig.ask(**question)
    assert [stock_is_cached(), stock_is_cached()] == [False, True]
    cancelling = [calls_tool("cancel_order", '{"order_id": "20270102002"}')]
    rig.ask("cancel_order", cancelling, text="cancel 20270102002", customer_id="c1")
    assert not stock_is_cached() and not is_cached(rig, TRACKING)
    assert is_cached(rig, TRACKING, customer_id="c2") == others_orders_stay
    assert is_cached(rig, WARRANTY)


def reads(rig, *senders):
    """Each asks something new, so that only the tool's result can be cached."""
    asked = [
        rig.start("track_order", conversation_id=token_hex(), **{"customer_id": "c1"} | each)
        for each in senders
    ]
    rig.run()
    return [each.outcome.tools[0] for each in asked]


def test_identical_reads_make_one_call_for_each_customer_and_tenant(rig):
    rig.tool = lambda call: (ToolResult("ok", "{}"), 1)
    assert [use.cached for use in reads(rig, *[{}] * 20)] == [False] + 19 * [True]
    reads(rig, {"customer_id": "c2"}, {"tenant": "other"})
    assert len(rig.tool_calls) == 3


@pytest.mark.parametrize(
    ("status", "kept", "gone"), [("ok", 26, 30), ("not_found", 4, 5), ("server_error", None, 0)]
)
def test_how_long_a_tools_result_is_kept(rig, status, kept, gone):
    rig.tool = lambda call: (ToolResult(status, "{}"), 0)
    uses = reads(rig, {}, {"after": kept or 0.01}, {"after": gone or 0.02})
    assert [use.cached for use in uses] == [False, bool(kept), False]


def test_a_read_that_began_before_a_write_is_not_joined_after_it(rig):
    rig.tool = lambda call: (ToolResult("ok", "{}"), 2)
    rig.loop.call_later(
        0.5, lambda: rig.engine.shared.learn(after_write(rig.clock(), "shop", "c1"))
    )
    assert [use.cached for use in reads(rig, {}, {"after": 1})] == [False, False]


def test_a_request_that_joins_a_read_which_fails_reads_for_itself_within_its_own_deadline():
    rig = Rig(tools={"get_order": {"timeout_seconds": 20}})
    rig.tool = lambda call: (ToolResult("ok", "{}"), HANG)
    uses = reads(rig, {}, {"after": 1})
    assert [(use.status, use.milliseconds) for use in uses] == [
        ("timeout", 20_000),
        ("timeout", 30_000),
    ]


def test_a_repeat_that_was_answered_while_it_queued_needs_no_dispatch(rig):
    first, repeat = rig.start(**WARRANTY), rig.start(**WARRANTY)
    forward, held = rig.pipeline.forward, []

    def hold_the_repeat(stage, job):
        if stage == "lookup" and job.message.id == repeat.request.id:
            held.append(job)
            return rig.pipeline.stored
        return forward(stage, job)

    async def release():
        forward("lookup", *held)
        await rig.pipeline.drain()

    rig.pipeline.forward = hold_the_repeat
    rig.run()
    assert (first.reply.source, repeat.replies) == ("small", [])
    rig.loop.run_until_complete(release())
    assert (repeat.outcome.source, repeat.outcome.neighbour) == ("exact_cache", first.request.id)
    assert repeat.outcome.path == ["rules", "exact", "classifier", "exact"]
