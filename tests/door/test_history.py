"""The server's index of replies: agents' turns, changes of customer, and erasure on disk."""

import random
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from msgspec import structs

from tiergate.core.events import Reply, Request, Turn
from tiergate.core.participants import build_participant
from tiergate.door.history import History, open_scratch_database
from tiergate.kafka.tail import Fetched
from tiergate.state.erasures import guest_name


def add_reply(history, request_id, text, conversation_id="chat", timestamp_ms=0, **fields):
    reply = Reply(
        id=request_id,
        attempt="1",
        tenant="shop",
        conversation_id=conversation_id,
        text=text,
        source="small",
        **fields,
    )
    history.note(Fetched("replies", 0, 0, timestamp_ms, None, None), reply)


@pytest.mark.parametrize(
    ("first", "second", "is_visible"),
    [
        (("c1", None), ("c1", None), True),
        ((None, None), ("c1", None), True),
        ((None, "c1"), ("c1", None), True),
        ((None, "c1"), (None, None), True),
        (("c1", None), ("c2", None), False),
        (("c1", None), (None, None), False),
        ((None, "c1"), ("c2", None), False),
        ((None, "c1"), (None, "c2"), False),
    ],
)
def test_earlier_events_are_visible_only_to_the_same_customer(first, second, is_visible):
    history = History(open_scratch_database())
    add_reply(history, "1", "first", participant=build_participant("chat", *first))
    add_reply(history, "2", "", cause="agent", agent_text="from the agent")
    add_reply(history, "3", "second", participant=build_participant("chat", *second))
    add_reply(history, "1", "first", participant=build_participant("chat", *first))
    kinds = [event.kind for event in history.page("shop", "chat", after=0)]
    assert kinds == (["reply", "agent", "reply"] if is_visible else ["reply"])


def read_unlinked_files():
    contents = []
    for path in Path("/proc/self/fd").iterdir():
        # Another thread, or the garbage collector, may close a descriptor at any time.
        with suppress(FileNotFoundError):
            if path.is_file() and path.stat().st_nlink == 0:
                contents.append(path.read_bytes())
    return b"".join(contents)


@pytest.mark.skipif(sys.platform != "linux", reason="reads unlinked files through /proc")
@pytest.mark.parametrize("removal", ["erase", "expire"])
def test_removed_replies_are_gone_from_disk(removal):
    database, generator = open_scratch_database(), random.Random(0)
    database.execute("PRAGMA cache_size = -50")
    history, conversations = History(database), [f"{removal}-marker-{n:03}" for n in range(100)]
    for number in range(3000):
        conversation = generator.choice(conversations)
        text = f"<{conversation}>" * generator.randint(1, 100)
        add_reply(history, str(number), text, conversation, conversations.index(conversation))
    if removal == "erase":
        history.erase({guest_name("shop", name): 100 for name in conversations[:90]})
    else:
        history.expire(90)
    content = read_unlinked_files()
    assert [name for name in conversations if name.encode() in content] == conversations[90:]
    assert conversations[90].encode() in history.page("shop", conversations[90], 0)[0].data


def test_agent_messages_in_transcript_become_agent_turns():
    history = History(open_scratch_database())
    for id, words in enumerate(["Mei here.\n", "Yes", "I have refunded it."]):
        reply = Reply(
            id=str(id),
            attempt="1",
            tenant="shop",
            conversation_id="chat",
            text="",
            source="human",
            cause="agent",
        )
        history.note(
            Fetched("replies", 0, id, 0, None, None), structs.replace(reply, agent_text=words)
        )
    request = Request("no", tenant="shop", conversation_id="chat", history=[Turn("user", "help")])
    assert [turn.text for turn in history.add_agent_turns(request).history] == [
        "help",
        "Mei here.",
        "Yes",
        "I have refunded it.",
    ]
    shown = [
        Turn("assistant", "Yes, we ship there."),
        Turn("user", "Yes"),
        Turn("assistant", "Mei here."),
        Turn("assistant", "Yes\n\nI have refunded it.\n\nAnything else?"),
    ]
    request = Request("no", tenant="shop", conversation_id="chat", history=shown)
    assert history.add_agent_turns(request).history == [
        *shown[:2],
        Turn("agent", "Mei here."),
        Turn("agent", "Yes"),
        Turn("agent", "I have refunded it."),
        Turn("assistant", "Anything else?"),
    ]
    assert (
        history.add_agent_turns(structs.replace(request, conversation_id="other")).history == shown
    )
