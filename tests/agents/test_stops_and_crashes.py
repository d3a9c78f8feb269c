"""Real workers that are stopped or killed with requests in flight. The models are simulated."""

import signal
import threading
import time
from collections import deque

from tests.harness import eventually
from tests.provider import Behaviour
from tests.quirks import held_until, padding
from tiergate.agents import READY

ORDER = "where is my order"


def test_a_slow_request_at_the_head_of_a_new_group_is_answered_after_a_kill(pipeline):
    worker = pipeline.start_worker(ladder__small_seconds=40, ladder__deadline_seconds=45)
    pipeline.behave(small=Behaviour(quirks=deque([padding(600)])))
    slow = pipeline.send(ORDER, customer_id="c1")
    eventually(lambda: pipeline.small.calls)
    # Some of these pass it in its own partition. The other partition's commit shows that dispatch
    # has had its chance to commit.
    fast = pipeline.replies([pipeline.send(ORDER, customer_id=f"c{n}") for n in range(2, 32)])
    eventually(lambda: max(pipeline.committed("dispatch", "to-dispatch", n) for n in (0, 1)) > 0)
    assert {reply["source"] for reply in fast} == {"small"} and not pipeline.about("replies", slow)

    worker.stop(signal.SIGKILL)
    pipeline.start_worker()
    assert pipeline.first("replies", slow)["source"] == "small"


def test_sigterm_finishes_what_was_begun_and_leaves_the_rest_without_repeats(pipeline):
    narrow = {"models__small__max_in_flight": 20}
    worker = pipeline.start_worker(**narrow)
    pipeline.behave(small=Behaviour(seconds=0.5))
    ids = [pipeline.send(ORDER, customer_id=f"c{n}") for n in range(60)]
    eventually(lambda: pipeline.small.calls > 30)
    assert worker.stop() == 0
    assert len(pipeline.audit("outcome")) == pipeline.small.calls

    ids += [pipeline.send(ORDER, customer_id=f"c{n}") for n in range(60, 120)]
    pipeline.behave()
    worker = pipeline.start_worker(**narrow)
    assert not any(reply["degraded"] for reply in pipeline.replies(ids))
    assert worker.stop() == 0
    assert len(pipeline.log("replies").events()) == pipeline.small.calls == 120


def test_a_rebalance_that_meets_a_stopping_worker_waits_for_what_it_began(pipeline):
    old = pipeline.start_worker(ladder__small_seconds=40, ladder__deadline_seconds=45)
    released = threading.Event()
    pipeline.behave(small=Behaviour(quirks=deque([held_until(released)])))
    slow = pipeline.send(ORDER, customer_id="c1")
    eventually(lambda: pipeline.small.calls)
    pipeline.behave()
    new = pipeline.spawn("run", "--only", "dispatch")
    old.popen.terminate()
    eventually(lambda: pipeline.group_state("dispatch") == "PREPARING_REBALANCING")
    # The stopping worker hears of the rebalance only with its next heartbeat.
    time.sleep(3)
    assert not pipeline.about("replies", slow)
    released.set()
    assert old.popen.wait(90) == 0
    assert new.wait_for(READY).stop() == 0
    assert len(pipeline.about("replies", slow)) == pipeline.small.calls == 1


def test_a_worker_whose_reply_is_rejected_exits_and_commits_nothing(pipeline):
    worker = pipeline.start_worker("--only", "normalise")
    pipeline.refuse_records("replies")
    request = pipeline.send("运费多少", partition=0)
    assert worker.popen.wait(90) == 1
    assert "tiergate: Kafka did not take a record" in worker.output()
    assert "Traceback" not in worker.output()
    assert pipeline.committed("normalise", "requests") < 0

    pipeline.refuse_records("replies", False)
    pipeline.start_worker("--only", "normalise")
    assert pipeline.first("replies", request)["source"] == "faq"
