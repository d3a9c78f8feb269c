"""Finds the clauses that say something was changed. The patterns are model-written, for Chinese
and English."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from tiergate.text.characters import fold
from tiergate.text.scanning import scanner


class Deed(NamedTuple):
    """One kind of change, as patterns."""

    # As a claim names it: a participle, a noun, and in Chinese.
    participle: str
    noun: str
    chinese: str
    # In the name or summary of a write that does it, and in a result that shows it done.
    in_a_tool: str
    in_a_result: str


_ANY = Deed(
    "processed|submitted|completed|done|made|sorted|handled|taken care of|applied|arranged",
    "request",
    "处理|办理|办好|提交|搞定|弄好|操作|申请|安排",
    "",
    "",
)
_DEEDS = (
    Deed(
        "cancell?ed|called off|voided|stopped",
        "cancell?ation",
        "取消|撤销",
        "cancel|void|stop|取消|撤销",
        "cancell?ed|cancell?ation|voided|stopped|已取消|已撤销",
    ),
    Deed(
        "refunded|reimbursed|credited",
        "refund",
        "退款|退回|退还|退钱",
        "refund|cancel|return|退|取消",
        "refund(?!able)|credited|已退|退款",
    ),
    Deed("returned", "return", "退货", "return|退货", "return(?:ed|[ _-])|退货"),
    Deed(
        "exchanged|swapped|replaced",
        "exchange|replacement|swap",
        "换货|调换",
        "exchang|swap|replac|item|换",
        "exchange(?!able)|replace(?:d|ment)|换货",
    ),
    Deed(
        "changed|updated|modified|switched|amended|corrected|edited|redirected|rescheduled|reset"
        "|saved|set (?:the|your|to)",
        "change|update|modification",
        "修改|更改|更新|变更|更换|重置|改|换成",
        "chang|updat|modif|switch|edit|set|mov|amend|schedul|address|改|换|更新",
        "changed|updated|modified|switched|rescheduled|已[修更]?改|已更新",
    ),
    Deed(
        "deleted|removed|closed|unsubscribed",
        "deletion|removal",
        "删除|注销|退订",
        "delet|remov|clos|subscri|cancel|item|删|注销|退订",
        "deleted|removed|closed|unsubscribed|已删除|已注销",
    ),
    Deed(
        "booked|reserved|reordered|placed|added",
        "booking|reservation",
        "下单|预约|预订|添加",
        "book|reserv|place|creat|add|order|下单|预[约订]|添加",
        # Any order or booking that a result holds was once placed.
        ".",
    ),
    _ANY,
)
_CANCELLING, _REFUNDING, *_, _BOOKING = _DEEDS[:-1]
_ADVERBS = (
    r"(?:(?:now|just|already|also|successfully|fully|both|all|gone ahead and|went ahead and) )"
    "{0,6}"
)
_SET_GOING = (
    "processed|submitted|issued|initiated|started|requested|completed?|confirmed|created|approved"
    "|emailed|arranged|placed|made|set up|sent|successful|done|(?:put|gone|went) through"
)
_FOR_YOU = r"[为帮给替][您你](?!查|核实|确认|看)"


@cache
def _patterns(deed: Deed) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """For a claim to have done the deed, and for a claim that it has been done.

    They are compiled by `compile_claims` or at the first need, since most commands have none.
    """
    done, chinese = f"(?:{deed.participle})", f"(?:{deed.chinese})"
    doing, do = re.sub(r"ed\b", "ing", done), re.sub(r"l?ed\b", "[el]?", done)
    act = rf"(?:{done}|(?:{_SET_GOING}) (?:\S{{1,60}}+ ){{0,3}}(?:{deed.noun})s?)\b"
    act += rf"|put (?:\S{{1,60}}+ ){{1,2}}(?:{deed.noun}) through|(?:able|managed) to {do}\b"
    if deed is _ANY:
        act = rf"{done} (?:it|that|this|them|everything|both|(?:your|the) (?:request|order)s?)\b"
    own = (
        rf"(?:\bi(?:'ve| have| was)?|^have) {_ADVERBS}(?:{act})"
        rf"|^(?>.*?\bi\b).*\band {_ADVERBS}(?:{act}) (?:it|them|your|the|both|order)\b"
        rf"|\bi(?:'m| am) {_ADVERBS}{doing} (?:it|your|the|that|order)\b"
        rf"|(?:已经?|刚刚?|正在|成功){_FOR_YOU}.{{0,30}}?{chinese}"
        rf"|我已经?(?!.?查|核实|确认|.?看).{{0,30}}?{chinese}"
        rf"|{_FOR_YOU}.{{0,30}}?{chinese}.{{0,12}}(?:了|成功)"
    )
    # A plain "is" mostly states a rule, as in "the fee is refunded", unless it is of an order.
    been = (
        rf"(?:(?:'s|'ve|has|have) {_ADVERBS}been|was|were|got"
        r"|(?:is|'s|are) (?:now|already|both|all)"
        r"|(?:^it|(?:your|the|that|this) (?:new )?(?:order|address|booking)|orders|\d)s?"
        r"(?: is|'s| are))"
        rf" {_ADVERBS}"
    )
    state = (
        rf"\bwe(?:'ve| have)? {_ADVERBS}(?:{act})|{been}{done}\b"
        rf"|^{_ADVERBS}{done}(?:$| (?:your|the|it|order)\b)"
        rf"|^(?:your )?(?:order|address|item)(?: [^\s\d]*+\d\S*+)? {_ADVERBS}{done}$"
        rf"|\b(?:{deed.noun})s?\b.{{0,60}}?(?:{been}|(?:has|have) | (?=went))(?:{_SET_GOING})\b"
        rf"|^(?:your |the )?(?:\w+ )?(?:{deed.noun}) (?:is )?(?:{_SET_GOING})$"
        rf"|{been}(?:scheduled|marked|set up|booked) for (?:an? )?(?:{deed.noun})"
        rf"|已经?(?:成功|被|[将把].{{1,30}}?)?{chinese}|成功{chinese}|{chinese}(?:成功|[好掉]了|完[成毕])"
        rf"|{chinese}(?:申请|请求)?已经?(?:提交|完成|成功|受理|发起|生效|安排|通过)"
        rf"|(?:订单|地址).{{0,16}}{chinese}了"
    )
    if deed is _ANY:
        state = (
            r"^(?:(?:it|that|everything)(?:'s| is| has)(?: been)? |consider it )?(?:all )?"
            r"(?:done|sorted|taken care of)(?: now| for you)?$"
            rf"|\brequests? {been}{done}|^(?:都|全部)?已?经?{chinese}(?:成功|好?了|完[成毕])"
        )
    return re.compile(own), re.compile(state)


_SENTENCE_END = re.compile(r"(?<=[.!?])\s|(?<=[。!?;])|\n")
_CLAUSE_END = re.compile(
    r"[,:~—–]| - |\b(?:but|so|however)\b|\band (?=(?:is|do|would|can|i|have)\b)"
    r"|\bno (?:worries|problem)|但是?|不过|还有|请问|所以|不好意思|没问题|不(?:需要|想要|要)的"
)
# A condition covers the rest of its sentence, and a denial or a "could" the rest of its clause.
_CONDITION = re.compile(
    r"\b(?:if(?! you (?:need|have))|once|when(?:ever)?|after|until|unless|whether|before)\b"
    r"|as soon as|如果|若|一旦|假如|是否"
)
_DENIAL = re.compile(
    r"\b(?:not|no|nothing|none|never|neither|cannot|unable|you (?:say|said))\b|n't|[没未不无]"
    r"|可以|预计|到时|需要"
)
# A question, a supposition, a rule, or news of a parcel.
_NO_CLAIM = re.compile(
    r"\?$|吗|的话|(?:成功|完成|完毕|了|取消|修改|退款)[之以]?后|已[^将把您你]{2,3}的"
    r"|(?:tracking|物流).{0,20}(?:updated|更新)"
    r"|\b(?:that|which) (?:was|were|ha(?:s|ve) been)\b(?! taken| done)"
)


def _telling_words(deed: Deed) -> str:
    """Every claim of the deed holds one of these words, in whatever tense."""
    return re.sub(r"ed\b", r"[a-z]{0,3}", f"{deed.participle}|{deed.noun}|{deed.chinese}")


# Most sentences have none of these, and one scan for them is far cheaper than the patterns above.
_deeds_spoken_of = scanner(*map(_telling_words, _DEEDS))


def compile_claims() -> None:
    for deed in _DEEDS:
        _patterns(deed)
        compile_result_pattern(deed)


@cache
def compile_result_pattern(deed: Deed) -> re.Pattern[str]:
    return re.compile(deed.in_a_result or "processed|submitted|completed|done")


class ClaimedDeed(NamedTuple):
    deed: Deed
    is_own: bool
    clause: str


def claims_in(text: str) -> Iterator[ClaimedDeed]:
    if not _deeds_spoken_of(text := fold(text).replace("*", "")):
        return
    for sentence in filter(_deeds_spoken_of, _SENTENCE_END.split(text)):
        is_supposed = False
        for clause in _CLAUSE_END.split(sentence):
            was_supposed, (clause, *condition) = is_supposed, _CONDITION.split(clause)
            is_supposed = was_supposed or bool(condition)
            spoken_of = [_DEEDS[number] for number in sorted(_deeds_spoken_of(clause))]
            if not spoken_of or _NO_CLAIM.search(clause):
                continue
            clause = clause.strip(" .!。;-•")[:300]
            for deed in spoken_of:
                own, state = _patterns(deed)
                by_us = own.search(clause)
                found = by_us or (None if was_supposed else state.search(clause))
                if found and not _DENIAL.search(clause, 0, found.end()):
                    yield ClaimedDeed(deed, bool(by_us), clause)


def deeds_of(tool: str) -> list[Deed]:
    """What a write may be said to have done, from its folded name and summary. One of no kind that
    is listed here may be called anything but a cancellation or a refund."""
    named = [deed for deed in _DEEDS if re.search(deed.in_a_tool, tool)]
    is_unlisted = all(deed in (_BOOKING, _ANY) for deed in named)
    return [d for d in _DEEDS if d not in (_CANCELLING, _REFUNDING)] if is_unlisted else named
