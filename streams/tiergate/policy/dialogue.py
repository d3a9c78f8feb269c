"""What a turn does in a conversation, whatever its topic: it greets, thanks, asks or offers help.

The word lists are model-written, for Chinese and English. Other languages rely on the pack's
patterns and examples, and on the question mark.
"""

import re
from collections.abc import Sequence
from functools import lru_cache

from tiergate.core.events import Turn
from tiergate.text.characters import HAN, fold

# So much of a turn is read, which bounds the work on one message.
CHARACTERS_A_TURN = 300
# The widget's welcome, the customer's hello and our reply to it, with one to spare.
MOST_GREETINGS = 4
_REMEMBERED_TURNS = 4096
_LONGEST_COURTESY = 60  # characters

_HELLO = r"""[你您妳]们?好|哈[喽啰罗]|嗨|喂|(?:早上|上午|中午|下午|晚上)好|[早午]安
    | 在不在|在[吗么嘛不]|有人在?[吗么嘛不]|在线吗
    | \b(?:hi+|hel+o+|hey+|hiya|howdy|greetings|(?:good[ ])?(?:morning|afternoon|evening)
        |(?:are[ ]you|(?:is[ ])?any(?:one|body))[ ]t?here)\b"""
_THANKS = r"""(?:非常|十分|太)?(?:谢谢|多谢|感谢|谢[了啦]|辛苦|麻烦[你您]?[了啦])
    | 再见|拜拜|晚安|没(?:事|问题)[了啦]
    | \b(?:(?:many[ ])?thanks?(?:[ ](?:you|u))?|thankyou|thx|ty|ta|cheers|(?:good)?bye|see[ ]you
        |(?:much[ ]|i[ ])?appreciated?|have[ ]a[ ](?:nice|good|great)[ ](?:day|one))\b"""
_NOTHING_MORE = r"""(?:暂时|别的|其[他它]的?)?没有?(?:别的|其他)?(?:问题|事儿?)?
    | (?:暂时)?不(?:用|需要)|就这[些样]
    | \b(?:no|nope|nothing(?:[ ]else)?|thats[ ](?:all|it|everything)|(?:im|all)[ ](?:good|set))\b"""
_AGREES = r"""好[的滴吧嘞]?|[嗯恩哦噢喔奥]|行|可以|收到|[知晓][道得]|明白|了解|懂
    | \b(?:okay|ok|alright|great|perfect|brilliant|lovely|cool|got[ ]it|i[ ]see
        |that(?:[ ](?:answers|answered|helps|helped|works|worked)|s[ ](?:helpful|great|fine)))\b"""
_PADDING = r"""[ ,]|[了啦哈呀啊呢哟咯那我你您]|亲爱的|亲|客服|老板|店家|掌柜|小姐姐
    | 的?(?:帮[助忙]|解答)
    | \b(?:there|team|again|then|so|very|much|a[ ]lot|it|for[ ](?:now|(?:your|the)[ ]help))\b"""
_PREAMBLE = r"""我?想?(?:请问|问问?|咨询|请教|确认)一?下?|打扰一?下?|不好意思|抱歉|对了|那个|顺便
    | 另外|还有个?(?:事|问题)|麻烦|帮忙|看[看下]|急|在线等|等[你您]?回复|告诉我一?声?
    | \b(?:sorry|excuse[ ]me|(?:a[ ])?quick[ ](?:question|one)|one[ ]more[ ]thing|by[ ]the[ ]way|btw
        |(?:just[ ])?(?:checking|wondering|curious)|also|please|pls|asap|let[ ]me[ ]know)\b"""


def _any_run_of(*words: str) -> re.Pattern[str]:
    return re.compile(f"(?>(?:{'|'.join(words)})+)", re.VERBOSE | re.ASCII)


_says_hello = re.compile(_HELLO, re.VERBOSE | re.ASCII).search
_says_thanks = re.compile(_THANKS, re.VERBOSE | re.ASCII).search
_says_nothing_more = re.compile(_NOTHING_MORE, re.VERBOSE | re.ASCII).search
_ONLY_HELLO = _any_run_of(_HELLO, _PADDING)
_ONLY_PARTING = _any_run_of(_THANKS, _NOTHING_MORE, _AGREES, _PADDING)
_ONLY_POLITE = _any_run_of(_HELLO, _THANKS, _PREAMBLE, _AGREES, _PADDING)

_ASKS = re.compile(
    r"""[吗么嘛呢不]$|吗|怎[么样]|如何|咋|什么|啥|哪|谁|多[少久长]|几|为何|是否|(.)[不没]\1
    | \b(?:how|whats?|wheres?|which|who|why)\b
    | ^(?:(?:and|but|so|also|ok|btw)[ ])*
        (?:when|can|could|may|do|does|did|is|are|was|will|would|should|has|have|any)\b""",
    re.VERBOSE,
)
_CLAUSE_END = re.compile(rf"(?<=\?)(?!\?)|[!;\n]|[.,](?!\d)|(?<=[{HAN}]) +| (?=[{HAN}])")
_WE_ASK = re.compile(
    r"\?|吗|请问|(?:请|麻烦|辛苦).{0,3}提供|^(?:could|can|would) you\b"
    r"|^please (?:provide|confirm)\b"
)
_OFFERS_HELP = re.compile(
    r"""(?:什么|啥|其[他它]|别的|还有).{0,14}(?:帮|效劳|服务|咨询|解答)
    | (?:其[他它]|别的).{0,4}问题|什么(?:问题|需要)|请[说讲]
    | (?:any|some)thing[ ]else|other[ ]questions|(?:can|may)[ ](?:i|we)[ ](?:help|assist)
    | what(?:[ ]can[ ](?:i|we)[ ]do|[ ]brings[ ]you|[ ]do[ ]you[ ]need|'?s[ ]up)
    | need[ ](?:any[ ])?help""",
    re.VERBOSE,
)
_WELCOMES = re.compile(
    r"""欢迎|高兴|在的|我在|我是|这里是|^(?:welcome|i'?m|i[ ]am|this[ ]is)\b|here[ ]to[ ]help
    | ^thank(?:s|[ ]you)[ ]for[ ](?:contacting|visiting|getting[ ]in[ ]touch)|\bask[ ]me\b""",
    re.VERBOSE,
)
_NAMES_A_CASE = re.compile(r"\d{4}|[你您]的(?!吗|呢|\W|$)|抱歉|\b(?:your (?!\w+ assistant)|sorry)")
_has_word = re.compile(r"\w").search


def is_hello(question: str) -> bool:
    return _is_only(_ONLY_HELLO, question) and bool(_says_hello(question))


def is_parting(question: str, history: Sequence[Turn]) -> bool:
    """Whether a normalised message is only thanks, a goodbye, or a no to "Anything else?"."""
    if not _is_only(_ONLY_PARTING, question):
        return False
    if _says_thanks(question):
        return True
    offered = any(map(_OFFERS_HELP.search, clauses_of(_our_last_words(history))))
    return offered and bool(_says_nothing_more(question)) and not only_greetings(history)


def is_pleasantry(clause: str) -> bool:
    """Whether a normalised clause only leads up to a question, or rounds it off."""
    return not clause or _is_only(_ONLY_POLITE, clause)


def asks(question: str) -> bool:
    return bool(_ASKS.search(question))


def asks_several_things(question: str) -> bool:
    return len({found[0] for found in _ASKS.finditer(question)}) > 1


def clauses_of(text: str) -> list[str]:
    """Folded, and each with its question mark."""
    return [clause.strip() for clause in _CLAUSE_END.split(fold(text)) if _has_word(clause)]


def awaits_reply(history: Sequence[Turn]) -> bool:
    """Whether our last turn asked for something. An offer of help asks for nothing."""
    return _asks_for_something(_our_last_words(history))


def only_greetings(history: Sequence[Turn]) -> bool:
    """Whether nothing has been said yet that could bear on an answer. True of no history too."""
    if not history:
        return True
    return len(history) <= MOST_GREETINGS and all(
        len(turn.text) <= CHARACTERS_A_TURN and _is_greeting(turn.text, turn.is_customers)
        for turn in history
    )


def _is_only(words: re.Pattern[str], text: str) -> bool:
    return len(text) <= _LONGEST_COURTESY and bool(words.fullmatch(text))


def _our_last_words(history: Sequence[Turn]) -> str:
    return history[-1].text[-CHARACTERS_A_TURN:] if history and not history[-1].is_customers else ""


@lru_cache(_REMEMBERED_TURNS)
def _asks_for_something(ours: str) -> bool:
    return any(
        _WE_ASK.search(clause) and not (_OFFERS_HELP.search(clause) or _is_greeting(clause))
        for clause in clauses_of(ours)
        if clause != "请问"
    )


@lru_cache(_REMEMBERED_TURNS)
def _is_greeting(text: str, is_customers: bool = False) -> bool:
    clauses = [re.sub(r"[^\w' ]", "", clause).strip() for clause in clauses_of(text)]
    others = [clause for clause in clauses if not is_pleasantry(clause)]
    if is_customers:
        return not others and any(map(_says_hello, clauses))
    return all(
        (_OFFERS_HELP.search(clause) or _WELCOMES.search(clause))
        and not _NAMES_A_CASE.search(clause)
        for clause in others
    )
