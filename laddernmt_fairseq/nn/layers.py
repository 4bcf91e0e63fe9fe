"""A pre-norm Transformer stack without a causal mask.

It is batch first and uses torch's fused attention. `export/graphs` and `native/transformer.cpp` mirror it.
"""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .fast import Dropout, Linear

# Residual branches start small, so that at first a layer passes its input on.
BRANCH_GAIN = 0.1


@dataclass(frozen=True)
class LayerShape:
    dim: int
    ffn_dim: int
    heads: int
    head_dim: int
    dropout: float
    cross_attention: bool = False
    neighbours: bool = False


def position_frequencies(dim: int, device: torch.device | None = None) -> Tensor:
    return torch.exp(torch.arange(dim // 2, device=device) * (-math.log(10000) / (dim // 2)))


def add_positions(x: Tensor) -> Tensor:
    """Add sinusoidal positions to (B, T, D)."""
    angles = torch.arange(x.size(1), device=x.device)[:, None] * position_frequencies(x.size(2), x.device)
    return x + torch.cat([angles.sin(), angles.cos()], dim=-1).to(x)


def embedding_table(size: int, dim: int) -> nn.Embedding:
    table = nn.Embedding(size, dim)
    nn.init.normal_(table.weight, std=dim**-0.5)
    return table


def embed(table: nn.Embedding, tokens: Tensor) -> Tensor:
    """Look up the tokens' embeddings, scaled by √D."""
    return table(tokens) * math.sqrt(table.embedding_dim)


def mix_neighbours(x: Tensor, mask: Tensor, taps: Tensor) -> Tensor:
    """Add a depthwise convolution over three positions to (B, T, D). `taps` is its (3, D) kernel."""
    padded = F.pad(x * mask[..., None], (0, 0, 1, 1))
    return (x * (1 + taps[1])).addcmul(padded[:, :-2], taps[0]).addcmul(padded[:, 2:], taps[2])


class Attention(nn.Module):
    def __init__(self, shape: LayerShape) -> None:
        super().__init__()
        width = shape.heads * shape.head_dim
        self.heads = shape.heads
        self.norm = nn.LayerNorm(shape.dim)
        self.query = Linear(shape.dim, width, gain=2**-0.5)
        self.key_value = Linear(shape.dim, 2 * width)
        self.output = Linear(width, shape.dim, BRANCH_GAIN)

    def forward(self, x: Tensor, key_mask: Tensor, memory: Tensor | None = None) -> Tensor:
        """Attend from x (B, T, D) to memory (B, S, D), or to x itself."""
        x = self.norm(x)
        keys, values = self.key_value(x if memory is None else memory).chunk(2, dim=-1)
        q, k, v = (t.unflatten(2, (self.heads, -1)).transpose(1, 2) for t in (self.query(x), keys, values))
        mixed = F.scaled_dot_product_attention(q, k, v, key_mask[:, None, None])
        return self.output(mixed.transpose(1, 2).flatten(2))


class FeedForward(nn.Module):
    def __init__(self, shape: LayerShape) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(shape.dim)
        self.expand = Linear(shape.dim, shape.ffn_dim)
        self.output = Linear(shape.ffn_dim, shape.dim, BRANCH_GAIN)

    def forward(self, x: Tensor) -> Tensor:
        return self.output(self.expand(self.norm(x)).relu())


class Layer(nn.Module):
    def __init__(self, shape: LayerShape) -> None:
        super().__init__()
        self.taps = nn.Parameter(torch.zeros(3, shape.dim)) if shape.neighbours else None
        self.self_attention = Attention(shape)
        self.cross_attention = Attention(shape) if shape.cross_attention else None
        self.feed_forward = FeedForward(shape)
        self.dropout = Dropout(shape.dropout)

    def forward(self, x: Tensor, mask: Tensor, memory: Tensor | None, memory_mask: Tensor | None) -> Tensor:
        if self.taps is not None:
            x = mix_neighbours(x, mask, self.taps)
        x = x + self.dropout(self.self_attention(x, mask))
        if self.cross_attention is not None:
            x = x + self.dropout(self.cross_attention(x, memory_mask, memory))
        return x + self.dropout(self.feed_forward(x))


class Stack(nn.Module):
    """A Transformer encoder or, with `cross_attention`, a parallel decoder. It adds the positions itself."""

    def __init__(self, shape: LayerShape, layers: int) -> None:
        super().__init__()
        self.dropout = Dropout(shape.dropout)
        self.layers = nn.ModuleList(Layer(shape) for _ in range(layers))
        self.norm = nn.LayerNorm(shape.dim)

    def forward(
        self, x: Tensor, mask: Tensor, memory: Tensor | None = None, memory_mask: Tensor | None = None
    ) -> Tensor:
        x = self.dropout(add_positions(x))
        for layer in self.layers:
            x = layer(x, mask, memory, memory_mask)
        return self.norm(x)
