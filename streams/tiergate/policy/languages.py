"""Which language to answer in when a customer's words leave doubt: the pack's texts decide."""

from collections import defaultdict
from functools import cached_property

from tiergate.policy.pack import Pack
from tiergate.text.language import ANY, SOME_LATIN_LANGUAGE, LanguageGuess, latin_words
from tiergate.text.scripts import is_in_latin_letters

# "ok" and 好的 come again and again. Each pack remembers so many such texts, up to this length.
_REMEMBERED_TEXTS, _REMEMBERED_LENGTH = 512, 64


class PackLanguages:
    def __init__(self, pack: Pack) -> None:
        self._intents, self._own = pack.intents, pack.general.language
        self._own_is_latin = is_in_latin_letters(pack.general.messages.handoff[self._own])
        self._all = self._own, *pack.general.messages.handoff.root
        self._chosen: dict[str, str] = {}

    def choose(self, guess: LanguageGuess | None, text: str) -> str:
        """The language of a text that no conversation came before, given the guess about it."""
        if not guess or not guess.could_be:
            return (guess and guess.likeliest) or self._own
        if not (language := self._chosen.get(text)):
            language = self._despite_doubt(guess, text)
            if len(self._chosen) >= _REMEMBERED_TEXTS:
                self._chosen.clear()
            if len(text) <= _REMEMBERED_LENGTH:
                self._chosen[text] = language
        return language

    def _despite_doubt(self, guess: LanguageGuess, text: str) -> str:
        if ANY in guess.could_be and (language := self._with_examples_like(text)):
            return language
        if self._own in guess.could_be or (guess == SOME_LATIN_LANGUAGE and self._own_is_latin):
            return self._own
        fitting = (tag for tag in guess.could_be if tag in self._all)
        return next(fitting, guess.likeliest or self._own)

    def _with_examples_like(self, text: str) -> str | None:
        """The language whose examples hold most of the words: "Danke" is too short to detect."""
        words = latin_words(text)
        known = {tag: sum(map(its.__contains__, words)) for tag, its in self._words.items()}
        best = max(known, key=lambda tag: (known[tag], tag == self._own))
        return best if known[best] > len(words) / 2 else None

    @cached_property
    def _words(self) -> dict[str, set[str]]:
        words: dict[str, set[str]] = defaultdict(set)
        for intent in self._intents.values():
            for language, examples in intent.examples.root.items():
                # The "paypal" and "iPhone" in Chinese or Russian examples are borrowed words.
                words[language].update(*map(latin_words, filter(is_in_latin_letters, examples)))
        return dict(words)
