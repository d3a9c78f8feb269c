"""Numbers, in digits or in words, with their units."""

import re
from decimal import Decimal

import cn2an

# Each row is one unit: its name, then its other spellings.
_UNITS = """
second sec 秒 秒钟; minute min 分钟; hour hr h 小时 个小时 钟头; day 天; workday 工作日 个工作日
week wk 周 星期 个星期 礼拜; month 个月; year yr 年; 岁; 月 月份; 号; 日; 点 点钟; am; pm; 分
kg kilo kilogram 公斤 千克; g gram 克; mg 毫克; lb pound; oz ounce; 斤; ton tonne 吨
mm 毫米; cm 厘米 公分; m meter metre 米; km 公里 千米; mile; inch " 寸 英寸; ft foot feet '
ml 毫升; l liter litre 升; kb; mb; gb; tb; w watt 瓦; v volt 伏; degree ° 度
$ dollar usd buck 美元 美金; ¥ yuan rmb cny 元 块 块钱; € euro eur 欧元; £ gbp 英镑; cent; 角 毛
% percent; 折; th st nd rd; time 次; piece pc item 个 件; pair 双; box boxes 箱 盒; bottle 瓶
pack 包; set 套; 张; 台; 期; 码; 楼 层; 人 位; 倍; 星
"""
_UNIT_NAMES = {
    spelling: row.split()[0] for row in re.split("[;\n]", _UNITS) for spelling in row.split()
}
_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
fifteen sixteen seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
_ADDED = {word: value for value, word in enumerate(_SMALL.split())} | {
    word: 10 * tens for tens, word in enumerate(_TENS.split(), 2)
}
_MULTIPLIED = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_WHOLE_PHRASES = {word: f"{value} th" for value, word in enumerate(_ORDINALS.split(), 1)} | {
    "twice": "2 time",
    "half": "0.5",
    "半": "0.5",
}

_HAN_DIGIT = "[〇零一二两三四五六七八九十百千万亿]"
_HAN_UNIT = "|".join(sorted((u for u in _UNIT_NAMES if u >= "\u4e00"), key=len, reverse=True))
_LATIN_UNIT = "|".join(u for u in _UNIT_NAMES if u.isascii() and u.isalpha())
_NUMBER_WORD = rf"(?:{'|'.join(_ADDED | _MULTIPLIED)})(?![a-z\d])"
_QUANTITY = re.compile(
    rf"""(?<![a-z\d@_])(?<![a-z\d]-)(?<![a-z\d]\.)
    (?P<sign>[<>=≤≥-]{{0,4}}+)(?P<currency>[$¥€£]?)[ ]?
    (?P<number>
        \.?\d++(?>(?:(?:[.,:]|[ ]?[-~/*^][ ]?)\d++)*)
      | (?!one(?![ ](?:{_NUMBER_WORD}|(?:{_LATIN_UNIT})s?\b))){_NUMBER_WORD}
        (?>(?:(?:(?<=hundred)[ ]and)?[ ]{_NUMBER_WORD})*)
      | an?(?=[ ](?:minute|hour|day|week|month|year)\b)
      | (?:{"|".join(word for word in _WHOLE_PHRASES if word.isascii())})(?![a-z])
    )
    (?:[ ]?(?P<unit>(?:{_LATIN_UNIT})(?=s?(?![a-z\d]))|[%$¥€£°"']|{_HAN_UNIT})s?)?(?![a-z\d@_])
    """,
    re.VERBOSE,
)
# Without a unit, a numeral is more often part of a word: 一下, 三星, 十分, 万一.
_HAN_QUANTITY = re.compile(
    rf"(?!一[个点]|十分(?!钟)|[零百]度|三星)(?P<number>{_HAN_DIGIT}++(?:点{_HAN_DIGIT}++)?|半)"
    rf"(?P<unit>{_HAN_UNIT})|(?P<bare>(?!万一|千万){_HAN_DIGIT}{{2,}}+|(?<=[第满]){_HAN_DIGIT})"
)
_DIGITS_BEFORE_HAN_UNIT = re.compile(rf"(?<![a-z])(\d)({_HAN_UNIT})(?=[a-z\d])")
_THOUSANDS = re.compile(r"\d{1,3}(?:,\d{3})+(?:\.\d+)?")
_MAY_HAVE_NUMBER = frozenset([*_ADDED, *_MULTIPLIED, *_WHOLE_PHRASES, "a", "an"])
_DIGIT_OR_WORD = re.compile(r"\d|[a-z]+")

MARK = "\x1f"  # a control character, so normalised text never has one


def mark_quantities(question: str) -> str:
    """Rewrite each quantity as one word that starts with MARK: "seven days" and 七天 agree."""
    if any(w in _MAY_HAVE_NUMBER or w.isdigit() for w in _DIGIT_OR_WORD.findall(question)):
        question = _QUANTITY.sub(_latin_quantity, _DIGITS_BEFORE_HAN_UNIT.sub(r"\1\2 ", question))
    if question.isascii():
        return question
    return _HAN_QUANTITY.sub(_han_quantity, question)


def _latin_quantity(found: re.Match[str]) -> str:
    number = found["number"]
    if number in _WHOLE_PHRASES:
        number = _WHOLE_PHRASES[number]
    elif number[0].isalpha():
        number = _spelt_number(number.replace(" and", "").split())
    elif _THOUSANDS.fullmatch(number):
        number = number.replace(",", "")
    return _marked(found["sign"] + number, found["currency"], found["unit"])


def _han_quantity(found: re.Match[str]) -> str:
    number = found["number"] or found["bare"]
    try:
        value = str(Decimal(str(cn2an.cn2an(number.replace("两", "二"), "strict"))))
    except ValueError, KeyError, IndexError:  # 三五天 is no single number: compare it as written
        value = _WHOLE_PHRASES.get(number, number)
    return _marked(value, found["unit"])


def _spelt_number(words: list[str]) -> str:
    total = group = 0
    for word in words:
        if word in _MULTIPLIED:
            group = max(group, 1) * _MULTIPLIED[word]
            if _MULTIPLIED[word] >= 1000:
                total, group = total + group, 0
            continue
        value = _ADDED.get(word, 1)
        if group % (10 if 0 < value < 10 else 100):  # "one two three" is spelt out, not a sum
            return "_".join(words)
        group += value
    return str(total + group)


def _marked(number: str, *units: str | None) -> str:
    names = "".join(_UNIT_NAMES[unit] for unit in units if unit)
    return f" {MARK}{number.replace(' ', '')}{names} "
