import pytest

from tests.engine.rig import policy
from tiergate.core.events import Turn
from tiergate.learning.traffic import traffic_row


@pytest.mark.parametrize(
    "text", ["ok", "好的", "yes, cancel it", "thanks a lot", "20270102001", "[image]"]
)
def test_what_names_no_intent_is_not_traffic(text):
    offer = [Turn("assistant", "Shall I cancel it?")]
    assert traffic_row(text, offer, "w", policy(), ["cancel_order"]) is None
