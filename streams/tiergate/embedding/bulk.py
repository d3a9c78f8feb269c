"""Encoding that takes long enough to need a progress bar."""

from collections.abc import Sequence

import numpy as np

from tiergate.core.arrays import Floats
from tiergate.core.progress import progress
from tiergate.embedding.encoder import Encoder

CHUNK = 512


def encode_with_progress(texts: Sequence[str], encoder: Encoder) -> Floats:
    vectors = np.empty((len(texts), encoder.width), np.float32)
    with progress(f"Encoding {len(texts):,} messages", len(texts)) as advance:
        for start in range(0, len(texts), CHUNK):
            chunk = texts[start : start + CHUNK]
            vectors[start : start + CHUNK] = encoder.encode(chunk)
            advance(len(chunk))
    return vectors
