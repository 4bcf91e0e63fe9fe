"""A small builder of int8 ONNX graphs."""

from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor

OPSET = 18
IR_VERSION = 9
RUNTIME_DOMAIN = "com.microsoft"
INT8_MAX = 127
UINT8_ZERO = 128

# The name of a tensor in the graph.
Value = str


def quantize_rows(matrix: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Symmetric int8 with a scale for each row."""
    matrix = matrix.detach().float()
    scales = matrix.abs().amax(1).clamp(min=1e-12) / INT8_MAX
    return (matrix / scales[:, None]).round().char().numpy(), scales.numpy()


class Graph:
    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._names = (f"t{number}" for number in count())
        self._quantized: dict[Value, tuple[Value, Value]] = {}

    def constant(self, value: Any) -> Value:
        """Python floats become fp32, and Python integers int64."""
        array = np.asarray(value.detach().float() if isinstance(value, Tensor) else value)
        if array.dtype == np.float64:
            array = array.astype(np.float32)
        name = next(self._names)
        self._constants.append(numpy_helper.from_array(array, name))
        return name

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> Value:
        """Add a node. An input that is not a `Value` becomes a constant."""
        name = next(self._names)
        values = [item if isinstance(item, Value) else self.constant(item) for item in inputs]
        self._nodes.append(helper.make_node(kind, values, [name], **attributes))
        return name

    def linear(self, x: Value, weight: Tensor, bias: Tensor | None = None) -> Value:
        """x · weightᵀ + bias in int8."""
        activations, row_scales = self._quantize(x)
        weights, column_scales = quantize_rows(weight)
        product = self.op(
            "MatMulIntegerToFloat",
            activations,
            weights.T,
            1.0,
            column_scales,
            np.uint8(UINT8_ZERO),
            domain=RUNTIME_DOMAIN,
        )
        scaled = self.op("Mul", product, row_scales)
        return scaled if bias is None else self.op("Add", scaled, bias)

    def _quantize(self, x: Value) -> tuple[Value, Value]:
        """Scale each position on its own, so that no sentence affects another in its batch."""
        if x not in self._quantized:
            largest = self.op("Max", self.op("ReduceMax", self.op("Abs", x), [-1]), 1e-12)
            scales = self.op("Div", largest, float(INT8_MAX))
            self._quantized[x] = self.op("QuantizeLinear", self.op("Div", x, scales), 1.0, np.uint8(UINT8_ZERO)), scales
        return self._quantized[x]

    def to_model(self, input_name: str, outputs: dict[str, Value]) -> onnx.ModelProto:
        """The input and the outputs are int64 matrices."""
        nodes = self._nodes + [helper.make_node("Identity", [value], [name]) for name, value in outputs.items()]

        def matrix(name: str) -> onnx.ValueInfoProto:
            return helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", f"{name}_length"])

        graph = helper.make_graph(nodes, "laddernmt", [matrix(input_name)], list(map(matrix, outputs)), self._constants)
        opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(RUNTIME_DOMAIN, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
