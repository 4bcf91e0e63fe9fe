"""A small builder of ONNX graphs."""

from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor

from ..calibration import Ranges

OPSET = 18
IR_VERSION = 9
RUNTIME_DOMAIN = "com.microsoft"

# The name of a tensor in the graph.
Value = str


class Graph:
    def __init__(self, ranges: Ranges) -> None:
        self.ranges = ranges
        self._inputs: list[onnx.ValueInfoProto] = []
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._names = (f"t{number}" for number in count())

    def tokens(self, name: str) -> Value:
        """Add a (B, T) input."""
        self._inputs.append(helper.make_tensor_value_info(name, TensorProto.INT64, [None] * 2))
        return name

    def vectors(self, name: str) -> Value:
        """Add a (B, T, D) input."""
        self._inputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, [None] * 3))
        return name

    def constant(self, value: Any) -> Value:
        """Add a constant. Python floats become fp32, and Python integers int64."""
        array = np.asarray(value.detach() if isinstance(value, Tensor) else value)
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

    def size(self, x: Value, axis: int) -> Value:
        return self.op("Gather", self.op("Shape", x), axis)

    def to_float(self, x: Value) -> Value:
        return self.op("Cast", x, to=TensorProto.FLOAT)

    def to_model(self, outputs: dict[str, Value]) -> onnx.ModelProto:
        nodes = self._nodes + [helper.make_node("Identity", [value], [name]) for name, value in outputs.items()]
        declared = list(map(helper.make_empty_tensor_value_info, outputs))
        graph = helper.make_graph(nodes, "laddernmt", self._inputs, declared, self._constants)
        opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(RUNTIME_DOMAIN, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
