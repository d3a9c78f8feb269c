"""Any policy, any traffic and any faults: P1 to P4 hold, as the providers and customers see it."""

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.engine.rig import catalogue, sample_settings
from tiergate.promotion.promises import broken_promises
from tiergate.promotion.regimes import Regime
from tiergate.promotion.virtual_workers import run_tiergate
from tiergate.promotion.visits import visits

one_of = st.sampled_from


def table(**fields):
    return st.fixed_dictionaries(fields)


lanes = table(rate=one_of([0, 0.02, 0.1]), burst=one_of([1, 5, 50]))
policies = st.builds(
    sample_settings,
    budget=table(
        escalation=lanes,
        routed=lanes,
        calls_per_minute=one_of([None, None, 10]),
        money_per_day=one_of([None, None, 0.05]),
        memory_seconds=one_of([300, 2]),
    ),
    ladder=one_of([{}, {"small_seconds": 0.8, "deadline_seconds": 4, "queue_seconds": 1}]),
    confidence=table(
        signals=st.lists(one_of(["logprobs", "rules", "judge"]), unique=True),
        combine=one_of(["all", "any"]),
    ),
    models=table(
        small=table(max_in_flight=one_of([256, 3])),
        large=table(max_in_flight=one_of([128, 2])),
        judge=one_of([None, {"model": "a judge"}]),
    ),
    gate=table(
        traffic=table(
            requests_per_second=one_of([1, 50, 5000, 1e9]),
            workers=st.integers(1, 4),
            large_share=one_of([0.04, 0.3]),
            large_seconds=one_of([1, 3]),
        )
    ),
)
regimes = st.builds(
    Regime,
    name=st.just("any"),
    worse=one_of([1, 10, 50]),
    throttled=st.booleans(),
    large_failing=one_of([0, 0.3, 1]),
    redelivered=one_of([0, 0.3]),
    unanswered=one_of([0, 0, 0.2, 1]),
)


@settings(max_examples=30)
@given(policies, regimes, st.integers(0, 1000))
def test_the_promises_hold(chosen, regime, seed):
    coming = visits(catalogue(), chosen.gate.traffic, 400, seed)
    seen = run_tiergate(chosen, catalogue(), regime, coming, seed)
    assert not any(broken_promises(seen, chosen).values())
    granted = sum(count for (_, word), count in seen.verdicts.items() if word == "granted")
    assert len(seen.calls) <= granted
