"""The classifier's predictions, remembered for each of its two steps."""

import re
from collections.abc import Callable, Iterable

from cachebox import LRUCache

from tiergate.core.digest import digest
from tiergate.routing.classifier import Classifier, Prediction

REMEMBERED = 50_000
_LONG_NUMBER = re.compile(r"[0-9]{7,}")


def gist(question: str) -> str:
    """Which order a message names has no bearing on its intent."""
    return _LONG_NUMBER.sub("1234567", question)


class Predictions:
    """Only one thread may use it at a time. What is remembered never changes a result, except
    that a text which has had the transformer keeps its result while the stage is behind."""

    def __init__(self, classifier: Classifier) -> None:
        self._classifier = classifier
        self._first: LRUCache[bytes, Prediction] = LRUCache(REMEMBERED)
        self._second: LRUCache[bytes, Prediction] = LRUCache(REMEMBERED)

    def first_step(self, texts: Iterable[str]) -> dict[str, Prediction]:
        return _recalled(self._first, texts, lambda new: self._classifier.classify(new, shed=True))

    def both_steps(self, texts: Iterable[str], longest_encoded: float) -> dict[str, Prediction]:
        """Leaves out new texts of more than `longest_encoded` bytes."""
        allowed = (
            text
            for text in texts
            if len(text.encode()) <= longest_encoded or digest(text) in self._second
        )
        return _recalled(self._second, allowed, self._classifier.second_step)


def _recalled(
    memory: LRUCache[bytes, Prediction],
    texts: Iterable[str],
    predict: Callable[[list[str]], list[Prediction]],
) -> dict[str, Prediction]:
    recalled = {text: memory.get(digest(text)) for text in set(texts)}
    found = {text: prediction for text, prediction in recalled.items() if prediction}
    if new := sorted(recalled.keys() - found.keys()):
        found.update(zip(new, predict(new), strict=True))
        memory.update({digest(text): found[text] for text in new})
    return found
