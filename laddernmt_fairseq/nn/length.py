"""Masks and shifts of padded rows, and the length transform that turns n vectors into any other number."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..subwords.symbols import EOS, PAD

MIN_SPREAD = 0.05

# Gives the padded width for rows of these (B,) lengths. A CUDA graph passes one that returns a fixed width.
WidthOf = Callable[[Tensor], int]


def longest(lengths: Tensor) -> int:
    return int(lengths.max())


def length_mask(lengths: Tensor, width_of: WidthOf = longest) -> Tensor:
    """Turn (B,) lengths into a (B, width) mask."""
    return torch.arange(width_of(lengths), device=lengths.device) < lengths[:, None]


def pack_left(values: Tensor, keep: Tensor, pad: int, width_of: WidthOf = longest) -> Tensor:
    """Move each row's kept values to its start, in order, and pad the rest. Both are (B, T)."""
    # Dropped values all land in column 0, which is then cut off.
    packed = values.new_full((len(values), 1 + values.size(1)), pad).scatter(1, keep.cumsum(1) * keep, values)
    return packed[:, 1 : 1 + width_of(keep.sum(1))].contiguous()


def shift_right(targets: Tensor) -> Tensor:
    """Return an autoregressive decoder's input for (B, T) `targets`. As in fairseq, it starts with EOS."""
    return F.pad(targets[:, :-1], (1, 0), value=EOS).masked_fill(targets == PAD, PAD)


def transform_length(
    x: Tensor, lengths: Tensor, new_lengths: Tensor, spread: Tensor | float, width_of: WidthOf = longest
) -> Tensor:
    """Resample (B, n, d) to (B, longest new length, d), in fp32: LT of section 3.2.1.

    Each output averages the inputs near its own relative position, under a Gaussian kernel whose σ is `spread`.
    """
    old = torch.arange(x.size(1), device=x.device)
    new = torch.arange(width_of(new_lengths), device=x.device)
    centres = (new + 0.5) * (lengths / new_lengths)[:, None] - 0.5
    logits = -(old - centres[..., None]).square() / (2 * spread**2)
    padding = old >= lengths[:, None, None]
    return logits.masked_fill(padding, -torch.inf).softmax(-1) @ x.float()


class LengthTransform(nn.Module):
    """`transform_length` with a trainable spread."""

    def __init__(self) -> None:
        super().__init__()
        self.raw_spread = nn.Parameter(torch.ones(1))

    @property
    def spread(self) -> Tensor:
        return self.raw_spread.float().clamp(min=MIN_SPREAD)

    def forward(self, x: Tensor, lengths: Tensor, new_lengths: Tensor, width_of: WidthOf = longest) -> Tensor:
        return transform_length(x, lengths, new_lengths, self.spread, width_of)
