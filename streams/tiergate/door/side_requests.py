"""Recognises what a front end asks of its model for itself, such as a title for the chat.

Such a request quotes the customer. As a message it could open a second ticket, cancel a
confirmation or spend a premium call, so the server answers it and publishes nothing. The opposite
error loses a customer's message, so each rule needs a structure that typing in a chat does not
produce, or a message that has no other content.
"""

import re
from typing import Any, NamedTuple

import re2
from msgspec import json

from tiergate.core.events import Turn
from tiergate.door.openai_calls import CommonParameters

# A front end that lets you choose a model for these requests can be given this one.
MODEL = "tiergate-titles"
TITLE = "Customer support"
# How much of a text is searched for the instruction.
MAX_INSTRUCTION_CHARACTERS = 600
# A longer system message sets more than this one task.
MAX_SYSTEM_CHARACTERS = 2_500
# An output limit up to this leaves no room for an answer to a customer.
MAX_TITLE_TOKENS = 50

_TASK_FIELDS: dict[str, object] = {"title": TITLE, "tags": [], "follow_ups": [], "queries": []}
_OPTIONAL_FIELDS: dict[str, object] = {"language": "English", "emoji": "💬"}

_GAP = r"[^.?!。？！]*?"
_VERB = (
    r"\b(?:gener|writ|crea|provid|suggest|produc|give|extract|return|output|reply|respond|make"
    r"|come up|escrib|gere|crie|génér|génèr|crée|erstell)"
)
_CHAT = (
    r"\b(?:chats?\b|conversa|dialog|thread|discussion|exchange|message|transcript|query|mensa[jg]e"
    r"|unterhaltung|gespräch|nachricht)"
)
_LABEL = r"\b(?:titles?|tags|headline|título|titre|titel|titolo)\b"
_LINK = r"\b(?:(?:for|of|from|about|on|that|para|pour|per|für)\b|summar|describ|captur|categori)"
# RE2, since a backtracking engine would try every combination of the gaps.
_INSTRUCTION = re2.compile(
    "|".join(
        [
            rf"{_VERB}{_GAP}{_LABEL}{_GAP}{_LINK}{_GAP}{_CHAT}",
            rf"{_VERB}{_GAP}{_CHAT}\w* (?:{_LABEL}|an? (?:\w+ )?(?:name|title)\b)",
            rf"\b(?:summari[sz]e|analy[sz]e|based on|given|read){_GAP}{_CHAT}{_GAP}"
            rf"(?:\b(?:into|in|as|with) a|{_VERB})(?:{_GAP}|[^.]*\n1\.[^.]*\n2\.{_GAP}){_LABEL}",
            rf"\b(?:name|title) (?:this|the following) {_CHAT}",
            rf"\byou are an? {_GAP}\b(?:title generator|titl(?:es|ing) assistant)",
            rf"(?:对话|会话|聊天){_GAP}(?:总结|生成|起){_GAP}标题|返回这句话的简要主题",
            rf"(?:生成|起){_GAP}(?:对话|会话|聊天)的?标题",
            rf"(?:会話|チャット){_GAP}タイトル{_GAP}(?:生成|作成)",
        ]
    )
)
_TITLE_WORD = re.compile(r"titl|titre|titel|título|titolo|заголов|标题|標題|タイトル|제목")
# Every instruction contains one of these, and a search for them is far quicker.
_KEYWORD = re.compile(rf"{_TITLE_WORD.pattern}|tags|headline|name|主题")
# Up to the end of a system message's instruction, these show that the title is a secondary task.
_SERVICE_PROMPT = re.compile(
    r"\b(?:tickets?|products?|articles?|shop|store|when|whenever|if|after|before|also|then|always"
    r"|each|every|answers?|agents?|customers|(?:support|service)(?! chat| conversation))\b"
    r"|工单|客服|商品|时"
)
_ANSWER_INSTRUCTION = re.compile(r"\b(?:then|and|also|\.) ?(?:answer|help|assist) (?:the|cust|us)")
# Outside a quoted transcript, these show that a customer is writing.
_CUSTOMER_WORD = re.compile(
    r"\b(?:(?:i|me|my|we|us)\b|ticket|human|humain|mensch|person|agent|someone|manager|supervisor"
    r"|representative|escalat|order|refund|cancel|complain)|我|工单|人工|订单|投诉"
)
_QUOTE_START = re.compile(
    r"^[-*#|> ]{0,4}(?:user(?: message)?|human|conversation|chat(?: history)?|用户)\*{0,2}[:：]"
    r"|```|\"\"\"|<(?:chat|conversation|user|message)\w{0,20}>|(?:message|conversation): ?[\n\"]",
    re.MULTILINE,
)
_TOKEN = re.compile(r"[a-z]+|\d{3,}|[^\W\d]")
# The words, and the Chinese characters, of an instruction that quotes nothing.
_INSTRUCTION_VOCABULARY = frozenset(
    _TOKEN.findall("""
    a above additional an and answer any as at based bold brief case characters chat come concise
    conversation create descriptive dialog dialogue discussion do else emojis enclosing explanation
    extra fewer five following for formatting four generate give history in include into it its just
    keep language lead length less marks max maximum more most name no not nothing of on only or our
    output periods please previous produce provide punctuation quotation quotes remove reply respond
    return same short six suggest summarise summarises summarising summarize summarizes summarizing
    symbols tags ten text than that the this three title to topic two under up use using with within
    without word words write
    请将为给以上这段次个本对话会聊天内容总结生成起一二三四五六七八九十到字的简短洁要标题主
    使用直接返回句不解释点符号语气词多余文加粗如果没有闲超过只输出根据""")
)


class SideAnswer(NamedTuple):
    text: str
    # The tool that the call forces. `text` then holds its arguments.
    tool_name: str | None = None


def answer_side_request(
    parameters: CommonParameters,
    instructions: list[str],
    turns: list[Turn],
    output_format: Any,
    max_tokens: Any,
) -> SideAnswer | None:
    """Return the answer to a side request, or None if the call is a customer's message."""
    tool = _get_forced_tool(parameters)
    schema = _get_field(tool, "parameters") or _get_field(output_format, "json_schema", "schema")
    properties = _get_field(schema or _get_field(output_format, "schema"), "properties")
    names = list(properties) if isinstance(properties, dict) else []
    tool_name = str(_get_field(tool, "name")) if tool else None
    values = _TASK_FIELDS | _OPTIONAL_FIELDS
    if (
        _TASK_FIELDS.keys() & names
        and values.keys() >= set(names)
        and not _SERVICE_PROMPT.search((tool_name or "")[:64].lower().replace("_", " "))
    ):
        return SideAnswer(json.encode({name: values[name] for name in names}).decode(), tool_name)

    has_title_limit = isinstance(max_tokens, int) and 0 < max_tokens <= MAX_TITLE_TOKENS
    system_texts = [text.strip().lower() for text in instructions if text]
    offers_tools = bool(parameters.tools) and not tool
    user_text = turns[-1].text.strip().lower() if turns and turns[-1].is_customers else ""
    if not (
        parameters.model == MODEL
        or (
            not offers_tools
            and any(_is_title_system_prompt(text, has_title_limit) for text in system_texts[-2:])
        )
        or _is_bare_instruction(user_text)
        or (len(turns) == 1 and _is_transcript_task(user_text, has_title_limit))
    ):
        return None
    expects_json = _get_field(output_format, "type") in ("json_object", "json_schema")
    if expects_json or any("json" in text for text in (*system_texts, user_text)):
        return SideAnswer(json.encode(_TASK_FIELDS).decode())
    return SideAnswer(TITLE)


def _find_instruction(text: str, has_title_limit: bool) -> Any:
    """Return the instruction's match. With `has_title_limit`, a word for a title suffices."""
    text = text[:MAX_INSTRUCTION_CHARACTERS]
    if not _KEYWORD.search(text):
        return None
    return _INSTRUCTION.search(text) or (_TITLE_WORD.search(text) if has_title_limit else None)


def _is_title_system_prompt(text: str, has_title_limit: bool) -> bool:
    """Return whether a system message opens with the instruction, and sets no other task."""
    instruction = _find_instruction(text, has_title_limit)
    if not instruction or len(text) > MAX_SYSTEM_CHARACTERS:
        return False
    sentence_rest = re.split(r"[.\n。]", text[instruction.end() :], maxsplit=1)[0]
    opening = text[: instruction.end()] + sentence_rest
    preceding_sentence_count = len(re.findall(r"[.!]\s|。", text[: instruction.start()]))
    return preceding_sentence_count <= 1 and not (
        _SERVICE_PROMPT.search(opening) or _ANSWER_INSTRUCTION.search(text)
    )


def _is_bare_instruction(text: str) -> bool:
    """Return whether a user message is the instruction and nothing else."""
    return (
        len(text) <= MAX_INSTRUCTION_CHARACTERS
        and bool(_find_instruction(text, has_title_limit=False))
        and _INSTRUCTION_VOCABULARY.issuperset(_TOKEN.findall(text))
    )


def _is_transcript_task(text: str, has_title_limit: bool) -> bool:
    """Return whether a user message is a quoted chat, with the instruction before or after it."""
    # Open WebUI's template for titles, tags, follow-ups, search queries and autocompletion.
    if text.startswith("### task:") and "\n<chat_history>" in text:
        return True
    if not (quote := _QUOTE_START.search(text)):
        return False
    if quote.start() == 0:
        return _is_bare_instruction(text.rpartition("\n")[2])
    has_instruction = _find_instruction(text[: quote.end()], has_title_limit)
    return bool(has_instruction) and not _CUSTOMER_WORD.search(text[: quote.start()])


def _get_forced_tool(parameters: CommonParameters) -> Any:
    """Return the definition of the only tool, if `tool_choice` requires a call to it."""
    is_forced = isinstance(parameters.tool_choice, dict) or parameters.tool_choice == "required"
    if not (is_forced and isinstance(parameters.tools, list) and len(parameters.tools) == 1):
        return None
    return _get_field(parameters.tools[0], "function") or parameters.tools[0]


def _get_field(value: Any, *path: str) -> Any:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value
