"""Routing's agreement scores w · tanh(K + Q), computed in chunks so that all those vectors never exist at once.

tanh(x) is computed as 2σ(2x) − 1, since torch's sigmoid is four times as fast as its tanh on a CPU.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any

import torch
from torch import Tensor

# Elements of tanh(K + Q) that exist at one time. On a CPU they stay in the cache.
CHUNK_ELEMENTS = {"cpu": 2**17, "cuda": 2**25}


def agreement(keys: Tensor, queries: Tensor, w: Tensor) -> Tensor:
    """Score source terms (B, J, S, C) against target terms (B, J, T, C), with w (C,). Return (B, J, T, S)."""
    with torch.autocast(keys.device.type, enabled=False):
        return _Agreement.apply(keys.flatten(0, 1), queries.flatten(0, 1), w).unflatten(0, keys.shape[:2])


def _chunks(keys: Tensor, queries: Tensor) -> Iterator[tuple[slice, slice, Tensor]]:
    """Yield a slice of the rows, a slice of the steps, and their σ(2(K + Q)): (rows, steps, S, C)."""
    rows, steps = queries.shape[:2]
    doubled = 2 * queries
    fitting = max(1, CHUNK_ELEMENTS.get(keys.device.type, CHUNK_ELEMENTS["cpu"]) // keys[0].numel())
    row_count, step_count = max(1, fitting // steps), min(fitting, steps)
    # Reuse one buffer: fresh memory for each chunk can cost more than the arithmetic.
    buffer = keys.new_empty(min(rows, row_count), step_count, *keys.shape[1:])
    for row, step in product(range(0, rows, row_count), range(0, steps, step_count)):
        n, t = slice(row, row + row_count), slice(step, step + step_count)
        chunk = buffer[: rows - row, : steps - step]
        yield n, t, torch.add(doubled[n, t, None], keys[n, None], alpha=2, out=chunk).sigmoid_()


class _Agreement(torch.autograd.Function):
    """Computes the scores and saves only K, Q and w. The backward pass computes each chunk again."""

    @staticmethod
    def forward(ctx: Any, keys: Tensor, queries: Tensor, w: Tensor) -> Tensor:
        ctx.save_for_backward(keys, queries, w)
        scores = keys.new_empty(*queries.shape[:2], keys.size(1))
        for n, t, hidden in _chunks(keys, queries):
            scores[n, t] = hidden @ w
        return 2 * scores - w.sum()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        keys, queries, w = ctx.saved_tensors
        keys_grad, queries_grad, w_grad = map(torch.zeros_like, (keys, queries, w))
        for n, t, hidden in _chunks(keys, queries):
            w_grad += grad[n, t].flatten() @ hidden.flatten(0, 2)
            # σ(1 − σ) times the gradient. The last factor, 4w, is constant, so it is applied at the end.
            inner = torch.ops.aten.sigmoid_backward(grad[n, t, :, None].expand_as(hidden), hidden)
            keys_grad[n] += inner.sum(1)
            queries_grad[n, t] = inner.sum(2)
        return keys_grad * (4 * w), queries_grad * (4 * w), 2 * w_grad - grad.sum()
