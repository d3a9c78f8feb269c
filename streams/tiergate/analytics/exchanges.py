"""Recent questions with their replies, masked, for `learn`, `discover` and a review."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from heapq import heappush, heappushpop
from typing import Literal

from msgspec import Struct, field

from tiergate.analytics.feedback import RequestKey
from tiergate.analytics.period import Period
from tiergate.analytics.public_topics import events_since, replies_since
from tiergate.core.events import DEFAULT_TENANT, MAX_TEXT_CHARACTERS, Reply, Request, Turn
from tiergate.kafka.erasures import read_erasures
from tiergate.kafka.intake import default_id
from tiergate.kafka.topics import Topics
from tiergate.learning.writers import writer_of
from tiergate.policy.dialogue import CHARACTERS_A_TURN
from tiergate.settings import Kafka
from tiergate.text.masking import mask_secrets

# So that one sender's flood cannot push everyone else out of a reading.
MOST_OF_A_WRITER = 200
# A longer text takes the room of several, which bounds a reading's memory.
CHARACTERS_A_PLACE = 1000
# A reply bears its worker's clock, which may be behind the broker's.
CLOCK_SLACK = 600_000


class Exchange(Struct, order=True, gc=False):
    received_at: int
    place: tuple[int, int]
    tenant: str
    id: str
    writer: str
    conversation_id: str | None
    from_agent: bool
    # Messages that were answered together are one text, as the router saw them.
    text: str
    # The end of the turn before it, if that is known. It is for routing, and is never shown.
    history: list[Turn] = field(default_factory=list)
    # The writes that the turn before it asked consent to.
    offered: list[str] = field(default_factory=list)
    reply: Reply | None = None

    @property
    def was_unknown(self) -> bool:
        return bool(self.reply and self.reply.tier == "large" and self.reply.intent is None)


async def latest_exchanges(
    kafka: Kafka, period: Period, tenant: str | None, most: int
) -> list[Exchange]:
    """The latest exchanges of one tenant, or of all together. The newest comes first."""
    groups = await read_exchanges(
        kafka, period, lambda its: "" if tenant in (None, its) else None, most
    )
    return groups.get("", [])[::-1]


async def read_exchanges(
    kafka: Kafka,
    period: Period,
    group_of: Callable[[str], str | None],
    most: int,
    is_wanted: Callable[[RequestKey], object] = lambda _: False,
) -> dict[str, list[Exchange]]:
    """The customers' messages of each group of tenants, oldest first: its `most` latest, and as
    many again of those that are wanted by name. A tenant with no group is left out."""
    samples: dict[tuple[str, bool], _Latest] = defaultdict(lambda: _Latest(most))
    erasures = await read_erasures(kafka)
    requests = events_since(kafka, [Topics(kafka.prefix).requests], Request, period.since)
    async for record, request in requests:
        if not (isinstance(request, Request) and period.since <= record.timestamp < period.until):
            continue
        tenant, id = request.tenant or DEFAULT_TENANT, request.id or default_id(record)
        ids = tenant, request.customer_id, request.conversation_id
        if erasures.covers_request(*ids, record.timestamp):
            continue
        if (group := group_of(tenant)) is not None:
            last = request.history[-1:] if request.history else []
            exchange = Exchange(
                record.timestamp,
                (record.partition, record.offset),
                tenant,
                id,
                writer_of(tenant, request.customer_id, request.conversation_id, id),
                request.conversation_id or None,
                request.speaker == "agent",
                request.text,
                [_end_of(turn.role, turn.text) for turn in last],
            )
            samples[group, bool(is_wanted((tenant, id)))].add(exchange)
    # Of requests with one id, the first is the one that was answered.
    kept: dict[RequestKey, Exchange] = {}
    for exchange in sorted(each for sample in samples.values() for each in sample.pruned()):
        kept.setdefault((exchange.tenant, exchange.id), exchange)
    if kept:
        since = next(iter(kept.values())).received_at - CLOCK_SLACK
        async for _, reply in replies_since(kafka, since):
            if (asked := kept.get((reply.tenant, reply.id))) and not asked.reply:
                asked.reply = reply
    groups = defaultdict(list)
    for exchange in _as_routed(kept.values()):
        groups[str(group_of(exchange.tenant))].append(exchange)
    return dict(groups)


class _Latest:
    """The latest exchanges that fit `room`, in whatever order they are added."""

    def __init__(self, room: int) -> None:
        self._room, self._added = room, 0
        self._by_writer: dict[str, list[Exchange]] = defaultdict(list)

    def add(self, exchange: Exchange) -> None:
        own = self._by_writer[exchange.writer]
        (heappush if len(own) < MOST_OF_A_WRITER else heappushpop)(own, exchange)
        self._added += _places(exchange)
        if self._added > self._room:
            kept, self._by_writer, self._added = self.pruned(), defaultdict(list), 0
            for each in reversed(kept):
                self._by_writer[each.writer].append(each)

    def pruned(self) -> list[Exchange]:
        """The newest first."""
        kept, room = [], self._room
        everyone = (each for own in self._by_writer.values() for each in own)
        for exchange in sorted(everyone, reverse=True):
            if room <= 0:
                break
            kept.append(exchange)
            room -= _places(exchange)
        return kept


def _places(exchange: Exchange) -> int:
    return 1 + len(exchange.text) // CHARACTERS_A_PLACE


def _end_of(role: Literal["user", "customer", "assistant", "agent"], text: str) -> Turn:
    return Turn(role, text[-CHARACTERS_A_TURN:])


def _as_routed(exchanges: Iterable[Exchange]) -> Iterator[Exchange]:
    """Masks each text, joins those that were answered together, and adds the turn before."""
    last_turns: dict[tuple[str, str | None], Turn] = {}
    offers: dict[tuple[str, str], list[str]] = {}
    earlier_parts: dict[RequestKey, list[str]] = defaultdict(list)
    for exchange in exchanges:
        reply, thread = exchange.reply, (exchange.tenant, exchange.conversation_id)
        if exchange.from_agent:
            last_turns[thread] = _end_of("agent", exchange.text)
        elif reply and reply.merged_into:
            earlier_parts[exchange.tenant, reply.merged_into].append(mask_secrets(exchange.text))
        elif not (reply and reply.source == "error"):
            parts = earlier_parts.pop((exchange.tenant, exchange.id), [])
            # Masked again, since a card's number may be in one message and its code in the next.
            whole = mask_secrets("\n".join([*parts, mask_secrets(exchange.text)]))
            exchange.text = whole[-MAX_TEXT_CHARACTERS:]
            owner = exchange.tenant, exchange.conversation_id or exchange.writer
            exchange.offered = offers.pop(owner, [])
            if reply and reply.confirm:
                offers[owner] = [write.tool for write in reply.confirm]
            if exchange.conversation_id:
                if (before := last_turns.pop(thread, None)) and not exchange.history:
                    exchange.history = [before]
                if reply and reply.text:
                    last_turns[thread] = _end_of("assistant", reply.text)
            yield exchange
