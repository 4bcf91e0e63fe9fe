"""How weights and activations are rounded to bytes. Activations have fixed steps, so no sentence affects another."""

from torch import Tensor

# Seven bits: without VNNI, the fastest x86 kernel adds pairs of products in 16 bits, which eight would overflow.
WEIGHT_MAX = 64
# Real text may reach further than the probes that measured the ranges.
HEADROOM = 1.2
# A channel that the probes hardly moved is taken to reach this share of the widest one.
LEAST_RANGE = 1 / 16


def quantize_rows(matrix: Tensor, largest: int = WEIGHT_MAX) -> tuple[Tensor, Tensor]:
    """Round to symmetric int8, with a scale for each row."""
    scales = matrix.abs().amax(1).clamp(min=1e-12) / largest
    return (matrix / scales[:, None]).round().char(), scales


def activation_scales(ranges: Tensor, levels: int = 127) -> Tensor:
    """Return each channel's step, given the largest size that it takes.

    Narrow channels get finer steps, which costs their weights precision. The square root shares that out.
    """
    widest = ranges.max().clamp(min=1e-6)
    return HEADROOM * widest * (ranges / widest).clamp(min=LEAST_RANGE).sqrt() / levels
