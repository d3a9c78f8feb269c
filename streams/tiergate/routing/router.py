"""Routes a batch of messages: reads each with its history, classifies them all, and decides."""

from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from tiergate.core.message import Message, Route
from tiergate.engine.embed import Pairs
from tiergate.policy.dialogue import (
    CHARACTERS_A_TURN,
    awaits_reply,
    is_hello,
    is_parting,
    is_pleasantry,
    only_greetings,
)
from tiergate.policy.pack import Pack
from tiergate.policy.policy import Policy
from tiergate.policy.rules import Rules
from tiergate.routing.classifier import Classifier, Prediction
from tiergate.routing.handling import PLAUSIBLE, Handling, is_cheap_doubt, is_topic
from tiergate.routing.pinyin import Pinyin
from tiergate.routing.predictions import Predictions, gist
from tiergate.routing.rewording import with_shared_wording
from tiergate.routing.second_step import later_turn_needs_second_step, opener_needs_second_step
from tiergate.routing.templates import Templates
from tiergate.routing.utterance import Utterance, utterance_of
from tiergate.text.normalise import normalise
from tiergate.text.own_words import own_words

# So much of the history is read for its topic, which bounds the work on one message.
TURNS_SEARCHED = 20
TURNS_CLASSIFIED = 4
REMEMBERED_UTTERANCES = 8192


class _Wordings(NamedTuple):
    """What is learnt from a pack's examples, beside its classifier."""

    templates: Templates
    pinyin: Pinyin
    languages: set[str]


class _Unrouted(NamedTuple):
    message: Message
    policy: Policy
    said: Utterance
    # The customer's earlier turns that may have set the topic, the latest first.
    earlier: list[str]


class Router:
    """Serves every policy that has this classifier. Only one thread may use it at a time."""

    def __init__(self, classifier: Classifier) -> None:
        self.classifier = classifier
        self._predictions = Predictions(classifier)
        self._wordings: dict[bytes, _Wordings] = {}

    def routes(self, asked: Pairs, longest_encoded: float) -> list[Route]:
        """Texts of more than `longest_encoded` bytes do without the transformer."""
        read = [self._read(message, policy) for message, policy in asked]
        found = self._predict(
            [each for each in read if isinstance(each, _Unrouted)], longest_encoded
        )
        return [each if isinstance(each, Route) else self._decide(each, found) for each in read]

    def wordings(self, pack: Pack) -> _Wordings:
        if pack.examples_version not in self._wordings:
            examples = [normalise(text) for text, _ in pack.examples()]
            languages = {tag for intent in pack.intents.values() for tag in intent.examples.root}
            self._wordings[pack.examples_version] = _Wordings(
                Templates(pack), Pinyin(examples), languages
            )
        return self._wordings[pack.examples_version]

    def said_in(self, message: Message, policy: Policy) -> Utterance:
        own = own_words(message.text).text if message.has_context else message.text
        return _utterance(own, message.question, policy.rules)

    def _read(self, message: Message, policy: Policy) -> Route | _Unrouted:
        """The route, where it needs no classifier."""
        wordings, question = self.wordings(policy.pack), message.question
        if courtesy := _courtesy(message, policy, wordings.templates):
            return Route("faq", courtesy)
        if (spelt := wordings.pinyin.in_characters(question)) == question:
            said = self.said_in(message, policy)
        else:
            said = _utterance(spelt, normalise(spelt), policy.rules)
            match = policy.rules.match(said.words)
            if match and match.intent:
                # A template would be in a script that the customer did not use.
                return Route("human" if match.kind == "sensitive" else "small", match.intent)
        earlier = [] if is_topic(message.topic, policy) else self._earlier(message, policy)
        return _Unrouted(message, policy, said, earlier)

    def _earlier(self, message: Message, policy: Policy) -> list[str]:
        """A reply to our question sets no topic, unless the customer has said nothing else."""
        history = message.history[-TURNS_SEARCHED:]
        own: list[str] = []
        replies: list[str] = []
        for at in reversed(range(len(history))):
            turn = history[at]
            is_wanted = turn.is_customers and len(own) < TURNS_CLASSIFIED
            if is_wanted and (said := _telling_turn(turn.text[:CHARACTERS_A_TURN], policy.rules)):
                is_reply = not said.asks and awaits_reply(history[:at])
                (replies if is_reply else own).append(said.words)
        return own or replies[-TURNS_CLASSIFIED:]

    def _predict(self, batch: list[_Unrouted], longest_encoded: float) -> dict[str, Prediction]:
        texts = (
            text for _, _, said, earlier in batch for text in (said.words, *said.parts, *earlier)
        )
        first, classifier = self._predictions.first_step(texts), self.classifier
        unsure = []
        for message, policy, said, earlier in batch:
            wanted = [] if message.fragment else [said.words]
            for text in earlier:
                wanted.append(text)
                if first[text].known:
                    break
            opens = not message.topic and only_greetings(message.history)
            opener = said.words if opens else earlier[0] if len(earlier) == 1 else None
            # The first step's doubts say little about a language that the examples lack.
            is_foreign = message.language not in self.wordings(policy.pack).languages
            for text in wanted:
                needs = (
                    opener_needs_second_step
                    if is_foreign or text == opener
                    else later_turn_needs_second_step
                )
                if needs(text, first[text], classifier, policy):
                    unsure.append(text)
        return first | self._predictions.both_steps(unsure, longest_encoded)

    def _decide(self, unrouted: _Unrouted, found: dict[str, Prediction]) -> Route:
        message, policy, said, earlier = unrouted
        threshold, before = self.classifier.threshold, [found[text] for text in earlier]
        known = [p.intent for p in before if p.known or is_cheap_doubt(p, policy, threshold)]
        guessed = [p.intent for p in before if p.confidence >= PLAUSIBLE and not p.off_topic]
        route = Handling(
            message=message,
            policy=policy,
            templates=self.wordings(policy.pack).templates,
            said=said,
            whole=found[said.words],
            parts=[found[part] for part in said.parts],
            topic=next((name for name in (message.topic, *known) if is_topic(name, policy)), None),
            guessed_topic=next((name for name in guessed if is_topic(name, policy)), None),
            threshold=threshold,
        ).route()
        return with_shared_wording(route, message, said.words, policy)


def route_all(
    routers: Mapping[Policy, Router], longest_encoded: float, asked: Pairs
) -> list[Route]:
    """Routes each message with its own policy's router, and keeps their order."""
    by_router = defaultdict(list)
    for message, policy in asked:
        by_router[routers[policy]].append((message, policy))
    found = {router: iter(router.routes(its, longest_encoded)) for router, its in by_router.items()}
    return [next(found[routers[policy]]) for _, policy in asked]


_remembered_utterance = lru_cache(REMEMBERED_UTTERANCES)(utterance_of)


def _utterance(text: str, question: str, rules: Rules) -> Utterance:
    if len(text) > CHARACTERS_A_TURN:
        return utterance_of(text, question, rules)
    return _remembered_utterance(gist(text), gist(question), rules)


@lru_cache(REMEMBERED_UTTERANCES)
def _telling_turn(text: str, rules: Rules) -> Utterance | None:
    """None for a turn that names no topic. Remembered, since each is read again for later ones."""
    own = own_words(text).text
    said = _utterance(own, normalise(own), rules)
    match = rules.match(said.words)
    return None if is_pleasantry(said.words) or (match and match.kind == "fragment") else said


def _courtesy(message: Message, policy: Policy, templates: Templates) -> str | None:
    """The greeting or thanks intent, if the message is that and nothing more."""
    question, history = message.question, message.history
    for name, kind in policy.pack.courtesies.items():
        fits = is_hello(question) if kind == "greeting" else is_parting(question, history)
        if (fits or templates.is_example(question, name)) and not awaits_reply(history):
            return name
    return None
