"""How much of a lane is used: at one request a second, at 5,000, and in a backlog.

python -m tests.bench.budget_use            the production engine, on virtual time
python -m tests.bench.budget_use --broker   a real worker on Kafka, catching up a backlog
"""

import argparse
import asyncio
import tempfile
from collections import Counter
from pathlib import Path
from random import Random

from tests.engine.rig import catalogue, sample_settings
from tests.harness import Pipeline, eventually, scratch_broker
from tests.provider import Behaviour
from tiergate.budget.entries import LIVE_LANES
from tiergate.kafka.topics import ensure_topics
from tiergate.promotion.regimes import Regime
from tiergate.promotion.virtual_workers import run_tiergate
from tiergate.promotion.visits import visits
from tiergate.settings import Budget

PACES = {"1 a second": 1, "5,000 a second": 5000, "backlog": 1e9}
DEMANDS = (0.5, 1.5)
SMALL_SHARE = 0.4
# Calls in flight. A lower cap would turn requests away before they claim.
ROOM = 4096
RATES = {"escalation": Budget().escalation.rate, "routed": Budget().routed.rate}
BURSTS = {"escalation": Budget().escalation.burst, "routed": Budget().routed.burst}


def use_of(verdicts, requests):
    """For each lane: the share of its rate granted, after the burst, and of its claims denied."""
    use = {}
    for lane in LIVE_LANES:
        granted, claims = (
            verdicts[lane, "granted"],
            sum(n for (its, _), n in verdicts.items() if its == lane),
        )
        use[lane] = (granted - BURSTS[lane]) / (RATES[lane] * requests), 1 - granted / claims
    return use


def on_virtual_time(pace, demand, requests, burst=BURSTS["escalation"]):
    routed = demand * RATES["routed"]
    traffic = {
        "requests_per_second": pace,
        "small_share": SMALL_SHARE,
        "doubt_share": demand * RATES["escalation"] / SMALL_SHARE,
        "large_share": routed * 2 / 3,
        "unknown_share": routed / 3,
    }
    settings = sample_settings(
        gate={"traffic": traffic},
        models={"small": {"max_in_flight": 1024}, "large": {"max_in_flight": ROOM}},
        budget={"routed": {"hourly_allowance": 0}, "escalation": {"burst": burst}},
    )
    coming = visits(catalogue(), settings.gate.traffic, requests, seed=0)
    seen = run_tiergate(settings, catalogue(), Regime("steady"), coming, seed=0)
    return use_of(seen.verdicts, requests)


def in_a_real_backlog(bootstrap, demand, requests, unknown):
    routed, random = demand * RATES["routed"], Random(0)
    mix = {
        "what is your return policy": SMALL_SHARE,
        "which laptop would you recommend for a student who edits video": routed * (1 - unknown),
        "who won the chess olympiad and what openings did they play": routed * unknown,
        "运费多少": 1 - SMALL_SHARE - routed,
    }
    settings = {"models__large__max_in_flight": ROOM, "ladder__queue_seconds": 300}
    with (
        tempfile.TemporaryDirectory() as folder,
        Pipeline(bootstrap, Path(folder), **settings) as pipeline,
    ):
        pipeline.behave(small=Behaviour(unsure=demand * RATES["escalation"] / SMALL_SHARE))
        asyncio.run(ensure_topics(pipeline.kafka))
        texts = random.choices(list(mix), list(mix.values()), k=requests)
        # A tenant each, so that no cache answers.
        ids = [pipeline.send(text, tenant=f"t{n}") for n, text in enumerate(texts)]
        pipeline.producer.flush()
        pipeline.start_worker()
        pipeline.replies(ids, seconds=300)
        eventually(lambda: len(pipeline.audit("outcome")) >= requests)
        claims = (claim for outcome in pipeline.audit("outcome") for claim in outcome["claims"])
        verdicts = Counter((claim["lane"], claim["verdict"]) for claim in claims)
        print(f"verdicts: {dict(verdicts)}")
        return use_of(verdicts, requests)


def show(name, demand, use):
    for lane, (granted, denied) in use.items():
        figure = f"{granted:.1%} of the rate granted" if demand > 1 else f"{denied:.2%} denied"
        print(f"{name:15} {lane:11} demand {demand} x the rate: {figure}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--broker", action="store_true")
    parser.add_argument("--requests", type=int)
    parser.add_argument("--unknown", type=float, default=1, help="Of routed, with --broker.")
    options = parser.parse_args()
    if not options.broker:
        for name, pace in PACES.items():
            for demand in DEMANDS:
                show(name, demand, on_virtual_time(pace, demand, options.requests or 100_000))
        return
    with scratch_broker() as broker:
        for demand in DEMANDS:
            requests = options.requests or 12_000
            use = in_a_real_backlog(broker.address, demand, requests, options.unknown)
            show("real backlog", demand, use)


if __name__ == "__main__":
    main()
