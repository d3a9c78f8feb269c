"""Writes a BERT encoder as an ONNX graph, straight from its weights.

The graph takes the tokens of several texts end to end, and returns a state for each. Only attention
sees them as padded rows, so texts of any lengths share a run and the matrix products waste nothing.
The token table stays outside, where workers share one mapped copy.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from tiergate.core.arrays import Floats

WeightsByName = Callable[[str], Floats]

FUSED = "com.microsoft"
INPUTS = {
    "token_vectors": (TensorProto.FLOAT, ["tokens", "width"]),
    # Each token's place in its text.
    "positions": (TensorProto.INT64, ["tokens"]),
    # For each cell of the padded rows, the token that it holds, and whether that is a real one.
    "token_of_cell": (TensorProto.INT64, ["texts", "longest"]),
    "filled": (TensorProto.INT32, ["texts", "longest"]),
    "cell_of_token": (TensorProto.INT64, ["tokens"]),
}
# Without VNNI, x86 adds two uint8 × int8 products in 16 bits. 2 × 255 × 63 cannot saturate them.
WEIGHT_LIMIT = 63


def bert_graph(weights: WeightsByName, config: Mapping[str, Any], quantised: bool) -> ModelProto:
    graph = _Graph(weights, config, quantised)
    hidden = graph.embeddings()
    for layer in range(config["num_hidden_layers"]):
        hidden = graph.layer(hidden, f"encoder.layer.{layer}")
    graph.nodes.append(helper.make_node("Identity", [hidden], ["last_hidden_state"]))
    shape = ["tokens", config["hidden_size"]]
    return helper.make_model(
        helper.make_graph(
            graph.nodes,
            "bert",
            [helper.make_tensor_value_info(name, *kind) for name, kind in INPUTS.items()],
            [helper.make_tensor_value_info("last_hidden_state", TensorProto.FLOAT, shape)],
            graph.constants,
        ),
        opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid(FUSED, 1)],
        ir_version=8,
    )


class _Graph:
    """Each method adds nodes and returns the name of their output."""

    def __init__(self, weights: WeightsByName, config: Mapping[str, Any], quantised: bool) -> None:
        self.weights = weights
        self.width = config["hidden_size"]
        self.heads = config["num_attention_heads"]
        self.epsilon = float(config.get("layer_norm_eps", 1e-12))
        self.quantised = quantised
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def embeddings(self) -> str:
        positions = self.weights("embeddings.position_embeddings.weight")
        positions = positions + self.weights("embeddings.token_type_embeddings.weight")[0]
        used = self.node("Gather", self.constant(positions), "positions")
        return self.norm(self.node("Add", "token_vectors", used), "embeddings")

    def layer(self, hidden: str, name: str) -> str:
        parts = [f"{name}.attention.self.{part}" for part in ("query", "key", "value")]
        biases = np.concatenate([self.weights(f"{part}.bias") for part in parts])
        rows = self.node(
            "MultiHeadAttention",
            *(self.node("Gather", each, "token_of_cell") for each in self.project(hidden, *parts)),
            self.constant(biases),
            "filled",
            domain=FUSED,
            num_heads=self.heads,
        )
        cells = self.node("Reshape", rows, self.constant(np.array([-1, self.width], np.int64)))
        attended = self.node("Gather", cells, "cell_of_token")
        hidden = self.residual(attended, hidden, f"{name}.attention.output")
        widened = self.node(
            "BiasGelu",
            *self.project(hidden, f"{name}.intermediate.dense"),
            self.weight(f"{name}.intermediate.dense.bias"),
            domain=FUSED,
        )
        return self.residual(widened, hidden, f"{name}.output")

    def residual(self, value: str, skip: str, name: str) -> str:
        (projected,) = self.project(value, f"{name}.dense")
        biased = self.node("Add", projected, self.weight(f"{name}.dense.bias"))
        return self.norm(self.node("Add", biased, skip), name)

    def norm(self, value: str, name: str) -> str:
        gain, bias = (self.weight(f"{name}.LayerNorm.{part}") for part in ("weight", "bias"))
        return self.node("LayerNormalization", value, gain, bias, epsilon=self.epsilon)

    def project(self, value: str, *names: str) -> list[str]:
        """Multiply by each named matrix. The caller adds the bias."""
        matrices = [self.weights(f"{name}.weight").T for name in names]
        if not self.quantised:
            return [self.node("MatMul", value, self.constant(matrix)) for matrix in matrices]
        # Each token has its own scale. ONNX Runtime's dynamic quantisation has one for the whole
        # batch, which would make a text's vector depend on its batch-mates.
        peak = self.node("ReduceMax", self.node("Abs", value), axes=[-1])
        step, zero = self.constant(np.float32(1 / 127)), self.constant(np.uint8(128))
        integers = self.node("QuantizeLinear", self.node("Div", value, peak), step, zero)
        products = []
        for matrix in matrices:
            scale = np.maximum(np.abs(matrix).max(axis=0), 1e-12) / WEIGHT_LIMIT
            product = self.node(
                "MatMulIntegerToFloat",
                integers,
                self.constant(np.rint(matrix / scale).astype(np.int8)),
                step,
                self.constant(scale),
                zero,
                domain=FUSED,
            )
            products.append(self.node("Mul", product, peak))
        return products

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        output = f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def weight(self, name: str) -> str:
        return self.constant(self.weights(name))

    def constant(self, value: Any) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name
