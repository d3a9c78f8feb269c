"""What a process that may call the large model holds open: the ledger, and the audit log."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from tiergate.kafka.checkpoints import Checkpoints
from tiergate.kafka.ledger import KafkaLedger
from tiergate.kafka.outbox import Outbox, outbox
from tiergate.kafka.sink import KafkaSink
from tiergate.kafka.topics import Topics, ensure_topics
from tiergate.ladder.assembly import Callees
from tiergate.settings import Kafka, Settings
from tiergate.upstream.endpoints import chat_endpoint, own_signal, tool_endpoints


@asynccontextmanager
async def writers(kafka: Kafka) -> AsyncIterator[tuple[Outbox, KafkaSink, KafkaLedger]]:
    """Makes any topic that is missing. The ledger gives verdicts only once it is being followed."""
    await ensure_topics(kafka)
    topics = Topics(kafka.prefix)
    async with outbox(kafka) as box:
        await box.synchronise_clock()
        await Checkpoints(kafka, box).pin_partition_counts()
        ledger = KafkaLedger(box, topics)
        try:
            yield box, KafkaSink(box, topics, kafka.encoding), ledger
        finally:
            ledger.flush()


def real_callees(settings: Settings, sink: KafkaSink) -> Callees:
    return Callees(
        chat=partial(chat_endpoint, settings),
        call_tool=tool_endpoints(settings),
        record_call=sink.record_call,
        own_signal=own_signal(settings),
    )
