"""Shows a provider placeholders for phone numbers, e-mail addresses and IBANs, and restores them.

A placeholder's code is a hash of its value, under a key that never leaves this process. So it is
the same in every round and for every model, and nobody can type one that stands for a value. It is
restored only from the turns of the very call that it came back from.
"""

import re
import secrets
from collections.abc import Callable, Iterator
from itertools import count

from cachebox import LRUCache
from msgspec import json, structs

from tiergate.core.digest import digest
from tiergate.core.events import UNREADABLE
from tiergate.core.ports import Chat, Completion, Json
from tiergate.text.contacts import Contact, contacts_in, may_hold_a_contact
from tiergate.text.scanning import scanner

EXPLANATION = (
    "Phone numbers, e-mail addresses and IBANs stand here as placeholders in square brackets. Each "
    "is a real, complete value. Copy one exactly where you would write its value, in a reply or in "
    "a tool's arguments, and make none up."
)
INVENTED = "invented_placeholder"
# Paragraphs of the system prompt that hold only the shop's own words.
_SHOPS_OWN = "<facts>", "<passage ", "<perhaps_relevant>", "<background>"

# These letters spell no word, so a code is recognised even when a model drops all around it.
_LETTERS, _CODE_LENGTH = "bcdfgjknqrvwxz", 5
_CODE = f"[{_LETTERS}]{{{_CODE_LENGTH}}}"
_KIND = r"(?:(?:tele)?phone|e-?mail|iban|literal)(?:[ _]?(?:number|address))?"
_JOIN = r"(?:\\{0,2}_|[ :：#-]){1,2}"
_OPEN, _CLOSE = r"(?:\\?[\[<{【［]){1,2} ?", r" ?(?:\\?[\]>}】］]){1,2}"
_WRITTEN = re.compile(
    rf"(?P<open>{_OPEN})?(?:(?P<kind>{_KIND}|(?(open)[^\W\d_]{{1,12}}|(?:电话|手机|邮箱)_))(?:{_JOIN})?"
    rf"|(?<![a-z]))(?P<code>{_CODE})(?![a-z])(?(open)(?:{_CLOSE})?)"
    rf"|{_OPEN}{_KIND}(?:\\?_[a-z\d]{{1,8}}|[ -]?\d{{1,2}}){_CLOSE}",
    re.IGNORECASE,
)
_VERBATIM = re.compile(rf"\[(?:phone|email|iban|literal)_({_CODE})\]")
# One scan for these spares nearly every text the pattern above.
_KIND_WORD = "(?:phone|mail|iban|literal)"
_LABELLED = rf"{_KIND_WORD}.{{0,14}}{_CODE}|[\[<{{【［] ?(?:tele|e-?)?{_KIND_WORD}"
_may_hold_a_placeholder = scanner(f"(?i){_LABELLED}")
_may_hold_a_code = scanner(f"(?i){_CODE}|{_LABELLED}")
_KEY = secrets.token_bytes(32)
# The hashes of texts with nothing to hide. Most paragraphs of a prompt come again and again.
_harmless: LRUCache[int, None] = LRUCache(16_384)


class _Invented(Exception):
    """A model wrote a placeholder that it was not given."""


def hiding_contacts(chat: Chat) -> Chat:
    async def call(turns: list[Json], tools: list[Json], seconds: float) -> Completion:
        placeholders = Placeholders(turns)
        completion = await chat(placeholders.turns, tools, seconds)
        try:
            return placeholders.restored(completion)
        except _Invented:
            return Completion(status=INVENTED, usage=completion.usage)

    return call


class Placeholders:
    """The placeholders of one call. `turns` is what the provider is sent."""

    def __init__(self, turns: list[Json]) -> None:
        self.turns = turns
        # Each spelling's code and its inverse, and the code that stands for an identity by default.
        self._codes: dict[str, str] = {}
        self._values: dict[str, str] = {}
        self._default_codes: dict[str, str] = {}
        texts = [(text, turn["role"]) for turn in turns for text in _texts_of(turn)]
        found = {text: contacts for text, _ in texts if (contacts := _find_hidden_spans(text))}
        if not found:
            return
        # What is a phone number in one place is hidden in all, whatever its label there.
        phones = {span.plain for spans in found.values() for span in spans if span.kind == "phone"}
        for text, _ in texts if phones else ():
            if may_hold_a_contact(text):
                found[text] = list(_add_literals(text, contacts_in(text, phones)))
        for text, role in sorted(texts, key=lambda pair: pair[1] != "user"):
            for contact in found.get(text, ()):
                self._assign_code(text, contact, is_from_customer=role == "user")
        hidden = {text: self._hide_spans(text, contacts) for text, contacts in found.items()}
        self.turns = [_rewritten(turn, lambda text: hidden.get(text, text)) for turn in turns]
        if self._values and turns[0]["role"] == "system":
            self.turns[0]["content"] += f"\n\n{EXPLANATION}"

    def restored(self, completion: Completion) -> Completion:
        text = self._restored(completion.text)
        if not completion.tool_requests:
            return completion if text is completion.text else structs.replace(completion, text=text)
        requests = [
            structs.replace(each, arguments=_rewritten_json(each.arguments, self._restored))
            for each in completion.tool_requests
        ]
        # The turn may go next to another provider, which is shown the values themselves.
        turn = _rewritten(completion.turn, self._restored)
        return structs.replace(completion, text=text, tool_requests=requests, turn=turn)

    def _assign_code(self, text: str, contact: Contact, is_from_customer: bool) -> None:
        """Give a spelling its own code if it must be restored exactly: a customer's, or a URL's.

        Any other shares the code of the customer's last spelling of the value, or else of its
        first, so that a model can tell that a tool's phone number is the customer's.
        """
        spelling = text[contact.start : contact.end]
        is_in_url = text.endswith(("=", "/"), 0, contact.start)
        is_new = contact.identity not in self._default_codes
        if (is_from_customer or is_in_url or is_new) and spelling not in self._codes:
            codes = (_code_of(spelling, attempt) for attempt in count())
            self._codes[spelling] = next(code for code in codes if code not in self._values)
            self._values[self._codes[spelling]] = spelling
        if is_from_customer or is_new:
            self._default_codes[contact.identity] = self._codes[spelling]

    def _hide_spans(self, text: str, contacts: list[Contact]) -> str:
        pieces, kept_from = list[str](), 0
        for start, end, kind, _, identity in contacts:
            code = self._codes.get(text[start:end]) or self._default_codes[identity]
            pieces += text[kept_from:start], f"[{kind}_{code}]"
            kept_from = end
        return "".join([*pieces, text[kept_from:]])

    def _restored(self, text: str) -> str:
        def get_value(found: re.Match[str]) -> str:
            if known := self._values.get((found["code"] or "").lower()):
                return known
            if _is_a_placeholder(found):
                raise _Invented
            return found[0]

        if not _may_hold_a_code(text):
            return text
        # Exact copies come first, since `_WRITTEN` would consume the text's own brackets too.
        pieces = _VERBATIM.split(text)
        if not self._values.keys() >= set(pieces[1::2]):
            raise _Invented
        pieces[1::2] = [self._values[code] for code in pieces[1::2]]
        pieces[::2] = [_WRITTEN.sub(get_value, piece) for piece in pieces[::2]]
        return "".join(pieces)


def _code_of(spelling: str, attempt: int) -> str:
    hashed = digest(spelling, attempt, key=_KEY)[:_CODE_LENGTH]
    return "".join(_LETTERS[byte % len(_LETTERS)] for byte in hashed)


def _is_a_placeholder(found: re.Match[str]) -> bool:
    """Five such letters may also be a voucher's code, unless they are called a phone or a mail."""
    return not found["code"] or bool(re.fullmatch(_KIND, found["kind"] or "", re.IGNORECASE))


def _add_literals(text: str, contacts: list[Contact]) -> Iterator[Contact]:
    """Yield `contacts`, and between them each span that only looks like a placeholder.

    Such a span is hidden like a contact, so that it is restored as typed and never to a value.
    """
    offset, has_lookalike = 0, _may_hold_a_placeholder(text)
    for contact in [*contacts, None]:
        gap = text[offset : contact.start if contact else None] if has_lookalike else ""
        for found in filter(_is_a_placeholder, _WRITTEN.finditer(gap)):
            start, end = offset + found.start(), offset + found.end()
            yield Contact(start, end, "literal", found[0], found[0])
        if contact:
            yield contact
            offset = contact.end


def _find_hidden_spans(text: str) -> list[Contact]:
    if (text_hash := hash(text)) in _harmless:
        return []
    spans = list(_add_literals(text, contacts_in(text) if may_hold_a_contact(text) else []))
    if not spans:
        _harmless[text_hash] = None
    return spans


def _texts_of(turn: Json) -> list[str]:
    """Each text that may have to be rewritten."""
    content, texts = turn.get("content"), list[str]()
    if turn["role"] == "system":
        return [each for each in turn["content"].split("\n\n") if not each.startswith(_SHOPS_OWN)]
    if isinstance(content, str) and "tool_calls" not in turn:
        return [content]

    def collect(text: str) -> str:
        texts.append(text)
        return text

    _rewritten(turn, collect)
    return texts


def _rewritten(turn: Json, rewrite: Callable[[str], str]) -> Json:
    """A copy. A provider's own fields, such as its signed reasoning, stay as it wrote them."""
    turn, content = dict(turn), turn.get("content")
    if turn.get("role") == "system" and isinstance(content, str):
        turn["content"] = "\n\n".join(map(rewrite, content.split("\n\n")))
    elif content:
        turn["content"] = _mapped(content, rewrite)
    if calls := turn.get("tool_calls"):
        turn["tool_calls"] = [
            call | {"function": _rewritten_call(call["function"], rewrite)} for call in calls
        ]
    return turn


def _rewritten_call(function: Json, rewrite: Callable[[str], str]) -> Json:
    if not (given := function.get("arguments")):
        return function
    is_text = isinstance(given, str)
    return function | {"arguments": (_rewritten_json if is_text else _mapped)(given, rewrite)}


def _rewritten_json(written: str, rewrite: Callable[[str], str]) -> str:
    """Each value is rewritten alone, so that the whole is still JSON."""
    try:
        given = json.decode(written)
        changed = _mapped(given, rewrite)
        return written if changed == given else json.encode(changed).decode()
    except UNREADABLE:
        return rewrite(written)


def _mapped(value: object, rewrite: Callable[[str], str]) -> object:
    if isinstance(value, dict):
        return {name: _mapped(each, rewrite) for name, each in value.items()}
    if isinstance(value, list):
        return [_mapped(each, rewrite) for each in value]
    if type(value) is int:
        return value if (text := rewrite(str(value))) == str(value) else text
    return rewrite(value) if isinstance(value, str) else value
