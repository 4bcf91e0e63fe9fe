"""Masks and shifts of padded rows, and the length transform that turns n vectors into any other number."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..text.symbols import EOS, PAD

MIN_SPREAD = 0.05


def length_mask(lengths: Tensor) -> Tensor:
    """(B,) lengths to a (B, longest) mask."""
    return torch.arange(int(lengths.max()), device=lengths.device) < lengths[:, None]


def pack_left(values: Tensor, keep: Tensor, pad: int) -> Tensor:
    """Move each row's kept values to its start, in order, and pad the rest. Both are (B, T)."""
    mask = length_mask(keep.sum(1))
    return values.new_full(mask.shape, pad).masked_scatter(mask, values[keep])


def shift_right(targets: Tensor) -> Tensor:
    """What an autoregressive decoder reads to predict (B, T) `targets`. As in fairseq, it starts with EOS."""
    return F.pad(targets[:, :-1], (1, 0), value=EOS).masked_fill(targets == PAD, PAD)


def transform_length(x: Tensor, lengths: Tensor, new_lengths: Tensor, spread: Tensor | float) -> Tensor:
    """LT of section 3.2.1: each output averages the inputs near its own relative position.

    `x` is (B, n, d) and the result (B, longest new length, d), in fp32.
    """
    old = torch.arange(x.size(1), device=x.device)
    new = torch.arange(int(new_lengths.max()), device=x.device)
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

    def forward(self, x: Tensor, lengths: Tensor, new_lengths: Tensor) -> Tensor:
        return transform_length(x, lengths, new_lengths, self.spread)
