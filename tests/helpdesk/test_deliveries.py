"""Order, retries and giving up, on virtual time."""

import asyncio
from itertools import pairwise

import looptime
import pytest

from tests.helpdesk.desk import ticket
from tiergate.agents.deliveries import LONGEST_PAUSE_SECONDS, MOST_WAITING, Deliveries
from tiergate.settings import Helpdesk
from tiergate.state.erasures import Erasures, customer_name
from tiergate.upstream.helpdesk import Failure

HOUR = 3600
DOWN = Failure("server_error", 502)


class Scene:
    def __init__(self, loop):
        self.now, self.run = loop.time, loop.run_until_complete
        self.tries, self.taken, self.given_up = [], {}, {}
        self.erasures = Erasures()
        self.deliveries = Deliveries(self._post, Helpdesk(), self.erasures, loop.time)

    async def _post(self, ticket):
        self.tries.append((ticket.id, self.now()))
        await asyncio.sleep(0.1)
        if not (failure := self.answer(ticket)):
            self.taken[ticket.id] = self.now()
        return failure

    def add(self, ticket):
        async def give_up(failure):
            self.given_up[ticket.id] = self.now()

        return self.deliveries.add(ticket, self.now(), give_up)

    def play(self, *tickets, apart=0):
        async def all_of_them():
            tasks = []
            for each in tickets:
                tasks.append(self.add(each))
                await asyncio.sleep(apart)
            await asyncio.gather(*tasks)

        self.run(all_of_them())


@pytest.fixture
def scene():
    loop = looptime.new_event_loop(start=0, noop_cycles=0)
    yield Scene(loop)
    loop.close()


def test_an_outage_of_hours_loses_nothing_and_keeps_each_conversations_order(scene):
    scene.answer = lambda _: DOWN if scene.now() < 6 * HOUR else None
    scene.play(*(ticket(f"{chat}{n}", conversation_id=chat) for n in range(3) for chat in "ab"))
    for chat in "ab":
        assert [id for id in scene.taken if id[0] == chat] == [f"{chat}{n}" for n in range(3)]
    assert max(scene.taken.values()) < 6 * HOUR + LONGEST_PAUSE_SECONDS + 1
    pauses = [b - a for a, b in pairwise(at for id, at in scene.tries if id == "a0")]
    assert pauses[:7] == sorted(pauses[:7])
    assert pauses[0] < 2 and pauses[-1] > 60
    assert scene.deliveries.oldest_seconds() == 0


def test_a_moment_of_health_in_an_outage_gives_no_ticket_up(scene):
    scene.answer = lambda ticket: None if ticket.id == "2" or scene.now() > HOUR else DOWN
    scene.play(*(ticket(str(n)) for n in range(5)), apart=60)
    assert len(scene.taken) == 5


def test_being_told_to_slow_down_pauses_every_conversation(scene):
    scene.answer = lambda _: Failure("throttled", 429, 600) if len(scene.tries) == 1 else None
    scene.play(ticket("a"), ticket("b"), apart=5)
    assert len(scene.taken) == 2
    assert min(at for _, at in scene.tries[1:]) >= 600


@pytest.mark.parametrize("failure", [Failure("refused", 422), DOWN, Failure("timeout")])
def test_a_ticket_that_always_fails_is_given_up_and_holds_up_only_its_conversation(scene, failure):
    scene.answer = lambda ticket: failure if ticket.id == "bad" else None
    others = [ticket(f"other{n}") for n in range(30)]
    scene.play(ticket("bad"), ticket("next", conversation_id="bad"), *others, apart=20)
    assert list(scene.given_up) == ["bad"]
    assert scene.given_up["bad"] < scene.taken["next"] < 900
    assert all(scene.taken[f"other{n}"] < 20 * (n + 2) + 1 for n in range(30))


def test_a_ticket_is_given_up_before_its_topic_would_forget_it(scene):
    scene.answer = lambda _: Failure("throttled", 429, 10**9)
    scene.play(ticket("a"))
    assert 72 * HOUR < scene.given_up["a"] < 74 * HOUR


def test_cancelling_a_ticket_lets_no_later_one_of_its_conversation_overtake_it(scene):
    scene.answer = lambda ticket: DOWN if ticket.id == "a" else None

    async def cancel_the_first():
        tasks = [scene.add(ticket(id, conversation_id="chat")) for id in "ab"]
        await asyncio.sleep(100)
        assert scene.deliveries.oldest_seconds() == pytest.approx(100)
        tasks[0].cancel()
        await asyncio.wait(tasks)
        return tasks

    assert all(task.cancelled() for task in scene.run(cancel_the_first()))
    assert not scene.taken


def test_a_customer_who_is_erased_during_an_outage_is_not_sent_afterwards(scene):
    def answer(_):
        scene.erasures.apply({customer_name("shop", "gone"): 1})
        return DOWN if scene.now() < HOUR else None

    scene.answer = answer
    scene.play(ticket("a", customer_id="gone"), ticket("b", customer_id="stays"))
    assert list(scene.taken) == ["b"] and not scene.given_up


def test_no_more_is_taken_on_while_too_many_wait(scene):
    scene.answer = lambda _: None

    async def fill():
        assert scene.deliveries.wait_for_room() is None
        tasks = [scene.add(ticket(str(n))) for n in range(MOST_WAITING)]
        await scene.deliveries.wait_for_room()
        assert scene.taken and scene.deliveries.wait_for_room() is None
        await asyncio.gather(*tasks)

    scene.run(fill())


def test_http_410_dead_letters_each_ticket_after_one_attempt(scene):
    scene.answer = lambda ticket: None if ticket.id == "c" else Failure("misconfigured", 410, 600)
    scene.play(*(ticket(id, conversation_id="chat") for id in "abc"))
    assert [id for id, _ in scene.tries] == ["a", "b", "c"]
    assert (list(scene.given_up), list(scene.taken)) == (["a", "b"], ["c"])
