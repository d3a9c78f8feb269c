"""Words that rule each other out. Embeddings place these close together, so they are listed.

A line is one set of alternatives, with | between them. An alternative is its synonyms.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import lru_cache

from tiergate.text.characters import is_chinese
from tiergate.text.words import stem_of

# A single Chinese character also counts inside a word: 开 in 开启, 关 in 关闭.
_OPPOSITES = """
on enable activate start begin open resume 开 启 恢复 激活 | off disable stop close end pause 关 停
add attach link join 加 添 | remove delete detach leave 删 减 移除
keep renew continue 保留 续 | cancel delete terminate 取消 注销 删
create register 注册 创建 | delete close 注销 删
increase raise higher more most up maximum max 增 涨 升 高 | decrease reduce lower less fewer least down minimum min 减 降 跌 低
over above exceed more 以上 超过 多于 最多 至多 | under below within less 以下 以内 之内 少于 最少 至少
before earlier early earliest prior 前 早 | after later late latest 后 晚 迟
in inside into 内 进 入 | out outside 外 出
buy purchase 买 购 | sell sold 卖 售 | rent 租
send sender outgoing 寄件 发件 发送 发货 付款 | receive recipient incoming 收件 接收 收货 到货 收款
deposit 存 充值 | withdraw withdrawal 取款 取钱 提现
lend lent 借出 | borrow 借入
accept approve allow 同意 接受 通过 允许 | reject decline refuse deny block forbid 拒 驳回 禁止
succeed success successful pass 成功 | fail failure 失败
big bigger biggest large larger largest 大 | medium 中号 中码 | small smaller smallest 小
longer longest 长 | short shorter shortest 短
wide wider loose 宽 松 肥 | narrow tight 窄 紧 瘦
heavy heavier thick 重 厚 | light lighter thin 轻 薄
fast faster fastest express 最快 太快 加急 | slow slower slowest standard 慢 普通
cheap cheaper cheapest 便宜 | expensive dearer 贵
new newer newest 新 | old older oldest secondhand refurbished 旧 二手
good better best 好评 | bad worse worst 差评
right correct true real genuine 正品 真 | wrong false fake 假 错
hot warm heat 热 暖 | cold cool 冷 凉
wet 湿 | dry 干
left 左 | right 右
top upper 上 | bottom lower 下
front 正面 | back rear 背面 反面
first 首 | last final 尾 末
show visible public 显示 公开 | hide hidden private 隐藏 私密
lose 丢 | find 找到
win won 赢 | lose 输
love like 喜欢 | hate 讨厌
all full whole entire 全部 全额 所有 | part partial 部分
domestic local 国内 | international abroad overseas foreign 国际 国外 海外
arrive arrival 到达 | depart departure 出发
automatic automatically 自动 | manual manually 手动
temporary temporarily 暂时 临时 | permanent permanently 永久
physical 实体 纸质 | virtual digital electronic 虚拟 电子
man men mens male boy husband father dad son brother 男 爸 父 | woman women womens female girl wife mother mom mum daughter sister 女 妈 母
adult 成人 大人 | child children kid baby 儿童 小孩 孩子 婴儿
north northern 北 | south southern 南 | east eastern 东部 | west western 西部
daily 每天 | weekly 每周 | monthly 每月 月付 | yearly annual 每年 年付
red 红 | blue 蓝 | green 绿 | yellow 黄 | black 黑 | white 白 | grey gray 灰 | pink 粉 | purple 紫 | orange 橙 | brown 棕 | gold 金色 | silver 银色
dollar usd 美元 | euro eur 欧元 | pound gbp 英镑 | yuan rmb 人民币 | yen 日元
"""  # noqa: E501

# These can change what is asked, but rewording also changes them freely.
_GRAMMAR = """
i 我 | you 你 | he 他 | she 她 | they 他们
my | your | his | their
was were did had | will shall | is are am do does
can could may 能 可以 | must need have 需要 要 得 | should 应该 该
and 和 与 及 | or 或 或者
this these 这 这个 这些 | that those 那 那个 那些
to into | from | for | with | by | on | as | in at
need want 要 需要 想要 | have has 有 | get got
把 | 被
"""

# Pairs such as upload and download, or lock and unlock, need no list.
_NEGATING_PREFIXES = ("un", "dis", "de", "non", "in", "im", "il", "ir", "anti", "mis")
_PAIRED_PREFIXES = [
    *[("up", "down"), ("in", "out"), ("in", "ex"), ("im", "ex"), ("in", "de"), ("en", "de")],
    *[("en", "dis"), ("over", "under"), ("pre", "post"), ("on", "off")],
]

# The line, the alternative on it, and how often the question has taken that one before.
Side = tuple[int, int, int]


class Contrasts:
    def __init__(self, table: str) -> None:
        self._sides: dict[str, list[tuple[int, int]]] = defaultdict(list)
        for line, alternatives in enumerate(table.splitlines()):
            for alternative, synonyms in enumerate(alternatives.split("|")):
                for word in synonyms.split():
                    self._sides[stem_of(word)].append((line, alternative))

    def taken_by(self, stems: Iterable[str]) -> frozenset[Side]:
        taken = Counter(side for stem in stems for side in self._sides.get(stem, ()))
        return frozenset(
            (*side, before) for side, times in taken.items() for before in range(times)
        )


OPPOSITES = Contrasts(_OPPOSITES)
GRAMMAR = Contrasts(_GRAMMAR)


def clash(ours: frozenset[Side], theirs: frozenset[Side]) -> bool:
    """Whether each question takes an alternative, from one line, that the other does not."""
    lines = {line for line, _, _ in ours - theirs}
    return any(line in lines for line, _, _ in theirs - ours)


@lru_cache(maxsize=32_768)
def opposites_by_form(word: str) -> frozenset[str]:
    """The stems that would mean the opposite of an English word, whether or not they exist."""
    if is_chinese(word):
        return frozenset()
    forms = {word.removeprefix(prefix) for prefix in _NEGATING_PREFIXES}
    forms |= {word.removesuffix("less"), word.replace("less", "ful")}
    forms |= {
        other + word.removeprefix(prefix)
        for prefix, other in _PAIRED_PREFIXES
        if word.startswith(prefix)
    }
    if word.endswith("in"):
        forms.add(word.removesuffix("in") + "out")
    return frozenset(stem_of(form) for form in forms if form != word and len(form) > 2)
