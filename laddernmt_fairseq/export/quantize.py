"""Quantising weights and activations to bytes. Activations have static scales, so no sentence affects another."""

import torch.nn.functional as F
from torch import Tensor

# Seven bits: without VNNI, the fastest x86 kernel adds pairs of products in 16 bits, which eight would overflow.
WEIGHT_MAX = 64
# Weights that add up to this, times the largest input, still fit in 16 bits.
SUM_MAX = (2**15 - 1) // 255
# Real text may reach further than the calibration data.
HEADROOM = 1.2
# A channel that stayed near 0 in calibration is taken to reach this share of the widest one.
LEAST_RANGE = 1 / 16


def quantize_rows(matrix: Tensor, largest: int = WEIGHT_MAX) -> tuple[Tensor, Tensor]:
    """Quantise to symmetric int8. Return the integers, and a scale for each row."""
    scales = matrix.abs().amax(1).clamp(min=1e-12) / largest
    return (matrix / scales[:, None]).round().char(), scales


def quantize_for_short_sums(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """Like `quantize_rows`, but so that four pairs of products fit in 16 bits too, whatever the inputs are.

    Without VNNI the native kernels then widen their sums a quarter as often. That costs about half a bit of precision.
    """
    scales = (matrix.abs().amax(1) / WEIGHT_MAX).maximum(_largest_short_sums(matrix) / SUM_MAX).clamp(min=1e-12)
    integers = (matrix / scales[:, None]).round()
    while (too_large := _largest_short_sums(integers) > SUM_MAX).any():  # Rounding may have added up to 4.
        scales[too_large] *= 1.01
        integers[too_large] = (matrix[too_large] / scales[too_large, None]).round()
    return integers.char(), scales


def _largest_short_sums(matrix: Tensor) -> Tensor:
    """Return each row's largest sum of the weights that have one sign and share a sum of 16 bits.

    Of each 16 columns, the even pairs share one such sum and the odd pairs another.
    """
    pairs = F.pad(matrix, (0, -matrix.shape[1] % 16)).view(len(matrix), -1, 4, 2, 2)
    positive, negative = (side.clamp(min=0).sum((2, 4)).amax((1, 2)) for side in (pairs, -pairs))
    return positive.maximum(negative)


def activation_scales(ranges: Tensor, levels: int = 127) -> Tensor:
    """Return each channel's quantisation scale, given its largest absolute value.

    A finer scale for a narrow channel costs precision in the weights that it is folded into. The square root divides
    the error between the two.
    """
    widest = ranges.max().clamp(min=1e-6)
    return HEADROOM * widest * (ranges / widest).clamp(min=LEAST_RANGE).sqrt() / levels


def balanced_scales(ranges: Tensor, weight: Tensor) -> Tensor:
    """Return the scales for the input of one (outputs, channels) `weight`, finer where a channel's weights are larger.

    T5's last states have a few channels that are 50 times as wide as the rest, and that its word vectors barely read.
    """
    sizes = weight.square().mean(0).sqrt()
    sizes = sizes.clamp(min=1e-3 * float(sizes.max()) + 1e-12)
    return activation_scales(ranges * sizes) / sizes
