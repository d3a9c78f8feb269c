"""P7 and handoffs under any sequence of a chat front end's actions, with a model that asks for a
write whenever it may."""

import asyncio
from collections import Counter

from hypothesis import event, given, settings
from hypothesis import strategies as st

from tests.door.in_memory import HANDOFF, InMemoryDeployment
from tests.engine.chat import CANCEL, OTHER
from tiergate.core.events import Outcome, Ticket, Turn

YES_TEXTS = "yes", "yes please", "ok"
TEXTS = [*YES_TEXTS * 3, *[CANCEL, f"cancel order {OTHER}"] * 2, "no wait", "is it sent?"]
# The conversation that each of two tabs names.
CONVERSATION_IDS = st.sampled_from([(None, None), ("chat", "chat"), ("left", "right")])


def build_actions(texts):
    action = st.fixed_dictionaries(
        {
            "kind": st.sampled_from(["append"] * 3 + ["edit", "regenerate", "retry", "new_chat"]),
            "text": st.sampled_from(texts),
            "tab": st.sampled_from([0, 0, 1]),
            "server": st.integers(0, 1),
            "delay_seconds": st.sampled_from([0.05, 0.5, 3, 3, 11, 90]),
            "is_reply_lost": st.sampled_from([False] * 4 + [True]),
        }
    )
    return st.lists(action, min_size=3, max_size=14)


def apply_action(transcript, last_sent, action):
    """Return the turns that the front end sends."""
    last_user_index = max((i for i, t in enumerate(transcript) if t.is_customers), default=0)
    message = Turn("user", action["text"])
    return {
        "append": [*transcript, message],
        "edit": [*transcript[:last_user_index], message],
        "regenerate": transcript[: last_user_index + 1],
        "retry": last_sent,
        "new_chat": [message],
    }[action["kind"]] or [message]


def play_actions(opening, actions, conversation_ids):
    """Return the deployment after `actions`. No call waits for the previous call's reply."""
    deployment, transcripts, last_sent = InMemoryDeployment(), [[], []], [[], []]

    async def send(turns, action):
        tab = action["tab"]
        options = {"server": action["server"], "conversation_id": conversation_ids[tab]}
        answer = await deployment.call(turns, **options)
        if answer.content and transcripts[tab] is turns and not action["is_reply_lost"]:
            transcripts[tab] = [*turns, Turn("assistant", answer.content)]

    async def play():
        first = actions[0] | {"kind": "append", "text": opening, "is_reply_lost": False}
        async with asyncio.timeout(3000), asyncio.TaskGroup() as calls:
            for action in [first, *actions]:
                await asyncio.sleep(action["delay_seconds"])
                tab = action["tab"]
                turns = apply_action(transcripts[tab], last_sent[tab], action)
                transcripts[tab] = last_sent[tab] = turns
                calls.create_task(send(turns, action))

    deployment.run(play())
    deployment.rig.run()
    return deployment


@settings(max_examples=150)
@given(build_actions(TEXTS), CONVERSATION_IDS)
def test_write_runs_once_and_only_after_its_own_confirmation(actions, conversation_ids):
    deployment = play_actions(CANCEL, actions, conversation_ids)
    requests = {request.id: request for request in deployment.requests}
    outcomes = [outcome for outcome in deployment.rig.all(Outcome) if "consent" in outcome.path]
    assert len(outcomes) == len(deployment.writes)
    event(f"{len(outcomes)} writes")
    replies = list({reply.id: reply for reply in deployment.rig.replies}.values())
    uses = Counter()
    for outcome, write in zip(outcomes, deployment.writes, strict=True):
        yes = requests[outcome.id]
        assert set(yes.text.splitlines()) <= set(YES_TEXTS)
        earlier = [
            reply
            for reply in replies[: [reply.id for reply in replies].index(yes.id)]
            if reply.conversation_id == yes.conversation_id and reply.text
        ]
        # A call that names its conversation may send the newest message alone.
        assert yes.history or conversation_ids[0]
        assistant_turns = [turn.text for turn in yes.history or () if not turn.is_customers]
        answered_text = assistant_turns[-1] if yes.history else earlier[-1].text
        confirmation = next(reply for reply in earlier if reply.text == answered_text)
        assert [shown.arguments for shown in confirmation.confirm] == [write.arguments]
        uses[yes.conversation_id, answered_text] += 1
    assert set(uses.values()) <= {1}


@settings(max_examples=60)
@given(build_actions([*TEXTS, HANDOFF, HANDOFF, "it is urgent"]), st.sampled_from([None, "chat"]))
def test_one_handoff_opens_one_ticket_and_the_bot_stays_out(actions, conversation_id):
    deployment = play_actions(HANDOFF, actions, (conversation_id, conversation_id))
    assert len(deployment.opened_tickets) == 1
    assert len({ticket.conversation_id for ticket in deployment.rig.all(Ticket)}) == 1
    assert (deployment.rig.shown, deployment.writes) == ([], [])
