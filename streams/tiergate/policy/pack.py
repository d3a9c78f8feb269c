"""A pack: the intents, answers, rules and fixed messages of one shop, in plain files."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, model_validator

from tiergate.core.digest import digest
from tiergate.core.errors import TiergateError
from tiergate.core.events import Tier
from tiergate.core.passage import Passage
from tiergate.policy.texts import Examples, Messages
from tiergate.settings import DAY_SECONDS
from tiergate.settings.toml_files import Pattern, Section, Text, load_section, suggestion
from tiergate.settings.translations import Language, Translations
from tiergate.text.known_words import all_words_known, vocabulary_of
from tiergate.text.normalise import normalise

OUT_OF_SCOPE = "oos"
Audience = Literal["shared", "customer", "never"]
Courtesy = Literal["greeting", "thanks"]
# An intent that declares no `courtesy` is one all the same if it has such an example.
_COURTESY_EXAMPLES: dict[Courtesy, set[str]] = {
    "greeting": {"hello", "hi", "你好", "您好"},
    "thanks": {"thanks", "thank you", "谢谢"},
}


def _lower_case(value: object) -> object:
    return value.lower() if isinstance(value, str) else value


class Intent(Section):
    description: Text
    tier: Annotated[Tier, BeforeValidator(_lower_case)]
    answer: Translations | None = None
    guidance: str = ""
    patterns: list[Pattern] = []
    tools: list[str] = []
    scope: Annotated[Audience, BeforeValidator(_lower_case)] = "never"
    cache_seconds: PositiveFloat = Field(3600, le=DAY_SECONDS)
    cache_threshold: Annotated[float, Field(gt=0, le=1)] | None = None
    courtesy: Courtesy | None = None
    examples: Examples

    @cached_property
    def audience(self) -> Audience:
        """Who may be given a model's answer again. A FAQ's facts are for everyone."""
        is_default_faq = self.tier == "faq" and "scope" not in self.model_fields_set
        return "shared" if is_default_faq else self.scope

    @model_validator(mode="after")
    def _suits_its_tier(self) -> Self:
        if self.tier == "faq" and not self.answer:
            raise ValueError("a faq intent needs an [answer]")
        if self.tier != "faq" and self.patterns:
            raise ValueError("only a faq intent has patterns")
        if self.tier != "faq" and self.courtesy:
            raise ValueError("only a faq intent is a courtesy")
        if self.tier in ("faq", "human") and self.tools:
            raise ValueError(f"a {self.tier} intent calls no tools")
        if not self.examples.all():
            raise ValueError("an intent needs examples")
        return self


class PackFile(Section):
    sample: bool = False
    prompt: Text
    fragments: list[Pattern] = []
    sensitive: dict[str, list[Pattern]] = {}
    messages: Messages
    language: Language = Field(
        default_factory=lambda fields: fields["messages"].usual_language,
        description="Of replies to messages whose own language cannot be told.",
    )
    unknown: Examples = Examples()

    @model_validator(mode="after")
    def _has_messages_in_its_language(self) -> Self:
        if not self.messages.handoff.get(self.language):
            raise ValueError(f"language is {self.language}, but [messages] has no such texts")
        return self


@dataclass(frozen=True)
class Pack:
    general: PackFile
    intents: dict[str, Intent]

    def examples(self) -> list[tuple[str, str]]:
        """Each example's text and intent."""
        groups = {name: intent.examples for name, intent in self.intents.items()}
        groups[OUT_OF_SCOPE] = self.general.unknown
        return [(text, name) for name, group in groups.items() for text in group.all()]

    @cached_property
    def examples_version(self) -> bytes:
        return digest(self.examples())

    @cached_property
    def courtesies(self) -> dict[str, Courtesy]:
        """The intents that greet or thank. Such an intent is never a conversation's topic."""
        found: dict[str, Courtesy] = {}
        for name, intent in self.intents.items():
            examples = set(map(normalise, intent.examples.all())) if intent.tier == "faq" else ()
            implied = (
                kind for kind, its in _COURTESY_EXAMPLES.items() if its.intersection(examples)
            )
            if kind := intent.courtesy or next(implied, None):
                found[name] = kind
        return found

    def is_courtesy(self, intent: str | None) -> bool:
        return intent in self.courtesies

    def knows_every_word_of(self, question: str, passages: Sequence[Passage] = ()) -> bool:
        """The words of the passages that were found for it are the shop's own too."""
        if all_words_known(question, self._vocabulary):
            return True
        texts = [normalise(f"{each.heading} {each.text}") for each in passages]
        return bool(texts) and all_words_known(question, self._vocabulary | vocabulary_of(texts))

    @cached_property
    def _vocabulary(self) -> frozenset[str]:
        """Every word that the shop has written itself, and so knows to be harmless."""
        answers = [intent.answer for intent in self.intents.values() if intent.answer]
        own = [self.general.prompt, *(text for each in answers for text in each.root.values())]
        own += [text for text, intent in self.examples() if intent != OUT_OF_SCOPE]
        return vocabulary_of(map(normalise, own))

    @cached_property
    def version(self) -> str:
        parts = [self.general.model_dump_json()]
        parts += [name + its.audience + its.model_dump_json() for name, its in self.intents.items()]
        return hashlib.sha256("".join(parts).encode()).hexdigest()[:16]


def load_pack(folder: Path) -> Pack:
    if not (folder / "pack.toml").is_file():
        raise TiergateError(f"{folder} holds no pack.toml; `tiergate init DIR` writes a pack")
    general = load_section(PackFile, folder / "pack.toml")
    files = sorted((folder / "intents").glob("[!.~]*.[Tt][Oo][Mm][Ll]"))
    intents = {file.stem: load_section(Intent, file) for file in files}
    if len(intents) < 2:
        raise TiergateError(f"{folder / 'intents'} must hold two intents or more")
    if OUT_OF_SCOPE in intents:
        raise TiergateError(f"{folder}: no intent may be named {OUT_OF_SCOPE}; use [unknown]")
    human = [name for name, intent in intents.items() if intent.tier == "human"]
    for name in general.sensitive.keys() - human:
        raise TiergateError(
            f"{folder / 'pack.toml'}: sensitive.{name} names no intent of the human tier"
            + suggestion(name, human)
        )
    return Pack(general, intents)
