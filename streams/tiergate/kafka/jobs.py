"""Jobs as they are stored in the topics between the stages."""

from collections.abc import Iterator

from msgspec import Struct, convert, msgpack

from tiergate.budget.entries import Span
from tiergate.core.arrivals import Rejection, ReturnAddress
from tiergate.core.events import UNREADABLE, Turn
from tiergate.core.message import NO_NOTES, Message, Notes, Offer, Route
from tiergate.core.trace import Nearest, Trace
from tiergate.engine.ports import Job
from tiergate.kafka.batches import Batch


class _StoredJob(Struct, array_like=True, gc=False):
    """The stored format: add fields only at the end, with defaults."""

    tenant: str
    id: str
    text: str
    question: str
    language: str
    partition: int
    offset: int
    received_at: int
    return_address: ReturnAddress
    customer_id: str | None
    conversation_id: str | None
    history: list[Turn]
    context: dict[str, str]
    fragment: bool
    route: Route
    similarity: float | None
    refused_by: str | None
    path: list[str]
    credit: list[Span]
    neighbour: str | None = None
    topic: str | None = None
    consent: Offer | None = None
    has_context: bool = False
    possible_languages: tuple[str, ...] = ()
    notes: Notes = NO_NOTES
    may_be_retry: bool = False


_encode = msgpack.Encoder().encode
_decode = msgpack.Decoder(_StoredJob).decode
_NONE_NEAR = Nearest(None)


def encode_job(job: Job) -> bytes:
    message, nearest, path = job.message, _NONE_NEAR, []
    for each in job.trace:
        if isinstance(each, str):
            path.append(each)
        elif isinstance(each, Nearest):
            nearest = each
    return _encode(
        _StoredJob(
            message.tenant,
            message.id,
            message.text,
            message.question,
            message.language,
            message.partition,
            message.offset,
            message.received_at,
            message.return_address,
            message.customer_id,
            message.conversation_id,
            message.history,
            message.context,
            message.fragment,
            job.route,
            nearest.similarity,
            nearest.refused_by,
            path,
            job.credit,
            nearest.request_id,
            message.topic,
            message.consent,
            message.has_context,
            message.possible_languages,
            message.notes,
            message.may_be_retry,
        )
    )


def decode_job(value: bytes) -> Job:
    stored = _decode(value)
    trace: Trace = tuple(stored.path)
    if stored.similarity is not None:
        trace += (Nearest(stored.neighbour, stored.similarity, stored.refused_by),)
    message = convert(stored, Message, from_attributes=True)
    return Job(message, stored.route, trace, stored.credit)


def jobs_in(batch: Batch) -> Iterator[Job | Rejection]:
    for record in batch.records:
        value = record.value or b""
        place = record.topic, record.partition, record.offset, value
        try:
            job = decode_job(value)
        except UNREADABLE:
            yield Rejection("bad_job", "only workers may write to this topic", *place)
        else:
            yield job
