"""The steps of the first stage: read a request, and try the pack's rules on it."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from msgspec import structs

from tiergate.core.arrivals import Arrival
from tiergate.core.events import MAX_TEXT_CHARACTERS, Turn
from tiergate.core.message import Answer, Message, Route
from tiergate.engine.decisions import Answered, Decision, Forward
from tiergate.policy.dialogue import only_greetings
from tiergate.policy.policy import Policy
from tiergate.policy.screening import binding_match
from tiergate.text.language import ANY, LanguageGuess, guess_language
from tiergate.text.masking import mask_secrets
from tiergate.text.normalise import normalise
from tiergate.text.own_words import could_be_a_placeholder, own_words
from tiergate.text.structured_masking import mask_card_details, mask_fields

# Messages that come again and again are short, and only those are worth remembering.
REMEMBERED_LENGTH = 64
REMEMBERED_TEXTS = 4096
# So much of the history is read for its language, which bounds the work on one message.
TURNS_SAMPLED = 10
CHARACTERS_SAMPLED = 200


class _Words(NamedTuple):
    """What a text says, whichever tenant it is sent to."""

    masked: str
    own: str
    has_context: bool
    question: str
    guess: LanguageGuess | None


def read(arrival: Arrival, policy: Policy) -> Message:
    request = arrival.request
    is_short = len(request.text) <= REMEMBERED_LENGTH
    words = _remembered_words if is_short else _words
    text, own, has_context, question, guess = words(request.text)
    message = Message(
        tenant=str(request.tenant),
        id=str(request.id),
        text=text,
        question=question,
        language=policy.languages.choose(guess, own),
        partition=arrival.partition,
        offset=arrival.offset,
        received_at=arrival.received_at,
        return_address=arrival.return_address,
        customer_id=request.customer_id,
        conversation_id=request.conversation_id,
        context=mask_fields(request.context) if request.context else {},
        fragment=not guess or _is_fragment(question, policy),
        has_context=has_context,
        from_agent=request.speaker == "agent",
        closes=bool(request.closes),
        confirmation_id=request.confirmation_id or None,
        # Without a conversation there is no memory, so an empty history is the whole chat.
        history_is_complete=bool(request.history_is_complete)
        or (request.history == [] and bool(request.customer_id) and not request.conversation_id),
        may_be_retry=bool(request.may_be_retry),
        possible_languages=guess.could_be if guess else (ANY,),
    )
    if not request.history:
        return message
    history = [Turn(turn.role, mask_secrets(turn.text)) for turn in request.history]
    return in_conversation(message, history, policy)


def in_conversation(message: Message, history: list[Turn], policy: Policy) -> Message:
    """The message as `read` would have made it had its request brought these masked turns."""
    language = message.language
    *history, turn = mask_card_details([*history, Turn("user", message.text)])
    if turn.text != message.text:
        words = _words(turn.text)
        message = structs.replace(
            message, text=turn.text, question=words.question, has_context=words.has_context
        )
    if message.possible_languages:
        latest = history[-TURNS_SAMPLED:]
        so_far = _language_so_far([turn for turn in latest if turn.is_customers], policy)
        # The shop's greeting says little of a customer's language, so it decides only a fragment's.
        if not so_far and message.fragment:
            so_far = _language_so_far(latest, policy)
        if so_far and _allows(message.possible_languages, so_far):
            language = so_far
    return structs.replace(message, history=history, language=language)


def merged(messages: Sequence[Message], policy: Policy) -> Message:
    """Several messages as one, with the last one's identity and history. Where they are too long
    together, the earliest words give way."""
    turns = mask_card_details([Turn("user", message.text) for message in messages])
    # Each is stripped alone, or one's signature would take the next message with it.
    parts = [own_words(turn.text) for turn in turns]
    own = _joined([part.text for part in parts])
    question, guess = normalise(own), _guess(own)
    message = structs.replace(
        messages[-1],
        text=_joined([turn.text for turn in turns]),
        question=question,
        language=policy.languages.choose(guess, own),
        fragment=not guess or _is_fragment(question, policy),
        has_context=any(part.had_context for part in parts),
        possible_languages=guess.could_be if guess else (ANY,),
    )
    return in_conversation(message, message.history, policy)


def screen(message: Message, route: Route, policy: Policy) -> Decision:
    """Answers where the rules alone can: with a person, a template or a request to say more."""
    kind, intent = binding_match(message, policy) or (None, None)
    language, trace = message.language, ("rules",)
    if kind == "sensitive":
        return Answered(policy.handoff("sensitive", language), Route("human", intent), trace)
    if kind == "faq":
        if not (faq := policy.faq(intent, language)):
            return Forward(Route("small", intent), trace)
        return Answered(faq, Route("faq", intent), trace)
    if (confirmed := _confirmed_template(message, policy)) and (
        faq := policy.faq(confirmed, language)
    ):
        return Answered(faq, Route("faq", confirmed), trace)
    if message.fragment and not message.history:
        answer = Answer(text=policy.messages.clarify[language], source="faq")
        return Answered(answer, Route("faq"), trace)
    return Forward(route, trace)


def _confirmed_template(message: Message, policy: Policy) -> str | None:
    """Only for an opening question. Later, the router says whether a template is allowed."""
    intent = policy.confirmed.template_for(message.question, message.language)
    if not intent or message.topic or message.has_context:
        return None
    return intent if only_greetings(message.history) else None


def _words(typed: str) -> _Words:
    masked = mask_secrets(typed)
    own, has_context = own_words(masked)
    return _Words(masked, own, has_context, normalise(own), _guess(own))


_remembered_words = lru_cache(REMEMBERED_TEXTS)(_words)


def _is_fragment(question: str, policy: Policy) -> bool:
    match = policy.rules.match(question)
    return bool(match and match.kind == "fragment")


def _guess(own: str) -> LanguageGuess | None:
    return None if "[" in own and could_be_a_placeholder(own) else guess_language(own)


def _joined(texts: list[str]) -> str:
    """Masked again, since a card's number or its label may be split across messages."""
    return mask_secrets("\n".join(texts))[-MAX_TEXT_CHARACTERS:]


def _allows(possible_languages: tuple[str, ...], language: str) -> bool:
    return ANY in possible_languages or language in possible_languages


def _language_so_far(turns: list[Turn], policy: Policy) -> str | None:
    """The language that these turns began in, or that one of them clearly changed to."""
    doubtful, language = [], None
    for turn in reversed(turns):
        own, guess = _sampled(turn.text[:CHARACTERS_SAMPLED])
        if guess and not guess.could_be:
            language = guess.likeliest
            break
        if guess:
            doubtful.append((own, guess))
    for own, guess in reversed(doubtful):
        if not (language and _allows(guess.could_be, language)):
            language = policy.languages.choose(guess, own)
    return language


@lru_cache(REMEMBERED_TEXTS)
def _sampled(turn: str) -> tuple[str, LanguageGuess | None]:
    own = own_words(turn).text
    return own, _guess(own)
