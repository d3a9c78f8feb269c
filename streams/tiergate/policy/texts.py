"""The parts of a pack that are written once for each language."""

from typing import Annotated, Self

from pydantic import BeforeValidator, ConfigDict, RootModel, field_validator, model_validator

from tiergate.settings.toml_files import Section, Text
from tiergate.settings.translations import Translations, by_canonical_tag


def _lines(value: object) -> object:
    return (
        [line for line in value.splitlines() if line.strip()] if isinstance(value, str) else value
    )


Lines = Annotated[list[Text], BeforeValidator(_lines)]


class Examples(RootModel[dict[str, Lines]]):
    """Customers' messages, by language."""

    model_config = ConfigDict(frozen=True)
    root: dict[str, Lines] = {}

    @field_validator("root")
    @classmethod
    def _in_a_fixed_order(cls, lines: dict[str, list[str]]) -> dict[str, list[str]]:
        """Chinese comes first however the file has it, since stored classifiers are named by the
        digest of their examples in this order."""
        tagged = by_canonical_tag(lines)
        return {tag: tagged[tag] for tag in sorted(tagged, key=lambda tag: (tag != "zh", tag))}

    def all(self) -> list[str]:
        return [line for lines in self.root.values() for line in lines]


class Messages(Section):
    handoff: Translations
    held: Translations
    outage: Translations
    degraded: Translations
    clarify: Translations
    sign_in: Translations
    unreadable: Translations
    # These have built-in words, for a pack that leaves them out.
    confirm: Translations | None = None
    confirm_again: Translations | None = None
    confirmed_before: Translations | None = None
    dropped: Translations | None = None
    done: Translations | None = None
    not_done: Translations | None = None
    maybe_done: Translations | None = None
    slow_down: Translations | None = None
    resting: Translations | None = None
    already_passed_on: Translations | None = None

    @model_validator(mode="after")
    def _share_their_languages(self) -> Self:
        written = {name: text for name, text in self if text}
        for language in sorted({tag for text in written.values() for tag in text.root}):
            for name, text in written.items():
                if not text.get(language):
                    raise ValueError(f"{name} has no {language} text, and other messages have")
        return self

    @property
    def usual_language(self) -> str:
        """The language of a pack that names none: Chinese if it has that, else its first."""
        return "zh" if "zh" in self.handoff.root else next(iter(self.handoff.root))

    def preferring(self, language: str) -> Self:
        """The same messages, with this language as their last resort."""
        return self.model_copy(update={name: t.preferring(language) for name, t in self if t})
