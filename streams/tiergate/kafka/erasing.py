"""Erasing a customer: finding their conversations, and telling every worker and reader."""

import time
from collections import defaultdict
from collections.abc import AsyncIterator, Collection
from typing import NamedTuple

from msgspec import msgpack

from tiergate.core.acks import acknowledged
from tiergate.core.events import UNREADABLE
from tiergate.engine.ports import Erase, Said, TurnEvent
from tiergate.kafka.checkpoints import Checkpoints
from tiergate.kafka.erasures import ErasureLog, open_erasure_log
from tiergate.kafka.outbox import Outbox, outbox
from tiergate.kafka.tail import Record, Tail, tail
from tiergate.kafka.topics import Topics
from tiergate.settings import Kafka
from tiergate.state.conversation import MOST_RECOGNISED, Conversation
from tiergate.state.erasures import customer_name
from tiergate.state.moves import Finished, Origin

THREAD_BYTES = 16
OWNERS_SECONDS = 10

_decode_event = msgpack.Decoder(TurnEvent).decode
_decode_conversation = msgpack.Decoder(Conversation).decode


class Erased(NamedTuple):
    at: int
    conversations: int
    # How many of those no running worker has dropped yet. Their next owner does, before all else.
    waiting: int


async def sign_ins(kafka: Kafka, since: int) -> dict[bytes, bytes]:
    """For each guest whom a tool has signed in: their name as a guest, and as a customer."""
    found = {}
    async with tail(kafka, Topics(kafka.prefix).turns) as log:
        await log.skip_to_time(max(0, since))
        async for _, event in _decoded(log, b""):
            if isinstance(event, Finished) and event.notes and event.notes.signed_in:
                found[event.thread] = customer_name(event.reply.tenant, event.notes.signed_in)
    return found


async def erase(kafka: Kafka, tenant: str, customer_id: str) -> Erased:
    topics, name = Topics(kafka.prefix), customer_name(tenant, customer_id)
    threads: dict[bytes, list[Origin]] = defaultdict(list)
    async with (
        tail(kafka, topics.turns) as turns,
        tail(kafka, topics.conversations) as states,
        open_erasure_log(kafka) as erasures,
        outbox(kafka) as box,
    ):
        await erasures.migrate_plaintext(box, await erasures.read_backlog())
        await Checkpoints(kafka, box).pin_partition_counts()

        # 1. Find their conversations. A guest's is known to be theirs only from these topics.
        await _find_in_states(states, tenant, customer_id, threads)
        await _find_in_turns(turns, tenant, customer_id, threads)

        # 2. From here on, nothing that they wrote before gets into a conversation or a cache.
        published = {name, *threads}
        at = await _publish(box, erasures, published)
        await _find_in_turns(turns, tenant, customer_id, threads)
        await _publish(box, erasures, threads.keys() - published)

        # 3. Have each owner drop what is there already. In the log, that survives any takeover.
        await states.skip_backlog()
        events = (Erase(t, tenant, name, at, its[-MOST_RECOGNISED:]) for t, its in threads.items())
        await acknowledged(*{box.put(topics.turns, e.thread, msgpack.encode(e)) for e in events})
        return Erased(at, len(threads), await _await_owners(states, set(threads), at))


async def _decoded(turns: Tail, holding: bytes) -> AsyncIterator[tuple[Record, TurnEvent]]:
    async for records in turns.backlog():
        for record in records:
            if record.value and holding in record.value:
                try:
                    yield record, _decode_event(record.value)
                except UNREADABLE:
                    continue


async def _find_in_turns(
    turns: Tail, tenant: str, customer_id: str, threads: dict[bytes, list[Origin]]
) -> None:
    async for _, event in _decoded(turns, customer_id.encode()):
        if isinstance(event, Said):
            message = event.message
            if (message.tenant, message.customer_id) == (tenant, customer_id):
                threads[event.thread].append(message.origin)
        elif isinstance(event, Finished):
            signed_in = event.notes and event.notes.signed_in
            if (event.reply.tenant, signed_in) == (tenant, customer_id):
                threads[event.thread].append(event.origin)


async def _find_in_states(
    states: Tail, tenant: str, customer_id: str, threads: dict[bytes, list[Origin]]
) -> None:
    """A conversation that goes on for days outlives the turns that say whose it is."""
    wanted = customer_id.encode()
    async for records in states.backlog():
        for record in records:
            if record.key and wanted in (record.value or b"") and (state := _state_in(record)):
                is_ours = any(each.reply and each.reply.tenant == tenant for each in state.sent)
                if is_ours and state.customer == customer_id:
                    threads.setdefault(record.key[:THREAD_BYTES], [])


def _state_in(record: Record) -> Conversation | None:
    try:
        return _decode_conversation(record.value or b"")
    except UNREADABLE:
        return None


async def _publish(box: Outbox, erasure_log: ErasureLog, names: Collection[bytes]) -> int:
    """Returns the time that the broker gave the last of them."""
    await erasure_log.publish(box, dict.fromkeys(names, 0))
    times = await erasure_log.read_backlog()
    return max((times[name] for name in names), default=0)


async def _await_owners(states: Tail, threads: set[bytes], at: int) -> int:
    """How many of the conversations have not been stored anew, when patience runs out."""
    until = time.monotonic() + OWNERS_SECONDS
    while threads and time.monotonic() < until:
        for record in await states.poll(0.2):
            thread = (record.key or b"")[:THREAD_BYTES]
            if thread in threads and (state := _state_in(record)) and state.erased_at >= at:
                threads.remove(thread)
    return len(threads)
