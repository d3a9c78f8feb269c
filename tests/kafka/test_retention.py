"""Until when a topic's settings let it keep a record."""

import pytest

from tiergate.kafka.retention import last_moment
from tiergate.kafka.topics import DAY


@pytest.mark.parametrize(
    "config",
    [
        {"cleanup.policy": "compact,delete"},
        {"cleanup.policy": "compact"},
        {"retention.ms": "-1"},
        {"segment.ms": str(2**63 - 1)},
    ],
)
def test_no_time_is_stated_where_the_settings_give_none(config):
    usual = {"cleanup.policy": "delete", "retention.ms": str(DAY), "segment.ms": str(7 * DAY)}
    assert last_moment(usual, 0)[0] > 8 * DAY
    until, why = last_moment(usual | config, 0)
    assert until is None and next(iter(config)) in why
