"""The in-memory pipeline passes jobs unencoded, so only this test sees a field that is lost."""

from msgspec import structs

from tiergate.core.arrivals import ReturnAddress
from tiergate.core.events import Turn, Write
from tiergate.core.message import Message, Notes, Offer, Route
from tiergate.engine.ports import Job
from tiergate.kafka.jobs import decode_job, encode_job

# Only the conversation's owner reads these, before the first job is made.
OWNER_FIELDS = {"from_agent", "closes", "confirmation_id", "history_is_complete"}


def test_job_keeps_every_message_field_that_a_later_stage_reads():
    write = Write("cancel_order", {"order_id": "1"})
    fields = dict.fromkeys(("tenant", "id", "text", "question", "language"), "required") | {
        **dict.fromkeys(("customer_id", "conversation_id", "topic"), "optional"),
        **dict.fromkeys(("partition", "offset", "received_at"), 7),
        **dict.fromkeys(("fragment", "has_context", "may_be_retry"), True),
        "return_address": ReturnAddress("avro"),
        "history": [Turn("user", "hello")],
        "context": {"store": "eu"},
        "consent": Offer(
            writes=[write], request_id="1", customer_id="c", intent="i", language="en"
        ),
        "possible_languages": ("en",),
        "notes": Notes(written=[write]),
    }
    assert fields.keys() | OWNER_FIELDS == set(Message.__struct_fields__)
    decoded = decode_job(encode_job(Job(Message(**fields), Route("small"), (), []))).message
    assert fields.items() <= structs.asdict(decoded).items()
