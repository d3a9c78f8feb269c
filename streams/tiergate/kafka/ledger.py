"""The ledger on Kafka: append entries, fold the log, and hand each of our claims its verdict."""

import asyncio
import logging
import secrets
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from functools import partial

import msgspec
from msgspec import Struct, structs

from tiergate.budget.books import Books
from tiergate.budget.entries import (
    UNREACHABLE,
    Amendment,
    Claim,
    Credit,
    Entry,
    Limits,
    Petition,
    Spending,
    Verdict,
)
from tiergate.budget.fold import fold
from tiergate.budget.ports import Patience
from tiergate.core.acks import Ack, acknowledged
from tiergate.core.digest import digest
from tiergate.core.errors import TiergateError
from tiergate.core.events import UNREADABLE
from tiergate.kafka.beat import Beat
from tiergate.kafka.outbox import Outbox
from tiergate.kafka.patience import heard_back
from tiergate.kafka.snapshots import (
    FORMAT,
    Snapshot,
    check_format,
    latest_snapshot,
    save_snapshot,
)
from tiergate.kafka.tail import Record, Tail, tail
from tiergate.kafka.topics import Topics
from tiergate.settings import Kafka

logger = logging.getLogger(__name__)

PAGE_BYTES = 200_000
LINGER_SECONDS = 0.1
CLAIM_SECONDS = 0.04
SNAPSHOT_EVERY = 100_000
# Decoding and folding a record costs about as much as this many entries.
RECORD_WEIGHT = 3


class Page(Struct, array_like=True):
    """One record of the ledger."""

    format: int
    writer: str
    entries: list[Entry]


_ANSWERED = Claim | Petition
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Page).decode


class LedgerReader:
    """Folds the ledger. `state` holds the books as of the last record read."""

    def __init__(self, log: Tail) -> None:
        self.log = log
        self.state = Snapshot(offset=0, weight=0, books=Books())

    async def catch_up(self, kafka: Kafka) -> None:
        first, _ = await self.log.bounds()
        self.state = await latest_snapshot(kafka, not_before=first) or self.state
        first, end = await self.log.bounds()
        if not first <= self.state.offset <= end:
            raise _gap(self.state.offset)
        self.log.seek(self.state.offset)
        async for records in self.log.backlog():
            for record in records:
                self.apply(record)

    def apply(self, record: Record) -> tuple[str, list[tuple[Claim | Petition, Verdict]]]:
        """Fold one record. Returns who wrote it, and the verdicts on its claims and petitions."""
        state = self.state
        if record.offset != state.offset:
            raise _gap(state.offset)
        state.offset += 1
        try:
            page = _decode(record.value or b"")
        except UNREADABLE:
            check_format(record.value, "ledger")
            return "", []
        if page.format != FORMAT:
            check_format(record.value, "ledger")
        state.weight += RECORD_WEIGHT + len(page.entries)
        verdicts = []
        for entry in page.entries:
            verdict = fold(state.books, entry, record.timestamp, by_tenant=page.format > 1)
            if verdict and isinstance(entry, _ANSWERED):
                verdicts.append((entry, verdict))
        return page.writer, verdicts


@asynccontextmanager
async def caught_up(kafka: Kafka) -> AsyncIterator[LedgerReader]:
    async with tail(kafka, Topics(kafka.prefix).ledger) as log:
        reader = LedgerReader(log)
        await reader.catch_up(kafka)
        yield reader


async def read_books(kafka: Kafka) -> Books:
    async with caught_up(kafka) as reader:
        return reader.state.books


def _gap(offset: int) -> TiergateError:
    return TiergateError(
        f"the ledger has no record at offset {offset}, so its spend is unknown; to start a new "
        "budget, stop the workers and delete the ledger and ledger-snapshots topics"
    )


def _key(entry: Claim | Petition) -> tuple[str, int]:
    return (entry.attempt, entry.round) if isinstance(entry, Claim) else (entry.id, 0)


def _split_entry(entry: Entry) -> list[Entry]:
    """Halve an entry that grows with the number of tenants. Return any other as it is."""
    if isinstance(entry, Spending) and len(costs := list(entry.by_tenant.items())) > 1:
        # The last part keeps the id, so its verdict means that all parts have been folded.
        last = structs.replace(entry, by_tenant=dict(costs[::2]))
        return [Spending("", dict(costs[1::2])), last]
    if isinstance(entry, Credit) and (half := len(entry.spans) // 2):
        return [Credit(entry.lane, spans) for spans in (entry.spans[:half], entry.spans[half:])]
    if isinstance(entry, Credit) and len(earners := list(entry.spans[0].earners.items())) > 1:
        # An offset is credited once, and whose it is is unknown, so half the credit is forgone.
        kept = dict(earners[::2])
        span = structs.replace(entry.spans[0], count=sum(kept.values()), earners=kept)
        return [Credit(entry.lane, [span]), Credit(entry.lane, [])]
    return [entry]


def _differs(held: Limits) -> TiergateError:
    return TiergateError(
        f"the budget differs from revision {held.revision} in the ledger; "
        f"to change it, set budget.revision = {held.revision + 1}"
    )


class KafkaLedger:
    def __init__(self, outbox: Outbox, topics: Topics) -> None:
        self._outbox = outbox
        self._topics = topics
        self._writer = secrets.token_hex(4)
        self._pending: list[Entry] = []
        self._claims: dict[tuple[str, int], asyncio.Future[Verdict]] = {}
        self._claiming = Beat(CLAIM_SECONDS)
        self._flush_later: asyncio.Handle | None = None
        self._unanswered_edit: Limits | None = None
        # Empty until the ledger is followed.
        self.books = Books()

    def append(self, entry: Entry) -> None:
        self._pending.append(entry)
        if not self._flush_later:
            self._flush_later = asyncio.get_running_loop().call_later(LINGER_SECONDS, self.flush)

    async def claim(self, claim: Claim, patience: Patience) -> Verdict:
        return await self.petition(claim, patience)

    async def petition(self, entry: Claim | Petition, patience: Patience) -> Verdict:
        """Needs `follow` to be running. A grant that comes too late is lost, and never used."""
        verdict: asyncio.Future[Verdict] = asyncio.get_running_loop().create_future()
        self._claims[_key(entry)] = verdict
        self._pending.append(entry)
        try:
            await self._claiming.wait()
            self.flush()
            return verdict.result() if await heard_back(verdict, patience) else UNREACHABLE
        finally:
            del self._claims[_key(entry)]

    def flush(self) -> list[Ack]:
        if self._flush_later:
            self._flush_later.cancel()
        self._flush_later = None
        entries, self._pending = self._pending, []
        acks = [self._outbox.put(self._topics.ledger, None, page) for page in self._pages(entries)]
        if claims := [entry for entry in entries if isinstance(entry, _ANSWERED)]:
            acks[-1].add_done_callback(partial(self._give_up_if_refused, claims))
        return acks

    def _pages(self, entries: list[Entry]) -> list[bytes]:
        if not entries:
            return []
        page = _encode(Page(FORMAT, self._writer, entries))
        if len(page) > PAGE_BYTES and len(entries) == 1:
            entries = _split_entry(entries[0])
        if len(page) <= PAGE_BYTES or len(entries) == 1:
            return [page]
        half = len(entries) // 2
        return self._pages(entries[:half]) + self._pages(entries[half:])

    def _give_up_if_refused(self, claims: list[Claim | Petition], ack: Ack) -> None:
        if ack.cancelled() or ack.result():
            for claim in claims:
                self._tell(claim, UNREACHABLE)

    def _tell(self, claim: Claim | Petition, verdict: Verdict) -> None:
        waiting = self._claims.get(_key(claim))
        if waiting and not waiting.done():
            waiting.set_result(verdict)

    async def propose(self, limits: Limits, reader: LedgerReader) -> None:
        """Put this worker's limits in the ledger, and check that it may run under those there."""
        held = reader.state.books.limits
        if held is None or held.revision < limits.revision:
            self._pending.append(limits)
            await acknowledged(*self.flush())
            async for records in reader.log.backlog():
                self._fold(reader, records)
            held = reader.state.books.limits
        assert held
        if held.revision > limits.revision:
            logger.warning(
                "the ledger's budget revision %d overrides these settings", held.revision
            )
        elif held != limits:
            raise _differs(held)

    async def amend(self, old: Limits, new: Limits, patience: Patience) -> None:
        """Puts in force an edit that this worker has seen made. It needs a higher revision only
        if `old` is no longer in force, since it would then undo another worker's change."""
        # An edit that the ledger never answered may be in force, though the file has moved on.
        if (doubtful := self._unanswered_edit) and doubtful != new:
            self._pending.append(Amendment("", digest(doubtful), old))
        elif new in (old, self.books.limits):
            return
        verdict = await self.petition(Amendment(secrets.token_hex(8), digest(old), new), patience)
        self._unanswered_edit = new if verdict == UNREACHABLE else None
        if verdict == UNREACHABLE:
            raise TiergateError("the ledger did not answer")
        if verdict.word != "granted":
            assert self.books.limits
            raise _differs(self.books.limits)

    def follow(self, reader: LedgerReader) -> Coroutine[None, None, None]:
        """`books` are the reader's at once, so no call is made before its ceilings are known."""
        self.books = reader.state.books
        return self._follow(reader)

    async def _follow(self, reader: LedgerReader) -> None:
        async for records in reader.log.live():
            self._fold(reader, records)

    def _fold(self, reader: LedgerReader, records: list[Record]) -> None:
        for record in records:
            due = reader.state.weight // SNAPSHOT_EVERY
            writer, verdicts = reader.apply(record)
            for claim, verdict in verdicts if writer == self._writer else ():
                self._tell(claim, verdict)
            # Every worker that follows the ledger saves the snapshot, since the record that
            # made it due may come from a stage that only appends.
            if reader.state.weight // SNAPSHOT_EVERY > due:
                save_snapshot(self._outbox, self._topics, reader.state)
