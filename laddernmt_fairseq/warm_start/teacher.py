"""A teacher's weights under the names of `nn/layers.py`, whatever family they came from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..config.layers import LayerShape

Weights = dict[str, Tensor]


@dataclass(frozen=True)
class Embeddings:
    vectors: Tensor  # (V, D)
    rows: Mapping[str, int]  # Each symbol's row.

    def of(self, symbols: Sequence[str]) -> Tensor:
        """Return the symbols' vectors. Those that the teacher lacks, such as the blank, get its mean vector."""
        rows = torch.tensor([self.rows.get(symbol, -1) for symbol in symbols], dtype=torch.long)
        return self.vectors[rows].where(rows[:, None] >= 0, self.vectors.mean(0))


@dataclass(frozen=True)
class Teacher:
    """One direction of an autoregressive Transformer."""

    shape: LayerShape  # Of the encoder's layers.
    source: Embeddings  # As `nn.layers.embed` reads them, so without the factor √D.
    prefix: list[str]  # The symbols that the encoder reads before each sentence.
    encoder: Weights  # A whole `Stack`.
    decoder: Weights  # A `Stack` with cross-attention. Its self-attention is of no use without a causal mask.
    target: Embeddings  # The output layer's.
    # The teacher's own encoder, from one sentence's symbols to their (S, D) states, to check ours against.
    encode: Callable[[list[str]], Tensor]
    tie_embeddings: str = "none"

    @property
    def options(self) -> dict[str, Any]:
        """The options that a model must have to take this encoder."""
        shape = self.shape
        return dict(
            embed_dim=shape.dim,
            ffn_dim=shape.ffn_dim,
            attention_heads=shape.heads,
            attention_head_dim=shape.head_dim,
            encoder_layers=count_layers(self.encoder),
            norm=shape.norm,
            post_norm=int(shape.post_norm),
            activation=shape.activation,
            positions=shape.positions,
            prefix_length=len(self.prefix),
        )


def count_layers(stack: Weights) -> int:
    return len({name.split(".")[1] for name in stack if name.startswith("layers.")})


def within(weights: Weights, prefix: str) -> Weights:
    """Return the weights of one part, without the part's name."""
    return {name.removeprefix(f"{prefix}."): value for name, value in weights.items() if name.startswith(f"{prefix}.")}


def nested(parts: Mapping[str, Weights]) -> Weights:
    """Join the parts' weights, each under its part's name."""
    return {f"{prefix}.{name}": value for prefix, weights in parts.items() for name, value in weights.items()}


def linear(*parts: Weights, scale: float = 1.0) -> Weights:
    """Return one linear layer with the outputs of all the `parts`, times `scale`. A missing bias is zero."""
    weights = [part["weight"] for part in parts]
    biases = [part.get("bias", weight.new_zeros(len(weight))) for part, weight in zip(parts, weights, strict=True)]
    return dict(weight=scale * torch.cat(weights), bias=scale * torch.cat(biases))
