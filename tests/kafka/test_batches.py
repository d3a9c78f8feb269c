"""How fetched records are cut into batches, and which offsets may be committed."""

from types import SimpleNamespace

import pytest

from tiergate.kafka.batches import ENOUGH_RECORDS, Progress, batches_of


def run(partition, offsets):
    return [SimpleNamespace(partition=partition, offset=offset) for offset in offsets]


def progress_of(*fetches):
    progress, batches = Progress(), [next(batches_of(1, runs)) for runs in fetches]
    for batch in batches:
        progress.expect(batch)
    return progress, batches


def test_only_a_finished_prefix_of_each_partition_can_be_committed():
    progress, (first, second) = progress_of(
        [run(0, range(10))], [run(0, range(10, 20)), run(1, range(5))]
    )
    second.finished = True
    assert progress.committable() == {1: 5}
    first.finished = True
    assert progress.committable() == {0: 20, 1: 5}


def test_commit_limit_lasts_until_the_partitions_next_batch_is_finished():
    progress, (first, second) = progress_of([run(0, range(10))], [run(0, range(10, 20))])
    first.commit_limits, first.finished = {0: 0}, True
    assert progress.committable() == {0: 0}
    second.commit_limits, second.finished = {0: 15}, True
    assert progress.committable() == {0: 15}
    progress.note_position(0, 21)
    assert progress.committable() == {0: 15}
    progress.expect(third := next(batches_of(1, [run(0, range(21, 30))])))
    third.finished = True
    assert progress.committable() == {0: 30}


def test_short_runs_share_a_batch_and_long_ones_do_not():
    runs = [run(0, [0]), run(1, range(ENOUGH_RECORDS)), run(2, range(ENOUGH_RECORDS)), run(3, [0])]
    assert [list(batch.ends) for batch in batches_of(1, runs)] == [[0, 1], [2], [3]]


def test_a_batch_that_faust_dropped_is_noticed():
    progress, (first, _, third) = progress_of(*([run(0, [last])] for last in (9, 19, 29)))
    progress.start(first)
    with pytest.raises(RuntimeError, match="ends at 20"):
        progress.start(third)
