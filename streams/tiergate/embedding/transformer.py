"""Runs a transformer's graph on ONNX Runtime."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import onnxruntime

from tiergate.core.arrays import Floats
from tiergate.core.errors import TiergateError
from tiergate.embedding.tokens import Ids, Tokens

EXPORT_INPUTS = {"input_ids", "attention_mask", "token_type_ids"}
# On a CPU, the fused operator is several times slower than the additions and the norm it replaces.
SLOW_FUSIONS = {"SkipLayerNormFusion"}


class Transformer:
    """Tiergate's own graph, or one with the inputs of a Hugging Face export."""

    def __init__(
        self, graph: Path, providers: Sequence[str], threads: int, pool_first_token: bool
    ) -> None:
        # A program that imported ONNX Runtime before Tiergate has already started its telemetry.
        onnxruntime.disable_telemetry_events()
        available = onnxruntime.get_available_providers()
        if missing := [name for name in providers if name not in available]:
            raise TiergateError(
                f"ONNX Runtime has no {missing[0]} here, only {', '.join(available)}. "
                "CUDA needs the onnxruntime-gpu package in place of onnxruntime."
            )
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        # Spinning threads would take the event loop's core between batches.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # Memory plans are kept for each input shape, and nearly every batch has a new one.
        options.enable_mem_pattern = False
        try:
            # The default fallback retries on the CPU after a provider fails, at load or in a run.
            self._session = onnxruntime.InferenceSession(
                str(graph),
                options,
                list(providers),
                disabled_optimizers=SLOW_FUSIONS,
                enable_fallback=False,
            )
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            cause = str(error).strip().partition("\n")[0]
            raise TiergateError(f"Cannot load the ONNX file {graph}: {cause}") from error
        # A provider whose libraries fail to load raises nothing: it is logged and left out.
        if inactive := [name for name in providers if name not in self._session.get_providers()]:
            raise TiergateError(
                f"ONNX Runtime could not start {inactive[0]}, and would run on the CPU instead. "
                "Its libraries (CUDA and cuDNN, for NVIDIA) are missing or of another version; "
                "ONNX Runtime's message on stderr names the file. Install them on the library "
                f"path, or remove {inactive[0]} from embedding.providers."
            )
        self._inputs = [value.name for value in self._session.get_inputs()]
        self.is_export = "cell_of_token" not in self._inputs
        if self.is_export and (unknown := set(self._inputs) - EXPORT_INPUTS):
            raise TiergateError(f"{graph} has an input that Tiergate cannot fill: {min(unknown)}.")
        self._output = self._session.get_outputs()[0].name
        self._pool_first_token = pool_first_token

    def run(self, texts: Sequence[Ids], tokens: Tokens) -> Floats:
        """A vector for each text, not yet of unit length. graph.py says what each input is."""
        lengths = np.array([len(ids) for ids in texts])
        filled = np.arange(lengths.max()) < lengths[:, None]
        ids, starts = np.fromiter(chain.from_iterable(texts), np.int64), lengths.cumsum() - lengths
        token_of_cell = np.zeros(filled.shape, np.int64)
        token_of_cell[filled] = np.arange(len(ids))
        values = {
            "token_vectors": tokens.vectors(ids),
            "positions": filled.nonzero()[1],
            "token_of_cell": token_of_cell,
            "filled": filled.astype(np.int32),
            "cell_of_token": np.flatnonzero(filled),
            "input_ids": ids[token_of_cell],
            "attention_mask": filled.astype(np.int64),
            "token_type_ids": np.zeros_like(token_of_cell),
        }
        (states,) = self._session.run([self._output], {name: values[name] for name in self._inputs})
        if self.is_export and states.ndim == 2:
            return np.asarray(states, np.float32)
        states = np.asarray(states[filled] if self.is_export else states, np.float32)
        return states[starts] if self._pool_first_token else np.add.reduceat(states, starts)
