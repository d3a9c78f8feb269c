"""A text that a shop has written in any set of languages."""

from functools import lru_cache
from typing import Annotated

from pydantic import AfterValidator, ConfigDict, RootModel, field_validator

from tiergate.settings.toml_files import Text
from tiergate.text.language_tags import canonical_tag
from tiergate.text.scripts import SIMPLIFIED, TRADITIONAL, in_script

Language = Annotated[str, AfterValidator(canonical_tag)]

_OTHER_SCRIPT = {SIMPLIFIED: TRADITIONAL, TRADITIONAL: SIMPLIFIED}
_converted = lru_cache(4096)(in_script)


def by_canonical_tag[T](table: dict[str, T]) -> dict[str, T]:
    written_as: dict[str, str] = {}
    for written in table:
        if (first := written_as.setdefault(canonical_tag(written), written)) != written:
            raise ValueError(f"{first} and {written} cannot be told apart in a message; keep one")
    return {tag: table[written] for tag, written in written_as.items()}


class Translations(RootModel[dict[str, Text]]):
    """In code: `Translations({"en": "Done.", "de": "Erledigt."})`."""

    model_config = ConfigDict(frozen=True)

    @field_validator("root")
    @classmethod
    def _has_languages(cls, texts: dict[str, str]) -> dict[str, str]:
        if not texts:
            raise ValueError('needs a text in one language or more, such as en = "..."')
        return by_canonical_tag(texts)

    def get(self, language: str) -> str | None:
        """The text in just this language and script, if it was written or can be converted."""
        if text := self.root.get(language):
            return text
        other = self.root.get(_OTHER_SCRIPT.get(language, ""))
        return other and _converted(other, language)

    def __getitem__(self, language: str) -> str:
        """The text in this language, else in English, else in the first language written."""
        return self.get(language) or self.root.get("en") or next(iter(self.root.values()))

    def preferring(self, language: str) -> Translations:
        """The same texts, with this language's as the last resort."""
        return Translations(dict(sorted(self.root.items(), key=lambda each: each[0] != language)))
