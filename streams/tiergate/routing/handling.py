"""How a message is handled, given what the classifier made of it and of its conversation."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tiergate.core.events import Tier
from tiergate.core.message import CERTAIN, Message, Route
from tiergate.policy.dialogue import (
    asks_several_things,
    awaits_reply,
    is_pleasantry,
    only_greetings,
)
from tiergate.policy.policy import Policy
from tiergate.routing.classifier import Prediction
from tiergate.routing.disputes import is_dispute
from tiergate.routing.rewording import is_confirmed_for_template
from tiergate.routing.templates import Templates
from tiergate.routing.utterance import Utterance

# About ten Chinese characters or six English words: too short to be a new, hard question.
FOLLOW_UP_BYTES = 32
SHORTEST_QUESTION_BYTES = 12
# Bars for the classifier's confidence.
# Under this, an off-topic message is a new matter however short it is.
STRANGE = 0.15
# Under this, an intent's facts are not worth a place in a follow-up's prompt.
PLAUSIBLE = 0.3
# From here a person is called. Out of its conversation a later message can look like anything.
SENSITIVE_OPENER = 0.5
SENSITIVE_FOLLOW_UP = 0.75
MOST_OTHER_INTENTS = 4

_REQUESTS = re.compile(
    r"我[要想]|^(?:帮我|给我)?(?:取消|修改)|\b(?:i (?:want|need|would like)|id like) to\b"
    r"|^(?:just |actually )?(?:cancel|change)\b"
)
_REFERS_BACK = re.compile(
    r"^(?:那|还|然后|所以)|[这那]个|它|^(?:and|so|then)\b|\b(?:it|that|them)\b"
)


@dataclass(slots=True)
class Handling:
    message: Message
    policy: Policy
    templates: Templates
    said: Utterance
    whole: Prediction
    # What the classifier made of each of `said.parts`.
    parts: Sequence[Prediction]
    # The intent that the conversation is about, if one is known.
    topic: str | None
    # Failing that, the likeliest. It is too unsure to be worth a premium call.
    guessed_topic: str | None
    # The confidence from which the classifier calls a message known.
    threshold: float

    def route(self) -> Route:
        whole = self.whole
        if self.message.fragment or is_pleasantry(self.said.words):
            return self._scored("small", self.topic or self.guessed_topic)
        if to_a_person := self._to_a_person():
            return to_a_person
        if self._follows_up():
            return self._follow_up()
        if len(asked := self._several_intents()) > 1:
            main = max(asked, key=self._demands)
            return self._scored(self._model_tier(main), main, asked)
        if whole.known and self._is_topic(whole.intent):
            if self._takes_template():
                return self._scored("faq", whole.intent)
            also = [self.topic] if self._may_reply or whole.confidence < CERTAIN else []
            # Two questions in one breath have no punctuation to be split at.
            also += [whole.runner_up] if asks_several_things(self.said.words) else []
            return self._scored(self._model_tier(whole.intent), whole.intent, also)
        if asked:
            return self._scored(self._model_tier(asked[0]), asked[0])
        nearest = whole.intent, whole.runner_up
        if is_cheap_doubt(whole, self.policy, self.threshold):
            return self._scored("small", whole.intent, nearest)
        is_courteous = whole.known and self.policy.pack.is_courtesy(whole.intent)
        return self._scored("small" if is_courteous else "large", None, (*nearest, self.topic))

    @property
    def _may_reply(self) -> bool:
        return awaits_reply(self.message.history)

    @property
    def _opens(self) -> bool:
        return not self.topic and only_greetings(self.message.history)

    def _to_a_person(self) -> Route | None:
        whole, tier_of = self.whole, self._tier
        if tier_of(whole.intent) == "human":
            # Doubt between a complaint and a dispute is no doubt that a person is needed.
            also = whole.runner_up_confidence if tier_of(whole.runner_up) == "human" else 0
            if whole.confidence + also >= (
                SENSITIVE_OPENER if self._opens else SENSITIVE_FOLLOW_UP
            ):
                return self._scored("human", whole.intent)
        for part in self.parts:
            if tier_of(part.intent) == "human" and part.confidence >= CERTAIN:
                return self._scored("human", part.intent)
        if is_dispute(self.said.words) and not self.templates.is_example(
            self.message.question, whole.intent
        ):
            guesses = (name for p in (whole, *self.parts) for name in (p.intent, p.runner_up))
            return self._scored("human", next((g for g in guesses if tier_of(g) == "human"), None))
        return None

    def _follows_up(self) -> bool:
        """Whether the message goes on with the conversation, and starts no topic of its own."""
        whole, said = self.whole, self.said
        if self._opens:
            return False
        is_faq, is_certain = self._tier(whole.intent) == "faq", whole.confidence >= CERTAIN
        is_known = whole.known and self._is_topic(whole.intent)
        requests = bool(_REQUESTS.search(said.words))
        if self._may_reply and not said.asks:
            has_topic = bool(self.topic or self.guessed_topic)
            return not is_known or is_faq or (has_topic and not requests)
        if len(self._several_intents()) > 1:
            return False
        refers_back = bool(_REFERS_BACK.search(said.words))
        if not is_known:
            is_new = whole.confidence < STRANGE or (said.asks and self._is_long())
            return refers_back or not (whole.off_topic and is_new and self._says_enough())
        is_elliptic = not (is_certain or requests or self._is_long())
        return bool(self.topic) and (is_elliptic or (is_faq and refers_back))

    def _follow_up(self) -> Route:
        whole = self.whole
        nearest = [whole.intent] if whole.confidence >= PLAUSIBLE else []
        if self.topic:
            return self._scored(self._model_tier(self.topic), self.topic, nearest)
        return self._scored("small", self.guessed_topic, nearest)

    def _several_intents(self) -> list[str]:
        """The intents that the message's clauses are known to have, in their order."""
        found = [part.intent for part in self.parts if part.known]
        if found and self.whole.known:
            found.append(self.whole.intent)
        return [name for name in dict.fromkeys(found) if self._is_topic(name)]

    def _takes_template(self) -> bool:
        intent, words = self.whole.intent, self.said.words
        # On an open topic the template has been sent, or was not enough.
        if self._tier(intent) != "faq" or self.said.parts or intent == self.topic:
            return False
        if self.policy.rules.match(words) == ("faq", intent):
            return True
        template = self.policy.template(intent, self.message.language)
        if not template or not (self._opens or self.whole.confidence >= CERTAIN):
            return False
        return self.templates.answers(words, intent, template) or is_confirmed_for_template(
            words, intent, self.whole.confidence, self.message.language, self.policy
        )

    def _says_enough(self) -> bool:
        """Whether the message can be a question of its own."""
        return len(self.said.words.encode()) > SHORTEST_QUESTION_BYTES

    def _is_long(self) -> bool:
        return len(self.said.words.encode()) > FOLLOW_UP_BYTES

    def _is_topic(self, name: str) -> bool:
        return is_topic(name, self.policy)

    def _tier(self, name: str) -> Tier:
        return self.policy.pack.intents[name].tier

    def _model_tier(self, name: str | None) -> Tier:
        return "large" if name and self._tier(name) == "large" else "small"

    def _demands(self, name: str) -> tuple[bool, int]:
        """Of several intents, the main one decides the tier, and only it may write."""
        return self._tier(name) == "large", len(self.policy.pack.intents[name].tools)

    def _scored(self, tier: Tier, intent: str | None, also: Iterable[str | None] = ()) -> Route:
        others = [n for n in dict.fromkeys(also) if n and n != intent and self._is_topic(n)]
        return Route(
            tier,
            intent,
            guess=self.whole.intent,
            confidence=round(self.whole.confidence, 4),
            runner_up=self.whole.runner_up,
            runner_up_confidence=round(self.whole.runner_up_confidence, 4),
            also=tuple(others[:MOST_OTHER_INTENTS]),
        )


def is_topic(name: str | None, policy: Policy) -> bool:
    """Whether a model can be briefed on this intent: no courtesy, and no matter for a person."""
    intent = policy.intent(name)
    return bool(intent and intent.tier != "human" and not policy.pack.is_courtesy(name))


def is_cheap_doubt(prediction: Prediction, policy: Policy, bar: float) -> bool:
    """Whether the message is about one of two intents, and the small model can serve both."""
    both = prediction.intent, prediction.runner_up
    return (
        prediction.confidence + prediction.runner_up_confidence >= bar
        and not prediction.off_topic
        and all(is_topic(name, policy) for name in both)
        and all(policy.pack.intents[name].tier != "large" for name in both)
    )
