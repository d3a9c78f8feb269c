"""Fixed messages that a pack may leave out, and the words that are then used."""

from typing import Literal

from tiergate.policy.policy import Policy
from tiergate.settings.translations import Translations

_BUILT_IN = {
    "confirm": Translations(
        {
            "zh": "确认这样操作吗？回复“确认”即可。",
            "en": 'Shall I go ahead? Reply "yes" to confirm.',
        }
    ),
    "confirm_again": Translations(
        {
            "zh": "确认这样操作吗？为与上一条消息区分，请换一种说法回复，例如“同意”或“确定”。",
            "en": "Shall I go ahead? Please answer in other words than your last message, "
            'such as "confirm" or "go ahead".',
        }
    ),
    "confirmed_before": Translations(
        {
            "zh": "您之前已确认过同样的操作，继续将再执行一次。",
            "en": "You have confirmed the same before, so this would do it again.",
        }
    ),
    "dropped": Translations(
        {
            "zh": "好的，这项操作没有执行。",
            "en": "All right, I haven't done that, and nothing has changed.",
        }
    ),
    "done": Translations({"zh": "已完成：", "en": "Done:"}),
    "not_done": Translations({"zh": "未执行：", "en": "Not done:"}),
    "maybe_done": Translations(
        {"zh": "结果尚不确定：", "en": "Not known whether this went through:"}
    ),
    "slow_down": Translations(
        {
            "zh": "您发送的消息较多，我暂时只能回答常见问题，请过几分钟再试。",
            "en": "That's a lot of messages, so for now I can only answer common questions. "
            "Please try again in a few minutes.",
        }
    ),
    "resting": Translations(
        {
            "zh": "抱歉，我目前只能回答常见问题，请稍后再试。",
            "en": "Sorry, I can only answer common questions at the moment. "
            "Please try again later.",
        }
    ),
    "already_passed_on": Translations(
        {
            "zh": "您之前的消息已转给人工客服，这一条暂时无法转交，请稍后再发。",
            "en": "Our team has your earlier messages. I can't pass this one on just now, "
            "so please send it again later.",
        }
    ),
}
Phrase = Literal[
    "confirm",
    "confirm_again",
    "confirmed_before",
    "dropped",
    "done",
    "not_done",
    "maybe_done",
    "slow_down",
    "resting",
    "already_passed_on",
]


def phrase(policy: Policy, name: Phrase, language: str) -> str:
    text: Translations = getattr(policy.messages, name) or _BUILT_IN[name]
    return text[language]
