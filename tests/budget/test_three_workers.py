"""Three real workers on the real broker, with calls counted at the simulated provider."""

import json
from collections import Counter

from tests.harness import Pipeline, eventually
from tests.provider import Behaviour
from tiergate.agents import READY

QUESTIONS = {
    "escalation": "what is your return policy",
    "routed": "which laptop would you recommend for a student who edits video",
}
RATES, BURST = {"escalation": 0.05, "routed": 0.10}, 10
# Of twenty: with one small answer in five unsure, the lanes are asked for 10% and 15%.
MIX = [QUESTIONS["escalation"]] * 10 + [QUESTIONS["routed"]] * 3 + ["运费多少"] * 7
TEN_TIMES_WORSE = Behaviour(unsure=0.2)
PARTITIONS = 3
SETTINGS = {
    "kafka__partitions": PARTITIONS,
    "budget__escalation__burst": BURST,
    "budget__routed__burst": BURST,
    "budget__routed__hourly_allowance": 0,
    "ladder__grant_seconds": 10,
    "ladder__replay_share": 1,
}


def send(pipeline, ids, count):
    """A tenant each, so that no cache answers. Returns the replies."""
    numbers = range(len(ids), len(ids) + count)
    ids += [pipeline.send(MIX[n % len(MIX)], n % PARTITIONS, tenant=f"t{n}") for n in numbers]
    return pipeline.replies(ids[-count:])


def calls_at_the_provider(pipeline):
    asked = Counter(body["messages"][-1]["content"] for body in list(pipeline.large.received))
    return {lane: asked[question] for lane, question in QUESTIONS.items()}


def test_a_worse_small_model_and_a_throttling_large_one_stay_inside_the_bound(bootstrap, tmp_path):
    with Pipeline(bootstrap, tmp_path, **SETTINGS) as pipeline:
        for worker in [pipeline.spawn("run") for _ in range(3)]:
            worker.wait_for(READY)
        # Send requests until all three workers have answered some, which shows that each owns a
        # partition.
        ids = []

        def all_three_at_work():
            replies = send(pipeline, ids, 10)
            return len({reply["attempt"].partition("-")[0] for reply in replies}) == 3

        eventually(all_three_at_work)
        pipeline.behave(small=TEN_TIMES_WORSE)
        replies = send(pipeline, ids, 600)
        before, first_night = calls_at_the_provider(pipeline), len(ids)
        pipeline.behave(TEN_TIMES_WORSE, Behaviour(calls_per_second=3, retry_after=0.1))
        replies += send(pipeline, ids, 600)

        for lane, calls in calls_at_the_provider(pipeline).items():
            assert BURST < before[lane] <= RATES[lane] * first_night + BURST
            assert calls <= RATES[lane] * len(ids) + BURST
        degraded = [reply for reply in replies if reply["reason"] and reply["source"] != "large"]
        assert {"lane_empty", "throttled"} <= {reply["cause"] for reply in degraded}
        assert all(each["degraded"] and "may be incomplete" in each["text"] for each in degraded)
        assert all(reply["text"] for reply in replies)
        sampled = {reply["id"] for reply in degraded}
        eventually(lambda: {each["id"] for each in pipeline.log("replay").events()} >= sampled)

        eventually(lambda: len(pipeline.audit("call")) >= pipeline.large.calls)
        audited = pipeline.audit("call")
        assert len({each["id"] for each in audited}) == len(audited)
        left = json.loads(pipeline.command("budget", "--json").stdout)
        assert pipeline.large.calls <= sum(lane["grants"] for lane in left["lanes"].values())
        assert all(0 < left["lanes"][lane]["requests"] <= len(ids) for lane in RATES)
