"""Matrix products in int8."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ..quantize import WEIGHT_MAX, activation_scales, quantize_rows
from .builder import RUNTIME_DOMAIN, Graph, Value

ZERO = np.uint8(128)


class Quantized(NamedTuple):
    """Activations quantised to uint8: they stand for (value - zero) · scales."""

    value: Value
    scales: Tensor  # (D,)
    zero: np.uint8 = ZERO


def scales_of(g: Graph, module: nn.Module, levels: int = 127) -> Tensor:
    return activation_scales(g.ranges[module], levels)


def to_quantized(g: Graph, scaled: Value, scales: Tensor) -> Quantized:
    """Round to uint8. `scaled` is already divided by the `scales`, which costs nothing in the layer that makes it."""
    return Quantized(g.op("QuantizeLinear", scaled, 1.0, ZERO), scales)


def linear(g: Graph, x: Quantized, weight: Tensor, bias: Tensor | None = None) -> Value:
    """Return x · weightᵀ + bias in fp32, from an int8 product."""
    weights, scales = quantize_rows(weight * x.scales)
    inputs = [x.value, weights.T, 1.0, scales, x.zero, *([] if bias is None else ["", bias])]
    return g.op("MatMulIntegerToFloat", *inputs, domain=RUNTIME_DOMAIN)


def linear_relu(g: Graph, x: Quantized, weight: Tensor, bias: Tensor, output_scales: Tensor) -> Quantized:
    """Return relu(x · weightᵀ + bias), quantised. Rounding to uint8 clips at 0, so the ReLU is free."""
    weights, scales = quantize_rows(weight * x.scales)
    rows, zero = g.op("Flatten", x.value, axis=2), np.uint8(0)
    offsets = (bias.double() / scales).round().clamp(-(2**30), 2**30).int()
    inputs = [rows, 1.0, x.zero, weights.T, scales / output_scales, torch.zeros_like(weights[:, 0]), offsets, 1.0, zero]
    shape = g.op("Concat", g.op("Shape", x.value, end=2), [-1], axis=0)
    return Quantized(g.op("Reshape", g.op("QGemm", *inputs, domain=RUNTIME_DOMAIN), shape), output_scales, zero)


def chosen_rows_times(g: Graph, table: Tensor, rows: Value, x: Quantized) -> Value:
    """Multiply each sentence's own (B, K) `rows` of the table by its (B, L, D) vectors: (B, K, L).

    The table stands on the left, since the kernel must repack its right side at each call.
    """
    weights, scales = quantize_rows(table * x.scales, WEIGHT_MAX - 1)
    left = g.op("Gather", (weights + WEIGHT_MAX).byte(), rows)
    signed = g.op("QuantizeLinear", g.op("DequantizeLinear", x.value, 1.0, x.zero), 1.0, np.int8(0))
    right = g.op("Transpose", signed, perm=[0, 2, 1])
    product = g.op("MatMulIntegerToFloat", left, right, 1.0, 1.0, np.uint8(WEIGHT_MAX), domain=RUNTIME_DOMAIN)
    return g.op("Mul", product, g.op("Gather", scales[:, None], rows))
