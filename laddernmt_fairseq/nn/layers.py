"""A Transformer stack without a causal mask, in the form that a `LayerShape` describes.

It is batch first and uses torch's fused attention. `native/transformer.cpp` mirrors it, and `export/graphs` its
default form.
"""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..config.layers import MAX_DISTANCE, LayerShape
from .fast import Dropout, Linear

# Residual branches start small, so that at first a layer passes its input on.
BRANCH_GAIN = 0.1
RMS_NORM_EPSILON = 1e-6


def position_frequencies(dim: int, device: torch.device | None = None, steps: int = 0) -> Tensor:
    """Return the (D / 2,) frequencies of the sinusoids, which fall from 1 to 1 / 10000 in so many `steps`."""
    return torch.exp(torch.arange(dim // 2, device=device) * (-math.log(10000) / (steps or dim // 2)))


def add_positions(x: Tensor, kind: str = "sinusoids") -> Tensor:
    """Add sinusoidal positions of this `kind` to (B, T, D)."""
    first, steps = (2, x.size(2) // 2 - 1) if kind == "fairseq_sinusoids" else (0, 0)
    places = torch.arange(first, first + x.size(1), device=x.device)
    angles = places[:, None] * position_frequencies(x.size(2), x.device, steps)
    return x + torch.cat([angles.sin(), angles.cos()], dim=-1).to(x)


def distance_bias(biases: Tensor, length: int) -> Tensor:
    """Return each head's bias from each query to each key: (heads, T, T). `biases` has a column for each distance."""
    places = torch.arange(length, device=biases.device)
    return biases[:, (places - places[:, None]).clamp(-MAX_DISTANCE, MAX_DISTANCE) + MAX_DISTANCE]


def favour_near_positions(heads: int) -> Tensor:
    """Return biases for `distance_bias` that fall with the log of the distance, more steeply in each further head."""
    distances = torch.arange(-MAX_DISTANCE, MAX_DISTANCE + 1).abs()
    return -3 * torch.arange(1, heads + 1)[:, None] / heads * distances.log1p()


def gated_gelu(x: Tensor) -> Tensor:
    """Multiply the second half of the channels by the GELU of the first, as T5 1.1 does."""
    gate, value = x.chunk(2, dim=-1)
    return F.gelu(gate, approximate="tanh") * value


ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = dict(relu=F.relu, gelu=F.gelu, swish=F.silu, gated_gelu=gated_gelu)


def new_norm(shape: LayerShape) -> nn.LayerNorm | nn.RMSNorm:
    return nn.RMSNorm(shape.dim, RMS_NORM_EPSILON) if shape.norm == "rms" else nn.LayerNorm(shape.dim)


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
        self.norm = new_norm(shape)
        self.query = Linear(shape.dim, width, gain=2**-0.5)
        self.key_value = Linear(shape.dim, 2 * width)
        self.output = Linear(width, shape.dim, BRANCH_GAIN)

    def forward(self, x: Tensor, key_mask: Tensor, memory: Tensor | None = None, bias: Tensor | None = None) -> Tensor:
        """Attend from x (B, T, D) to memory (B, S, D), or to x itself. `bias` (heads, T, S) adds to the scores."""
        keys, values = self.key_value(x if memory is None else memory).chunk(2, dim=-1)
        q, k, v = (t.unflatten(2, (self.heads, -1)).transpose(1, 2) for t in (self.query(x), keys, values))
        visible = key_mask[:, None, None]
        mixed = F.scaled_dot_product_attention(q, k, v, visible if bias is None else bias.where(visible, -torch.inf))
        return self.output(mixed.transpose(1, 2).flatten(2))


class FeedForward(nn.Module):
    def __init__(self, shape: LayerShape) -> None:
        super().__init__()
        self.norm = new_norm(shape)
        self.expand = Linear(shape.dim, shape.ffn_dim * (2 if shape.activation == "gated_gelu" else 1))
        self.activation = ACTIVATIONS[shape.activation]
        self.output = Linear(shape.ffn_dim, shape.dim, BRANCH_GAIN)

    def forward(self, x: Tensor) -> Tensor:
        return self.output(self.activation(self.expand(x)))


class Layer(nn.Module):
    def __init__(self, shape: LayerShape) -> None:
        super().__init__()
        self.shape = shape
        self.taps = nn.Parameter(torch.zeros(3, shape.dim)) if shape.neighbours else None
        self.copy = Linear(shape.dim, shape.copies * shape.dim) if shape.copies else None
        self.self_attention = Attention(shape)
        self.cross_attention = Attention(shape) if shape.cross_attention else None
        self.feed_forward = FeedForward(shape)
        self.dropout = Dropout(shape.dropout)

    def forward(
        self, x: Tensor, mask: Tensor, memory: Tensor | None, memory_mask: Tensor | None, bias: Tensor | None = None
    ) -> Tensor:
        if self.copy is not None:
            x = x + self.dropout(self.copy(memory)).reshape(x.shape)
        if self.taps is not None:
            x = mix_neighbours(x, mask, self.taps)
        x = self._add(self.self_attention, x, mask, None, bias)
        if self.cross_attention is not None:
            x = self._add(self.cross_attention, x, memory_mask, memory)
        return self._add(self.feed_forward, x)

    def _add(self, block: Attention | FeedForward, x: Tensor, *inputs: Tensor | None) -> Tensor:
        """Add a block's output to the residual stream, with the block's norm before the block or after the sum."""
        if self.shape.post_norm:
            return block.norm(x + self.dropout(block(x, *inputs)))
        return x + self.dropout(block(block.norm(x), *inputs))


class Stack(nn.Module):
    """A Transformer encoder or, given a memory, a parallel decoder. It adds the positions itself."""

    def __init__(self, shape: LayerShape, layers: int) -> None:
        super().__init__()
        self.shape = shape
        self.distance_biases = (
            nn.Parameter(favour_near_positions(shape.heads)) if shape.positions == "distances" else None
        )
        self.dropout = Dropout(shape.dropout)
        self.layers = nn.ModuleList(Layer(shape) for _ in range(layers))
        self.norm = nn.Identity() if shape.post_norm else new_norm(shape)

    def freeze_feed_forward(self) -> None:
        for block in self.modules():
            if isinstance(block, FeedForward):
                block.expand.weight.requires_grad = block.output.weight.requires_grad = False

    def start(self, x: Tensor) -> tuple[Tensor, Tensor | None]:
        """Return the first layer's input, and the bias for self-attention. One of the two holds the positions."""
        if self.distance_biases is not None:
            return self.dropout(x), distance_bias(self.distance_biases, x.size(1))
        return self.dropout(add_positions(x, self.shape.positions)), None

    def forward(
        self, x: Tensor, mask: Tensor, memory: Tensor | None = None, memory_mask: Tensor | None = None
    ) -> Tensor:
        x, bias = self.start(x)
        for layer in self.layers:
            x = layer(x, mask, memory, memory_mask, bias)
        return self.norm(x)
