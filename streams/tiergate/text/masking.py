"""Payment cards and national ids are taken out of a text before anything stores or sends it.

The patterns read a plain copy of the text: lower case, ASCII digits, JSON escapes decoded, nothing
invisible. Each secret is overwritten there with a capital letter, so that later patterns can see
what stands beside it. The capitals' offsets then say what to replace in the original.
"""

import re
from bisect import bisect_right
from collections.abc import Callable
from itertools import accumulate

from stdnum import luhn
from stdnum.br import cpf
from stdnum.cn import ric
from stdnum.iso7064 import mod_97_10

from tiergate.text.characters import CharacterTable
from tiergate.text.dictation import HAN_DIGITS, with_dictated_digits
from tiergate.text.iban import find_ibans
from tiergate.text.labels import (
    CARD_LABELS,
    CODE_LABELS,
    CONNECTORS,
    EXPIRY_LABELS,
    ORDER_LABELS,
    fold_for_labels,
)
from tiergate.text.scanning import scanner

PLACEHOLDERS = {
    "C": "[card number]",
    "E": "[expiry date]",
    "S": "[security code]",
    "I": "[id number]",
}
_OVERWRITTEN = re.compile("C+|E+|S+|I+")
_MOST_PASSES = 3

_BLANK_LETTERS = "\u115f\u1160\u2800\u3164\uffa0"
_DIGIT = rf"[\d{HAN_DIGITS}²³¹⁰-₉①-⑨⓪]"
_has_three_digits = re.compile(rf"{_DIGIT}(?:[\W_{_BLANK_LETTERS}]*+{_DIGIT}){{2}}").search
# Each level of JSON nesting doubles the backslashes. The first alternative is a surrogate pair.
_ESCAPE = re.compile(
    r"""\\{1,8}+(?:u(d[89ab][\da-f]{2})\\{1,8}+u(d[c-f][\da-f]{2})|u([\da-f]{4})|([nrtbf"/]))""",
    re.IGNORECASE | re.ASCII,
)
# An invisible character that keeps a decoded escape as long as the escape.
_PADDING = "\U000e007f"

# What may stand between a label and its number. No "]", so that a placeholder is never a label.
_IS = (
    r"""(?:[\s:=#.,?'"()*_-]|numbers?|num|nr|no|code|id|is|was|s(?= )|its?|are|reads"""
    r"|on (?:the back|(?:the|my) card)|of (?:the|my) card|号码?|编号|就?是|为"
    rf"|{CONNECTORS}){{0,12}}"
)
_CARD_WORD = (
    r"(?<!loyalty )(?<!membership )card|visa|amex|maestro|unionpay|(?<![a-z])(?:cc|pan)(?![a-z])"
    rf"|(?<!会员)卡|银联|银行账号|{CARD_LABELS}"
)
# "The card for this order is 4111…" has the order's label, but gives the card.
_CARD_WORD_IN_SENTENCE = re.compile(rf"(?:{_CARD_WORD})[^.!?。\n\d\]]{{0,60}}$")
_LABEL = re.compile(
    rf"(?:(?P<card>{_CARD_WORD})"
    rf"|(?P<other>{ORDER_LABELS}|model|phone|mobile|tel|\bid(?==)"
    rf"|快递|物流|包裹|发票|流水|交易|序列|电话|手机))s?{_IS}(?=[a-z]{{0,2}}\d)"
)
_ORDER_LABEL_AFTER = re.compile(
    r" ?(?:这个?|是我?的?)订?单"
    r"| ?(?:is|es|est|ist|e) (?:[a-z]{1,5} ){1,2}(?:numero d[ei'o] ?)?"
    r"(?:order|pedido|orden|commande|bestel|ordine|encomenda)"
)
_ALONE = r"(?<![\d$¥€£])(?<!\d[./:-])"
_ENDS = r"(?![./:-]?\d)"

_CODE_LABEL = (
    r"(?:cv[vcn]2?|cv2|ccv|(?<![a-z])(?:csc|cid)|(?<!social )security (?:code|number|digits)"
    r"|card code|card verification(?: value)?|(?:digits|numbers?|code) on the back"
    r"|安全码|[背后]面?的?[后末]?[三3]位数?字?"
    rf"|{CODE_LABELS})"
)
_CODE = r"(?>\d{3,4}|\d(?: \d){2,3})(?!\d)"
_LABELLED_CODE = re.compile(rf"{_CODE_LABEL}{_IS}(?P<secret>{_CODE})")
_CODE_THEN_LABEL = re.compile(
    rf"{_ALONE}(?P<secret>\d{{3,4}}) ?(?:is (?:my|the) |是我?的?|\(){_CODE_LABEL}"
)
_MONTH = "(?:0?[1-9]|1[0-2])"
_EXPIRY = (
    rf"(?:{_MONTH} ?[/-] ?(?:20)?[2-4]\d|20[2-4]\d[/年-]{_MONTH}月?|[2-4]\d年{_MONTH}月"
    rf"|{_MONTH}月(?:20)?[2-4]\d年"
    r"|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6} 20[2-4]\d)"
)
_PAUSE = r"(?:[\s,;:/|.()-]|and|with|code|和){1,8}"
_NO_AMOUNT = r"(?! ?(?:[元块件个年%]|dollar|usd|yuan|rmb|euro|pound))"
_UNLABELLED_EXPIRY = re.compile(rf"{_ALONE}(?P<secret>{_EXPIRY}){_ENDS}")
# These are ordinary dates and numbers, unless the text also holds a card or its code.
_CARD_DETAILS = [
    (
        "E",
        re.compile(
            rf"(?:exp[a-z]{{0,7}}(?: date| on| in)?|valid (?:thru|through|until|to)|有效期[至到]?"
            rf"|到期[日时]?间?|{EXPIRY_LABELS}){_IS}"
            rf"(?P<secret>{_EXPIRY}|\d\d[ ./]?\d\d(?:\d\d)?){_ENDS}"
        ),
    ),
    ("E", _UNLABELLED_EXPIRY),
    ("E", re.compile(rf"[CS]{_PAUSE}(?P<secret>{_MONTH}[ |.]?(?:20)?[2-4]\d)(?=[ |/,]+\d{{3}})")),
    ("S", re.compile(rf"[CE]{_PAUSE}(?P<secret>{_CODE})(?![.:-]\d){_NO_AMOUNT}")),
    (
        "S",
        re.compile(
            r"(?<!zip )(?<!post)(?<!postal )(?<!error )(?<!area )(?<!promo )(?<!discount )"
            rf"(?:code|codigo|codice|pin|(?<![a-z])back){_IS}(?P<secret>{_CODE}){_ENDS}{_NO_AMOUNT}"
        ),
    ),
]
# In a message after a card, the details often come with no label.
_BARE_EXPIRY = re.compile(
    rf"{_ALONE}(?<!\d )(?P<secret>{_MONTH} (?:20)?[2-4]\d)(?=\W{{0,3}}(?:\d{{3,4}}\W{{0,3}})?$)"
)
_BARE_CODE = re.compile(
    rf"{_ALONE}(?<![a-z#_])(?<![a-z]-)(?<!\d[ ,])(?P<secret>{_CODE})(?!\)?[ .,:/-]?\d)"
)
_CODE_ENDS = re.compile(
    r" ?(?:$|[\n.,;!?)E]|(?:and|is|then|exp[a-z]*|on the|thanks?|thx|please|y|et|und|e)\b|[是和谢])"
)
_NOT_CODE_LABEL = re.compile(
    r"(?:charged|paid|costs?|total|price|amount|ending(?: in)?|ends (?:in|with)|last (?:4|four)"
    r"|digits|room|suite|flat|apt|zip|postcode|postal|error|promo|discount|since|in"
    rf"|尾号|[扣付花]了|金额){_IS}(?=\d)"
)
# After any other word, a bare number belongs to that word: "Hauptstrasse 120", "RTX 4090", 3栋502.
_CODE_INTRODUCTION = re.compile(
    r"(?:^|[\dCES\]是为和哦嗯好的了]|(?<![a-z])(?:is|s|its|was|be|are|and|then|also|plus|oh|ok|okay"
    r"|yes|yeah|sure|sorry|forgot|here|try|es|est|ist|e|y|et|und))[^\w\]]{0,6}$"
)
_STREET_FOLLOWS = re.compile(
    r",? (?:[a-z']{1,30} ){1,3}(?:st|street|rd|road|ave|avenue|lane|dr|drive|place|court|crescent"
    r"|terrace|parade|highway|way|close|boulevard)\b"
)
_has_code_label = re.compile(rf"{_CODE_LABEL}(?![a-z])|[3三]位|(?:three|3)[ -]digit").search
_has_order_label = re.compile(ORDER_LABELS).search

_ID_LABEL = (
    r"(?:ssn|social security|national (?:insurance|id(?:entity)?)|(?<![a-z])ni(?:no|(?= n[ou]))"
    r"|(?:resident|identity) (?:id|card)|id card|passport|aadhaa?r|nric|hkid|身份证|证件号|护照)"
)
_LABELLED_ID = re.compile(
    rf"{_ID_LABEL}(?: card)?{_IS}(?P<secret>(?:[a-z]{{1,2}} ?)?"
    r"(?>\d{6,18}|\d{2,5}(?:[ .-]\d{2,4}){2,4})(?:[ -]\d{8}[ -]\d{3,4})?"
    r"(?:[a-z]| [b-dx]|\([\da]\))?)(?![a-z\d])"
)
# The county is not checked: registers lack many of the codes that are on real cards.
_RESIDENT_ID = re.compile(
    r"(?<!\d)(?P<secret>(?:1[1-5]|2[1-3]|3[1-7]|4[1-6]|5[0-4]|6[1-5]|71|8[1-3])(?:[ -]?\d){4}"
    r"[ -]?(?:19|20)(?:[ -]?\d){9}[ -]?(?:x|\d(?!\d)))"
)
_ID_BY_SHAPE = re.compile(
    r"""(?<![a-z\d])(?<![a-z\d]-)(?:
        \d{3}(?P<gap>[ -])\d\d(?P=gap)\d{4}                     # US social security
      | [a-z]{2}\d{6}[a-d]                                      # UK national insurance
      | (?!a[nst]|by|i[nst]|o[fnr]|to)[a-z]{2}(?:[ ]\d\d){3}[ ][a-d]
      | [a-z]{1,2}\d{6}\([\da]\)                                # Hong Kong
      | \d\d(?:0[1-9]|1[0-2])[0-3]\d-[1-4]\d{6}                 # South Korea
      | (?P<cpf>\d{3}\.\d{3}\.\d{3}-\d\d)                       # Brazil
    )(?![a-z\d]|-\d)""",
    re.VERBOSE,
)

_CARD_LENGTHS = range(13, 20)
_LONG_NUMBER = re.compile(r"(?<!\d)\d(?:[\s._*,-]{0,3}+\d){12,}")
_GROUP = re.compile(r"\d+")
_PRINTED_GROUPS = {(4, 4, 4, 4), (4, 4, 4, 4, 3), (4, 6, 5), (4, 6, 4), (4, 4, 4, 3), (6, 13)}
# Only the lengths in wide use. The rarer ones are also those of order and tracking numbers.
_ISSUED = re.compile(
    r"""(?=\d{16}$)(?:4 | 5[0-8] | 2(?:20[0-4]|2[2-9]|[3-6]|7[01]|720) | 35[2-8] | 6[02-57] | 8[12])
      | (?=\d{15}$)3[47] | (?=\d{14}$)3(?:0[0-5]|[68])
      | (?=\d{19}$)(?:62 | 60[1-3] | 955 | 4367 | 4563)""",
    re.VERBOSE,
)
_DETAILS_FOLLOW = re.compile(rf"{_PAUSE}(?:exp|有效期|{_EXPIRY}{_ENDS})")
# One scan spares most texts the patterns above: each secret has one of these shapes or labels.
# RE2 has no lookarounds, and dropping a lookbehind only widens a label. Labels match keys too.
_scan_for_secret = scanner(
    r"\d(?:[\s\x0b\x1c-\x1f._*,-]{0,3}\d){12}|\d{3}[ -]\d\d[ -]\d{4}|\d\.\d{3}-\d\d"
    r"|[a-z]\d{6}[a-d(]|(?: \d\d){3} [a-d]",
    re.sub(r"\(\?<![^()]{0,20}\)", "", f"{_CODE_LABEL}|{_ID_LABEL}")
    .replace("(?=", "(?:")
    .replace(" ", "[ _-]?"),
)


def mask_secrets(text: str, *, follows_card: bool = False, question: str = "") -> str:
    """Replace card numbers, their codes and expiry dates, and national ids with placeholders.

    With `follows_card`, expiry dates and codes are masked although `text` holds no card.
    `question` is the turn that `text` replies to, and says what a number with no label is.

    Idempotent, and linear in the length of the text. A text with no secret is returned itself.
    """
    if not (_has_three_digits(text) or "\\" in text):
        return text
    # Taking one secret out can uncover another that it touched.
    for _ in range(_MOST_PASSES):
        unescaped = _unescape(text)
        marked = plain = _plain_copy(unescaped)
        if _scan_for_secret(plain):
            marked = _overwrite_secrets(plain)
        is_code_requested = bool(question and _has_code_label(_plain_copy(question)))
        if follows_card or is_code_requested:
            marked = _overwrite_late_details(marked, _plain_copy(question), is_code_requested)
        if marked == plain:
            return text
        text = _insert_placeholders(text, unescaped, marked)
    return re.sub(f"{_DIGIT}+", PLACEHOLDERS["C"], text)  # such a tangle has no safe digit


def may_hold_secret(text: str) -> bool:
    """A quick test for a whole JSON document. If it is false, none of its fields has a secret."""
    return bool(_scan_for_secret(_plain_copy(_unescape(text))))


def _unescape(text: str) -> str:
    return _ESCAPE.sub(_decode_escape, text) if "\\" in text else text


def _decode_escape(escape: re.Match[str]) -> str:
    high, low, code_unit, letter = escape.groups()
    if letter:
        decoded = letter if letter in '"/' else "\n"
    else:
        decoded = bytes.fromhex(code_unit or high + low).decode("utf-16-be", "replace")
    return decoded.ljust(len(escape[0]), _PADDING)


def _plain_copy(text: str) -> str:
    return text.lower() if text.isascii() else with_dictated_digits(text.translate(_PLAIN))


_PLAIN = CharacterTable(
    lambda character: "" if character in _BLANK_LETTERS else fold_for_labels(character)
)


def _insert_placeholders(text: str, unescaped: str, marked: str) -> str:
    # For each character of the text, how long the plain copy is once it has been read.
    lengths = list(accumulate(len(_PLAIN[ord(character)]) for character in unescaped))
    pieces: list[str] = []
    kept_from = 0
    for secret in _OVERWRITTEN.finditer(marked):
        start = bisect_right(lengths, secret.start())
        pieces += text[kept_from:start], PLACEHOLDERS[secret[0][0]]
        kept_from = bisect_right(lengths, secret.end() - 1) + 1
        while unescaped.startswith(_PADDING, kept_from):
            kept_from += 1
    return "".join([*pieces, text[kept_from:]])


def _overwrite_late_details(plain: str, question: str, is_code_requested: bool) -> str:
    """Overwrite the expiry date and the code of a card that an earlier message held."""
    for letter, pattern in [*_CARD_DETAILS, ("E", _BARE_EXPIRY)]:
        is_secret = _is_not_house_number if pattern is _UNLABELLED_EXPIRY else bool
        plain = _overwrite(pattern, letter, plain, is_secret)
    if _has_order_label(question) and not is_code_requested:
        return plain
    labelled = {found.end() for found in _LABEL.finditer(plain) if found.lastgroup == "other"}
    labelled.update(found.end() for found in _NOT_CODE_LABEL.finditer(plain))

    def is_code(number: re.Match[str]) -> bool:
        start = number.start()
        is_introduced = is_code_requested or _CODE_INTRODUCTION.search(
            plain[max(0, start - 16) : start]
        )
        return start not in labelled and bool(
            is_introduced and _CODE_ENDS.match(plain, number.end())
        )

    return _overwrite(_BARE_CODE, "S", plain, is_code)


def _is_not_house_number(date: re.Match[str]) -> bool:
    """False for the unit and number in "12/28 Smith Street"."""
    return not _STREET_FOLLOWS.match(date.string, date.end())


def _shield_ibans(plain: str) -> str:
    """Overwrite valid IBANs with a letter that is not replaced: their groups can pass as a card."""
    characters = list(plain)
    for start, end in find_ibans(plain):
        compact = "".join(filter(str.isalnum, plain[start:end])).upper()
        if mod_97_10.is_valid(compact[4:] + compact[:4]):
            characters[start:end] = "b" * (end - start)
    return "".join(characters)


def _overwrite_secrets(original: str) -> str:
    """Return `original` itself if it has no secret."""
    plain = shielded = _shield_ibans(original)
    labels = {found.end(): found.lastgroup for found in _LABEL.finditer(plain)}

    def is_id(found: re.Match[str]) -> bool:
        return labels.get(found.start()) != "other" and (not found["cpf"] or cpf.is_valid(found[0]))

    plain = _overwrite(_RESIDENT_ID, "I", plain, _is_resident_id)
    plain = _overwrite(_LABELLED_ID, "I", plain)
    plain = _overwrite(_LABELLED_CODE, "S", plain)
    plain = _overwrite(_CODE_THEN_LABEL, "S", plain)
    has_code = "S" in plain
    plain = _LONG_NUMBER.sub(lambda number: _overwrite_cards(number, labels, has_code), plain)
    if has_code or "C" in plain:
        for letter, pattern in _CARD_DETAILS:
            plain = _overwrite(pattern, letter, plain)
    plain = _overwrite(_ID_BY_SHAPE, "I", plain, is_id)
    return original if plain == shielded else plain


def _overwrite(
    pattern: re.Pattern[str],
    letter: str,
    plain: str,
    is_secret: Callable[[re.Match[str]], bool] = bool,
) -> str:
    """Write the letter over each match's `secret` group, or over the match if it has none."""

    def overwritten(found: re.Match[str]) -> str:
        if not is_secret(found):
            return found[0]
        start, end = found.span(pattern.groupindex.get("secret", 0))
        return plain[found.start() : start] + letter * (end - start) + plain[end : found.end()]

    return pattern.sub(overwritten, plain)


def _is_resident_id(found: re.Match[str]) -> bool:
    number = re.sub("[ -]", "", found[0]).upper()
    try:
        ric.get_birth_date(number)
    except ValueError:
        return False
    return number[-1] == ric.calc_check_digit(number)


def _overwrite_cards(number: re.Match[str], labels: dict[int, str | None], has_code: bool) -> str:
    """Search groups of digits, since a card may stand between an order number and its own code."""
    plain, kept_from = number.string, number.start()
    pieces: list[str] = []
    groups = list(_GROUP.finditer(plain, *number.span()))
    for first, group in enumerate(groups):
        opens_number = first == 0 or groups[first - 1].end() == kept_from
        if group.start() < kept_from or not (opens_number or _may_open(groups[first - 1], group)):
            continue
        touches_a_code = plain[group.start() - 1 : group.start()] in "abcdefghijklmnopqrstuvwxyz+"
        label = labels.get(group.start(), "other" if group.start() and touches_a_code else None)
        if end := _end_of_card(groups[first : first + max(_CARD_LENGTHS) + 1], label, has_code):
            pieces += plain[kept_from : group.start()], "C" * (end - group.start())
            kept_from = end
    return "".join([*pieces, plain[kept_from : number.end()]])


def _may_open(before: re.Match[str], group: re.Match[str]) -> bool:
    """False in the middle of one long number, such as a tracking number printed in fours."""
    if group.string[before.end() : group.start()] in "-._":
        return False
    return len(group[0]) in _CARD_LENGTHS or len(group[0]) == 4 != len(before[0])


def _end_of_card(groups: list[re.Match[str]], label: str | None, has_code: bool) -> int | None:
    """Where the longest card that starts with the first group ends, if there is one."""
    plain, end = groups[0].string, None
    digits, sizes = "", tuple[int, ...]()
    for group in groups:
        digits, sizes = digits + group[0], (*sizes, len(group[0]))
        if len(digits) > max(_CARD_LENGTHS):
            break
        if len(digits) not in _CARD_LENGTHS:
            continue
        printed, issued = sizes in _PRINTED_GROUPS, bool(_ISSUED.match(digits))
        # Eight pairs are more often a list of shoe sizes.
        oddly_spaced = group is groups[-1] and max(sizes) in (1, *range(3, 10))
        with_details = has_code or bool(_DETAILS_FOLLOW.match(plain, group.end()))
        if label == "card":  # a mistyped card is still a secret
            is_card = issued or (not end and (digits[0] in "3456" or luhn.is_valid(digits)))
        elif not (issued and (printed or len(sizes) == 1 or oddly_spaced)):
            is_card = False
        elif label == "other" or _ORDER_LABEL_AFTER.match(plain, group.end()):
            start = groups[0].start()
            names_card = _CARD_WORD_IN_SENTENCE.search(plain, max(0, start - 80), start)
            is_card = bool(printed or with_details or names_card) and luhn.is_valid(digits)
        else:
            is_card = with_details or luhn.is_valid(digits)
        if is_card:
            end = group.end()
    return end
