"""The engine's outputs on Kafka: the topic, key and encoding of each, and how long it gathers."""

import asyncio
import secrets
from zlib import crc32

from msgspec import json, msgpack, structs

from tiergate.audit import metrics
from tiergate.budget.ports import Patience
from tiergate.cache.answers import CachedAnswer
from tiergate.core.acks import Ack
from tiergate.core.arrivals import Encoding, Rejection, ReturnAddress
from tiergate.core.events import DeadLetter, Outcome, PremiumCall, ReplaySample, Reply, Ticket
from tiergate.core.message import Message
from tiergate.engine.ports import Job, Notice, Said, Stage, TurnEvent
from tiergate.engine.records import dead_letter, error_reply, finished
from tiergate.kafka.beat import Beat
from tiergate.kafka.fitting import (
    MAX_VALUE_BYTES,
    RecordTooLargeError,
    encode_to_fit,
    encode_within_limit,
)
from tiergate.kafka.jobs import encode_job
from tiergate.kafka.notices import publish_notice
from tiergate.kafka.outbox import Outbox
from tiergate.kafka.patience import heard_back
from tiergate.kafka.topics import Topics, conversation_key
from tiergate.state.moves import Finished

# Under load, how long records gather before they are sent. No customer waits for an outcome or a
# shared answer. The second stage fetches no more often than this, and a model takes far longer.
UNHURRIED_SECONDS = 0.2
GATHER_SECONDS = 0.04

_json = json.Encoder().encode
_packed = msgpack.Encoder().encode


class KafkaSink:
    def __init__(self, outbox: Outbox, topics: Topics, encoding: Encoding) -> None:
        self._outbox, self._topics, self._encoding = outbox, topics, encoding
        self._unhurried, self._gathering = Beat(UNHURRIED_SECONDS), Beat(GATHER_SECONDS)
        self._inputs: dict[Stage, tuple[str, Beat | None]] = {
            "embed": (topics.to_embed, Beat(GATHER_SECONDS)),
            "lookup": (topics.to_lookup, None),
            "dispatch": (topics.to_dispatch, None),
        }

    def tell(self, event: TurnEvent) -> Ack:
        from_a_model = isinstance(event, Finished) and event.reply.source in ("small", "large")
        beat = self._gathering if from_a_model else None
        try:
            value = encode_within_limit(event, _packed)
        except RecordTooLargeError as error:
            assert isinstance(event, Said | Finished), "the other events have a fixed size"
            turn = event if isinstance(event, Finished) else _build_empty_turn(event.message)
            return self._reject_turn(turn, error)
        return self._outbox.put(self._topics.turns, event.thread, value, beat=beat)

    def forward(self, stage: Stage, job: Job) -> Ack:
        # By sender, so that all of a customer's messages meet the worker that caches their answers.
        key, (topic, beat) = conversation_key(*job.message.sender), self._inputs[stage]
        try:
            return self._outbox.put(topic, key, encode_within_limit(job, encode_job), beat=beat)
        except RecordTooLargeError as error:
            return self._reject_turn(_build_empty_turn(job.message), error)

    def _reject_turn(self, turn: Finished, error: RecordTooLargeError) -> Ack:
        """End a turn whose record cannot be stored, with a dead letter and an error reply."""
        reply, topic = turn.reply, self._topics.requests
        ids = reply.tenant, reply.id, reply.conversation_id
        rejection = Rejection("too_large", str(error), topic, *turn.origin, _json(reply), *ids)
        reply = error_reply(rejection, reply.attempt, None)
        ended = structs.replace(turn, reply=reply, offer=None, notes=None, sets_topic=False)
        acks = self.bury(dead_letter(rejection)), self.tell(ended)

        async def get_first_error() -> Exception | None:
            return await acks[0] or await acks[1]

        return asyncio.create_task(get_first_error())

    def reply(self, reply: Reply, address: ReturnAddress, origin: tuple[int, int]) -> Ack:
        key = conversation_key(reply.tenant, reply.conversation_id or reply.id)
        if address.correlation_id:
            reply = structs.replace(reply, correlation_id=address.correlation_id)
        value = encode_to_fit(reply, address.encoding, address.header)
        ack = self._outbox.put(address.topic or self._topics.replies, key, value)
        if not address.topic:
            return ack
        return asyncio.create_task(self._bury_if_refused(ack, address.topic, reply, origin, value))

    async def _bury_if_refused(
        self, ack: Ack, topic: str, reply: Reply, origin: tuple[int, int], value: bytes
    ) -> Exception | None:
        """One producer's broken topic must not stop the worker. The dead letter holds the reply."""
        if not (error := await ack):
            return None
        fault = "reply_topic_refused", f"{topic}: {type(error).__name__}"
        rejection = Rejection(*fault, self._topics.requests, *origin, value, reply.tenant, reply.id)
        return await self.bury(dead_letter(rejection))

    def publish(self, event: Outcome | Ticket | ReplaySample, message: Message) -> Ack:
        if isinstance(event, Outcome):
            return self._audit(event, "outcome", message.partition, self._unhurried)
        key, value = conversation_key(*message.sender), encode_to_fit(event, self._encoding)
        if isinstance(event, Ticket):
            # A guest who signs in gets another key, but the conversation's tickets stay in order.
            spread = crc32(message.thread) if message.conversation_id else None
            return self._outbox.put(self._topics.human, key, value, spread)
        return self._outbox.put(self._topics.replay, key, value)

    async def record_call(self, record: PremiumCall, partition: int, patience: Patience) -> bool:
        ack = self._audit(record, f"call-{record.round}", partition, None)
        return await heard_back(ack, patience) and ack.result() is None

    def _audit(
        self, record: Outcome | PremiumCall, kind: str, request_partition: int, beat: Beat | None
    ) -> Ack:
        """No two records share a key, so compaction removes only the producer's own repeats.

        Every attempt at a request lands in one partition, where the tally agent can count it once.
        """
        key = _json((record.tenant, record.id, record.attempt, kind))
        value = encode_to_fit(record, self._encoding)
        return self._outbox.put(self._topics.audit, key, value, request_partition, beat)

    def bury(self, letter: DeadLetter) -> Ack:
        metrics.DEAD_LETTERS.labels(letter.cause).inc()
        key = _json((letter.topic, letter.partition, letter.offset))
        return self._outbox.put(self._topics.dead, key, encode_to_fit(letter, self._encoding))

    def announce(self, notice: Notice) -> Ack:
        return publish_notice(self._outbox, self._topics, notice)

    def share(self, entry: CachedAnswer) -> None:
        if len(value := _json(entry)) <= MAX_VALUE_BYTES:
            self._outbox.put(self._topics.answers, entry.key, value, beat=self._unhurried)


def _build_empty_turn(message: Message) -> Finished:
    reply = Reply(
        id=message.id,
        attempt=secrets.token_hex(6),
        tenant=message.tenant,
        conversation_id=message.conversation_id,
        text="",
        source="error",
    )
    return finished(message, reply, None, sets_topic=False)
