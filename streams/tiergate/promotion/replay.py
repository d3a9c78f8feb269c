"""Asks the large model about the sampled degraded answers, and counts those that were worse."""

from collections import Counter
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, Literal

from aiokafka import AIOKafkaConsumer, TopicPartition
from msgspec import Struct

from tiergate.core.events import ReplaySample
from tiergate.core.message import Message, Route
from tiergate.core.progress import progress
from tiergate.kafka.codecs import Decoder, Unreadable
from tiergate.kafka.connection import connected
from tiergate.kafka.erasures import read_erasures
from tiergate.kafka.tail import Record, Tail, tail
from tiergate.kafka.topics import Topics
from tiergate.ladder.case import Case
from tiergate.ladder.prompt import chat_turns
from tiergate.promotion.agreement import Share, estimated_share
from tiergate.promotion.offline import Offline, RunEnds, calls_of, is_reference, offline
from tiergate.settings import Settings
from tiergate.state.erasures import Erasures, customer_name, guest_name

ReplayResult = Literal["same", "worse", "undecided", "skipped"]

_decode: Decoder[ReplaySample] = Decoder(ReplaySample)


class WorseAnswer(Struct):
    tenant: str
    id: str
    intent: str | None
    cause: str | None
    answer: str
    reference: str


class Replay(Struct, kw_only=True):
    """A replay's report. `worse` is of the decided samples; `stopped` is why some were left."""

    replayed: int
    worse: Share
    undecided: int
    skipped: int
    waiting: int
    stopped: str | None
    premium_calls: int
    premium_cost: float
    simulated: bool
    worse_answers: list[WorseAnswer]


async def replay(settings: Settings, limit: int | None) -> Replay:
    async with offline(settings) as run:
        kafka, topic = settings.kafka, Topics(settings.kafka.prefix).replay
        async with tail(kafka, topic) as log:
            partitions = log.partitions
        # The group is only a bookmark: nobody joins it.
        options = {"group_id": topic, "enable_auto_commit": False, "auto_offset_reset": "earliest"}
        async with connected(AIOKafkaConsumer, kafka, **options) as consumer:
            consumer.assign(partitions)
            replayer = _Replayer(run, await read_erasures(kafka))
            return await replayer.work_through(consumer, partitions, limit)


class _Replayer:
    def __init__(self, run: Offline, erasures: Erasures) -> None:
        self._run, self._erasures = run, erasures
        self._stopped: str | None = None
        self._worse: list[WorseAnswer] = []

    async def work_through(
        self, consumer: Any, partitions: list[TopicPartition], limit: int | None
    ) -> Replay:
        log, results = Tail(consumer, partitions), Counter[ReplayResult]()
        held = await log.extents()
        for each in partitions:
            whole, bookmark = held[each.partition], await consumer.committed(each) or 0
            # A bookmark past the end is from a topic that has since been made anew.
            if bookmark in range(whole.start, whole.stop + 1):
                held[each.partition] = range(bookmark, whole.stop)
        waiting = sum(map(len, held.values()))
        with progress(
            f"Replaying from {waiting:,} samples", min(waiting, limit or waiting)
        ) as step:
            async with aclosing(_records(log, held)) as records:
                async for record in records:
                    if result := await self._replay(record):
                        results[result] += 1
                        place = TopicPartition(record.topic, record.partition)
                        await consumer.commit({place: record.offset + 1})
                        step(1)
                    if self._stopped or results.total() == limit:
                        break
        calls, cost = self._run.premium_spend()
        return Replay(
            replayed=results.total() - results["skipped"],
            worse=estimated_share(results["worse"], results["worse"] + results["same"]),
            undecided=results["undecided"],
            skipped=results["skipped"],
            waiting=waiting - results.total(),
            stopped=self._stopped,
            premium_calls=calls,
            premium_cost=cost,
            simulated=self._run.simulated,
            worse_answers=self._worse,
        )

    async def _replay(self, record: Record) -> ReplayResult | None:
        """Returns None to leave the sample for the next run."""
        try:
            sample = _decode(record.value)
        except Unreadable:
            return "skipped"
        # The key ends with the customer's id, or else the conversation's.
        sender = (record.key or b"").decode(errors="replace").removeprefix(f"{sample.tenant}/")
        names = customer_name(sample.tenant, sender), guest_name(sample.tenant, sender)
        if any(self._erasures.covers(name, sample.received_at) for name in names):
            return "skipped"
        if not (policy := self._run.engine.runner.catalogue.get(sample.tenant)):
            return "skipped"
        language, text = policy.pack.general.language, sample.text
        message = Message(
            tenant=sample.tenant, id=sample.id, text=text, question="", language=language
        )
        case = self._run.case(message, Route("small", sample.intent), policy, "replay")
        try:
            return await self._compare(case, sample)
        except RunEnds as end:
            self._stopped = end.cause
            # A sample that has had its call gets no other, whatever came of it.
            return "undecided" if calls_of(case) else None

    async def _compare(self, case: Case, sample: ReplaySample) -> ReplayResult:
        turns = chat_turns(sample.prompt, sample.history, sample.text)
        reference = await self._run.ask_large(case, turns)
        if not is_reference(reference):
            return "skipped" if reference.status == "already_granted" else "undecided"
        agrees = await self._run.agrees(case, reference.text, sample.answer)
        if agrees is False:
            about = sample.tenant, sample.id, sample.intent, sample.cause
            self._worse.append(WorseAnswer(*about, sample.answer, reference.text))
        return "undecided" if agrees is None else "same" if agrees else "worse"


async def _records(log: Tail, offsets: dict[int, range]) -> AsyncGenerator[Record]:
    for partition, waiting in offsets.items():
        async for records in log.within(partition, waiting):
            for record in records:
                yield record
