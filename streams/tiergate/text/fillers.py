"""Courtesies and interjections that can go without changing the question."""

import re

from tiergate.text.characters import HAN

_PAUSE = r"[\s,.!?;:~]"
_CLAUSE_START = rf"(?<![{HAN}])"
_CLAUSE_END = rf"(?![{HAN}])"
# 亲 also starts 亲子 and 你好 starts 你好像, so they need a pause or one of these after them.
_OPENS_CHINESE = "请问|[你您我这那在有能几亲]|可以|什么|怎么|多[少久]|帮我|麻烦"
# Likewise "hello kitty" and "hi fi".
_OPENS_ENGLISH = (
    r"(?:i|im|ive|my|can|could|do|does|is|are|will|would|how|whats?|when|wheres?|why|which)\b"
)

# Most messages have none of these, and one scan for them is cheaper than the patterns below.
may_have_filler = re.compile(r"[呀啊哦噢亲]|请问|[你您]好|在吗|pl[esz]|^\W*h[ie]").search

_INTERJECTION = re.compile(r"[呀啊哦噢]|\b(?<![-@_])(?:please|pls|plz)\b(?![-@_])")
_ADDRESS = re.compile(
    rf"{_CLAUSE_START}(?:请问(?:一下)?|(?:亲爱的|亲亲?)(?={_CLAUSE_END}|{_OPENS_CHINESE}))+"
    rf"|(?:(?<=[吗呢])|(?<=谢谢|你好|您好))亲亲?{_CLAUSE_END}"
)
_GREETING = re.compile(
    rf"(?:{_PAUSE}*+(?:(?:你好|您好|在吗|亲爱的|亲)(?={_CLAUSE_END}|{_OPENS_CHINESE})"
    r"|请问(?:一下)?"
    rf"|(?:hi|hello|hey)(?: there)?(?=[,!?]|\.\s|\s*+[{HAN}]|\s++{_OPENS_ENGLISH}))"
    rf"(?={_PAUSE}*+\w))+"
)
_has_word = re.compile(r"\w").search


def drop_fillers(folded: str) -> str:
    """Remove the fillers, unless they are all that the message says."""
    text = _ADDRESS.sub(" ", _INTERJECTION.sub(" ", folded))
    if greeting := _GREETING.match(text):
        text = text[greeting.end() :]
    return text if _has_word(text) else folded
