"""Linear and dropout layers that train faster on a CPU than torch's own."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..base.arithmetic import divide_up, round_up

# oneDNN compiles a bf16 kernel for each new shape, which costs more than running it.
# Padding the rows to a multiple of this leaves few shapes.
ROW_MULTIPLE = 64


def padded_bf16(x: Tensor) -> Tensor:
    """Convert (N, d) to bf16, and add rows of zeros up to a multiple of `ROW_MULTIPLE`."""
    rows = len(x)
    out = x.new_empty(round_up(rows, ROW_MULTIPLE), x.size(1), dtype=torch.bfloat16)
    out[:rows] = x
    out[rows:] = 0
    return out


class _Bf16Linear(torch.autograd.Function):
    """A linear layer that takes and returns fp32, but runs its three matrix products in bf16."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padded, weight = padded_bf16(x), weight.bfloat16()
        ctx.save_for_backward(padded, weight)
        product = (padded @ weight.T)[: len(x)].float()
        return product if bias is None else product.add_(bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor | None, Tensor | None]:
        x, weight = ctx.saved_tensors
        padded = padded_bf16(grad)
        bias_grad = grad.sum(0) if ctx.needs_input_grad[2] else None
        weight_grad = (padded.T @ x).float() if ctx.needs_input_grad[1] else None
        return (padded @ weight)[: len(grad)].float(), weight_grad, bias_grad


class FastPath(nn.Module):
    """A layer with a faster way to train on a CPU. `plain` turns that off, as a baseline for benchmarks."""

    plain = False


class Bf16Capable(FastPath):
    """A layer that can run its matrix products in bf16 while it trains on a CPU."""

    cpu_bf16 = False

    def uses_bf16(self, x: Tensor) -> bool:
        return self.cpu_bf16 and self.training and x.is_cpu and x.dtype == torch.float32

    def linear(self, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        if self.uses_bf16(x) and weight.numel():
            return _Bf16Linear.apply(x.flatten(0, -2), weight, bias).unflatten(0, x.shape[:-1])
        return F.linear(x.to(weight.dtype), weight, bias)


class Linear(Bf16Capable):
    def __init__(self, inputs: int, outputs: int, gain: float = 1.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(outputs, inputs))
        self.bias = nn.Parameter(torch.zeros(outputs))
        nn.init.xavier_uniform_(self.weight, gain)

    def forward(self, x: Tensor) -> Tensor:
        return self.linear(x, self.weight, self.bias)


class Projection(Bf16Capable):
    """Computes the logits over the vocabulary from a tied embedding table."""

    def __init__(self, table: nn.Embedding) -> None:
        super().__init__()
        self.table = table

    def forward(self, x: Tensor) -> Tensor:
        return self.linear(x, self.table.weight)


class Dropout(FastPath, nn.Dropout):
    """Dropout that splits each 64-bit random number into four draws, since drawing is the slow part."""

    def forward(self, x: Tensor) -> Tensor:
        if self.plain or not (self.training and x.is_cpu and self.p > 0):
            return F.dropout(x, self.p, self.training)
        bits = torch.empty(divide_up(x.numel(), 4), dtype=torch.int64).random_(-(2**63), None)
        draws = bits.view(torch.int16)[: x.numel()].view(x.shape)
        threshold = min(round(self.p * 2**16), 2**16 - 1) - 2**15
        return x * draws.to(x.dtype).ge_(threshold).div_(1 - self.p)
