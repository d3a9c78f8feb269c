"""Workers that pay for the small model out of leases, on virtual time."""

import asyncio
from random import Random

import pytest

from tests.budget.ledgers import MIDNIGHT, Story
from tiergate.budget.bill import LEASE_SECONDS, Bill
from tiergate.budget.books import DAY
from tiergate.budget.entries import MILLION, UNREACHABLE, Lease, LeaseEnd
from tiergate.budget.local import LocalLedger
from tiergate.promotion.virtual_time import on_virtual_time, virtual_clock
from tiergate.settings import Budget
from tiergate.settings.spending import TenantBudget

WORST = 1000


class DistantLedger(LocalLedger):
    def __init__(self, tenants=None, **budget):
        super().__init__(Budget(**budget), virtual_clock, tenants)
        self.leases, self.is_away = 0, False

    async def petition(self, petition, patience):
        self.leases += isinstance(petition, Lease)
        await asyncio.sleep(0.02)
        verdict = UNREACHABLE if self.is_away else await super().petition(petition, patience)
        await asyncio.sleep(0.02)
        return verdict

    def worker(self):
        return Bill(self, virtual_clock, 2)


async def call(bill, cost=100, seconds=0.3, tenant="shop", service="small"):
    """What the call cost, or why it was not made."""
    settle = await bill.reserve(tenant, False, service, WORST)
    if isinstance(settle, str):
        return settle
    await asyncio.sleep(seconds)
    settle(cost)
    return WORST if cost is None else cost


async def until_refused(bill, **how):
    spent = 0
    while isinstance(cost := await call(bill, **how), int):
        spent += cost
        assert spent < MILLION
    return spent


@pytest.mark.parametrize("seed", range(4))
def test_workers_that_die_at_any_moment_never_pass_the_ceiling(seed):
    async def run():
        ledger, random, billed = DistantLedger(bill_per_day=0.3), Random(seed), []
        workers = [ledger.worker() for _ in range(3)]

        async def one(number):
            await asyncio.sleep(number / 50)
            bill, cost = random.choice(workers), random.choice([100, 700, WORST])
            if isinstance(settle := await bill.reserve("shop", False, "small", WORST), str):
                return
            billed.append(cost)
            await asyncio.sleep(random.random())
            if bill in workers and random.random() < 0.01:
                workers[workers.index(bill)] = ledger.worker()
            if bill in workers:
                settle(random.choice([cost, None]))

        await asyncio.gather(*map(one, range(800)))
        assert 100_000 < sum(billed) <= ledger.books.bill_today <= 300_000

    on_virtual_time(run())


def test_a_thousand_calls_take_few_leases_and_what_they_leave_is_given_back():
    async def run():
        ledger = DistantLedger(bill_per_month=100)
        bill = ledger.worker()
        for _ in range(50):
            await asyncio.gather(*(call(bill) for _ in range(20)))
        assert ledger.leases < 10 and ledger.books.bill_today > 100_000
        await asyncio.sleep(LEASE_SECONDS)
        books = ledger.books
        assert books.bill_this_month == books.accounts["shop"].bill_this_month == 100_000

    on_virtual_time(run())


def test_nearly_all_of_a_ceiling_can_be_used_and_the_next_day_has_it_anew():
    async def run():
        bill = DistantLedger(bill_per_day=0.02).worker()
        for _ in range(2):
            assert 20_000 - WORST <= await until_refused(bill) <= 20_000
            await asyncio.sleep(DAY / 1000)

    on_virtual_time(run())


def test_a_stopping_worker_gives_back_its_lease_and_a_call_of_unknown_cost_is_charged_in_full():
    async def run():
        ledger = DistantLedger(bill_per_day=1)
        await call(bill := ledger.worker(), cost=None)
        bill.close()
        assert ledger.books.bill_today == ledger.books.accounts["shop"].bill_today == WORST

    on_virtual_time(run())


def test_with_no_ceiling_no_call_waits_for_the_ledger_and_the_bill_is_still_kept():
    async def run():
        ledger = DistantLedger()
        await call(ledger.worker())
        await call(ledger.worker(), tenant="default", service="offline")
        await asyncio.sleep(1)
        assert (ledger.leases, ledger.books.bill_today) == (0, 200)
        assert list(ledger.books.accounts) == ["shop"]

    on_virtual_time(run())


def test_under_a_ceiling_nothing_is_spent_while_the_ledger_is_away():
    async def run():
        ledger = DistantLedger(bill_per_day=1)
        bill, ledger.is_away = ledger.worker(), True
        assert {*await asyncio.gather(*(call(bill) for _ in range(9)))} == {"ledger_unreachable"}
        assert ledger.leases == 1
        ledger.is_away = False
        await asyncio.sleep(3)
        assert await call(bill) == 100

    on_virtual_time(run())


def test_a_tenants_own_ceiling_counts_its_calls_in_flight():
    async def run():
        bill = DistantLedger({"shop": TenantBudget(bill_per_day=0.01)}).worker()
        made = await asyncio.gather(*(call(bill, cost=WORST) for _ in range(50)))
        assert made.count(WORST) == 10
        assert (await call(bill), await call(bill, tenant="other")) == ("bill_ceiling", 100)

    on_virtual_time(run())


def test_a_flood_on_the_small_model_leaves_the_others_their_part_and_the_large_model():
    async def run():
        ledger = DistantLedger(bill_per_day=0.1)
        await call(bill := ledger.worker(), tenant="quiet")
        assert 45_000 < await until_refused(bill, cost=WORST, tenant="loud") <= 80_000
        assert await call(bill, tenant="quiet", service="large") == 100

    on_virtual_time(run())


def test_a_lease_is_charged_once_ends_once_and_stays_charged_if_it_never_ends():
    story = Story()
    for id in ("lost", "lost", "ended"):
        story.append(Lease(id, 1000))
    for _ in range(2):
        story.append(LeaseEnd("ended", 300))
    story.wait(700)
    assert (story.books.bill_today, story.books.leases) == (1300, {})


def test_what_yesterdays_lease_leaves_is_not_todays_to_spend():
    story = Story()
    story.now = MIDNIGHT - 1
    story.append(Lease("late", 1000))
    story.wait(1)
    story.append(LeaseEnd("late", 300))
    assert (story.books.bill_today, story.books.bill_this_month) == (0, 300)
