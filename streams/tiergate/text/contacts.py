"""Finds phone numbers, e-mail addresses and IBANs in prose, in JSON and in normalised text.

Where digits could be either a phone number or something else, they count as a phone number unless
the word before them says otherwise. A mistake that way costs little, since the value is restored.
"""

import re
import unicodedata
from collections.abc import Container, Iterator
from functools import cache, lru_cache
from typing import Literal, NamedTuple

from tiergate.text.characters import HAN, CharacterTable
from tiergate.text.dictation import HAN_DIGITS, with_dictated_digits
from tiergate.text.iban import find_ibans
from tiergate.text.labels import CONNECTORS, ORDER_LABELS, PHONE_LABELS, fold_for_labels
from tiergate.text.scanning import Scan, scanner

FEWEST_DIGITS, MOST_DIGITS = 7, 15
# So far back from a number is its label looked for.
LABEL_REACH = 48
LIST_REACH = 400
# Validating is slow. Past so many groups in one run of digits, or @ in one text, all is hidden.
MOST_EXAMINED = 40
# Mobile numbers of these regions are commonly written with no leading 0.
_REGIONS_WITHOUT_TRUNK_ZERO = """
    BO BR CL CO CR CZ DK EE ES GR GT HK HN IN IT KW KZ LV MO NO OM PA PE PL PT QA RU SG SV TR
"""
# Nearly any ten digits are valid in these, so they count only when written in groups.
_REGIONS_WITHOUT_MOBILE_PREFIX = "AR MX"


class Contact(NamedTuple):
    start: int
    end: int
    kind: Literal["phone", "email", "iban", "literal"]
    # Lower case and ASCII digits, with no spaces or punctuation in a phone number.
    plain: str
    # The same for every way to write it: with or without the country's code, for instance.
    identity: str


_DIGIT = rf"[\p{{Nd}}{HAN_DIGITS}①-⑨⓪]"
may_hold_a_contact = scanner(rf"[@＠﹫]|%40|{_DIGIT}(?:[^\pL\pN_]{{0,3}}{_DIGIT}){{6}}")
# In JSON, the letters and digits of an escape would else join the address or number after it.
_ESCAPE = re.compile(r"\\(?:[nrt]|u[0-9a-f]{4})")

# Each run that is long enough lies in such a stretch, which is far quicker to find.
_STRETCH = re.compile(rf"[+(\d][\d +()./-]{{{FEWEST_DIGITS - 1},}}")
_RUN = re.compile(r"(?:\+ ?)?\(?\+?\d+(?:(?:[ .-]{0,3}\(|\)[ .-]{0,3}|[ .-]{1,3}|/)\d+)*")
_GROUP = re.compile(r"(\+ ?)?\(?(\+)?(\d+)")
_IS = (
    r"""(?:[\s:=#.,'"\\()*_-]|numbers?|num|no|ids?|code|is|was|to|at|on|me|us"""
    rf"|号码?|编号|码|就?是|为|改成|改为|换成|{CONNECTORS}){{0,10}}$"
)
_PHONE_WORDS = (
    r"(?:tele|cell)?phone|mobile|cell|tel|fax|call|text|ring|whatsapp|contact|sms|reach"
    rf"|(?:my|new) number|{PHONE_LABELS}"
)
_CHINESE_PHONE_WORDS = "电话|手机|座机|联系方式|联系|拨打|致电"
_PHONE_LABEL = re.compile(rf"(?:(?<![a-z])(?:{_PHONE_WORDS})|{_CHINESE_PHONE_WORDS}){_IS}")
# Several times cheaper than `_PHONE_LABEL`, which a result with many ids would run for each.
_scan_for_phone_word = scanner(_PHONE_WORDS, _CHINESE_PHONE_WORDS)
_OTHER = rf"{ORDER_LABELS}|variant|isbn"
_OTHER_LABEL = re.compile(rf"(?:(?<![a-z])(?:{_OTHER})s?|单|商品|货号|型号){_IS}|[$¥€£#] ?$")
_IN_A_LIST_OF_IDS = re.compile(r"""_ids?\\?": ?\[[\d", \\]*$""")
_ID_FIELD = re.compile(r"""(?:id|_at|time|timestamp|amount|total|cents)\\?": ?\\?"?$""")
_IS_A_KEY = re.compile(r'\\?": ?\{')
_DATE = re.compile(r"(?:19|20)\d\d[./-]\d\d?[./-]\d\d?|\d\d?[./-]\d\d?[./-](?:19|20)\d\d")
_CHINESE_MOBILE = re.compile(r"(?:(?:00|0)?86|0)?(1[3-9]\d{9})")
_DECIMAL = re.compile(r"\d+\.\d+")
_FEW_GROUPS = re.compile(r"\(?\d+(?:\D+\d{2,}){0,3}")
_EIGHT_DIGIT_LAYOUT = re.compile(r"(?!19|20\d\d 20)\d{4} \d{4}|\d{3} \d\d \d{3}|\d\d(?: \d\d){3}")
# Not a ZIP+4 code, a range, a list of sizes, a version or a sum.
_MOBILE_LAYOUT = re.compile(
    r"(?!\d{5}-\d{4}$|\d{4}-\d{5}$|(?:\d\d ){4,6}\d\d$)"
    r"(?:\d{9,13}|\d{2,3}(?:\.\d{2,4}){2,3}"
    r"|(?:\d )?(?:\(\d{1,3}\) ?|\d{1,5}[ -])(?:9 )?(?:\d{2,5}[ -]){0,3}\d{2,9})"
)
_AS_IN_AMERICA = re.compile(r"(?:1[ .-]?)?\(?\d{3}[ ).-]{1,3}\d{3}[ .-]{1,3}\d{4}")

_LETTER = rf"[^\W_{HAN}\u3040-\u30ff\uac00-\ud7af]"
_AT = re.compile(r"@|%40")
_MAILBOX = re.compile(rf"{_LETTER}(?:{_LETTER}|[._+'-]){{0,63}}( ?)\Z|(\w{{1,8}})\Z")
_LEAD_IN = re.compile(r".*(?:邮箱|邮件|地址|[是为到给至])")
_PART = rf"{_LETTER}(?:{_LETTER}|-){{0,62}}"
_DOMAIN = re.compile(rf"(?:{_PART}\.){{1,8}}[a-z]{{2,24}}")
# Normalising turns a domain's dots and dashes into spaces, and some customers do the same.
_ENDING = r"(?:com|net|org|edu|gov|co|cn|uk|io|de|fr|jp|hk|tw|au|ca|info)(?![a-z\d])"
_LOOSE_DOMAIN = re.compile(rf" ?(?:{_PART}[ .,]{{1,2}}){{1,3}}?{_ENDING}(?:[ .]{_ENDING})?")
# After " @ ", words with no dot are more often a venue: "desk @ Hilton Irvine, CA".
_SPACED_DOMAIN = re.compile(r"\.[a-z]|(?:com|net|org)$")
_BARE_DOMAIN = re.compile(r"[a-z][a-z\d-]{1,62}|1(?:26|39|63|89)(?!\d)")
_ANY_DOMAIN = re.compile(r"[\w-]{1,63}(?:\.[\w-]{1,63}){1,8}")


def contacts_in(text: str, known_phones: Container[str] = ()) -> list[Contact]:
    """In order, and none overlaps another. `known_phones` count wherever they stand."""
    plain = text.lower() if text.isascii() else _plain_copy(text)
    if "\\" in plain:
        plain = _ESCAPE.sub(lambda found: "\n" * len(found[0]), plain)
    found, start = list[Contact](), 0
    for contact in sorted([*_addresses(plain), *_find_bank_accounts(plain)], key=_get_sort_key):
        if contact.start >= start:
            found += *_phones(plain, start, contact.start, known_phones), contact
            start = contact.end
    return [*found, *_phones(plain, start, len(plain), known_phones)]


def _get_sort_key(contact: Contact) -> tuple[int, int]:
    return contact.start, -contact.end


def _find_bank_accounts(plain: str) -> Iterator[Contact]:
    for start, end in find_ibans(plain):
        compact = "".join(filter(str.isalnum, plain[start:end])).upper()
        yield Contact(start, end, "iban", compact, compact)


def _plain_copy(text: str) -> str:
    """It has as many characters as the text, so that a place in one is a place in the other."""
    return with_dictated_digits(text.translate(_PLAIN))


def _plain_character(character: str) -> str:
    if character.isascii():
        return character.lower()
    folded = fold_for_labels(character)
    # A full stop or a comma of Chinese ends a number, where a space would not.
    is_a_stop = folded == " " and unicodedata.category(character)[0] == "P"
    return "," if is_a_stop else folded or " "


_PLAIN = CharacterTable(_plain_character)


def _addresses(plain: str) -> Iterator[Contact]:
    taken = 0
    for seen, at in enumerate(_AT.finditer(plain)):
        if not (mailbox := _MAILBOX.search(plain, max(taken, at.start() - 65), at.start())):
            continue
        start, is_spaced = mailbox.start(), bool(mailbox[1])
        if mailbox[2] and (lead_in := _LEAD_IN.match(plain, start, at.start() - 1)):
            start = lead_in.end()
        domain = _DOMAIN.match(plain, at.end()) or _LOOSE_DOMAIN.match(plain, at.end())
        if domain and is_spaced and not _SPACED_DOMAIN.search(domain[0]):
            continue
        if not (domain or is_spaced or mailbox[2]):
            domain = _BARE_DOMAIN.match(plain, at.end())
        if not (domain or is_spaced) and (domain := _ANY_DOMAIN.match(plain, at.end())):
            whole = f"{plain[start : at.start()]}@{domain[0]}"
            domain = domain if seen > MOST_EXAMINED or _is_an_address(whole) else None
        if domain:
            taken = domain.end()
            address = f"{plain[start : at.start()].strip()}@{domain[0].strip()}"
            address = re.sub("[ .,]+", ".", address)
            yield Contact(start, taken, "email", address, address)


def _is_an_address(text: str) -> bool:
    """Only one in another script is validated. A mistyped Latin one is still somebody's."""
    from email_validator import EmailNotValidError, validate_email

    try:
        validate_email(text, check_deliverability=False)
    except EmailNotValidError:
        return False
    return True


def _phones(plain: str, start: int, end: int, known: Container[str]) -> Iterator[Contact]:
    """Searches groups of digits, since a phone number may stand beside a postcode or an order."""
    stretches = _STRETCH.finditer(plain, start, end)
    for run in (run for each in stretches for run in _RUN.finditer(plain, *each.span())):
        if len(run[0]) < FEWEST_DIGITS:
            continue
        undated = _DATE.sub(lambda date: "_" * len(date[0]), run[0])
        groups, taken = list(_GROUP.finditer(undated)), 0
        if len(groups) > MOST_EXAMINED:
            yield Contact(*run.span(), "phone", run[0], run[0])
            continue
        for first, group in enumerate(groups):
            if group.start() < taken:
                continue
            following = groups[first : first + MOST_DIGITS]
            if phone := _phone_from(following, plain, run.start(), known):
                taken = phone.end - run.start()
                yield phone


def _phone_from(
    groups: list[re.Match[str]], plain: str, offset: int, known: Container[str]
) -> Contact | None:
    """The best phone number that starts with the first group: a valid one, else the longest."""
    first, run = groups[0], groups[0].string
    digits, start, best = "+" if first[1] or first[2] else "", offset + first.start(), None
    is_labelled = not first.start() and bool(
        _scan_for_phone_word(plain[_near(start) : start])
        and _PHONE_LABEL.search(plain, _near(start), start)
    )
    for group in groups:
        digits, written = digits + group[3], run[first.start() : group.end()]
        if (length := len(digits.lstrip("+"))) > MOST_DIGITS or "_" in written:
            break
        if length < FEWEST_DIGITS:
            continue
        end, is_whole = offset + group.end(), not first.start() and group.end() == len(run)
        if digits in known or _is_a_phone(plain, start, end, digits, is_labelled, is_whole):
            identity = _valid_number(digits)
            # A bracket that opens before the number and closes after it is the sentence's.
            opened = written.startswith("(") and ")" not in written
            best = Contact(start + opened, end, "phone", digits, identity or digits)
            if identity:
                break
    return best


def _is_a_phone(
    plain: str, start: int, end: int, digits: str, is_labelled: bool, is_whole: bool
) -> bool:
    """`is_whole` says that no other group of digits stands beside these."""
    written = plain[start:end]
    if _DECIMAL.fullmatch(written):
        return False
    # Shops in China look orders up by mobile number, so no label excuses one.
    if is_labelled or _CHINESE_MOBILE.fullmatch(digits) or _AS_IN_AMERICA.fullmatch(written):
        return True
    if digits[0] == "+":
        return len(digits) > 10 or bool(_valid_number(digits))
    if _is_foreign_mobile(written, digits, is_whole) and not (
        _ID_FIELD.search(plain, _near(start), start) or _is_said_to_be_other(plain, start, end)
    ):
        return True
    if not 10 <= len(digits) <= 14 or not (digits[0] == "0" or _FEW_GROUPS.fullmatch(written)):
        return False
    if digits[0] != "0":
        is_valid = bool(_valid_number(digits))
        return is_valid and not (written.isdigit() and _is_said_to_be_other(plain, start, end))
    # Most countries outside America begin a national number with 0.
    is_national = is_whole and len(digits) <= 13 and not _is_said_to_be_other(plain, start, end)
    return is_national or bool(_valid_number(digits))


def _is_foreign_mobile(written: str, digits: str, is_whole: bool) -> bool:
    """Whether it is a mobile number in one of `_REGIONS_WITHOUT_TRUNK_ZERO`."""
    is_grouped = not written.isdigit()
    if len(digits) < 9:
        # Most 8-digit numbers are valid somewhere, and with a hyphen they are ranges or postcodes.
        has_layout = len(digits) == 8 and is_whole and bool(_EIGHT_DIGIT_LAYOUT.fullmatch(written))
    else:
        has_layout = (is_whole or is_grouped) and bool(_MOBILE_LAYOUT.fullmatch(written))
    regions = _REGIONS_WITHOUT_TRUNK_ZERO + (_REGIONS_WITHOUT_MOBILE_PREFIX if is_grouped else "")
    return has_layout and bool(_build_mobile_scanner(regions)(digits))


@cache
def _build_mobile_scanner(regions: str) -> Scan:
    from phonenumbers import PhoneMetadata

    patterns = []
    for region in regions.split():
        metadata = PhoneMetadata.metadata_for_region(region)
        assert metadata and metadata.mobile
        prefixes = f"{metadata.country_code}|{metadata.national_prefix or ''}"
        patterns.append(f"^(?:{prefixes})?(?:{metadata.mobile.national_number_pattern})$")
    return scanner(*patterns)


def _is_said_to_be_other(plain: str, start: int, end: int) -> bool:
    return bool(
        re.fullmatch("[a-z_]", plain[start - 1 : start])
        or _OTHER_LABEL.search(plain, _near(start), start)
        or _IS_A_KEY.match(plain, end)
        or _IN_A_LIST_OF_IDS.search(plain, max(0, start - LIST_REACH), start)
    )


def _near(start: int) -> int:
    return max(0, start - LABEL_REACH)


def spellings_of(text: str) -> list[str]:
    """If `text` is one contact: its plain form, then a phone's national and international form."""
    contacts = contacts_in(text)
    if [(contact.start, contact.end) for contact in contacts] != [(0, len(text))]:
        return []
    if contacts[0].kind != "phone":
        return [contacts[0].plain]
    national = re.sub(r"^\+(?:86|1)", "", contacts[0].identity).replace("+44", "0")
    return [contacts[0].plain, national, contacts[0].identity]


def _valid_number(digits: str) -> str | None:
    """Its international form. Without a country's code, the US, the UK and China are tried."""
    if mobile := _CHINESE_MOBILE.fullmatch(digits):
        return f"+86{mobile[1]}"
    if digits[0] == "+" or digits.startswith("00"):
        return _parsed("+" + digits.removeprefix("+").removeprefix("00"), None)
    if digits[0] == "0" and 10 <= len(digits) <= 12:
        return _parsed(digits, "GB") or _parsed(digits, "CN")
    if len(digits) == 10 + (digits[0] == "1"):
        return _parsed(digits, "US")
    return _parsed(f"+{digits}", None) if len(digits) == 12 and digits.startswith("44") else None


@lru_cache(1024)
def _parsed(digits: str, region: str | None) -> str | None:
    import phonenumbers

    try:
        number = phonenumbers.parse(digits, region)
    except phonenumbers.NumberParseException:
        return None
    is_valid = phonenumbers.is_valid_number(number)
    return f"+{number.country_code}{number.national_number}" if is_valid else None
