"""Text as the terms that the index holds: stems, Chinese words and pairs of characters."""

import re
from collections.abc import Iterable
from itertools import filterfalse, pairwise
from typing import NamedTuple
from zlib import crc32

import numpy as np
import rjieba
from numpy.typing import NDArray

from tiergate.text.characters import HAN, fold
from tiergate.text.words import stem_of

_STOP_WORDS = """
    a an the i me my mine myself we us our ours you your yours he him his she her it its they them
    their this that these those there here be am is are was were been being do does did done doing
    have has had having can could may might will would shall should must of to for in on at by with
    from into onto as about via and or but so if then than also too very just really actually not no
    what which who whom whose when where why how s t d m ll re ve im ive id dont doesnt didnt isnt
    cant wont whats wheres hows thats any some please pls thanks thank hi hello hey ok okay yes yeah
    sure sorry tell know want like need get got mean meant still yet now more much many one
    的 地 得 了 着 过 吗 呢 吧 嘛 啦 哈 啊 呀 哦 噢 嗯 恩 额 亲 我 你 您 他 她 它 我们 你们 他们
    这 那 这个 那个 这些 那些 这样 那样 这里 这边 那边 是 有 在 会 能 可以 能够 可 要 想 需要 应该
    该 把 被 给 让 帮 对 向 从 到 于 为 和 与 及 跟 或 或者 但 但是 而 并 就 都 也 还 又 才 如果
    的话 什么 啥 哪 哪里 哪儿 哪个 哪些 怎么 怎样 怎么样 如何 咋 为什么 多少 几 谁 请 请问 问 一下
    一个 个 下 之 其 所 你好 您好 谢谢 好 好的 麻烦 知道 不 没 没有 是不是 有没有 能不能 是否
    怎么办 还是 就是 现在 已经 还有 不是
"""
_STOP = frozenset(_STOP_WORDS.split())
_ADDRESS = re.compile(r"https?://[!-~]+")
# Scripts that are written without spaces, and that jieba does not know: kana and Thai.
_UNSPACED = "\u3040-\u30ff\u0e00-\u0e7f"
_RUN = re.compile(rf"[{HAN}]+|[{_UNSPACED}]+|(?:[^\W_{HAN}{_UNSPACED}]|[\u0900-\u0dff])+")
# For ASCII, a table and a split are quicker than a pattern.
_SPACES_FOR_MARKS = bytes(code if chr(code).isalnum() else ord(" ") for code in range(256))
_is_han = re.compile(f"[{HAN}]").match
_is_unspaced = re.compile(f"[{_UNSPACED}]").match


class Wording(NamedTuple):
    # The words that say what a text is about.
    words: list[str]
    # Their stems and, in Chinese, pairs of characters, which match names that jieba does not know.
    terms: list[str]

    def phrases(self) -> list[str]:
        """Neighbouring English terms, which tell a "credit card" from a "card" and "credit"."""
        return [f"{a} {b}" for a, b in pairwise(self.terms) if a.isascii() and b.isascii()]


def is_slight(term: str) -> bool:
    """A lone character or a small number says little, however few passages hold it."""
    return len(term) == 1 or (len(term) == 2 and term.isdigit())


def codes_of(terms: Iterable[str]) -> NDArray[np.uint32]:
    """The index holds hashes of terms, so that a worker need not load a vocabulary."""
    return np.fromiter(map(crc32, map(str.encode, terms)), np.uint32)


def wording_of(text: str) -> Wording:
    text = fold(_ADDRESS.sub(" ", text) if "://" in text else text).replace("'", "")
    if text.isascii():
        spaced = text.encode().translate(_SPACES_FOR_MARKS).decode()
        words = list(filterfalse(_STOP.__contains__, spaced.split()))
        return Wording(words, list(map(stem_of, words)))
    words, terms = [], []
    for run in _RUN.findall(text):
        if _is_han(run):
            # With guessing off, an unknown word splits the same way in a page and in a question.
            cut = rjieba.cut(run, False)
            words += (found := [word for word in cut if word not in _STOP])
            terms += [word for word in found if len(word) != 2]
            for stretch in "".join([" " if word in _STOP else word for word in cut]).split():
                terms += _pairs(stretch)
        elif run not in _STOP:
            words.append(run)
            terms += (_is_unspaced(run) and _pairs(run)) or [stem_of(run)]
    return Wording(words, terms)


def _pairs(run: str) -> list[str]:
    return [run[start : start + 2] for start in range(len(run) - 1)]
