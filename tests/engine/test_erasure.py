import asyncio

from msgspec import msgpack

from tests.engine.chat import CANCEL, ORDER, Chat
from tests.engine.rig import Rig, says
from tiergate.core.events import Ticket
from tiergate.core.ports import ToolResult
from tiergate.engine.ports import Erase
from tiergate.state.erasures import customer_name, guest_name

SECRET = "my neighbour Zelda took it"
ERASED = "error", None, "erased"


def erase(rig, after=1, origins=()):
    """What `forget` has a worker do, for customer c1 and their conversation."""

    async def later():
        await asyncio.sleep(after)
        names = guest_name("shop", "chat"), "shop", customer_name("shop", "c1")
        rig.pipeline.tell(Erase(*names, int(rig.clock() * 1000), list(origins)))

    rig._sending.append(later)


def stored(rig):
    return msgpack.encode(list(rig.pipeline.conversations.values()))


def test_memory_results_and_caches_go_and_later_messages_work():
    chat = Chat(rig := Rig(), "track_order")
    rig.tool = lambda call: (ToolResult("ok", '{"left_with":"Zelda"}'), 0)
    question = f"where is {ORDER}? {SECRET}"
    chat.say(question)
    neighbours = [{"customer_id": "c2"}, {"tenant": "other", "customer_id": "c1"}]
    for ids in neighbours:
        rig.ask("track_order", text=question, **ids)
    assert b"Zelda" in stored(rig)
    erase(rig)
    rig.run()
    assert b"Zelda" not in msgpack.encode(rig.pipeline.conversations[guest_name("shop", "chat")])
    held = rig.engine.shared.answers._entries.values()
    assert {(e.tenant, e.customer_id) for e in held} == {("shop", "c2"), ("other", "c1")}
    rig.tool_calls.clear()
    assert chat.say(question).source == "small" and len(chat.last_shown) == len(rig.tool_calls) == 1
    assert chat.say("and then?") and len(chat.last_shown) == 3
    for ids in neighbours:
        assert rig.ask("track_order", text=question, **ids)[0] == "exact_cache"


def test_an_offer_goes_even_with_its_yes_in_the_grace():
    chat = Chat(rig := Rig())
    assert chat.say(CANCEL).confirm
    yes = chat.send("yes", after=1)
    erase(rig, after=2)
    rig.run()
    assert yes.how == ERASED and not chat.writes and ORDER.encode() not in stored(rig)


def test_turns_under_way_end_empty_and_leave_nothing():
    chat = Chat(rig := Rig(), "return_policy")
    rig.scripts["small"].append(says(f"[HANDOFF] {SECRET}", seconds=2))
    flying, waiting, later = chat.send(SECRET), chat.send(SECRET, 0.5), chat.send("hello all", 1.5)
    erase(rig)
    rig.run()
    assert (flying.how, flying.reply.text, waiting.how) == (ERASED, "", ERASED)
    assert flying.outcome.calls and later.reply.text == "About: hello all"
    assert b"Zelda" not in stored(rig) and not rig.all(Ticket)


def test_a_replay_of_requests_or_of_turns_brings_nothing_back():
    chat, log = Chat(rig := Rig(), "return_policy"), []
    tell = rig.pipeline.tell
    rig.pipeline.tell = lambda event: log.append(event) or tell(event)
    chat.say(SECRET, customer_id=None)
    chat.say(SECRET)
    rig.pipeline.tell = tell
    erase(rig)
    rig.run()
    rig.shown.clear()
    rig.pipeline.conversations.clear()

    async def replay_turns():
        for event in log:
            tell(event)

    rig._sending.append(replay_turns)
    again = [chat.send(SECRET, backlog=5), chat.send(SECRET, backlog=5, customer_id=None)]
    rig.run()
    assert [each.how for each in again] == [ERASED] * 2
    assert log and not rig.shown and b"Zelda" not in stored(rig)


def test_a_conversation_that_has_passed_to_another_customer_loses_only_the_erased_replies():
    chat = Chat(rig := Rig(), "return_policy")
    chat.say(SECRET)
    chat.say("I have a blue coat", customer_id="c2")
    erase(rig, origins=[(0, 0)])
    chat.say("can it go back?", after=2, customer_id="c2")
    assert chat.last_shown[0] == ("user", "I have a blue coat") and b"Zelda" not in stored(rig)
