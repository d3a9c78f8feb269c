"""What an earlier release stored must fold to the same books. Never change these samples."""

from pathlib import Path
from types import SimpleNamespace

import msgspec
import pytest

from tests.budget.ledgers import NOON, limits
from tiergate.budget.books import TOKEN
from tiergate.budget.entries import Claim, Settlement
from tiergate.budget.fold import fold
from tiergate.core.errors import TiergateError
from tiergate.kafka.ledger import LedgerReader, Page
from tiergate.kafka.snapshots import FORMAT, whole_snapshots

SAMPLES = Path(__file__).parent / "samples"
PAGE, SNAPSHOT = (
    bytes.fromhex((SAMPLES / f"{name}-1.hex").read_text()) for name in ("page", "snapshot")
)


def read(reader, value):
    return reader.apply(SimpleNamespace(offset=reader.state.offset, timestamp=NOON, value=value))


def test_a_page_of_format_1():
    reader = LedgerReader(None)
    writer, verdicts = read(reader, PAGE)
    assert writer == "writer"
    assert [(claim.id, verdict.word) for claim, verdict in verdicts] == [
        ("r1", "granted"),
        ("r2", "granted"),
        ("r1", "already_granted"),
    ]
    books = reader.state.books
    assert (books.tokens["escalation"], books.spent_today) == (49.5 * TOKEN, 350 + 9000)
    assert books == next(whole_snapshots([SNAPSHOT])).books


def test_a_snapshot_of_format_1_remembers_its_grants():
    (snapshot,) = whole_snapshots([SNAPSHOT])
    again = Claim("shop", "r1", "another", 1, "low_confidence", NOON, 0)
    assert (snapshot.offset, fold(snapshot.books, again, NOON).word) == (1, "already_granted")
    fold(snapshot.books, Settlement(1, 1000, False), NOON)
    assert snapshot.books.spent_this_month == 1350


def test_junk_is_skipped_and_a_newer_format_is_refused():
    reader, pack = LedgerReader(None), msgspec.msgpack.encode
    poisoned = pack(Page(FORMAT, "w", [limits(escalation_rate=float("nan"))]))
    for junk in (None, b"", b"hello", b"\x91" * 100_000, PAGE[:-3], poisoned):
        assert read(reader, junk) == ("", [])
        assert list(whole_snapshots([junk])) == []
    assert reader.state.books.limits is None
    for newer in (pack([FORMAT + 1, {"a": 1}]), pack(Page(FORMAT + 1, "w", []))):
        with pytest.raises(TiergateError, match="upgrade"):
            read(reader, newer)
        with pytest.raises(TiergateError, match="upgrade"):
            list(whole_snapshots([newer]))


def sample(name):
    return bytes.fromhex((SAMPLES / f"{name}.hex").read_text())


def test_format_1_keeps_the_verdicts_that_its_workers_acted_on_though_today_they_would_be_unfair():
    """Release 0.3.0 wrote these samples: tenant b takes five of six tokens, beside tenant a."""
    reader = LedgerReader(None)
    _, verdicts = read(reader, sample("page-1-tenants"))
    assert [verdict.word for _, verdict in verdicts] == ["granted"] * 6 + ["month_ceiling"]
    assert reader.state.books == next(whole_snapshots([sample("snapshot-1-tenants")])).books


def test_format_2_goes_on_from_the_spend_of_format_1_and_counts_it_in_the_bill():
    from_the_log, from_the_snapshot = LedgerReader(None), LedgerReader(None)
    read(from_the_log, sample("page-1-tenants"))
    (from_the_snapshot.state,) = whole_snapshots([sample("snapshot-1-tenants")])
    for reader in (from_the_log, from_the_snapshot):
        _, verdicts = read(reader, sample("page-2"))
        words = [verdict.word for _, verdict in verdicts]
        assert words == ["granted", "bill_ceiling", "granted", "granted", "granted"]
        books = reader.state.books
        assert (books.spent_this_month, books.bill_this_month) == (7900 - 1000 + 100, 7000 + 300)
        assert books.accounts["a"].bill_this_month == 100 + 300
        assert books == next(whole_snapshots([sample("snapshot-2")])).books
