"""All that decides one tenant's answers, and the fixed answers that its pack gives."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from tiergate.core.message import Answer
from tiergate.policy.confirmed import Confirmed
from tiergate.policy.languages import PackLanguages
from tiergate.policy.pack import Intent, Pack
from tiergate.policy.rules import Rules
from tiergate.policy.texts import Messages


@dataclass(frozen=True, eq=False)
class Policy:
    pack: Pack
    rules: Rules
    # A digest of the pack, pages, models, tools and classifier. It is in every cache key.
    version: str
    classifier_file: Path | None
    pages_folder: Path | None = None
    # None if the pack has no help pages.
    pages_version: str | None = None
    # Where `learn` keeps what it has learnt from this tenant's traffic. It need not exist yet.
    learned_folder: Path | None = None
    # Whether that folder has a classifier to serve. One that the settings name comes first.
    has_learned_classifier: bool = False
    # Not in `version`: confirming a wording makes no stored answer wrong.
    confirmed: Confirmed = field(default_factory=Confirmed)

    @cached_property
    def messages(self) -> Messages:
        return self.pack.general.messages.preferring(self.pack.general.language)

    @cached_property
    def languages(self) -> PackLanguages:
        return PackLanguages(self.pack)

    @cached_property
    def sensitive_intents(self) -> frozenset[str]:
        return frozenset(
            name for name, intent in self.pack.intents.items() if intent.tier == "human"
        )

    def intent(self, name: str | None) -> Intent | None:
        return self.pack.intents.get(name) if name else None

    def template(self, name: str | None, language: str) -> str | None:
        """The intent's own answer, if it has one that may be sent to a writer of this language."""
        intent = self.intent(name)
        return intent.answer.get(language) if intent and intent.answer else None

    def facts(self, name: str | None, language: str) -> str | None:
        """The intent's own answer for a model to read, in the pack's nearest language."""
        intent = self.intent(name)
        return intent.answer[language] if intent and intent.answer else None

    def faq(self, name: str | None, language: str) -> Answer | None:
        text = self.template(name, language)
        return Answer(text=text, source="faq") if text else None

    def handoff(self, cause: str, language: str) -> Answer:
        """`cause` is sensitive, held, or the fault that left nothing else."""
        meant = {"sensitive": self.messages.handoff, "held": self.messages.held}.get(cause)
        text = (meant or self.messages.outage)[language]
        return Answer(text=text, source="human", degraded=not meant, cause=cause)
