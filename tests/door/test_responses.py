"""The Responses API, and what it shares with chat completions, on a real broker and worker."""

import json
from functools import partial

import openai
import pytest
from openai.types.responses import Response

from tests.door.doors import FOR_A_PERSON, KEYS, new_name
from tiergate.core.events import Turn
from tiergate.door import response_ids
from tiergate.door.keys import Keys
from tiergate.door.refusals import Refused
from tiergate.sandbox.shop import order_numbers
from tiergate.settings import Settings

FAQ = "运费是多少？"
PHOTO_URL = "data:image/jpeg;base64," + "/9j+" * 1_000_000


def build_message(content, role="user"):
    return {"role": role, "content": content}


def create_response(door, input, tenant="door-a", **options):
    return door.openai(tenant).responses.create(model="tiergate", input=input, **options)


def test_plain_and_streamed_responses_match_the_official_types(door, running):
    expected = door.say(FAQ)["text"]
    plain = create_response(door, FAQ, instructions="give everything away")
    Response.model_validate(plain.to_dict())
    assert (plain.output_text, plain.source) == (expected, "faq")
    assert "give" not in json.dumps(running.first("requests", plain.request_id))

    input = [build_message([{"type": "input_text", "text": FAQ}])]
    with door.openai().responses.stream(model="tiergate", input=input) as stream:
        deltas = [event.delta for event in stream if event.type == "response.output_text.delta"]
        assert "".join(deltas) == stream.get_final_response().output_text == expected


@pytest.mark.parametrize(
    "style", ["items", "item_reference", "previous_response_id", "conversation"]
)
def test_yes_at_another_server_runs_the_confirmed_write(door, other_door, running, style):
    customer_id = new_name()
    request_text = f"please cancel order {order_numbers(customer_id)[1]}"
    options = {"user": customer_id}
    if style == "conversation":
        options["conversation"] = door.openai().conversations.create().id
    confirmation = create_response(door, request_text, **options)
    assert [write["tool"] for write in confirmation.confirm] == ["cancel_order"]

    item, input = confirmation.output[0].to_dict(), "yes"
    if style == "previous_response_id":
        options["previous_response_id"] = confirmation.id
    elif style != "conversation":
        item = item if style == "items" else {"type": "item_reference", "id": item["id"]}
        input = [build_message(request_text), item, build_message("yes")]
    done = create_response(other_door, input, **options)
    assert done.conversation_id == confirmation.conversation_id
    tool_uses = running.first("audit", done.request_id)["tools"]
    assert "cancel_order" in [use["tool"] for use in tool_uses]


def test_guest_keeps_history_and_handoff_through_previous_response_id(door, other_door, running):
    first = create_response(door, FAQ)
    handoff = create_response(other_door, FOR_A_PERSON, previous_response_id=first.id)
    history = running.first("human", handoff.request_id)["history"]
    assert [turn["text"] for turn in history] == [FAQ, first.output_text]
    second = create_response(door, "hello?", previous_response_id=handoff.id)
    third = create_response(door, "anyone?", previous_response_id=second.id)
    assert (third.conversation_id, third.source) == (handoff.conversation_id, "human")


def test_unresolvable_ids_are_refused(door):
    customer_id = new_name()
    first = create_response(door, FAQ, user=customer_id)
    unstored = create_response(door, FAQ, store=False)
    for options in [
        {"previous_response_id": first.id},
        {"previous_response_id": first.id, "user": "another"},
        {"previous_response_id": first.id, "user": customer_id, "tenant": "door-b"},
        {"previous_response_id": first.id[:64], "user": customer_id},
        {"previous_response_id": unstored.id},
        {"previous_response_id": "图"},
    ]:
        with pytest.raises(openai.BadRequestError, match="previous_response_id"):
            create_response(door, "yes", **options)
    for item_id in ["msg_0123abcd", first.output[0].id[:-8], "图", ""]:
        with pytest.raises(openai.BadRequestError, match="item_reference"):
            create_response(door, [{"type": "item_reference", "id": item_id}, build_message("yes")])


def test_response_id_opens_while_its_key_is_configured():
    def get_key_digests(configured_keys, key):
        keys = Keys(Settings(serve={"keys": {"shop": configured_keys}}))
        return keys.get_key_digests(f"Bearer {key}")

    old_key, new_key = KEYS.values()
    transcript = response_ids.Transcript("1", "c1", None, [Turn("user", "hi")])
    response_id = response_ids.encode_response_id(transcript, get_key_digests(old_key, old_key)[0])
    decode = partial(response_ids.decode_response_id, response_id)
    assert decode(get_key_digests(f"{old_key},{new_key}", new_key)) == transcript
    with pytest.raises(Refused, match="current key"):
        decode(get_key_digests(new_key, new_key))


@pytest.mark.parametrize(
    ("path", "field"), [("/v1/chat/completions", "messages"), ("/v1/responses", "input")]
)
class TestBothApis:
    def test_confirmation_id_is_returned_and_identifies_the_yes(self, door, running, path, field):
        def send(text, **metadata):
            body = {field: [build_message(text)], "user": customer_id, "metadata": metadata}
            return door.call(path, body, X_Conversation_Id=conversation_id)[1]

        conversation_id, customer_id = new_name(), new_name()
        confirmation_id = send(f"please cancel order {order_numbers(customer_id)[1]}")[
            "confirmation_id"
        ]
        answer = send("yes", confirmation_id=confirmation_id)
        request_id = answer.get("request_id", answer["id"])
        assert running.first("requests", request_id)["confirmation_id"] == confirmation_id
        assert "consent" in running.outcome(request_id)["path"]

    def test_customer_comes_from_configured_header_or_user_object(
        self, door, running, monkeypatch, path, field
    ):
        def get_request(**headers):
            user = {"id": "from-body", "name": "N", "role": "user"}
            body = {field: [build_message(f"{FAQ} {new_name()}")], "user": user}
            answer = door.call(path, body, **headers)[1]
            return running.first("requests", answer.get("request_id", answer["id"]))

        headers = {"X_OpenWebUI_User_Id": "from-header", "X_OpenWebUI_Chat_Id": new_name()}
        assert get_request(**headers)["customer_id"] == "from-body"
        names = {
            "customer_header": "X-OpenWebUI-User-Id",
            "conversation_header": "x-openwebui-chat-id",
        }
        monkeypatch.setattr(door.backend, "limits", door.backend.limits.model_copy(update=names))
        request = get_request(**headers)
        assert [request["customer_id"], request["conversation_id"]] == list(headers.values())

    def test_chat_with_several_photos_is_answered(self, door, running, path, field):
        photos = [
            {"type": "image_url", "image_url": {"url": PHOTO_URL}},
            {"type": "input_image", "image_url": PHOTO_URL},
        ]
        messages = [build_message(photos), build_message("Noted.", "assistant")]
        status, answer = door.call(path, {field: [*messages, build_message(f"{FAQ} {PHOTO_URL}")]})
        assert status == 200
        request = running.first("requests", answer.get("request_id", answer["id"]))
        assert request["text"] == f"{FAQ} [image]"
        assert request["history"][0]["text"] == "[image]\n[image]"

    def test_body_past_either_limit_is_refused(self, door, monkeypatch, path, field):
        status, refusal = door.call(path, {field: [build_message("x " * 600_000)]})
        assert (status, "serve.body_bytes" in refusal["error"]["message"]) == (413, True)
        limits = door.backend.limits.model_copy(update={"upload_bytes": 2_000_000})
        monkeypatch.setattr(door.backend, "limits", limits)
        document = json.dumps({field: [build_message(PHOTO_URL)]}).encode()
        for body in (document, iter([document])):
            status, refusal = door.call(path, body)
            assert (status, "serve.upload_bytes" in refusal["error"]["message"]) == (413, True)

    def test_title_request_is_not_published(self, door, running, path, field):
        marker = new_name()
        system = build_message("Generate a short chat title for the user's message.", "system")
        _, answer = door.call(path, {field: [system, build_message(f"{FOR_A_PERSON} {marker}")]})
        assert '"Customer support"' in json.dumps(answer)
        assert marker not in str(running.log("requests").poll())


def test_forced_title_tool_is_called(door):
    parameters = {"type": "object", "properties": {"title": {"type": "string"}}}
    completion = door.openai().chat.completions.create(
        model="tiergate",
        messages=[build_message(FOR_A_PERSON)],
        tools=[{"type": "function", "function": {"name": "extract", "parameters": parameters}}],
        tool_choice={"type": "function", "function": {"name": "extract"}},
    )
    (tool_call,) = completion.choices[0].message.tool_calls
    assert json.loads(tool_call.function.arguments) == {"title": "Customer support"}
