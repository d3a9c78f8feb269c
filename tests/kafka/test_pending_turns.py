"""Which offset of `turns` stays uncommitted while messages wait."""

from tiergate.core.message import Message
from tiergate.engine.ports import Logged, Said
from tiergate.kafka.batches import Batch
from tiergate.kafka.pending_turns import PendingTurns
from tiergate.state.conversation import Conversation
from tiergate.state.moves import Heard


def build_turn(thread, offset):
    message = Message(tenant="shop", id="1", text="", question="", language="en", offset=offset)
    return Logged(Said(thread, message, []), 0, 0, offset), Heard(b"", message, 0)


def test_limit_is_the_oldest_waiting_message_or_pending_consent():
    pending_turns = PendingTurns()
    first, consent = build_turn(b"a", 5)
    second, older = build_turn(b"b", 6)
    third, newer = build_turn(b"b", 7)

    def apply_batch(turns, generation=1, **states):
        conversations = {thread.encode(): state for thread, state in states.items()}
        return pending_turns.apply_batch(Batch(generation, [], {}), turns, conversations)

    assert apply_batch([first], a=Conversation(yes=consent)) == {0: 5}
    assert apply_batch([second, third], b=Conversation(waiting=[older, newer])) == {0: 5}
    assert apply_batch([], a=Conversation()) == {0: 6}
    assert apply_batch([], b=Conversation(waiting=[newer])) == {0: 7}
    assert apply_batch([], generation=2) == {}
