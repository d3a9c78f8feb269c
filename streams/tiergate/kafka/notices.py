"""The topics that tell every worker of holds, invalidations and shared answers."""

import logging

from msgspec import json

from tiergate.cache.answers import CachedAnswer
from tiergate.core.acks import Ack
from tiergate.core.digest import digest
from tiergate.core.events import UNREADABLE
from tiergate.engine.ports import Notice
from tiergate.engine.shared import SharedState
from tiergate.kafka.outbox import Outbox
from tiergate.kafka.tail import Record
from tiergate.kafka.topics import Topics
from tiergate.state.holds import Hold

log = logging.getLogger(__name__)

decode_notice = json.Decoder(Notice).decode
decode_answer = json.Decoder(CachedAnswer).decode


def publish_notice(outbox: Outbox, topics: Topics, notice: Notice) -> Ack:
    # Compaction keeps the last notice about each subject.
    subject: tuple[object, ...] = (
        (notice.tenant, notice.conversation_id)
        if isinstance(notice, Hold)
        else (notice.tenant, notice.intent, notice.customer_id, *notice.bases)
    )
    return outbox.put(topics.notices, digest(*subject), json.encode(notice))


def learn_from(records: list[Record], topics: Topics, shared: SharedState) -> None:
    for record in records:
        decode = decode_answer if record.topic == topics.answers else decode_notice
        try:
            shared.learn(decode(record.value or b""))
        except UNREADABLE:
            log.warning("skipped an unreadable record: %s at %d", record.topic, record.offset)
