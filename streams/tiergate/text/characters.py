"""One spelling for each character, however it was typed."""

import re
import unicodedata
from collections.abc import Callable

from opencc import OpenCC

HAN = "\u3007\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U000323af"  # for use inside [...]
is_chinese = re.compile(f"[{HAN}]").match

_PLAIN = {
    **dict.fromkeys("‘’ʼ´`′", "'"),
    **dict.fromkeys("“”″", '"'),
    **dict.fromkeys("‐‑‒–—―−", "-"),
    **dict.fromkeys("〜〰", "~"),
    **dict.fromkeys("⁄∕", "/"),
    "‰": "‰",
    "‱": "‱",
}
# Faces, hearts and folded hands set a tone. Other emoji can be what the question is about.
_TONE = re.compile(
    "[\U0001f600-\U0001f637\U0001f641-\U0001f644\U0001f64f\U0001f910-\U0001f917"
    "\U0001f970-\U0001f97a\u263a\u2764\u2665]"
)
_STYLE_SELECTOR = re.compile("[\ufe00-\ufe0f\U0001f3fb-\U0001f3ff]")
# Bounded, because Unicode composition is quadratic in the length of a run of accents.
_LOOSE_ACCENT = re.compile("[a-z][\u0300-\u036f]{1,3}(?![\u0300-\u036f])")
_REMEMBERED_CHARACTERS = 50_000
# One Arabic ligature spells out as 18 characters, and would multiply all later work as much.
_LONGEST_SPELLING = 4

_simplify = OpenCC("t2s").convert


def fold(text: str) -> str:
    """Return lower-case, simplified text in which all punctuation is ASCII or a space."""
    if text.isascii():
        return text.lower().replace("`", "'")
    text = text.translate(_FOLDED)
    if unicodedata.is_normalized("NFC", text):
        return text
    return _LOOSE_ACCENT.sub(lambda found: unicodedata.normalize("NFC", found[0]), text)


def _fold_character(character: str) -> str:
    if character in _PLAIN:
        return _PLAIN[character]
    category = unicodedata.category(character)
    if category == "Cf" or _STYLE_SELECTOR.match(character):
        return ""
    if category in ("Cc", "Cs") or _TONE.match(character):
        return " "
    spelt_out = unicodedata.normalize("NFKC", character)
    plain = _simplify(spelt_out.lower()) if len(spelt_out) <= _LONGEST_SPELLING else character
    if plain == character:
        return " " if category[0] in "PZ" and not character.isascii() else character
    plain = "".join(map(_fold_character, plain))
    if category != "No":
        return plain
    # Joined to the digit before them, 10² would read as 102, and 1½ as 11/2.
    is_power = unicodedata.decomposition(character).startswith("<super>")
    return f"^{plain}" if is_power else f" {plain} "


class CharacterTable(dict[int, str]):
    """A table for str.translate that fills as characters are met."""

    def __init__(self, replacement_of: Callable[[str], str]) -> None:
        self._replacement_of = replacement_of

    def __missing__(self, code: int) -> str:
        replacement = self._replacement_of(chr(code))
        if len(self) < _REMEMBERED_CHARACTERS:
            self[code] = replacement
        return replacement


_FOLDED = CharacterTable(_fold_character)
