"""Any log at all: entries late, repeated and reordered, with restarts from snapshots."""

from collections import Counter, defaultdict
from fractions import Fraction

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.budget.ledgers import MIDNIGHT, limits
from tiergate.budget.books import DAY, HOUR, Books
from tiergate.budget.entries import LANE_OF, LIVE_LANES, Claim, Credit, Settlement, Span
from tiergate.budget.fold import fold

START = MIDNIGHT - 100_000
REASONS = sorted(LANE_OF)

any_limits = st.builds(
    limits,
    escalation_rate=st.sampled_from([0, 0.05, 0.29, 1]),
    escalation_burst=st.integers(1, 6),
    routed_rate=st.sampled_from([0, 0.1, 0.5]),
    routed_burst=st.integers(1, 6),
    routed_hourly_allowance=st.sampled_from([0, 360]),
    offline_daily=st.integers(0, 5),
    calls_per_minute=st.none() | st.integers(0, 20),
    money_per_day=st.none() | st.integers(0, 3000),
    money_per_month=st.none() | st.integers(0, 5000),
    memory_seconds=st.sampled_from([15, 300]),
)


def unruly_log(random, first_limits):
    """Requests come in order, and some are junk. What is said of them comes in any order."""
    requests, log, now = [], [(START, first_limits)], START
    for step in range(250):
        now += random.choice([0, 0, 1, 300, 4000, -200])
        requests.append((now, random.random() < 0.8))
        last = max(0, step - random.choice([0, 0, 0, 3, 40]))
        first, kind = max(0, last - random.randrange(8)), random.randrange(10)
        valid = [at for at, is_valid in requests[first : last + 1] if is_valid]
        if kind < 3 and valid:
            span = Span(0, first, last, len(valid), min(valid), max(valid))
            entry = Credit(random.choice(LIVE_LANES), [span])
        elif kind < 7:
            attempt, round, reason = (
                random.choice("ab"),
                random.randint(1, 2),
                random.choice(REASONS),
            )
            entry = Claim("shop", str(last), attempt, round, reason, requests[last][0], 100)
        elif kind < 9:
            entry = Settlement(random.randrange(1 + step // 6), random.randint(0, 100), kind == 8)
        else:
            entry = random.choice(log)[1]
        log.append((now, entry))
    return log, [is_valid for _, is_valid in requests]


def verdicts_on(log, restarts=()):
    books, verdicts = Books(), []
    for index, (at, entry) in enumerate(log):
        if index in restarts:
            books = msgspec.msgpack.decode(msgspec.msgpack.encode(books), type=Books)
        verdicts.append(fold(books, entry, at))
    return verdicts


def history(log):
    """Each entry with the ledger's time, which never runs back, and its grant if it got one."""
    now = START
    for (at, entry), verdict in zip(log, verdicts_on(log), strict=True):
        now = max(now, at)
        yield now, entry, verdict.grant if verdict else None


@settings(max_examples=150)
@given(any_limits, st.randoms(use_true_random=True))
def test_no_stretch_of_a_lane_passes_its_bound(limits, random):
    log, is_valid = unruly_log(random, limits)
    for lane in LIVE_LANES:
        # The oracle forgets nothing. `balance` is grants less earnings since the log began.
        credited, grants, lowest = set(), 0, 0
        hourly = limits.routed_hourly_allowance if lane == "routed" else 0
        for now, entry, grant in history(log):
            if isinstance(entry, Credit) and entry.lane == lane:
                (span,) = entry.spans
                fresh = span.oldest >= now - limits.memory_seconds * 1000
                credited |= {n for n in range(span.first, span.last + 1) if is_valid[n] and fresh}
            allowance = Fraction(hourly * (now - START), HOUR)
            balance = grants - Fraction(str(limits.rate(lane))) * len(credited) - allowance
            lowest = min(lowest, balance)
            if grant is not None and LANE_OF[entry.reason] == lane:
                grants += 1
                assert balance + 1 - lowest <= limits.burst(lane)


@settings(max_examples=150)
@given(any_limits, st.randoms(use_true_random=True))
def test_no_window_passes_its_ceiling_and_no_request_is_granted_twice(limits, random):
    times, costs, settled, offline = [], {}, set(), Counter()
    rounds = defaultdict(list)
    for now, entry, grant in history(unruly_log(random, limits)[0]):
        if isinstance(entry, Settlement) and entry.grant in costs.keys() - settled:
            settled.add(entry.grant)
            costs[entry.grant] = costs[entry.grant][0], 100 if entry.failed else entry.cost
        if grant is None:
            continue
        assert grant not in costs
        costs[grant] = now // DAY, entry.worst_cost
        times.append(now)
        offline[now // DAY] += LANE_OF[entry.reason] == "offline"
        purpose = entry.reason if LANE_OF[entry.reason] == "offline" else "live"
        rounds[entry.id, purpose].append((entry.attempt, entry.round))
        for used, ceiling in [
            (sum(at >= now - 60_000 for at in times), limits.calls_per_minute),
            (sum(cost for day, cost in costs.values() if day == now // DAY), limits.money_per_day),
            (sum(cost for _, cost in costs.values()), limits.money_per_month),
            (offline[now // DAY], limits.offline_daily),
        ]:
            assert ceiling is None or used <= ceiling
    for granted in rounds.values():
        assert len(set(granted)) == len(granted) and len(dict(granted)) == 1


@settings(max_examples=40)
@given(any_limits, any_limits, st.randoms(use_true_random=True))
def test_a_restart_from_any_snapshot_or_a_stale_workers_limits_change_no_verdict(old, new, random):
    log, _ = unruly_log(random, old)
    log[100] = log[100][0], msgspec.structs.replace(new, revision=2)
    log[150] = log[150][0], Credit("routed", [])
    expected = verdicts_on(log)
    assert verdicts_on(log, restarts=random.sample(range(len(log)), 20)) == expected
    log[150] = log[150][0], old
    assert verdicts_on(log) == expected
