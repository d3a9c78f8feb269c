import json
import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.engine.chat import ORDER, Chat
from tests.engine.rig import Rig, calls_tool, says
from tiergate.core.events import Turn
from tiergate.core.ports import Completion, ToolRequest, ToolResult
from tiergate.ladder.contact_hiding import Placeholders, hiding_contacts
from tiergate.settings import Model, Settings
from tiergate.upstream import endpoints

PHONE, EMAIL = "138 1234 5678", "Mia.Li@example.org"
CLEAR = re.compile(r"1234.?5678|mia\.li|555.?2671", re.IGNORECASE)
PLACEHOLDER = re.compile(r"\[(?:phone|email|iban|literal)_\w+\]")


class HidingRig(Rig):
    """`shown` is what its providers were sent."""

    async def _chat(self, size, provider, *call):
        return await hiding_contacts(lambda *sent: Rig._chat(self, size, provider, *sent))(*call)


def placeholders_in(turn):
    return PLACEHOLDER.findall(turn["content"])


def asking(text):
    return [{"role": "system", "content": "Help."}, {"role": "user", "content": text}]


async def answer_to(text, write):
    async def chat(turns, tools, seconds):
        return Completion(text=write(*placeholders_in(turns[-1])))

    return await hiding_contacts(chat)(asking(text), [], 1)


def test_no_model_sees_a_contact_and_the_customer_gets_them_back():
    rig = HidingRig(
        confidence={"signals": ["rules", "judge"]}, models={"judge": {"model": "judge"}}
    )
    rig.tool = lambda call: (ToolResult("ok", '{"courier":{"tel":4155552671}}'), 0)

    def reply(turns):
        return says(" ".join(each for turn in turns for each in placeholders_in(turn)))

    history = [Turn("user", f"I am {EMAIL}"), Turn("agent", "We rang 13812345678")]
    text = f"where is {ORDER}? {PHONE}"
    rig.ask("track_order", [reply], [reply], [says("NO")], text=text, history=history)
    assert [each for each in rig.events if each in rig.scripts] == ["small", "judge", "large"]
    assert not CLEAR.search(json.dumps(rig.shown)) and ORDER in json.dumps(rig.shown[0])
    assert rig.answer.text == f"4155552671 {EMAIL} {PHONE} {PHONE}"
    assert len(set(PLACEHOLDER.findall(json.dumps(rig.shown[0])))) == 3


def test_the_offer_shows_the_real_value_and_the_write_gets_it():
    chat = Chat(HidingRig(), "change_address")

    def move(turns):
        address = f"1 Mill Road, {placeholders_in(turns[-1])[0]}"
        return calls_tool("change_address", {"order_id": ORDER, "address": address})

    chat.rig.scripts["small"].append(move)
    assert f"1 Mill Road, {PHONE}" in chat.say(f"send {ORDER} to 1 Mill Road, {PHONE}").text
    chat.rig.usual["small"] = says("Done.")
    chat.say("yes")
    assert chat.writes == [
        ("change_address", {"order_id": ORDER, "address": f"1 Mill Road, {PHONE}"})
    ]
    assert not CLEAR.search(json.dumps(chat.rig.shown))


@pytest.mark.parametrize(
    ("typed", "pattern", "sent"),
    [
        (EMAIL, None, EMAIL),
        (f"+86 {PHONE}", r"1\d{10}", "13812345678"),
        ("ｌｉ ＠ ｑｑ．ｃｏｍ", r"[a-z]+@[a-z.]+", "li@qq.com"),
        ("gb82 west 1234 5698 7654 32", r"[A-Z\d]{22}", "GB82WEST12345698765432"),
    ],
)
def test_a_guest_signs_in_by_a_contact_in_the_form_that_the_tool_wants(typed, pattern, sent):
    parameters = {"by": {"description": "A contact", "pattern": pattern}}
    find = {"description": "Finds", "kind": "read", "signs_in": True, "parameters": parameters}
    chat = Chat(HidingRig(tools={"get_account": find}), "track_order", customer_id=None)
    chat.rig.tool = lambda call: (ToolResult("ok", '{"customer_id":"c7"}'), 0)
    chat.rig.scripts["small"].append(
        lambda turns: calls_tool("get_account", {"by": placeholders_in(turns[-1])[0]})
    )
    chat.say(f"where is {ORDER}? I am {typed}")
    assert chat.rig.tool_calls[0].arguments == {"by": sent}
    assert [each.notes.signed_in for each in chat.rig.pipeline.conversations.values()] == ["c7"]
    assert not CLEAR.search(json.dumps(chat.rig.shown))


def test_an_earlier_call_is_hidden_again_and_stays_json():
    function = {"name": "find", "arguments": '{"order_id": 4155552671, "n": 2}'}
    called = {"role": "assistant", "content": None, "tool_calls": [{"function": function}]}
    result = {"role": "tool", "content": '{"order_id":"4155552671"}'}
    _, asked, called, result = Placeholders([*asking("try 415-555-2671"), called, result]).turns
    (placeholder,) = placeholders_in(asked)
    arguments = json.loads(called["tool_calls"][0]["function"]["arguments"])
    assert arguments == {"order_id": placeholder, "n": 2}
    assert json.loads(result["content"]) == {"order_id": placeholder}


@pytest.mark.parametrize(
    "spelling",
    [
        "[phone_{}]",
        "phone_{}",
        "<Phone {}>",
        "【电话_{}】",
        r"\[phone\_{}\]",
        "{{{{phone-{}}}}}",
        "{}",
    ],
)
@pytest.mark.parametrize("case", [str.lower, str.upper])
async def test_a_respelt_placeholder_is_restored(spelling, case):
    done = await answer_to(PHONE, lambda its: f"号码{case(spelling.format(its[7:-1]))}, ok")
    assert done.text == f"号码{PHONE}, ok"


@pytest.mark.parametrize("invented", ["[phone_1]", "<EMAIL 2>", "email_bcdfg", "[phone_abc]"])
async def test_an_invented_placeholder_reaches_no_customer_and_no_tool(invented):
    assert (await answer_to(PHONE, lambda _: f"Ring {invented}")).status == "invented_placeholder"

    async def chat(*_):
        return Completion(tool_requests=[ToolRequest("1", "find", json.dumps({"by": [invented]}))])

    done = await hiding_contacts(chat)(asking("hello"), [], 1)
    assert (done.status, done.tool_requests) == ("invented_placeholder", [])


async def test_another_customers_placeholder_stands_for_nothing():
    (theirs,) = placeholders_in(Placeholders(asking(EMAIL)).turns[1])
    assert theirs not in Placeholders(asking(f"say {theirs}")).turns[1]["content"]
    assert (await answer_to(f"say {theirs}", lambda typed: typed)).text == theirs
    assert (await answer_to("hello", lambda: theirs)).status == "invented_placeholder"


async def test_ordinary_words_are_no_placeholders():
    text = "Use code BCDFG for phone 2, or [email us](https://example.com/phone_1)."
    assert Placeholders(turns := asking(text)).turns is turns
    assert (await answer_to(PHONE, lambda _: text)).text == text


def test_the_reservation_covers_placeholders_that_are_longer_than_their_values():
    rig = HidingRig(models={"large": {"max_tokens": 1, "price": {"input": 1, "output": 0}}})
    rig.ask(None, text=" ".join(f"{letter}@b.cn" for letter in "abcdefgh" * 100))
    assert rig.records[0].reserved > len(json.dumps(rig.shown[0], ensure_ascii=False).encode())


@pytest.mark.parametrize(
    ("model", "is_hidden"),
    [
        (Model(model="m", base_url="http://provider.test"), True),
        (own := Model(model="m", base_url="http://own.test", hide_contacts=False), False),
        (own.moved_to("http://provider.test"), True),
    ],
)
async def test_only_a_provider_that_is_exempt_is_sent_contacts(monkeypatch, model, is_hidden):
    async def echo(turns, tools, seconds):
        return Completion(finish=turns[-1]["content"])

    monkeypatch.setattr(endpoints, "ChatEndpoint", lambda *_: echo)
    sent = await endpoints.chat_endpoint(Settings(), "large", model)(asking(EMAIL), [], 1)
    assert (sent.finish != EMAIL) == is_hidden


VENUE = "Front desk @ Hilton Irvine, CA 92612"
FRAGMENTS = [
    *(
        VENUE,
        PHONE,
        "13812345678",
        "+86 138-1234-5678",
        "１３８１２３４５６７８",
        "一三八一二三四五六七八",
    ),
    *(
        EMAIL,
        EMAIL.lower(),
        "mia @ example com",
        "ｌｉ＠ｑｑ．ｃｏｍ",
        "li%40qq.com",
        "612 345 678",
    ),
    *("GB82 WEST 1234 5698 7654 32", "[phone 2]", "<email_bcdfg>", "phone", "tel ", "电话", "\\n"),
    *'[]<>{}【】()\\@.,_ \n"',
]


@settings(max_examples=500, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=2), max_size=8).map("".join))
@example(VENUE)
@example(f"Mia <{EMAIL}> [{PHONE}] or 13812345678")
def test_hiding_and_restoring_keeps_what_the_customer_typed(typed):
    placeholders = Placeholders(asking(typed))
    hidden = placeholders.turns[-1]["content"]
    request = ToolRequest("1", "change_address", json.dumps({"address": hidden}))
    restored = placeholders.restored(Completion(text=hidden, tool_requests=[request]))
    assert restored.text == typed
    assert json.loads(restored.tool_requests[0].arguments) == {"address": typed}


def test_address_with_an_at_sign_is_confirmed_and_written_as_typed():
    def change_address(turns):
        address = turns[-1]["content"].partition(" to ")[2]
        return calls_tool("change_address", {"order_id": ORDER, "address": address})

    chat = Chat(HidingRig(), "change_address")
    chat.rig.scripts["small"].append(change_address)
    assert VENUE in chat.say(f"send {ORDER} to {VENUE}").text
    chat.rig.usual["small"] = says("Done.")
    chat.say("yes")
    assert chat.writes == [("change_address", {"order_id": ORDER, "address": VENUE})]
