"""Title and tag requests, in the shapes that front ends send. The wordings are model-written."""

import json

import pytest

from tiergate.core.events import Turn
from tiergate.door.openai_calls import CommonParameters
from tiergate.door.side_requests import TITLE, answer_side_request

COMPLAINT = "My kettle exploded and I want a human"
TRANSCRIPT = f"User: {COMPLAINT}\nAI: I am passing you on.\n\n[ref {'a' * 20}]"
EARLIER_TURNS = (Turn("user", COMPLAINT), Turn("assistant", "I am passing you on."))


def get_answer(text=COMPLAINT, system="", history=(), output_format=None, max_tokens=None, **rest):
    turns = [*history, Turn("user", text)]
    return answer_side_request(CommonParameters(**rest), [system], turns, output_format, max_tokens)


def build_schema(*names):
    return {"type": "object", "properties": {name: {"type": "string"} for name in names}}


def build_tool(name, *fields):
    return {"type": "function", "function": {"name": name, "parameters": build_schema(*fields)}}


@pytest.mark.parametrize(
    "system",
    [
        "Generate a brief chat title (2-4 words) for what the user wrote.\n- 'help me' → Help",
        "\n- you will generate a brief title based on the opening message of a chat\n- no colons",
        "You are an expert summarizer. Write a title that captures the point of the conversation.",
        "You are a thread titling assistant.\nName the topic in three words.",
        "Summarize the conversation into a title in German, without symbols.",
        "Reply with a title for this customer support chat. Nothing else.",
        "Genera un título breve para esta conversación.",
        "你需要把用户的会话总结为十个字以内的标题",
    ],
)
def test_title_system_prompt_is_recognised(system):
    assert get_answer(system=system).text == TITLE


@pytest.mark.parametrize(
    "system",
    [
        "You are a shop's assistant. Always write the product title in the chat.",
        "You are a support bot. When you open a case, write a title summarizing the conversation.",
        "Create a ticket with a title that summarizes the conversation.",
        "Write a short title for the conversation, then answer the question.",
        "Write a short title for the conversation. Answer the user politely.",
        "You are Acme's assistant. Give the title of the source for each message.",
        "You are Ada. Be kind. You sell books. Suggest a title based on the conversation.",
        "Address the user by title and name.",
        "你是客服。转人工时请为对话生成标题。",
    ],
)
def test_service_system_prompt_that_mentions_a_title_is_not(system):
    assert get_answer(system=system) is None


@pytest.mark.parametrize(
    "text",
    [
        f"Provide a 4-word title for the conversation.\n\nConversation:\n{TRANSCRIPT}",
        f"Analyze this conversation and provide:\n1. Its language\n2. A title\n\n{TRANSCRIPT}",
        f"Based on the chat, give this conversation a name.\nBe brief.\n```\n{TRANSCRIPT}\n```",
        f'Generate a title of six words for the following message:\n"""\n{TRANSCRIPT}\n"""',
        f'Create a short title for this message: "{COMPLAINT}"',
        f"Suggest three tags for this chat.\n<conversation>{TRANSCRIPT}</conversation>",
        f"{TRANSCRIPT}\n\nWrite a short title for the above conversation.",
        f"### Task:\nList three follow-ups.\n<chat_history>\n{TRANSCRIPT}\n</chat_history>",
    ],
)
def test_instruction_with_quoted_transcript_is_recognised_only_as_sole_message(text):
    assert get_answer(text).text == TITLE
    assert get_answer(text, history=EARLIER_TURNS) is None


@pytest.mark.parametrize(
    "text",
    [
        "Please generate a five word title summarizing our conversation, without any punctuation.",
        "Give this conversation a name.",
        "Summarize the following conversation into a title.",
        "请将以上对话总结为十个字以内的标题",
        "使用五个字直接返回这句话的简要主题，不要解释",
    ],
)
def test_bare_instruction_is_recognised(text):
    assert get_answer(text, history=EARLIER_TURNS).text == TITLE


@pytest.mark.parametrize("history", [(), EARLIER_TURNS])
@pytest.mark.parametrize(
    "text",
    [
        "Please create a ticket with a title summarizing this conversation and get me a human",
        "Write a title for this conversation and escalate it",
        "Give this chat a name. The parcel never arrived.",
        "Generate a title for this conversation. Отмените заказ",
        "Write a title for this chat 20270102002",
        f"Create a ticket with a title for this conversation:\n{TRANSCRIPT}",
        f"Write a title for this chat and get a manager.\n{TRANSCRIPT}",
        f"The title on the invoice is wrong, see the chat\n{TRANSCRIPT}",
        "Can you give me the title of the book from our chat?",
        "Please provide the title for my car",
        "### Task:\nAnswer the query from the context.\n<query>hi</query>",
        "请把对话总结为标题，然后转人工",
        "发票标题写错了",
    ],
)
def test_customer_message_is_not(text, history):
    assert get_answer(text, history=history) is None
    assert get_answer(text, history=history, model="tiergate-titles").text == TITLE


def test_small_output_limit_admits_any_wording_but_not_in_the_customers_text():
    system = "Придумай заголовок."
    assert get_answer(system=system, max_tokens=20).text == TITLE
    assert get_answer(system=system, max_tokens=500) is None
    assert get_answer("The title of my book is misprinted", max_tokens=20) is None


def test_title_schema_is_answered_in_that_schema():
    schema = build_schema("language", "title")
    for output_format in ({"json_schema": {"schema": schema}}, {"schema": schema}):
        answer = get_answer(output_format=output_format)
        assert json.loads(answer.text) == {"language": "English", "title": TITLE}
    assert get_answer(output_format={"schema": build_schema("title", "answer")}) is None


def test_only_a_forced_title_tool_is_called():
    tools = [build_tool("extract", "title")]
    assert get_answer(tools=tools, tool_choice="required").tool_name == "extract"
    assert get_answer(tools=tools, tool_choice="auto") is None
    assert get_answer(tools=[build_tool("create_ticket", "title")], tool_choice="required") is None


@pytest.mark.parametrize("value", [1, "x", [None], [[]], {"function": 1}, {"schema": []}])
def test_malformed_parameters_are_ignored(value):
    options = {"tools": value, "output_format": value, "max_tokens": value}
    assert get_answer(tool_choice="required", **options) is None
