"""Made-up records in a real topic: what counts once, what counts always, and what is skipped."""

from contextlib import aclosing
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.analytics.records import START, by_small, call, denied, escalated, outcome, publish
from tiergate.analytics.audit import AuditLog
from tiergate.analytics.frames import follow_audit, read_audit
from tiergate.analytics.period import Period, period_of
from tiergate.analytics.report import read_report
from tiergate.audit.index import BLOCK_RECORDS, Indexer, left_to_read
from tiergate.core.errors import TiergateError

MINUTE = 60_000


@pytest.mark.parametrize("encoding", ["json", "avro"])
async def test_a_request_counts_once_and_its_spend_in_every_attempt(settings, encoding):
    records = [
        *escalated(0, grant=0),
        # The producer's own repeats; a redelivery; a crash after the announcement; and junk.
        *escalated(0, grant=0),
        denied(0, attempt="again"),
        escalated(1, grant=1)[0],
        by_small(1, attempt="after the crash", calls=[call("small", 100, provider="cloud")]),
        b"{junk",
        # The requests topic was made anew, and uses an offset again.
        outcome(0, id="later", received_at=START + 5 * MINUTE),
    ]
    await publish(settings.kafka, records, encoding)
    report = await read_report(settings)
    total, (large, cloud, small) = report.total, report.models
    assert (total.requests, total.large, total.small, total.faq) == (3, 1, 1, 1)
    assert (total.degraded, total.denied, total.escalation_calls) == (0, 0, 2)
    assert (small.provider, small.calls, small.cost) == ("main", 2, 0.0002)
    assert (cloud.provider, cloud.calls, cloud.cost) == ("cloud", 1, 0.0001)
    assert (large.calls, large.no_outcome, large.cost, large.reserved) == (2, 1, 0.002, 0.009)
    assert (total.cost, report.unreadable_records) == (0.0023, 1)


async def test_the_index_finds_what_a_whole_reading_finds_and_reads_little(settings):
    count = 2 * BLOCK_RECORDS + 10
    records = [outcome(n, received_at=START + n * 1000) for n in range(count)]
    # Answered long after its neighbours in time.
    records[BLOCK_RECORDS + 5] = outcome(7, attempt="late", received_at=START + 7_000)
    await publish(settings.kafka, records, indexed=True)

    for id, found in (("r7", 2), (f"r{BLOCK_RECORDS}", 1), (f"r{count - 1}", 1), ("\udcff", 0)):
        log = AuditLog(settings.kafka)
        assert await log.about(id) == await AuditLog(settings.kafka).about(id, use_index=False)
        assert len(await AuditLog(settings.kafka).about(id)) == found
        assert len(log._keys) <= 12
    early = Period(START + 7_000, START + 9_000)
    parts = [part async for part in AuditLog(settings.kafka).during(early)]
    assert [each.attempt for part in parts for each in part] == ["a7", "a8", "late"]


def test_a_block_ends_where_offsets_do_not_follow():
    indexer = Indexer()
    assert [indexer.note(0, offset, "id", 5) for offset in (3, 4)] == [None, None]
    assert indexer.note(1, 9, "id", 5) is None
    assert indexer.note(0, 6, "id", 5).offsets == range(3, 5)


runs = st.builds(lambda start, size: range(start, start + size), *[st.integers(0, 30)] * 2)


@given(runs, st.lists(runs), st.lists(runs))
def test_whatever_no_block_describes_is_read_once(held, described, wanted):
    expected = [
        offset
        for offset in held
        if any(offset in run for run in wanted) or not any(offset in run for run in described)
    ]
    assert [offset for run in left_to_read(held, described, wanted) for offset in run] == expected


async def test_neighbouring_periods_share_no_request(settings):
    await publish(settings.kafka, [outcome(n, received_at=START + n * MINUTE) for n in range(4)])
    before = await read_audit(settings.kafka, until="2027-01-01T08:02+08:00")
    after = await read_audit(settings.kafka, since=datetime(2027, 1, 1, 0, 2, tzinfo=UTC))
    assert (list(before.requests["id"]), list(after.requests["id"])) == (["r0", "r1"], ["r2", "r3"])


async def test_a_live_stream_gives_only_what_is_new_and_each_request_once(settings):
    await publish(settings.kafka, [outcome(0)])
    ids, lanes = [], []
    async with aclosing(follow_audit(settings.kafka)) as stream:
        assert (await anext(stream)).requests.is_empty()
        await publish(settings.kafka, [*escalated(1, 0), by_small(1, attempt="b"), outcome(2)])
        while "r2" not in ids:
            part = await anext(stream)
            ids, lanes = [*ids, *part.requests["id"]], [*lanes, *part.calls["lane"]]
    assert (ids, lanes) == (["r1", "r2"], [None, "escalation", None])


@pytest.mark.parametrize(
    ("since", "until", "words"),
    [("yesterday", None, "is not a time"), ("1h", "2h", "must be earlier"), ("0s", None, "length")],
)
def test_a_bad_period_is_refused_in_words(since, until, words):
    with pytest.raises(TiergateError, match=words):
        period_of(since, until)
