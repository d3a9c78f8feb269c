import asyncio
from itertools import count
from random import Random

import pytest

from tests.engine.rig import HANG, HARD, Rig, fails, says
from tiergate.ladder.breaker import Breaker
from tiergate.promotion.virtual_time import on_virtual_time, virtual_clock

senders = count()


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def breaker(clock):
    return Breaker("a model", clock)


def begin(breaker, sender=None):
    sender = sender or f"someone {next(senders)}"
    assert not breaker.refusal(sender)
    return breaker.begin(sender)


def end(breaker, call, status, retry_after=None):
    call.status, call.retry_after = status, retry_after
    breaker.end(call)


def call(breaker, *statuses, sender=None, retry_after=None):
    for status in statuses:
        end(breaker, begin(breaker, sender), status, retry_after)


def test_it_opens_lets_one_probe_through_backs_off_and_closes(breaker, clock):
    call(breaker, *["ok", "server_error"] * 5)
    assert breaker.refusal("ann") == "breaker_open"
    clock.now += 2
    probe = begin(breaker)
    assert breaker.refusal("ann") == "breaker_open"
    end(breaker, probe, "timeout")
    clock.now += 3.9
    assert breaker.refusal("ann") == "breaker_open"
    clock.now += 0.2
    call(breaker, "not_sent", "ok", "server_error")
    assert not breaker.is_open


def test_a_straggler_from_before_it_opened_is_no_probe(breaker, clock):
    straggler = begin(breaker)
    clock.now += 5
    call(breaker, *["server_error"] * 10)
    end(breaker, straggler, "ok")
    assert breaker.is_open


@pytest.mark.parametrize("status", ["server_error", "timeout", "forbidden", "misconfigured"])
def test_one_senders_failures_never_open_it(breaker, status):
    call(breaker, *[status] * 100, sender="ann")
    assert not breaker.is_open


@pytest.mark.parametrize("status", ["bad_request", "forbidden", "refused"])
def test_a_requests_own_fault_counts_only_in_a_long_run_across_senders(breaker, status):
    call(breaker, *([status] * 9 + ["ok"]) * 5)
    assert not breaker.is_open
    call(breaker, *[status] * 10)
    assert breaker.is_open


def test_a_pause_is_one_senders_until_a_second_meets_it_and_is_then_probed(breaker, clock):
    call(breaker, "throttled", sender="ann", retry_after=3600)
    assert breaker.refusal("ann") == "throttled"
    call(breaker, "ok")
    call(breaker, "throttled", sender="bob", retry_after=3600)
    assert not breaker.is_open
    call(breaker, "throttled", sender="cat", retry_after=3600)
    for seconds in (15, 30, 60):
        clock.now += seconds - 0.5
        assert breaker.refusal("dan") == "throttled"
        clock.now += 0.5
        call(breaker, "throttled", retry_after=3600)
    clock.now += 120
    call(breaker, "ok", "ok", sender="ann")


def test_a_throttle_that_names_no_time_is_a_short_pause_that_grows(breaker, clock):
    call(breaker, "throttled", "throttled")
    for seconds in (1, 2, 4, 8, 16, 30, 30):
        clock.now += seconds - 0.5
        assert breaker.refusal("ann") == "throttled"
        clock.now += 0.5
        call(breaker, "throttled")


def test_out_of_money_pauses_for_long_and_alerts_once(breaker, clock, caplog):
    for each in [begin(breaker) for _ in range(4)]:
        end(breaker, each, "out_of_money")
    clock.now += 59
    assert breaker.refusal("ann") == "out_of_money"
    assert [record.levelname for record in caplog.records] == ["ERROR"]


@pytest.mark.parametrize(
    ("status", "most"), [("out_of_money", 8), ("bad_request", 28), ("misconfigured", 28)]
)
def test_an_hour_of_a_dead_account_costs_few_reservations(status, most):
    rig = Rig(budget={"routed": {"rate": 1}})
    rig.usual["large"] = lambda _: fails(status)
    asked = [rig.start(HARD, after=seconds) for seconds in range(0, 3600, 5)]
    rig.run()
    assert 2 <= rig.events.count("large") <= most
    assert {each.reply.source for each in asked} == {"small"}


def test_a_model_that_hangs_for_ten_customers_is_left_alone():
    rig = Rig()
    for _ in range(10):
        rig.ask(small=[says(seconds=HANG)])
    assert rig.engine.ladder.small.models[0].admission.breaker.is_open


def test_calls_that_had_almost_no_time_are_no_evidence(breaker):
    call(breaker, *["no_logprobs", "out_of_time", "not_sent"] * 20)
    assert not breaker.is_open


@pytest.mark.parametrize(
    ("failing", "seconds_to_fail", "opens"),
    [(0.2, 0.01, False), (0.9, 0.01, True), (1, 3, True), (0.02, 10, False)],
)
def test_at_a_high_rate_it_tells_an_outage_from_bad_luck(failing, seconds_to_fail, opens):
    breaker, random, refused = Breaker("a model", virtual_clock), Random(0), []

    async def one_call(number):
        await asyncio.sleep(1 + number / 1000 + random.random() / 100)
        if breaker.refusal(number):
            refused.append(number)
            return
        begun, status = breaker.begin(number), "server_error" if random.random() < failing else "ok"
        await asyncio.sleep(0.3 if status == "ok" else seconds_to_fail)
        end(breaker, begun, status)

    async def all_calls():
        await asyncio.gather(*map(one_call, range(4000)))

    on_virtual_time(all_calls())
    assert (bool(refused) or breaker.is_open) == opens


def calls_of(breaker, tenant, status, many):
    for _ in range(many):
        if not breaker.refusal(sender := (tenant, next(senders))):
            call(breaker, status, sender=sender)


def test_one_tenants_outage_and_anothers_bad_luck_stop_only_the_first(breaker, clock):
    calls_of(breaker, "quiet", "server_error", 2)
    calls_of(breaker, "loud", "server_error", 100)
    clock.now += 1
    calls_of(breaker, "quiet", "ok", 1)
    assert breaker.refusal(("loud", "ann")) and not breaker.refusal(("quiet", "ann"))
    assert (breaker.is_open, breaker.stopped_tenants) == (False, 1)
    clock.now += 60
    assert breaker.stopped_tenants == 0


def test_an_outage_that_many_tenants_meet_stops_it_for_all(breaker):
    for tenant in range(11):
        calls_of(breaker, tenant, "server_error", 1)
    assert breaker.refusal(("newcomer", "ann")) == "breaker_open"


def test_a_tenant_that_always_asks_first_and_fails_cannot_keep_it_open(breaker, clock):
    for tenant in range(11):
        calls_of(breaker, tenant, "server_error", 1)
    for _ in range(2):
        clock.now += 30
        calls_of(breaker, "loud", "server_error", 5)
    calls_of(breaker, "quiet", "ok", 1)
    assert not breaker.is_open and not breaker.refusal(("newcomer", "ann"))


def test_a_pause_is_one_tenants_until_another_meets_it(breaker):
    calls_of(breaker, "loud", "throttled", 5)
    assert breaker.refusal(("loud", "ann")) and not breaker.refusal(("newcomer", "ann"))
    calls_of(breaker, "quiet", "throttled", 1)
    assert breaker.refusal(("newcomer", "ann")) == "throttled"
