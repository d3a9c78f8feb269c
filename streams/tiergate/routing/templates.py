"""Whether a message asks just what a template answers, and not merely something on its topic.

It must be a general question, close to one of the intent's general examples, and in words that
those examples often use or that the template uses. The word lists are model-written.
"""

import re
from collections import Counter, defaultdict
from functools import lru_cache
from typing import NamedTuple

from tiergate.policy.dialogue import asks, clauses_of, is_pleasantry
from tiergate.policy.pack import Intent, Pack
from tiergate.text.normalise import normalise
from tiergate.text.reading import Reading
from tiergate.text.words import WordKind, words_of

LONGEST_QUESTION = 100  # characters
# An example that asks nothing stands for a question only if it is a search, such as "invoice".
MOST_KEYWORDS = 2
_REMEMBERED_QUESTIONS = 8192

# Signs of the customer's own case, which no fixed text can have looked at.
_OWN_CASE = re.compile(
    r"""\d{4}|我的?(?:订单|快递|包裹|货|东西)|我[买下拍订]的|[这那该此][个张笔]?订?单
    | 已经|刚|昨|上次|之前|还[没不要是在]|为什么|为啥|为何|怎么[还就没不又]|一直|错|重[开新填]
    | [改换]成|帮我|给我|催|到底|[的了]吗
    | \b(?:(?:my|this|that)[ ](?:order|parcel|package|delivery|one)|already|still|yet|why|wrong
        |yesterday|ago|last|again|but|was|were|did|has|been|ive|bought|paid|for[ ]me)\b""",
    re.VERBOSE,
)
_WISHES = re.compile(r"^我?(?:想|要|需要)|^(?:i (?:want|need|would like)|id like)\b")
# Words that a question may add without asking anything else. Goods are among them: a template
# holds for all that the shop sells.
_QUALIFIERS = """
    usually normally generally typically roughly approximately exactly also btw ok hi hello hey
    thanks wondering item product thing stuff goods shop store
    一般 通常 大概 大约 平时 具体 东西 商品 产品 买 件 双 台 款 店 家 下 请问 之后 以后 后 么
    完 来 过来 出来 内
"""
_GOODS = """
    shirt dress skirt jeans trousers jacket coat raincoat sweater hoodie suit shoes boots trainers
    sneakers socks hat scarf bag backpack watch phone case laptop tablet computer headphones headset
    earbuds speaker camera charger cable keyboard mouse monitor tv kettle toaster blender lamp fan
    fridge oven hair dryer vacuum chair table sofa toy book
    衣服 衬衫 裙子 裤子 牛仔裤 外套 羽绒服 毛衣 卫衣 西装 鞋 鞋子 跑鞋 运动鞋 靴子 袜子 帽子 围巾
    背包 手表 手机 壳 电脑 笔记本 平板 耳机 音箱 相机 充电器 键盘 鼠标 显示器 电视 水壶 台灯 风扇
    冰箱 空调 洗衣机 烤箱 吹风机 吸尘器 家具 玩具 书
"""
# Read as a question is, so that a word which is cut in two there is cut in two here.
_IDLE = frozenset(word.stem for word in words_of(f"{_QUALIFIERS} {_GOODS}".replace("\n", " ")))
# Words for which kind of answer is wanted. Two questions are compared by that kind instead.
_ASKING = re.compile(
    r"how|where|when|who|much|mani|long|soon|怎么.?|哪.?|谁|几.?|多[少久长]?.{0,2}|什么.*|时候"
)


class _Question(NamedTuple):
    subject: frozenset[str]
    wants: frozenset[str | None]
    negations: int


class _Examples(NamedTuple):
    general: set[_Question]
    # The words that several of the general examples use. One example's own word is a detail.
    usual_words: set[str]


class Templates:
    """For packs with the same examples."""

    def __init__(self, pack: Pack) -> None:
        faqs = ((name, its) for name, its in pack.intents.items() if its.tier == "faq")
        self._examples = {name: _general_examples(intent) for name, intent in faqs}
        self._exact = defaultdict(set)
        for text, intent in pack.examples():
            self._exact[intent].add(normalise(text))

    def is_example(self, question: str, intent: str) -> bool:
        return question in self._exact[intent]

    def answers(self, question: str, intent: str, template: str) -> bool:
        if len(question) > LONGEST_QUESTION or _OWN_CASE.search(question):
            return False
        asked, examples = _read(question), self._examples[intent]
        if not asked.subject - examples.usual_words <= _words_of_template(template):
            return False
        if not (asks(question) or _WISHES.search(question)):
            return len(asked.subject) <= MOST_KEYWORDS and self.is_example(question, intent)
        return any(_is_near(asked, example) for example in examples.general)


def _general_examples(intent: Intent) -> _Examples:
    """Examples teach the topic, so some are about a customer's own case. Those are left out."""
    texts = map(_without_pleasantries, intent.examples.all())
    general = [_read(text) for text in texts if not _OWN_CASE.search(text)]
    uses = Counter(word for example in general for word in example.subject)
    return _Examples(set(general), {word for word, count in uses.items() if count > 1})


def _without_pleasantries(text: str) -> str:
    return " ".join(each for each in map(normalise, clauses_of(text)) if not is_pleasantry(each))


@lru_cache(_REMEMBERED_QUESTIONS)
def _words_of_template(template: str) -> frozenset[str]:
    return _read(normalise(template)).subject


@lru_cache(_REMEMBERED_QUESTIONS)
def _read(question: str) -> _Question:
    reading = Reading(question)
    stems = {word.stem for word in reading.words if word.kind is not WordKind.GRAMMAR}
    subject = {stem for stem in stems - _IDLE if not _ASKING.fullmatch(stem)}
    return _Question(frozenset(subject), frozenset(reading.asks), reading.negations)


def _is_near(asked: _Question, example: _Question) -> bool:
    """Whether both want the same kind of answer, and the example has a third of the asked words."""
    if (asked.wants, asked.negations) != (example.wants, example.negations):
        return False
    shared = len(asked.subject & example.subject)
    return shared > 0 and 3 * shared >= len(asked.subject)
