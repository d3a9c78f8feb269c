"""Conversations on a real broker, through crashes and rebalances. The models are simulated."""

import signal
import threading
import time

from tests.harness import eventually
from tiergate.agents import READY
from tiergate.sandbox.shop import order_numbers

QUESTION, FOLLOW_UP = "can shoes that I wore once be returned?", "and if the box is gone as well?"


class Customer:
    def __init__(self, pipeline, name):
        self.pipeline, self.name = pipeline, name
        self.ids = {"customer_id": name, "conversation_id": name}

    def send(self, text, partition=0, **fields):
        return self.pipeline.send(text, partition, **self.ids | fields)

    def ask_to_cancel(self):
        return self.send(f"cancel order {order_numbers(self.name)[1]} now")


def prompts_ending_with(pipeline, text):
    received = [*pipeline.small.received, *pipeline.large.received]
    said = [[t["content"] for t in each["messages"] if t["role"] == "user"] for each in received]
    return [each for each in said if each[-1] == text]


def test_conversations_outlive_a_killed_worker_and_move_with_a_rebalance(pipeline):
    """All the buyers share one kill, since each kill costs a session timeout."""
    worker, shop, writes = pipeline.start_worker(), pipeline.upstreams.shop, []
    killed, turns = threading.Event(), pipeline.log("turns")

    def hanging_until_the_kill(call):
        if call.idempotency_key:
            writes.append(call)
            killed.wait(60)
        return shop(call)

    pipeline.upstreams.shop = hanging_until_the_kill
    names = "mid-write", "in-grace", "regrets", "undecided"
    buyers = mid_write, in_grace, regrets, undecided = [Customer(pipeline, n) for n in names]
    askers = [Customer(pipeline, f"asker-{n}") for n in range(8)]
    assert all(each["confirm"] for each in pipeline.replies([b.ask_to_cancel() for b in buyers]))
    questions = [each.send(QUESTION) for each in askers]
    answers = pipeline.replies(questions)

    agreed = [mid_write.send("yes")]
    eventually(lambda: writes)
    agreed.append(in_grace.send("yes"))
    regretted = regrets.send("yes")
    eventually(lambda: any(regretted.encode() in value for _, value in turns.poll()))
    worker.stop(signal.SIGKILL)
    killed.set()
    regrets.send("no wait")
    agreed.append(undecided.send("yes"))
    first = pipeline.start_worker()

    assert all("is cancelled" in each["text"] for each in pipeline.replies(agreed))
    assert pipeline.first("replies", regretted)["merged_into"]
    keys = {(call.customer_id, call.idempotency_key) for call in writes}
    assert sorted(name for name, _ in keys) == ["in-grace", "mid-write", "undecided"]
    assert [call.customer_id for call in writes].count("mid-write") > 1

    before = len(pipeline.about("replies", questions[0]))
    askers[0].send(QUESTION, id=questions[0])
    assert eventually(lambda: pipeline.about("replies", questions[0])[before:])[-1] == answers[0]
    repeats = eventually(lambda: [o for o in pipeline.audit("outcome") if "repeat" in o["path"]])
    assert [each["id"] for each in repeats] == questions[:1]

    # The newcomer takes one of the two partitions.
    pipeline.spawn("run", "--only", "normalise").wait_for(READY)
    pipeline.replies([each.send(FOLLOW_UP) for each in askers])
    assert prompts_ending_with(pipeline, FOLLOW_UP) == [[QUESTION, FOLLOW_UP]] * len(askers)
    assert first.popen.poll() is None


def test_a_conversation_that_is_spread_over_partitions_is_answered_in_order(running, tenant):
    customer, sent = Customer(running, tenant), []
    texts = [f"can item number {n} be returned?" for n in range(6)]
    for number, text in enumerate(texts):
        sent.append(customer.send(text, number % 2, tenant=tenant))
        running.producer.flush()
        # The broker's clock, which orders partitions, counts in milliseconds.
        time.sleep(0.005)
    running.replies(sent)
    assert [each["id"] for each in running.log("replies").events() if each["id"] in sent] == sent
