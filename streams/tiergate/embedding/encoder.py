"""Text to vectors, by the transformer or, a thousand times faster, by its token table alone."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from cachebox import LRUCache

from tiergate.core.arrays import Floats
from tiergate.core.digest import file_digest
from tiergate.core.errors import TiergateError
from tiergate.embedding.built import built_folder
from tiergate.embedding.download import DEFAULT_MODEL
from tiergate.embedding.tokens import Ids, Tokens
from tiergate.embedding.transformer import Transformer

__all__ = ["DEFAULT_MODEL", "Encoder", "load_encoder", "unit_rows"]

CPU = "CPUExecutionProvider"

# Raise this number if a model's vectors change by more than rounding. Every classifier must then
# be trained again.
VECTORS_VERSION = 3
MEMO_TEXTS = 16_384
# A batch of this size keeps a core's matrix units busy, and its activations stay in cache.
CPU_BATCH_TOKENS = 256
ACCELERATOR_BATCH_TOKENS = 16_384


class Encoder:
    """Threads may share an encoder. A text's batch changes its vector only by rounding."""

    def __init__(
        self, identity: str, tokens: Tokens, transformer: Transformer, batch_tokens: int
    ) -> None:
        self.identity = identity
        self.tokens = tokens
        self._transformer = transformer
        self._batch_tokens = batch_tokens
        self._memo: LRUCache[Ids, Floats] = LRUCache(MEMO_TEXTS)
        self.width: int = self._run([tokens.framed("")]).shape[1]

    def encode(self, texts: Sequence[str]) -> Floats:
        """The transformer's vectors, as unit rows. Blocks for milliseconds for each new text."""
        vectors = np.empty((len(texts), self.width), np.float32)
        rows_of_new: dict[Ids, list[int]] = defaultdict(list)
        for row, ids in enumerate(map(self.tokens.framed, texts)):
            if (remembered := self._memo.get(ids)) is not None:
                vectors[row] = remembered
            else:
                rows_of_new[ids].append(row)
        for batch in self._batches(rows_of_new):
            for ids, vector in zip(batch, self._run(batch), strict=True):
                vectors[rows_of_new[ids]] = vector
                self._memo[ids] = vector.copy()
        return vectors

    def static(self, texts: Sequence[str]) -> Floats:
        """Mean token vectors, as unit rows; zeros for a text with no tokens. Blind to order."""
        return self.static_of([self.tokens.ids(text) for text in texts])

    def static_of(self, texts: Sequence[Sequence[int]]) -> Floats:
        return unit_rows(self.tokens.totals(texts))

    def reads_whole(self, text: str) -> bool:
        """False when the vectors stand for only the start of the text."""
        return self.tokens.fits(text)

    def _batches(self, texts: Iterable[Ids]) -> Iterator[list[Ids]]:
        """Group texts of like length: each run costs as much as twenty tokens to read weights."""
        batch: list[Ids] = []
        for ids in sorted(texts, key=len):
            full = (len(batch) + 1) * len(ids) > self._batch_tokens
            # A user's own graph may have no mask to hide padding with.
            if batch and (full or (self._transformer.is_export and len(ids) > len(batch[0]))):
                yield batch
                batch = []
            batch.append(ids)
        if batch:
            yield batch

    def _run(self, batch: Sequence[Ids]) -> Floats:
        return unit_rows(self._transformer.run(batch, self.tokens))


def unit_rows(vectors: Floats) -> Floats:
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    return np.asarray(vectors / np.maximum(lengths, 1e-12)[:, None], np.float32)


def load_encoder(
    model: str = DEFAULT_MODEL,
    onnx_file: Path | None = None,
    providers: Sequence[str] = (CPU,),
    threads: int = 1,
) -> Encoder:
    """Load a Hugging Face model or a local folder, converting it on first use.

    `onnx_file` replaces the graph only: the tokenizer and the token table still come from `model`.
    """
    if onnx_file and not onnx_file.is_file():
        raise TiergateError(f"The ONNX file {onnx_file} does not exist.")
    on_cpu = all(name == CPU for name in providers)
    # Accelerators lack the int8 operators, and would hand each one back to the CPU.
    precision = None if onnx_file else "int8" if on_cpu else "float32"
    folder = built_folder(model, precision)
    try:
        facts = json.loads((folder / "model.json").read_bytes())
        tokens = Tokens(folder, facts["frame"], facts["max_tokens"])
    except (OSError, ValueError, EOFError, RuntimeError) as error:
        raise TiergateError(f"The converted encoder is damaged: delete {folder}.") from error
    graph = onnx_file or folder / "graph.onnx"
    transformer = Transformer(graph, providers, threads, facts["pool_first_token"])
    content = json.dumps(
        [VECTORS_VERSION, facts, precision or file_digest(graph).hex()], sort_keys=True
    )
    identity = hashlib.sha256(content.encode()).hexdigest()[:16]
    batch_tokens = CPU_BATCH_TOKENS if on_cpu else ACCELERATOR_BATCH_TOKENS
    return Encoder(identity, tokens, transformer, batch_tokens)
