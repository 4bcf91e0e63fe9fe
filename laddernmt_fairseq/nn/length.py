"""Masks and shifts of padded rows, and the length transform that turns n vectors into any other number."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..text.symbols import EOS, PAD

MIN_SPREAD = 0.05

_fixed: ContextVar[tuple[int, list[Tensor]] | None] = ContextVar("fixed_width", default=None)


def longest(lengths: Tensor) -> int:
    """The width of a tensor whose rows have these (B,) lengths."""
    if (fixed := _fixed.get()) is None:
        return int(lengths.max())
    width, asked = fixed
    asked.append(lengths)
    return width


@contextmanager
def fixed_width(width: int) -> Iterator[list[Tensor]]:
    """Make `longest` give `width` in this thread, so that no shape depends on the data and nothing waits for a GPU.

    Longer rows are cut. So this collects the lengths that were asked about, for the caller to check afterwards.
    """
    asked: list[Tensor] = []
    token = _fixed.set((width, asked))
    try:
        yield asked
    finally:
        _fixed.reset(token)


def length_mask(lengths: Tensor) -> Tensor:
    """(B,) lengths to a (B, longest) mask."""
    return torch.arange(longest(lengths), device=lengths.device) < lengths[:, None]


def pack_left(values: Tensor, keep: Tensor, pad: int) -> Tensor:
    """Move each row's kept values to its start, in order, and pad the rest. Both are (B, T)."""
    # Column 0 takes all that is dropped.
    packed = values.new_full((len(values), 1 + values.size(1)), pad).scatter(1, keep.cumsum(1) * keep, values)
    return packed[:, 1 : 1 + longest(keep.sum(1))].contiguous()


def shift_right(targets: Tensor) -> Tensor:
    """What an autoregressive decoder reads to predict (B, T) `targets`. As in fairseq, it starts with EOS."""
    return F.pad(targets[:, :-1], (1, 0), value=EOS).masked_fill(targets == PAD, PAD)


def transform_length(x: Tensor, lengths: Tensor, new_lengths: Tensor, spread: Tensor | float) -> Tensor:
    """LT of section 3.2.1: each output averages the inputs near its own relative position.

    `x` is (B, n, d) and the result (B, longest new length, d), in fp32.
    """
    old = torch.arange(x.size(1), device=x.device)
    new = torch.arange(longest(new_lengths), device=x.device)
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
