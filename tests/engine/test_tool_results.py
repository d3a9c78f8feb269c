"""Chains of reads, how long their results are remembered, and a tool that keeps failing."""

import json

import pytest
from msgspec import msgpack, structs

from tests.engine.chat import CANCEL, DONE, OTHER, SWAP, ScriptedChat
from tests.engine.rig import HANG, Rig, calls_tools, says
from tiergate.core.events import Turn
from tiergate.core.message import Route
from tiergate.core.ports import ToolResult
from tiergate.engine.ports import Job
from tiergate.kafka.jobs import decode_job, encode_job
from tiergate.state.conversation import Conversation
from tiergate.state.invalidations import Invalidation


def products(*numbers, **how):
    return calls_tools(*(("find_product", {"query": str(each)}) for each in numbers), **how)


def test_a_dozen_reads_chain_for_longer_than_one_rounds_time_or_run_together():
    chat = ScriptedChat(None, settings={"models": {"large": None}})
    reply = chat.turn("compare", *(products(n, seconds=1.5) for n in range(12)), says("That one."))
    assert (reply.text, len(chat.rig.tool_calls)) == ("That one.", 12)
    chat.turn("and these", products(*range(12)))
    assert len(chat.told) == 12


@pytest.mark.parametrize(("queries", "rounds"), [(range(30), 20), ([1] * 30, 4)])
def test_a_model_that_goes_on_calling_gets_a_last_round_without_tools(queries, rounds):
    chat, queries = ScriptedChat("stock_and_price"), iter(queries)
    chat.rig.usual["small"] = lambda _: products(next(queries)) if chat.rig.offered else says("So.")
    assert (chat.say("compare").text, len(chat.rig.shown)) == ("So.", rounds)
    assert chat.told == [] and 'find_product({"query":"1"}) returned' in chat.prompt


def test_a_chain_that_hangs_leaves_the_large_model_time():
    chat = ScriptedChat("stock_and_price")
    chain = [products(n, seconds=9) for n in range(2)]
    assert chat.turn("compare", *chain, says(seconds=HANG)).source == "large"


def remembering():
    chat = ScriptedChat("track_order")
    chat.results["get_account"] = ToolResult("ok", '{"balance":77}')
    chat.turn("where is it", calls_tools(("get_order", {})), calls_tools(("get_account", {})))
    chat.intent = "warranty"
    return chat


def test_a_result_is_shown_in_the_next_turns_and_no_answer_that_saw_it_is_kept():
    chat, history = remembering(), [Turn("user", "hi")]
    assert chat.turn("how long is the warranty", says("77."), history=history).source == "small"
    assert '{"balance":77}' in chat.prompt
    other = chat.say("how long is the warranty", customer_id="c2", conversation_id="other")
    assert other.text == "Sure."


@pytest.mark.parametrize("end", ["ttl", "write", "operator", "stranger", "guest", "context"])
def test_a_remembered_result_ends(end):
    chat = remembering()
    notices = {
        "write": Invalidation(chat.rig.clock(), "shop", customer_id="c1"),
        "operator": Invalidation(chat.rig.clock(), "shop"),
    }
    if end in notices:
        chat.rig.engine.shared.learn(notices[end])
    how = {
        "ttl": {"after": 31},
        "stranger": {"customer_id": "c2"},
        "guest": {"customer_id": None},
        "context": {"context": {"page": "2"}},
    }
    chat.say("how long is the warranty", **how.get(end, {}))
    assert "<result" not in chat.prompt


def test_an_argument_from_the_context_is_remembered_but_never_shown():
    chat = ScriptedChat("track_order", context={"order_id": OTHER})
    chat.say("where is it")
    chat.intent = "warranty"
    chat.say("how long is the warranty")
    assert '<result tool="get_order">' in chat.prompt and OTHER not in chat.prompt


def test_what_is_remembered_is_bounded():
    chat = ScriptedChat("track_order")
    chat.results["get_order"] = ToolResult("ok", json.dumps("x" * 9000))
    orders = [("get_order", {"order_id": f"202701020{n}"}) for n in range(10, 20)]
    chat.turn("where are they", calls_tools(*orders))
    [conversation] = chat.rig.pipeline.conversations.values()
    assert len(conversation.notes.results) == 5


def test_notes_and_typed_offers_survive_being_stored():
    chat = ScriptedChat(new_tools={"swap": SWAP})
    chat.turn(CANCEL, calls_tools(("swap", {"items": ["a"], "price": 2.0, "gift": True})))
    [kept] = chat.rig.pipeline.conversations.values()
    stored = msgpack.decode(msgpack.encode(kept), type=Conversation)
    assert kept.notes.results and repr(stored) == repr(kept)
    message = structs.replace(chat.rig.routed[0], notes=kept.notes, consent=kept.offer)
    assert decode_job(encode_job(Job(message, Route("small"), (), []))).message == message


def test_a_tenants_own_tool_has_its_own_breaker():
    own = {"pack": "pack", "tools": {"get_order": {"url": "http://127.0.0.1:1"}}}
    rig = Rig(tenants={"down": own, "shop": {"pack": "pack"}})
    rig.tool = lambda call: (ToolResult("server_error") if call.tenant == "down" else DONE, 0)
    causes = [rig.ask("track_order", tenant="down")[2] for _ in range(11)]
    assert (causes[-1], rig.ask("track_order")[0]) == ("tool_breaker_open", "small")
