"""Tells when a model hands the customer to a person, whether as it was asked to or only in words.

The patterns are model-written.
"""

import re

from tiergate.text.characters import fold
from tiergate.text.scanning import scanner

SIGNAL = "[HANDOFF]"
INSTRUCTION = f"If only our staff can help, reply with {SIGNAL} and nothing else."

_PERSON = (
    r"(?:person|human|agents?|colleagues?|representative|specialist|operator|supervisor|manager"
    r"|someone|staff|team|customer (?:service|support|care)|support)\b"
)
_HANDS_OVER = r"(?:transferr?|connect|hand|pass|forward|escalat|rout|put|referr?)(?:e|ed|ing)?"
_CLAIM = re.compile(
    rf"\b(?:i|we|let me|you are being|you're being|you will be|you'll be|(?:has|have) been)"
    rf"(?:'m|'ll|'ve|'re| am| are| will| have| now| just| already| going to| be)* {_HANDS_OVER}\b"
    rf".{{0,40}}\b(?:to|with) (?:\w+ ){{0,4}}{_PERSON}"
    rf"|^(?:transferring|connecting|handing|passing) you\b.{{0,40}}{_PERSON}"
    r"|(?:[为帮给][您你]|已经?|正在|马上|这就|现在|立即|即将|我[来会将])"
    r".{0,6}(?:转接|转交|转给|转到|转至|转|接入|升级|反馈给|联系).{0,4}(?:人工|专员|同事|主管|专人|客服)"
)
# A sentence that offers, asks or denies is no claim.
_NO_CLAIM = re.compile(
    r"\?|\b(?:if|can|could|would|cannot|can't|not|unable|won't)\b|吗|如[果需有]|若|是否|可以|无法|不能"
)
_SENTENCE = re.compile(r"[^.!?。！？\n]+[?？]?")
# Most answers have none of these, and one scan for them is far cheaper than the patterns above.
_may_claim = scanner(r"(?i)transfer|connect|hand|pass|forward|escalat|rout|put|refer|[转轉]|人工")


def hands_off(answer: str) -> bool:
    if answer.lstrip("*`\"' ").upper().startswith(SIGNAL) or answer.endswith(SIGNAL):
        return True
    if not _may_claim(answer):
        return False
    sentences = (fold(each).strip() for each in _SENTENCE.findall(answer))
    return any(_CLAIM.search(each) and not _NO_CLAIM.search(each) for each in sentences)
