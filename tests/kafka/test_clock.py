"""The estimate of the broker's time, from simulated acknowledgements."""

import random

import pytest

from tiergate.kafka.clock import BrokerClock


@pytest.mark.parametrize("true_offset", [0, -10, 60, -7200])
def test_offset_converges_and_slow_round_trips_do_not_disturb_it(true_offset, caplog):
    clock, generator = BrokerClock(), random.Random(0)
    for index in range(200):
        sent_at = 1_800_000_000 + index * 100.0
        latencies = [0.001] if index == 0 else [0.001, 0.05, 30]
        appended_at = sent_at + generator.choice(latencies)
        acked_at = appended_at + generator.choice(latencies)
        clock.apply_ack(sent_at, int((appended_at + true_offset) * 1000), acked_at)
        assert clock.offset_seconds == pytest.approx(true_offset, abs=0.003 if true_offset else 0)
    assert len(caplog.messages) == bool(true_offset)


def test_local_clock_that_is_set_right_is_followed():
    clock = BrokerClock()
    clock.apply_ack(1010, 1_000_000, 1010.001)
    clock.apply_ack(2000, 2_000_000, 2000.001)
    assert clock.offset_seconds == pytest.approx(0, abs=0.002)
