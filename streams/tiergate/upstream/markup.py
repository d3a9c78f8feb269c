"""Finds the answer in what a model wrote, apart from its reasoning and its control tokens.

Markup that is known is removed. Text with any other markup, or with a tool call in it, holds no
answer: nobody can tell which part of it was meant for the customer.
"""

import re
from collections.abc import Callable, Iterable

# A longer answer is no chat message, and might not fit in a Kafka record.
LONGEST_ANSWER = 32_000

# Finds the answer in a model's words, given the names of the tools that it was offered.
FindAnswer = Callable[[str, Iterable[str]], str | None]

# Every pattern below needs one of these signs. Most answers have none, and skip the slow searches.
_SIGNS = re.compile(r"[<>\[{◁✿`_]")
_SIGN_WORDS = ("assistant", "analysis", "functions.", "Action Input:")

_THOUGHT = r"(?:\w{1,12}:)?(?:think(?:ing)?|thoughts?|reasoning|reflection|analysis|scratchpad)"
# Each family's marks before and after its reasoning.
_REASONING_MARKS = [
    (rf"<{_THOUGHT}>", rf"</{_THOUGHT}>"),
    (r"\[THINK\]", r"\[/THINK\]"),
    (r"◁think▷", r"◁/think▷"),
    (r"<\|begin_of_thought\|>", r"<\|end_of_thought\|>"),
    (r"<\|START_THINKING\|>", r"<\|END_THINKING\|>"),
    (r"<\|channel>thought", r"<channel\|>"),
    # gpt-oss, and the same from a server that drops the special tokens but keeps their labels.
    (r"(?:<\|start\|>assistant)?<\|channel\|>analysis", r"<\|channel\|>final<\|message\|>"),
    (r"\A(?-i:(?:assistant)?analysis)(?=[^\s:,.])", r"assistantfinal"),
]
_OPENS = re.compile("|".join(opening for opening, _ in _REASONING_MARKS), re.I)
_MARK = re.compile("|".join(f"({mark})" for pair in _REASONING_MARKS for mark in pair), re.I)
# What a model puts around the answer itself.
_WRAPPER = r"answer|response|output|final|final_answer"
_BEFORE = re.compile(
    rf"\A(?:\s*(?:<(?:{_WRAPPER})>|<\|(?:begin_of_(?:solution|box)|START_(?:RESPONSE|TEXT))\|>))+"
)
_AFTER = re.compile(
    rf"(?:(?:</(?:{_WRAPPER}|s)>|<(?:end_of_turn|eos|turn\|)>|<｜end▁of▁sentence｜>|<\|(?:im_end|"
    r"eot_id|eot|endoftext|end|return|end_of_\w{1,12}|END_(?:RESPONSE|TEXT))\|>)\s*){1,4}\Z"
)

_CONTROL_TOKEN = re.compile(
    r"<[|｜]|[^\W\d][|｜]>(?! ?[\d=])|<<[A-Z/]{2,12}>>|<[!?][-\[a-zA-Z]|[◁✿]/?[A-Za-z_]{2,30}[▷✿]"
    r"|\[(?:/[A-Za-z_]{1,30}|[A-Z]{2,20}_[A-Z_]{2,30}|INST|ARGS|[gs]?MASK)\](?!\()"
)
# Not an address in angle brackets: a name with `@` or `://` in it does not match.
_TAG = re.compile(r"<(/?)([^\W\d][\w:.-]{0,60})((?:[\s=][^<>]{0,2000})?/?)(?:>|\Z)")
_FORMATTING = re.compile(
    r"</?(?:a|b|i|u|p|em|strong|br|hr|[uo]l|li|code|pre|kbd|su[bp]|h[1-6]|table|thead|tbody|t[rdh])"
    r" ?/?>|<a href=[^<>]*>|<(?:tel:[\d-]+|[\w-]+(?:\.[\w-]+)+)>",
    re.I,
)
_CALL = re.compile(
    # JSON as the whole answer, or with a call's field in it.
    r"""\A(?:```\w*)?[\s\[]*\{\s*["'}]"""
    r"""|["'](?:arguments|parameters|args|tool|tool_name|tool_calls?|function|function_call"""
    r"""|action_input)["']\s*:"""
    # A call as Python writes it, or as a prompting convention does.
    r"""|_[a-z]{1,30}\(\s*(?:\w{1,64}\s*=|["'{)])"""
    r"|```(?:tool|function|think|thought|reasoning)|\bfunctions\.[a-z]\w|\nAction Input:"
    r"|assistantcommentary"
)


def answer_in(text: str, tool_names: Iterable[str] = ()) -> str | None:
    """The answer, which is empty if there is only reasoning. None if the text cannot be shown."""
    has_signs = _SIGNS.search(text) or any(word in text for word in _SIGN_WORDS)
    answer = _after_reasoning(text.strip()) if has_signs else text.strip()
    if answer is None or len(answer) > LONGEST_ANSWER:
        return None
    if has_signs:
        answer = _AFTER.sub("", _BEFORE.sub("", answer)).strip()
        if _has_markup(answer) or _CALL.search(answer):
            return None
    return None if any(_calls(name, answer) for name in tool_names if name in answer) else answer


def data_in(text: str, tool_names: Iterable[str] = ()) -> str | None:
    """As `answer_in`, for an answer that a program reads and no customer sees: JSON is welcome."""
    answer = _after_reasoning(text.strip())
    return answer and _AFTER.sub("", _BEFORE.sub("", answer)).strip()


def _after_reasoning(text: str) -> str | None:
    first, last, is_open = None, None, False
    for mark in _MARK.finditer(text):
        opens = bool(_OPENS.match(text, mark.start()))
        # Words between two pieces of reasoning may be either reasoning or half of the answer.
        if opens and not is_open and text[last.end() if last else 0 : mark.start()].strip():
            return None
        first, last, is_open = first or mark, mark, opens
    if not first or not last:
        return text
    if is_open:
        return ""
    # Some chat templates open the reasoning in the prompt, so the text may only close it.
    if _OPENS.match(text, first.start()) and not _closes(first, last):
        return None
    return text[last.end() :].strip()


def _closes(opening: re.Match[str], closing: re.Match[str]) -> bool:
    """Reasoning may quote another family's closing mark, and goes on after it."""
    if closing[0].startswith("</"):
        return closing[0].replace("/", "").lower() == opening[0].lower()
    return closing.lastindex == (opening.lastindex or 0) + 1


def _has_markup(text: str) -> bool:
    if _CONTROL_TOKEN.search(text):
        return True
    # The backticks of the current line are counted incrementally, to stay linear in `text`.
    backtick_count = offset = 0
    for tag in _TAG.finditer(text):
        _, newline, line_prefix = text[offset : tag.start()].rpartition("\n")
        backtick_count = line_prefix.count("`") + (0 if newline else backtick_count)
        offset = tag.start()
        if _is_markup(tag, in_code_span=backtick_count % 2 == 1):
            return True
    return False


def _is_markup(tag: re.Match[str], in_code_span: bool) -> bool:
    """People also write `a<b and c>d`, `<Enter>`, `<order number>` and `<订单号>`."""
    (closes, name, rest), text = tag.groups(), tag.string
    if _FORMATTING.fullmatch(tag[0]):
        return False
    if closes or tag.start() == 0 or rest.startswith("=") or re.search(r"""=["']|/\Z""", rest):
        return True
    if not tag[0].endswith(">"):
        # The token cap can cut a tag short, but `a<b` can end a sentence too.
        return not rest and ("_" in name or text[tag.start() - 1] == "\n")
    return not (in_code_span or rest or name.istitle() or not name.isascii())


def _calls(tool_name: str, text: str) -> bool:
    """A tool's name may be a common word, so it counts only with a call's punctuation."""
    name = re.escape(tool_name)
    with_arguments = rf"""{name}(?:\((?:\w+ ?=|["')]|\d+[,)])|["']?\s*+[:,(]?\s*\{{)"""
    as_a_value = rf"""(?:["']\s*:\s*["']|(?i:action|tool|function|call): *){name}\b"""
    return bool(re.search(f"{with_arguments}|{as_a_value}", text))
