"""A stored conversation fits in one Kafka record, whatever is sent or retried."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import msgpack

from tests.engine.chat import CANCEL, Chat
from tests.engine.rig import Rig
from tiergate.core.arrivals import Arrival, ReturnAddress
from tiergate.core.events import DeadLetter, Request, Turn
from tiergate.core.ports import ToolResult
from tiergate.kafka.fitting import MAX_VALUE_BYTES

WIDE_CHARACTER = "\U00020000"
LARGEST_CONTEXT = {f"{n:02}{WIDE_CHARACTER * 254}": WIDE_CHARACTER * 2000 for n in range(50)}
LONG_HISTORY = [Turn("user", WIDE_CHARACTER * 8000), Turn("assistant", WIDE_CHARACTER * 8000)]


def record_stored_sizes(rig):
    """Return a list that receives the encoded size of each conversation after each batch."""
    sizes, converse = [], rig.engine.converse

    def converse_and_measure(turns, conversations):
        run = converse(turns, conversations)
        sizes.extend(len(msgpack.encode(stored)) for stored in conversations.values())
        return run

    rig.engine.converse = converse_and_measure
    return sizes


def make_slow_chat():
    chat = Chat(Rig())
    chat.rig.tool = lambda call: (ToolResult("ok", f'"{WIDE_CHARACTER * 15_000}"'), 3)
    return chat


@pytest.mark.parametrize("retry_count", [18, 200])
def test_retries_of_request_in_flight_do_not_grow_the_conversation(retry_count):
    chat = make_slow_chat()
    sizes, context = record_stored_sizes(chat.rig), {str(n): "x" * 2000 for n in range(36)}
    for attempt in range(1 + retry_count):
        sent = chat.send(CANCEL, attempt / 1000, id="retried", context=context)
    chat.rig.run()
    assert max(sizes) < 250_000
    assert {reply.text for reply in sent.replies} == {sent.reply.text}
    assert sent.reply.confirm
    assert chat.rig.all(DeadLetter) == []


def test_discarded_retry_with_own_return_address_gets_dead_letter_and_no_error_reply():
    chat = make_slow_chat()
    fields = {"id": "retried", "context": LARGEST_CONTEXT}
    sent = chat.send(CANCEL, **fields)
    request = Request(CANCEL, tenant="shop", **chat.ids, **fields)
    received_at = int(chat.rig.clock() * 1000)
    retries = [
        Arrival(request, 1, offset, received_at, ReturnAddress(correlation_id=str(offset)))
        for offset in range(3)
    ]
    chat.rig.loop.call_later(1, chat.rig.pipeline.submit, retries)
    chat.rig.run()
    letters = [(letter.cause, letter.offset) for letter in chat.rig.all(DeadLetter)]
    assert letters == [("too_many_retries", 1), ("too_many_retries", 2)]
    assert [bool(reply.confirm) for reply in sent.replies] == [True, True]


MESSAGES = st.tuples(
    st.sampled_from([CANCEL, "yes", WIDE_CHARACTER * 8000]),
    st.sampled_from([{}, {"context": LARGEST_CONTEXT}, {"history": LONG_HISTORY}]),
    st.sampled_from([0.01, 1, 4]),
    st.integers(1, 4),
)


@settings(max_examples=30)
@given(st.lists(MESSAGES, min_size=1, max_size=6))
def test_any_messages_and_retries_fit_the_record_limit_and_are_answered(messages):
    chat, elapsed_seconds, sent = make_slow_chat(), 0, []
    sizes = record_stored_sizes(chat.rig)
    opening = CANCEL, {"context": LARGEST_CONTEXT}, 0, 1
    for index, (text, fields, delay_seconds, copy_count) in enumerate([opening, *messages]):
        for _ in range(copy_count):
            elapsed_seconds += delay_seconds
            sent.append(chat.send(text, elapsed_seconds, id=f"m{index}", **fields))
    chat.rig.run()
    assert max(sizes) <= MAX_VALUE_BYTES
    assert all(request.replies for request in sent)
