"""Which request and which conversation a chat call is, at two servers in front of the engine."""

import asyncio

import pytest

from tests.door.in_memory import HANDOFF, InMemoryDeployment, build_turns
from tests.engine.chat import CANCEL, OTHER, cancel
from tests.engine.rig import calls_tools
from tiergate.core.events import Ticket

QUESTION = "when will it arrive?"
GUEST = {"customer_id": None}
NAMED = {"conversation_id": "chat"}


@pytest.fixture
def deployment():
    return InMemoryDeployment()


def count_request_ids(deployment):
    return len({request.id for request in deployment.requests})


def test_yes_at_another_server_runs_the_write_and_its_retry_runs_nothing(deployment):
    confirmation = deployment.chat(CANCEL)
    deployment.chat(QUESTION)
    done = deployment.chat(CANCEL, confirmation.content, "yes", server=1)
    assert deployment.chat(CANCEL, confirmation.content, "yes", delay_seconds=300) == done
    assert len(deployment.writes) == 1


def test_transcript_trimmed_to_the_confirmation_still_confirms(deployment):
    first = deployment.chat(QUESTION)
    confirmation = deployment.chat(QUESTION, first.content, CANCEL)
    deployment.chat(None, confirmation.content, "yes")
    assert len(deployment.writes) == 1


def test_new_chat_has_no_memory_of_other_tabs(deployment):
    deployment.chat(CANCEL)
    assert deployment.chat("yes").reply.confirm == []
    deployment.chat(QUESTION)
    assert [turn["content"] for turn in deployment.rig.shown[-1][1:]] == [QUESTION]
    assert deployment.writes == []


def test_concurrent_tabs_each_get_their_own_reply(deployment):
    async def ask_all():
        calls = [deployment.call(build_turns(f"is {item} in stock?")) for item in "abc"]
        return await asyncio.gather(*calls)

    assert all(answer.content for answer in deployment.run(ask_all()))


def test_other_customer_cannot_continue_a_chat_by_repeating_it(deployment):
    confirmation = deployment.chat(CANCEL)
    other = deployment.chat(CANCEL, confirmation.content, "yes", customer_id="c2")
    assert other.reply.conversation_id != confirmation.reply.conversation_id
    assert deployment.writes == []


@pytest.mark.parametrize("server", [0, 1])
@pytest.mark.parametrize(
    "retraction", [("yes", None, "no wait"), ("no wait",)], ids=["append", "edit"]
)
def test_retraction_within_the_grace_stops_the_write(deployment, server, retraction):
    prefix = CANCEL, deployment.chat(CANCEL).content
    deployment.chat(*prefix, "yes", timeout_seconds=0.5)
    deployment.chat(*prefix, *retraction, server=server, delay_seconds=0)
    deployment.rig.wait(10)
    assert deployment.writes == []


def test_edit_of_a_yes_to_a_regenerated_confirmation_writes_once(deployment):
    deployment.chat(CANCEL)
    confirmation = deployment.chat(CANCEL, delay_seconds=30)
    for text in ("yes", "yes please", "ok"):
        deployment.chat(CANCEL, confirmation.content, text)
    assert len(deployment.writes) == 1


@pytest.mark.parametrize("delay_seconds", [1, 11, 700])
def test_yes_sent_again_with_no_history_does_not_confirm_the_next_write(deployment, delay_seconds):
    deployment.chat(f"before {OTHER}, {CANCEL}", **NAMED)
    deployment.rig.scripts["small"].append(calls_tools(cancel(OTHER)))
    second = deployment.chat("yes", **NAMED)
    assert second.reply.confirm
    for _ in range(3):
        assert (
            deployment.chat("yes", delay_seconds=delay_seconds, **NAMED).content == second.content
        )
    assert len(deployment.writes) == 1
    deployment.chat("yes", confirmation_id=second.reply.confirmation_id, **NAMED)
    assert len(deployment.writes) == 2


def test_client_that_resends_only_its_own_messages_confirms_by_memory(deployment):
    deployment.chat(CANCEL, uses_memory=True, **NAMED)
    deployment.chat(CANCEL, None, "yes", uses_memory=True, **NAMED)
    assert len(deployment.writes) == 1


def test_named_conversation_may_say_yes_twice_with_no_transcript(deployment):
    for text in (CANCEL, "yes", f"cancel order {OTHER}", "yes"):
        deployment.chat(text, **NAMED)
    assert len(deployment.writes) == 2


@pytest.mark.parametrize("identity", [{}, NAMED, GUEST], ids=["customer", "named", "guest"])
@pytest.mark.parametrize("worker_delay_seconds", [20, 1000])
def test_undeclared_retries_with_backoff_are_one_request(
    deployment, identity, worker_delay_seconds
):
    deployment.worker_delay_seconds = worker_delay_seconds
    for attempt in range(7):
        if deployment.chat(HANDOFF, delay_seconds=2**attempt, timeout_seconds=1, **identity):
            break
    assert attempt > 2
    deployment.rig.wait(2000)
    assert (count_request_ids(deployment), len(deployment.opened_tickets)) == (1, 1)
    assert len(deployment.rig.all(Ticket)) == 1


def test_retry_at_another_server_before_the_reply_is_the_same_request(deployment):
    deployment.worker_delay_seconds = 20
    deployment.chat(QUESTION, timeout_seconds=1)
    deployment.chat(QUESTION, server=1)
    assert count_request_ids(deployment) == 1


@pytest.mark.parametrize(
    ("delay_seconds", "fields", "expected_count"),
    [
        (1, {}, 1),
        (20, {}, 2),
        (20, {"is_retry": True}, 1),
        (700, {"is_retry": True}, 2),
        (1, GUEST, 2),
        (20, GUEST | {"is_retry": True}, 1),
        (90_000, {"idempotency_key": "1"}, 1),
        (20, GUEST | {"idempotency_key": "1"}, 1),
    ],
)
def test_identical_call_after_the_reply(deployment, delay_seconds, fields, expected_count):
    deployment.chat(QUESTION, **fields)
    deployment.chat(QUESTION, server=1, delay_seconds=delay_seconds, **fields)
    assert count_request_ids(deployment) == expected_count


def test_different_idempotency_keys_are_different_requests(deployment):
    for key in "12":
        deployment.chat(QUESTION, idempotency_key=key, is_retry=True)
    assert count_request_ids(deployment) == 2


def test_ids_depend_on_the_api_key_and_the_conversation_does_not():
    first, second = (
        InMemoryDeployment().chat("my code is 123456?", api_key=key).reply for key in "ab"
    )
    assert (first.id != second.id, first.correlation_id != second.correlation_id) == (True, True)
    assert first.conversation_id == second.conversation_id


def test_guests_who_write_the_same_words_share_no_reference(deployment):
    answers = [deployment.chat(HANDOFF, is_retry=True, **GUEST) for _ in range(2)]
    assert answers[0].content != answers[1].content
    assert len(deployment.opened_tickets) == 2


@pytest.mark.parametrize("delay_seconds", [1, 60])
@pytest.mark.parametrize("action", ["append", "append_unanswered", "regenerate", "edit"])
def test_handoff_keeps_one_ticket_and_one_conversation(deployment, action, delay_seconds):
    handoff = deployment.chat(HANDOFF)
    texts = {
        "append": (HANDOFF, handoff.content, "it is urgent"),
        "append_unanswered": (HANDOFF, None, "it is urgent"),
        "regenerate": (HANDOFF,),
        "edit": ("please get me a real person",),
    }[action]
    second = deployment.chat(*texts, server=1, delay_seconds=delay_seconds)
    (ticket,) = deployment.opened_tickets
    assert (second.reply.source, second.reply.conversation_id) == ("human", ticket.conversation_id)
    deployment.send_agent_message(ticket.conversation_id, "I have refunded it.")
    assert deployment.chat(*texts, second.content, "hello?").content == "I have refunded it."


def test_only_unsent_trailing_messages_form_the_request(deployment):
    handoff = deployment.chat(HANDOFF)
    deployment.chat(HANDOFF, handoff.content, "hello?")
    deployment.chat(HANDOFF, handoff.content, "hello?", None, "anyone?", None, "please", server=1)
    assert deployment.requests[-1].text == "anyone?\nplease"


def test_agent_message_is_returned_again_after_an_edit_discards_it(deployment):
    handoff = deployment.chat(HANDOFF)
    deployment.send_agent_message(handoff.reply.conversation_id, "I have refunded it.")
    deployment.chat(HANDOFF, handoff.content, "hello?")
    edited = deployment.chat(HANDOFF, handoff.content, "any news?")
    assert edited.agent_messages == ["I have refunded it."]
    later = deployment.chat(HANDOFF, handoff.content, "any news?", edited.content, "thanks")
    assert later.agent_messages == []


@pytest.mark.parametrize("next_customer", ["c2", None])
@pytest.mark.parametrize("history", [(), ("hi", "Hello!")])
def test_agent_message_never_reaches_the_next_customer(deployment, next_customer, history):
    deployment.chat(HANDOFF, **NAMED)
    deployment.send_agent_message("chat", "Your refund goes to 1 Mill Road.")
    answer = deployment.chat(*history, QUESTION, customer_id=next_customer, **NAMED)
    assert "Mill Road" not in f"{answer} {deployment.requests[-1]} {deployment.rig.all(Ticket)}"
