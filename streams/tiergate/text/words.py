"""A normalised question as a list of words, each with the part that it plays."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

import rjieba
from Stemmer import Stemmer  # type: ignore[import-not-found,unused-ignore]

from tiergate.text import dates, quantities
from tiergate.text.characters import HAN, is_chinese


class WordKind(Enum):
    CONTENT = auto()
    GRAMMAR = auto()
    NEGATION = auto()
    NUMBER = auto()
    DATE = auto()
    ID = auto()
    NAME = auto()


class Word(NamedTuple):
    text: str
    stem: str  # the same for every form of the word
    kind: WordKind


def _words(listing: str) -> frozenset[str]:
    return frozenset(listing.split())


_SILENT = _words("a an the s just really actually kindly 的 吗 呢 吧 嘛 啦 哈 一下 一个 个 请")
_GRAMMAR = _words("""
    i you he she they it this that these those there here its your my his their one some any
    be am is are was were been being do does did have has had can could may might will would shall
    should must need want like able possible get got know tell let what which
    of to for in on at by with from into onto as about via through and or but so if then than also
    我 你 他 她 它 他们 这 那 这个 那个 这些 那些 这样 这里 这边 是 有 在 会 能 可以 能够 可 要 想
    想要 需要 应该 该 得 地 把 被 给 让 帮 对 向 从 到 至 往 于 为 和 与 及 跟 或 或者 但 但是 而
    并 就 都 也 还 又 才 如果 的话 什么 知道 告诉 麻烦 问 之 其 所
""")
_NEGATIONS = _words("""
    not no never without cannot none nothing nobody nowhere neither nor non unable impossible except
    excluding dont doesnt didnt isnt arent wasnt werent cant couldnt wont wouldnt shouldnt mustnt
    neednt hasnt havent hadnt aint
""")
_FORMS = {
    spelling: row.split()[0]
    for row in re.split(
        "[;\n]",
        """i me we us im ive myself; my our mine; you u youre youve 您; your ur yours; he him
        she her; they them; what whats; where wheres; how hows; who whos whom; that thats
        there theres; buy bought purchase purchased; pay paid; send sent; lose lost
        make made; take took taken
        get gotten; give gave given; steal stole stolen; break broke broken; find found
        parcel parcels package packages; 修改 更改; 运费 邮费; 付款 支付
        我 我们
        你 您 你们; 哪 哪儿 哪里; 怎么 如何 怎样 怎么样 咋; 为什么 为何""",
    )
    for spelling in row.split()
}
_HAN_NEGATION = re.compile(
    r"^(?!不错|不过|不好意思|差不多|对不起|非常|未来|别的|别人|无论|不管|不仅)(?:[无未非别勿免]|.*[不没])"
)
# 能不能, 是否 and a closing 没有 ask; they do not deny.
ASKS_EITHER_WAY = re.compile(r"(..?)[不没](?=\1)|是否|(?<=[能可])否|(?<=..)(?:没有?|不)$| or not\b")
_YES_OR_NO = re.compile(r"^(?:yes|no) (?=(?:i|we|you|it|the|there|my|that|this) )")
_UNDOES = re.compile("解除|解(?=[绑锁冻封约禁])")  # the "un" of "unlock"
_SIZE_OR_MODEL = re.compile(r"[b-z]|x+[sl]|i{2,3}|iv|vi{1,3}|pro|max|plus|mini|ultra|lite")
# jieba takes the 内能 of 七天内能 for one word.
_PIECE = re.compile(
    rf"[{quantities.MARK}{dates.MARK}][^ ]+|内(?=能)|[{HAN}]+|[^ {HAN}]+",
)
_LETTER_AS_LABEL = re.compile(r"(?<![a-z])(?:type|plan|grade|class|size|model|vitamin|option) a\b")
_NAME_TAGS = frozenset(["ns", "nt", "nrt"])  # jieba's places, organisations and foreign names


def words_of(question: str) -> list[Word]:
    """Split normalised text, leaving out articles and particles."""
    question = question.replace("啥", "什么")
    question = ASKS_EITHER_WAY.sub("", question)
    question = _YES_OR_NO.sub("", question)
    question = _UNDOES.sub("不", question)
    question = _LETTER_AS_LABEL.sub(r"\g<0>_", question)
    words: list[Word] = []
    for piece in _PIECE.findall(quantities.mark_quantities(dates.mark_dates(question))):
        if piece[0] == quantities.MARK:
            words.append(Word(piece[1:], piece[1:], WordKind.NUMBER))
        elif piece[0] == dates.MARK:
            date = piece[1:]
            words.append(Word(date, date, WordKind.DATE))
        elif is_chinese(piece):
            words.extend(_chinese_words(piece))
        elif piece not in _SILENT:
            word = _latin_word(piece)
            if word.kind is WordKind.CONTENT and words and words[-1].text == "one":
                words[-1] = Word("1", "1", WordKind.NUMBER)  # "one coupon", unlike "the red one"
            words.append(word)
    return words


@lru_cache(maxsize=32_768)
def stem_of(word: str) -> str:
    word = _FORMS.get(word, word)
    if word in _GRAMMAR:
        return word
    # A stemmer must not be shared between threads, and costs next to nothing to make.
    return str(Stemmer("english", 0).stemWord(word))


@lru_cache(maxsize=32_768)
def _latin_word(text: str) -> Word:
    if text in _NEGATIONS:
        return Word(text, "not", WordKind.NEGATION)
    if _FORMS.get(text, text) in _GRAMMAR:
        return Word(text, stem_of(text), WordKind.GRAMMAR)
    if not text.isalpha() or _SIZE_OR_MODEL.fullmatch(text):
        return Word(text, text, WordKind.ID)
    return Word(text, stem_of(text), WordKind.CONTENT)


def _chinese_words(run: str) -> Iterator[Word]:
    # With guessing off, an unknown word always splits the same way, whatever stands beside it.
    for text, tag in rjieba.tag(run, False):
        stem = _FORMS.get(text, text)
        if text in _SILENT:
            continue
        if stem in _GRAMMAR:
            yield Word(text, stem, WordKind.GRAMMAR)
        elif _HAN_NEGATION.match(text):
            yield Word(text, stem, WordKind.NEGATION)
        elif text in "二两三四五六七八九十百千万":
            yield Word(text, stem, WordKind.NUMBER)
        elif tag in _NAME_TAGS and text != "东西":
            yield Word(text, stem, WordKind.NAME)
        else:
            yield Word(text, stem, WordKind.CONTENT)
