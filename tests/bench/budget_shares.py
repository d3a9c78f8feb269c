"""What a tenant whose demand is half its rate is denied, beside simulated neighbours.

python -m tests.bench.budget_shares            in the fold, and in the engine on virtual time
python -m tests.bench.budget_shares --cost     what credit costs as tenants alternate
"""

import argparse
import asyncio
import itertools
import time
from collections import Counter
from random import Random
from types import SimpleNamespace

from msgspec import msgpack

from tests.budget.ledgers import NOON, Story
from tests.engine.rig import HARD, Rig, policy, says, unsure
from tiergate.budget.carry import pass_on
from tiergate.budget.entries import LIVE_LANES, Credit, Span
from tiergate.budget.purses import Purses
from tiergate.core.arrivals import Arrival, ReturnAddress
from tiergate.core.events import Outcome, Request
from tiergate.core.message import Route
from tiergate.settings import Budget

REASON = {"escalation": "low_confidence", "routed": "large_intent"}
RATE = {"escalation": Budget().escalation.rate, "routed": Budget().routed.rate}


def _flood(story, reason, random, step):
    story.send("loud", 4)
    for _ in range(2):
        story.claim(reason, tenant="loud")


def _claims_alone(story, reason, random, step):
    story.claim(reason, tenant="loud")


def _saves_and_dumps(story, reason, random, step):
    if random.random() < 0.2:
        story.send("loud", 2000)
        story.drain(reason, tenant="loud")


def _ten_floods(story, reason, random, step):
    story.send(tenant := f"loud-{random.randrange(10)}", 10)
    for _ in range(2):
        story.claim(reason, tenant=tenant)


def _new_names(story, reason, random, step):
    story.send(tenant := f"name-{step}")
    story.claim(reason, tenant=tenant)


def _flood_among_hundreds(story, reason, random, step):
    story.send(tenant := f"other-{random.randrange(300)}", 10)
    if random.random() < (0.25 if reason == "low_confidence" else 0.5):
        story.claim(reason, tenant=tenant)
    story.claim(reason, tenant="loud")


# Each acts once for every ten requests of the quiet tenant.
NEIGHBOURS = {
    "a flood": _flood,
    "claims that earn nothing": _claims_alone,
    "saving up and spending at once": _saves_and_dumps,
    "ten floods": _ten_floods,
    "a new name for each claim": _new_names,
    "a flood among 300 quiet tenants": _flood_among_hundreds,
}


def denied_in_the_fold(neighbours, lane, claims, seed=0, lifetime=None):
    """The neighbours have a head start. With `lifetime`, a new quiet tenant takes the place of the
    last after so many claims."""
    story, random, act, reason = Story(), Random(seed), NEIGHBOURS[neighbours], REASON[lane]
    story.send("another")
    for step in range(-200, 0):
        act(story, reason, random, step)
    verdicts = Counter()
    for step in itertools.count():
        tenant = f"quiet-{verdicts.total() // (lifetime or claims)}"
        act(story, reason, random, step)
        story.send(tenant, 10)
        for _ in range(_wanted(random, lane)):
            verdicts[story.claim(reason, tenant=tenant).word] += 1
        if verdicts.total() >= claims:
            break
    return 1 - verdicts["granted"] / verdicts.total()


def _wanted(random, lane):
    return sum(random.random() < RATE[lane] / 2 for _ in range(10))


def denied_in_the_engine(requests, pace, quiet_tenants, loud_share=0.5):
    """By lane, the quiet tenants' claims and how many were denied. Every one of the loud tenant's
    requests wants the large model. Three in five of the quiet ones' are answered by a rule."""
    routes, random = {}, Random(0)
    rig = Rig(
        find_routes=lambda _, pairs: [routes[message.id] for message, _ in pairs],
        models={"small": {"max_in_flight": 256}, "large": {"max_in_flight": 4096}},
        budget={"routed": {"hourly_allowance": 0}},
    )
    rig.usual["small"] = lambda turns: (unsure if "doubt" in turns[-1]["content"] else says)(
        seconds=random.uniform(0.2, 0.6)
    )

    def request(number):
        is_loud, draw = random.random() < loud_share, random.random()
        tenant = "loud" if is_loud else f"quiet-{random.randrange(quiet_tenants)}"
        hard, doubted = (0.5, 1) if is_loud else (0.05, 0.075)
        intent = HARD if draw < hard else "return_policy"
        text = f"{'doubt' if draw < doubted else 'question'} {number}"
        routes[str(number)] = Route(policy().intent(intent).tier, intent)
        return Request(
            text if is_loud or draw < 0.4 else "运费多少", str(number), tenant, f"u{number}"
        )

    async def send():
        batch = max(1, min(500, int(pace / 10)))
        for first in range(0, requests, batch):
            await asyncio.sleep(batch / pace)
            at, numbers = int(rig.clock() * 1000), range(first, first + batch)
            rig.pipeline.submit([Arrival(request(n), 0, n, at, ReturnAddress()) for n in numbers])
        await rig.pipeline.drain()

    rig.loop.run_until_complete(send())
    outcomes = rig.all(Outcome)
    claims = [claim for each in outcomes if each.tenant != "loud" for claim in each.claims]
    by_lane = {lane: [each.verdict for each in claims if each.lane == lane] for lane in LIVE_LANES}
    return {lane: (len(its), len(its) - its.count("granted")) for lane, its in by_lane.items()}


def cost_of_credit(tenants, travelling, requests=50_000):
    """Microseconds of CPU and bytes of ledger for a request: to carry its credit through three
    stages, deal it out and fold it."""
    story, random, entries = Story(), Random(0), []
    purses = Purses(SimpleNamespace(append=entries.append), 0)
    names = [f"tenant-{number % tenants}" for number in range(requests)]
    goes_on = [name if random.random() < travelling else None for name in names]
    began = time.process_time()
    for first in range(0, requests, 500):
        batch = range(first, first + 500)
        credits = [[Span(0, n, n, 1, NOON, NOON, {names[n]: 1})] for n in batch]
        travellers = goes_on[first : first + 500]
        for _ in range(3):
            credits, left_over = pass_on(credits, travellers)
            travellers = [each for each in travellers if each]
            entries += [Credit(lane, left_over) for lane in LIVE_LANES if left_over]
        for purse in purses.deal(credits, [(each, "escalation") for each in travellers]):
            purse.pay_in()
    for entry in entries:
        story.append(entry)
    seconds = time.process_time() - began
    return 1e6 * seconds / requests, len(msgpack.encode(entries)) / requests


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cost", action="store_true")
    if parser.parse_args().cost:
        for travelling, tenants in itertools.product((0, 0.4), (1, 10, 20_000)):
            microseconds, size = min(cost_of_credit(tenants, travelling) for _ in range(2))
            print(
                f"{travelling:4.0%} travel, {tenants} tenants: {microseconds:.1f} µs, {size:.1f} B"
            )
        return
    for neighbours, lane in itertools.product(NEIGHBOURS, LIVE_LANES):
        old, new = (denied_in_the_fold(neighbours, lane, 3000, lifetime=n) for n in (None, 3))
        print(f"{neighbours:32} {lane:11} {old:6.2%}; in a tenant's first three claims {new:6.2%}")
    for pace, tenants in itertools.product((20, 1e9), (1, 10, 20_000)):
        print(f"{pace:g} a second, {tenants} quiet:", denied_in_the_engine(12_000, pace, tenants))


if __name__ == "__main__":
    main()
