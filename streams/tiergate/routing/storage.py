"""A trained model, and its file: safetensors, so that loading one runs no code."""

import hashlib
import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from tiergate.core.arrays import Floats
from tiergate.core.errors import TiergateError
from tiergate.core.folders import write_whole
from tiergate.routing.confidence import ConfidenceModel, HandOver
from tiergate.routing.features import Vocabulary
from tiergate.routing.scorers import SUPPORT_SIGNAL, Guess, LexicalScorer, SemanticScorer

# Raise this number when stored weights would be read differently: new n-grams, kernel or signals.
FORMAT = 2
OLDEST_FORMAT = 1


class Trial(NamedTuple):
    """How the examples fared with models that were fitted in the same way, but without them."""

    labels: NDArray[np.intp]
    best: NDArray[np.intp]
    confidence: Floats
    known: NDArray[np.bool_]


class TrainedModel(NamedTuple):
    version: str
    encoder: str
    intents: tuple[str, ...]
    lexical: LexicalScorer
    semantic: SemanticScorer
    first_confidence: ConfidenceModel
    second_confidence: ConfidenceModel
    hand_over: HandOver
    threshold: float
    """Under this confidence, a message is not known."""
    examples_version: str | None = None
    """Names the examples that it was fitted on. Files from 0.3.0 do not say."""
    trial: Trial | None = None
    """Only a model that has learnt from traffic has one, so that the next can be compared."""
    least_support: float | None = None
    """After learning from traffic, a message with less support from real labels is not known."""
    pack_digests: dict[str, str] | None = None
    """For a `classifier` file that was fitted on a pack: a digest of each intent's examples."""

    def knows(self, guess: Guess, confidence: Floats) -> NDArray[np.bool_]:
        known = confidence >= self.threshold
        if self.least_support is not None:
            known &= guess.signals[:, SUPPORT_SIGNAL] >= self.least_support
        return known


_FACTS = ("version", "encoder", "intents", "threshold", "examples_version", "least_support")


def write_model(model: TrainedModel, path: Path) -> None:
    """Replaces `path` in one step, so a worker that starts meanwhile never reads half a file."""
    facts = {name: getattr(model, name) for name in _FACTS} | {
        "stretch": model.semantic.stretch,
        "gate": model.hand_over.gate,
        "wary": model.hand_over.wary,
        "learnt": model.lexical.learnt,
        "pack_digests": model.pack_digests,
    }
    arrays: dict[str, NDArray[Any]] = {
        "facts": _as_array(facts),
        "ngrams": _as_array(model.lexical.vocabulary.known),
        "rarity": model.lexical.vocabulary.rarity,
        "ngram_weights": model.lexical.ngram_weights,
        "static_weights": model.lexical.static_weights,
        "lexical_bias": model.lexical.bias,
        "examples": model.semantic.examples,
        "semantic_weights": model.semantic.weights,
        "in_scope": model.semantic.in_scope,
        "first_confidence": np.stack(model.first_confidence[:2]),
        "second_confidence": np.stack(model.second_confidence[:2]),
        "hand_over": model.hand_over.weights,
    }
    if model.first_confidence.lifts is not None:  # Both steps have the same.
        arrays["lifts"] = model.first_confidence.lifts
    if model.trial:
        arrays |= {f"trial_{name}": array for name, array in model.trial._asdict().items()}
    header = {"tiergate_classifier": str(FORMAT), "checksum": _checksum(arrays)}
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, save(arrays, header))
    except OSError as error:
        raise TiergateError(f"Cannot write {path}: {error.strerror}.") from error


def read_model(path: Path) -> TrainedModel:
    if not path.is_file():
        raise TiergateError(f"There is no classifier at {path}: `tiergate train` writes one.")
    damaged = f"{path} is damaged or is not a classifier: run `tiergate train` again."
    try:
        with safe_open(path, "np") as file:
            header = file.metadata() or {}
            _require_format(int(header["tiergate_classifier"]), path)
            names = file.keys()
            arrays = {name: file.get_tensor(name) for name in names}
    except OSError as error:
        raise TiergateError(f"Cannot read {path}: {error}") from error
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise TiergateError(damaged) from error
    if header.get("checksum") != _checksum(arrays):
        raise TiergateError(damaged)
    facts = json.loads(arrays["facts"].tobytes())
    vocabulary = Vocabulary(json.loads(arrays["ngrams"].tobytes()), arrays["rarity"])
    weights = arrays["ngram_weights"], arrays["static_weights"], arrays["lexical_bias"]
    # Format 1 hands over all that is under its gate: of the signals, only the constant counts.
    hand_over = arrays.get("hand_over", np.eye(8, dtype=np.float32)[0])
    lifts = arrays.get("lifts")
    trial = [arrays[f"trial_{name}"] for name in Trial._fields if f"trial_{name}" in arrays]
    return TrainedModel(
        version=facts["version"],
        encoder=facts["encoder"],
        intents=tuple(facts["intents"]),
        threshold=facts["threshold"],
        examples_version=facts.get("examples_version"),
        least_support=facts.get("least_support"),
        pack_digests=facts.get("pack_digests"),
        hand_over=HandOver(facts["gate"], hand_over, tuple(facts.get("wary", ()))),
        trial=Trial(*trial) if trial else None,
        lexical=LexicalScorer(vocabulary, *weights, facts.get("learnt", False)),
        semantic=SemanticScorer(
            arrays["examples"], arrays["semantic_weights"], arrays["in_scope"], facts["stretch"]
        ),
        first_confidence=ConfidenceModel(*arrays["first_confidence"])._replace(lifts=lifts),
        second_confidence=ConfidenceModel(*arrays["second_confidence"])._replace(lifts=lifts),
    )


def _require_format(found: int, path: Path) -> None:
    if not OLDEST_FORMAT <= found <= FORMAT:
        remedy = "upgrade Tiergate" if found > FORMAT else "run `tiergate train` again"
        raise TiergateError(
            f"{path} is in classifier format {found}, and this Tiergate reads {FORMAT}: {remedy}."
        )


def _as_array(value: object) -> NDArray[np.uint8]:
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def _checksum(arrays: dict[str, NDArray[Any]]) -> str:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.data)
    return digest.hexdigest()
