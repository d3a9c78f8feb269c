"""The script of each letter, and Chinese in its two scripts."""

import unicodedata
from functools import cache

from opencc import OpenCC

from tiergate.text.characters import CharacterTable, fold, is_chinese

SIMPLIFIED, TRADITIONAL = "zh", "zh-Hant"

# The Big5 codes below this are the characters in everyday traditional use.
_RARE_IN_BIG5 = b"\xc9"


def scripts_in(text: str) -> str:
    """One code for each letter of the text.

    Han characters are s (simplified only), t (traditional only) or h (both), in capitals where
    Japanese does not have them. The rest are l (Latin), j (hiragana), k (katakana), g (hangul)
    and o (any other script).
    """
    return text.translate(_SCRIPTS)


def is_in_latin_letters(text: str) -> bool:
    return text.isascii() or not scripts_in(text).strip("l")


def in_script(chinese: str, language: str) -> str:
    """Converts Chinese text to the script of SIMPLIFIED or TRADITIONAL, from the other."""
    return str(_converter("s2tw" if language == TRADITIONAL else "tw2s").convert(chinese))


_converter = cache(OpenCC)


def _script_of(character: str) -> str:
    if is_chinese(character):
        script = _chinese_script_of(character)
        return script if character.encode("shift_jis", "ignore") else script.upper()
    if not character.isalpha():
        return ""
    name = unicodedata.name(unicodedata.normalize("NFKC", character)[0], "").partition(" ")[0]
    # Chinese brands and typists borrow の, which so says no more than katakana does.
    if character == "の":
        return "k"
    return {"LATIN": "l", "HIRAGANA": "j", "KATAKANA": "k", "HANGUL": "g"}.get(name, "o")


def _chinese_script_of(character: str) -> str:
    # 乾 is the traditional 干, and also a simplified character in its own right.
    if fold(character) != character and character != "乾":
        return "t"
    in_traditional_use = b"" < character.encode("big5", "ignore") < _RARE_IN_BIG5
    return "s" if character.encode("gb2312", "ignore") and not in_traditional_use else "h"


_SCRIPTS = CharacterTable(_script_of)
