"""Removes from a model's text each address that its prompt does not hold.

A client may fetch an image or a link preview unasked, so an address that a model composes can
carry a customer's data to a third party. Clients differ, so this accepts no single syntax: it
treats as an address whatever CommonMark, HTML or a linkifier could follow.
"""

import html
import re
from collections.abc import Callable
from functools import cached_property

from linkify_it.tlds import TLDS

from tiergate.text.characters import HAN
from tiergate.text.scanning import scanner

REMOVED_LINK = "(…)"
# Each distinct address costs one search of the prompt. Any beyond this count are removed.
MAX_ADDRESSES = 100

_TOP_LEVEL_DOMAINS = {
    *TLDS,
    "example",
    "internal",
    "invalid",
    "local",
    "localhost",
    "onion",
    "test",
}
# These scripts have no spaces, so a URL in them has no visible end.
_UNSPACED = rf"{HAN}\u0e00-\u0e7f\u3040-\u30ff\uac00-\ud7af"
_UNSPACED_DOMAINS = "|".join(domain for domain in TLDS if re.match(f"[{_UNSPACED}]", domain))
_LETTER = rf"[^\W\d_{_UNSPACED}]"
_HOST = rf"(?:[^\W{_UNSPACED}]|[@+%-]|(?<!\.)\.(?!\.))"
_URL = rf'[^\s<>"`|\[\]“”\u3000-\u303f\uff00-\uffef{_UNSPACED}]'
_TOKEN = re.compile(
    rf"""
      (?P<image>!?)\[(?P<label>[^\[\]]{{0,500}}+)\]
        \(\s{{0,9}}+(?P<target>(?:[^\s()]|\([^\s()]{{0,99}}+\)){{0,2000}}+)
        (?:\s{{1,9}}+"[^"<\[/.]{{0,200}}+")?\s{{0,9}}+\)
    | (?<=\]\()(?P<destination>\s*+[^\s)]++)
    | (?<=\]:)(?P<definition>[\s>]*+(?=[<&/\\]|[a-z][a-z\d+.-]{{0,30}}+[:&\\])\S++)
    | <(?P<autolink>(?:[a-z][a-z\d+.-]{{1,31}}+:|[^\s<>@]{{1,64}}+@)[^\s<>|]*+)(?:\|[^<>/.]*+)?>
    | (?P<tag><[a-z](?:[^<>]*+>)?)
    | (?P<url>(?:(?<![a-z\d])[a-z][a-z\d]{{0,30}}+://|(?:https?|mailto|xmpp):(?=\S)
        |(?<![a-z])(?:tel|sms):(?=[+\d])|(?<![\w/])//(?=[^\s/])){_URL}*+)
    | (?P<host>(?<!{_HOST})
          (?={_HOST}*?(?:(?<!\.)\.{_LETTER}{{2}}|\d\.\d{{1,3}}\.\d{{1,3}}\.\d)){_HOST}++
        |(?<=[^\W\d])\.(?:{_UNSPACED_DOMAINS})(?![{_UNSPACED}]))
      (?P<path>(?::\d{{1,5}})?[/?\#]{_URL}*+)?
    """,
    re.VERBOSE | re.IGNORECASE,
)
_SIMPLE_TAG = re.compile(
    r"""<(?:a\s+href|img\s+src)=(["'])([^"'<>]*+)\1"""
    r"""(?:\s++(?:alt|target|rel)="[^"<>/.]*+")*+\s*+/?>""",
    re.IGNORECASE,
)
_ACTIVE_TAG = re.compile(r"=|^<(?:script|style)", re.IGNORECASE)
_IP_ADDRESS = re.compile(r"(?:\d{1,3}\.){3}\d{1,3}")
_PREFIX = re.compile(r"(?:https?:)?(?://)?(?:www\.)?(?:mailto:)?", re.IGNORECASE)
_PHONE_PUNCTUATION = re.compile(r"[ ().+-]")
# What ends an unknown URL, but may continue a known one.
_SUFFIX = re.compile(rf"(?:[{_UNSPACED}\[\]|]|{_URL}){{1,500}}")
_UNSPACED_SUFFIX = re.compile(rf"(?:[{_UNSPACED}]|{_URL}){{1,500}}")
_JOINS_NEXT_WORD = re.compile(r"(?:[^\s\w\[<]|_)*+(?=[\w\[]|<[^/])")
_JOINS_PREVIOUS_WORD = re.compile(r"[^\W_][.@_%+=$^&。．｡\u200b-]{0,3}\Z")
_ENCODED_WORD = re.compile(r"(?<!\S)(?=\S*?[&\\*~`\u00ad\u200b-\u200f\u2060\ufeff])\S++")
_INVISIBLE_MARKUP = re.compile(r"\\(?=[\W_])|[*~`\u00ad\u200b-\u200f\u2060\ufeff]")
_may_name_host = re.compile(r"[./:&\\<]").search
_TRAILING_PUNCTUATION = ".,;:!?'’…*_~"
_may_hold_address = scanner(r"\S\.[^\s\d]|\d\.\d+\.\d|\][(:]|<\S|//|&#?\w+;|(?i:[a-z]:\S)")


class LinkFilter:
    """Filters the texts of one completion. `get_prompt` is called only if one has an address."""

    def __init__(self, get_prompt: Callable[[], str]) -> None:
        self._get_prompt = get_prompt
        self._verdicts: dict[str, bool] = {}

    def remove_unknown_links(self, text: str) -> str:
        if not _may_hold_address(text):
            return text
        return _ENCODED_WORD.sub(self._filter_encoded_word, self._filter_tokens(text))

    def has_unknown_url(self, text: str) -> bool:
        """Like a removal, but bare host names and e-mail addresses do not count, nor does a link
        that can name no host, such as `Flat [2](rear)`."""
        return any(
            (token["path"] or not token["host"]) and _may_name_host(token[0])
            for token in _TOKEN.finditer(text)
            if REMOVED_LINK in self._filter_token(token)[0]
        )

    def _filter_encoded_word(self, word: re.Match[str]) -> str:
        """Some linkifiers read the rendered text, in which `evil&#46;com` is a host name."""
        rendered = _render_inline(word[0])
        is_clean = self._filter_tokens(rendered).count(REMOVED_LINK) == rendered.count(REMOVED_LINK)
        return word[0] if is_clean else REMOVED_LINK

    def _filter_tokens(self, text: str) -> str:
        pieces, offset = list[str](), 0
        while token := _TOKEN.search(text, offset):
            replacement, end = self._filter_token(token)
            pieces += text[offset : token.start()], replacement
            offset = end
        return "".join([*pieces, text[offset:]])

    def _filter_token(self, token: re.Match[str]) -> tuple[str, int]:
        """Return the replacement, and the offset at which the replaced text ends."""
        if token["url"] or token["host"]:
            return self._filter_bare_address(token)
        if token["label"] is not None:
            label, target = token["label"], token["target"].removeprefix("<").removesuffix(">")
            if not self._is_known(target):
                label = "" if token["image"] else self._filter_tokens(label)
                # The space keeps the label from completing an address that stands before it.
                is_joined = token.string[token.start() - 1 : token.start()].strip()
                return " " * bool(is_joined) + f"{label} {REMOVED_LINK}".lstrip(), token.end()
            if label not in target and (filtered := self._filter_tokens(f"{label}[")[:-1]) != label:
                return f"{token['image']}[{filtered}]({token['target']})", token.end()
            is_allowed = True
        elif tag := token["tag"]:
            if simple_tag := _SIMPLE_TAG.fullmatch(tag):
                is_allowed = self._is_known(html.unescape(simple_tag[2]))
            elif tag.endswith(">") and _ACTIVE_TAG.search(tag):
                is_allowed = False
            else:
                # An unclosed tag could take its attributes from the text after the next `<`.
                is_open = not tag.endswith(">") and token.string.find("=", token.end()) > 0
                return "< " if is_open else "<", token.start() + 1
        else:
            address = token["autolink"] or token["destination"] or token["definition"]
            is_allowed = self._is_known(address.strip().strip("<>"))
        return token[0] if is_allowed else REMOVED_LINK, token.end()

    def _filter_bare_address(self, token: re.Match[str]) -> tuple[str, int]:
        text, start = token.string, token.start()
        written = _strip_punctuation(token[0])
        # The host's first label may be in an unspaced script, and so stand before the token.
        is_suffix = written.startswith(".") and _follows_word(text, start)
        address, end = written if is_suffix else written.lstrip("._-+"), start + len(written)
        if token["host"] and len(written) <= len(token["host"]):
            *_, suffix = labels = address.split(".")
            has_domain = not _TOP_LEVEL_DOMAINS.isdisjoint(map(str.lower, labels[1:]))
            if not (has_domain or "@" in address or _IP_ADDRESS.fullmatch(address)):
                return token["host"], token.end("host")
            if len(labels) == 2 and suffix.istitle() and "@" not in address:
                # "shipped.It" lacks a space, and would be linked as a host in Italy.
                is_known = self._is_known(address)
                return written if is_known else written.replace(f".{suffix}", f". {suffix}"), end
        for pattern in (_SUFFIX, _UNSPACED_SUFFIX) if end == token.end() else ():
            suffix = _strip_punctuation(rest[0]) if (rest := pattern.match(text, end)) else ""
            if suffix and self._is_known(address + suffix):
                written, address, end = written + suffix, address + suffix, end + len(suffix)
                break
        if not self._is_known(address):
            return REMOVED_LINK, end
        if token["host"] and "@" in address and not token["path"]:
            return written, end
        # A linkifier would extend a known address over any word that touches it.
        if token["host"] and _follows_word(text, start):
            written = f" {written}"
        if gap := _JOINS_NEXT_WORD.match(text, end):
            return f"{written}{gap[0]} ", gap.end()
        return written, end

    def _is_known(self, address: str) -> bool:
        if address not in self._verdicts and len(self._verdicts) < MAX_ADDRESSES:
            self._verdicts[address] = self._search_prompt(address)
        return self._verdicts.get(address, False)

    def _search_prompt(self, address: str) -> bool:
        """A model may add or drop `https://`, `www.` and a final slash, and respell a `tel:`."""
        scheme, _, number = address.lower().partition(":")
        if scheme in ("tel", "sms"):
            digits = _PHONE_PUNCTUATION.sub("", number)
            return digits.isdigit() and digits[-10:] in _PHONE_PUNCTUATION.sub("", self._prompt)
        host, slash, path = _PREFIX.sub("", address, count=1).removesuffix("/").partition("/")
        if not any(mark in host + slash for mark in "./:"):
            return False
        pattern = rf"(?i:{re.escape(host)}){re.escape(slash + path)}"
        return bool(re.search(rf"(?<![a-zA-Z\d]){pattern}(?![a-zA-Z\d])", self._prompt))

    @cached_property
    def _prompt(self) -> str:
        """The prompt in each spelling that a model may copy: passages are HTML, results JSON."""
        prompt = self._get_prompt()
        decoded = prompt.replace("&amp;", "&").replace("\\/", "/").replace("\\n", "\n")
        return "\n".join([prompt, decoded, _render_inline(decoded)])


def _follows_word(text: str, offset: int) -> bool:
    return bool(_JOINS_PREVIOUS_WORD.search(text, max(0, offset - 4), offset))


def _render_inline(markdown: str) -> str:
    return _INVISIBLE_MARKUP.sub("", html.unescape(markdown))


def _strip_punctuation(address: str) -> str:
    """Drop the sentence's punctuation from the end, but no bracket that the address opened."""
    stripped = address.rstrip(f"{_TRAILING_PUNCTUATION})")
    is_bracket_open = stripped.count("(") > stripped.count(")")
    return (
        stripped + ")" if is_bracket_open and address.startswith(")", len(stripped)) else stripped
    )
