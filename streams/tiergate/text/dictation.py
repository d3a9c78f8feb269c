"""Numbers that are dictated in Chinese, a digit at a time: 幺三八 is 138."""

import re

HAN_DIGITS = "〇零一幺二三四五六七八九"
_AS_ASCII = str.maketrans(HAN_DIGITS, "001123456789")
_DICTATED = re.compile(f"[{HAN_DIGITS}]{{3,}}")


def with_dictated_digits(text: str) -> str:
    """The text, of the same length, with each run of three such digits or more in ASCII."""
    return _DICTATED.sub(lambda found: found[0].translate(_AS_ASCII), text)
