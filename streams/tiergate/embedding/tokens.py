"""A model's tokenizer and its table of static token vectors."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from sentencepiece import SentencePieceProcessor
from tokenizers import Tokenizer

from tiergate.core.arrays import Floats

# Text past this many characters for each token read is not even tokenised, so that a huge message
# costs no more than a long one.
CHARACTERS_A_TOKEN = 16
REMEMBERED_TEXTS = 2048
# Each call to the tokenizer has to win back the interpreter's lock, but a batch starts a thread.
WORTH_A_BATCH = 8

Ids = tuple[int, ...]


class Tokens:
    def __init__(self, folder: Path, frame: Sequence[int], max_tokens: int) -> None:
        tokenise, self._tokenise_each = load_tokenizer(folder)
        # Each step of a lookup asks about the same few texts.
        self._tokenise = lru_cache(REMEMBERED_TEXTS)(tokenise)
        self._opening, self._closing = frame[:1], frame[1:]
        self._limit = max_tokens - len(frame)
        # The table is mapped: only the tokens in use take memory, and workers share them.
        self._table = np.asarray(np.load(folder / "table.npy", mmap_mode="r"))
        self._scales = np.load(folder / "scales.npy")

    def ids(self, text: str) -> list[int]:
        """The tokens that the model reads, without its opening and closing marks."""
        return self._tokenise(self._readable(text))[: self._limit]

    def ids_of_each(self, texts: Sequence[str]) -> list[list[int]]:
        if len(texts) < WORTH_A_BATCH:
            return list(map(self.ids, texts))
        return [ids[: self._limit] for ids in self._tokenise_each(list(map(self._readable, texts)))]

    def framed(self, text: str) -> Ids:
        return (*self._opening, *self.ids(text), *self._closing)

    def fits(self, text: str) -> bool:
        short = len(text) <= self._limit * CHARACTERS_A_TOKEN
        return short and len(self._tokenise(self._readable(text))) <= self._limit

    def vectors(self, ids: NDArray[np.int64]) -> Floats:
        return np.asarray(self._table[ids] * self._scales[ids], np.float32)

    def totals(self, texts: Sequence[Sequence[int]]) -> Floats:
        """For each text, the sum of its tokens' vectors."""
        starts = np.cumsum([0, *map(len, texts)])
        ids = np.fromiter(chain.from_iterable(texts), np.int64, starts[-1])
        used, columns = np.unique(ids, return_inverse=True)
        counts = csr_array((self._scales[ids, 0], columns, starts), (len(texts), len(used)))
        return np.asarray(counts @ self._table[used], np.float32)

    def _readable(self, text: str) -> str:
        # JSON can carry half of a surrogate pair, which the tokenizer refuses.
        return text[: self._limit * CHARACTERS_A_TOKEN].encode(errors="replace").decode()


def load_tokenizer(
    folder: Path,
) -> tuple[Callable[[str], list[int]], Callable[[list[str]], Iterable[list[int]]]]:
    """Two functions from text to token ids: one for a single text, and one for several."""
    if (folder / "sentencepiece.model").exists():
        model = (folder / "sentencepiece.model").read_bytes()
        pieces = SentencePieceProcessor(model_proto=model, num_threads=1)
        return pieces.Encode, pieces.Encode
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.padding = None
    tokenizer.truncation = None
    compiled = tokenizer.compile()

    def tokenise(text: str) -> list[int]:
        return compiled.encode(text, add_special_tokens=False, encode_special_tokens=True).ids

    return tokenise, partial(map, tokenise)
