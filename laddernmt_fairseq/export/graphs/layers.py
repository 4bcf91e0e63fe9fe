"""The Transformer stack and the length transform."""

import math
from typing import Any

from torch import Tensor, nn

from ...nn.fast import Linear
from ...nn.layers import Attention, FeedForward, Layer, Stack, position_frequencies
from . import int8
from .builder import RUNTIME_DOMAIN, Graph, Value


def embed(g: Graph, table: nn.Embedding, tokens: Value) -> Value:
    rows, scales = int8.quantize_rows(table.weight * math.sqrt(table.embedding_dim), largest=127)
    return g.op("Mul", g.to_float(g.op("Gather", rows, tokens)), g.op("Gather", scales[:, None], tokens))


def float_linear(g: Graph, module: Linear, x: Value) -> Value:
    """Apply a linear layer in fp32. That suits narrow matrices, where int8 would save nothing."""
    return g.op("Add", g.op("MatMul", x, module.weight.T), module.bias)


def position_column(g: Graph, length: Value) -> Value:
    """Return 0, 1, 2, ... as (length, 1)."""
    return g.op("Unsqueeze", g.to_float(g.op("Range", 0, length, 1)), [1])


def transform_length(g: Graph, x: Value, new_length: Value, spread: Any) -> Value:
    length = g.size(x, 1)
    ratio = g.op("Div", g.to_float(length), g.to_float(new_length))
    centres = g.op("Sub", g.op("Mul", g.op("Add", position_column(g, new_length), 0.5), ratio), 0.5)
    distances = g.op("Sub", g.op("Transpose", position_column(g, length)), centres)
    logits = g.op("Mul", g.op("Mul", distances, distances), -1 / (2 * spread**2))
    return g.op("MatMul", g.op("Softmax", logits), x)


def stack(g: Graph, module: Stack, x: Value, memory: Value | None = None) -> Value:
    angles = g.op("Mul", position_column(g, g.size(x, 1)), position_frequencies(module.shape.dim))
    x = g.op("Add", x, g.op("Concat", g.op("Sin", angles), g.op("Cos", angles), axis=-1))
    for layer in module.layers:
        assert isinstance(layer, Layer)
        if layer.taps is not None:
            x = mix_neighbours(g, x, layer.taps)
        x = g.op("Add", x, attention(g, layer.self_attention, x))
        if layer.cross_attention is not None:
            x = g.op("Add", x, attention(g, layer.cross_attention, x, memory))
        x = g.op("Add", x, feed_forward(g, layer.feed_forward, x))
    return norm(g, module.norm, x)


def mix_neighbours(g: Graph, x: Value, taps: Tensor) -> Value:
    padded = g.op("Pad", x, [0, 1, 0, 0, 1, 0])
    before, after = g.op("Slice", padded, [0], [-2], [1]), g.op("Slice", padded, [2], [2**62], [1])
    return g.op("Sum", g.op("Mul", before, taps[0]), g.op("Mul", x, 1 + taps[1]), g.op("Mul", after, taps[2]))


def attention(g: Graph, module: Attention, x: Value, memory: Value | None = None) -> Value:
    normed = quantized_norm(g, module.norm, x, module.query)
    read = normed if memory is None else quantize(g, memory, module.key_value)
    key_weight, value_weight = module.key_value.weight.chunk(2)
    key_bias, value_bias = module.key_value.bias.chunk(2)
    scales = int8.scales_of(g, module.output)
    queries = int8.linear(g, normed, module.query.weight, module.query.bias)
    keys = int8.linear(g, read, key_weight, key_bias)
    values = int8.linear(g, read, value_weight / scales[:, None], value_bias / scales)
    mixed = g.op("MultiHeadAttention", queries, keys, values, num_heads=module.heads, domain=RUNTIME_DOMAIN)
    return int8.linear(g, int8.to_quantized(g, mixed, scales), module.output.weight, module.output.bias)


def feed_forward(g: Graph, module: FeedForward, x: Value) -> Value:
    normed, scales = quantized_norm(g, module.norm, x, module.expand), int8.scales_of(g, module.output, levels=255)
    hidden = int8.linear_relu(g, normed, module.expand.weight, module.expand.bias, scales)
    return int8.linear(g, hidden, module.output.weight, module.output.bias)


def norm(g: Graph, module: nn.Module, x: Value, divisor: Tensor | float = 1.0) -> Value:
    assert isinstance(module, nn.LayerNorm)
    return g.op("LayerNormalization", x, module.weight / divisor, module.bias / divisor, epsilon=module.eps)


def quantized_norm(g: Graph, module: nn.Module, x: Value, reader: nn.Module) -> int8.Quantized:
    """Apply a layer norm, and quantise its output with the scales of the layer that reads it."""
    scales = int8.scales_of(g, reader)
    return int8.to_quantized(g, norm(g, module, x, scales), scales)


def quantize(g: Graph, x: Value, module: nn.Module) -> int8.Quantized:
    scales = int8.scales_of(g, module)
    return int8.to_quantized(g, g.op("Mul", x, 1 / scales), scales)
