"""Muon (Jordan et al. 2024): SGD with momentum, where each weight matrix's update is orthogonalised.

torch has a Muon from 2.9 on, but it takes matrices only and one at a time, in bf16 on any processor.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
import torch.distributed as dist
from fairseq.optim import register_optimizer
from fairseq.optim.adam import FairseqAdamConfig
from torch import Tensor, nn

from ..base import machine
from .fused_adam import FusedAdam

MOMENTUM = 0.95
# A stock model names no roles. Of its matrices, those further from square than this are taken for embeddings.
MAX_ASPECT_RATIO = 4
# The typical size of an Adam update, so that one learning rate serves both.
UPDATE_RMS = 0.2


class Role(str):
    """Says whether Muon or Adam updates a parameter.

    It is kept as the parameter's `param_group`, the one attribute that fairseq hands on to its fp32 copy in
    half precision. It reads "default" there, as fairseq's composite optimiser expects.
    """

    takes_muon = False


def assign_roles(model: nn.Module, muon_weights: Iterable[Tensor]) -> None:
    """Give the `muon_weights` to Muon, and the model's other parameters to Adam."""
    chosen = set(muon_weights)
    for parameter in model.parameters():
        role = Role("default")
        role.takes_muon = parameter in chosen
        parameter.param_group = role  # type: ignore[attr-defined]


def orthogonalize(matrices: Tensor) -> Tensor:
    """Bring the singular values of (N, rows, columns) near 1, by five Newton-Schulz steps."""
    if matrices.size(1) > matrices.size(2):
        return orthogonalize(matrices.mT).mT
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    if x.is_cpu and machine.has_fast_bf16():
        x = x.bfloat16()
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.to(matrices.dtype)


def orthogonalize_in_turns(matrices: Tensor) -> Tensor:
    """Orthogonalise the matrices, dividing the work among CPU ranks, which all hold the same ones."""
    if not (matrices.is_cpu and dist.is_initialized()):
        return orthogonalize(matrices)
    own, result = slice(dist.get_rank(), None, dist.get_world_size()), torch.zeros_like(matrices)
    result[own] = orthogonalize(matrices[own])
    dist.all_reduce(result)
    return result


class _MuonWithAdam(torch.optim.AdamW):
    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        group = self.param_groups[0]
        by_shape = defaultdict(list)
        for p in group["params"]:
            if p.grad is not None and p.numel() and self._takes_muon(p):
                by_shape[p.shape].append(p)
        for shape, matrices in by_shape.items():
            updates = orthogonalize_in_turns(torch.stack([self._take_momentum(p) for p in matrices]))
            for p, update in zip(matrices, updates, strict=True):
                p.mul_(1 - group["lr"] * group["weight_decay"])
                p.sub_(update, alpha=group["lr"] * UPDATE_RMS * max(shape) ** 0.5)
        return super().step(closure)

    def _takes_muon(self, p: Tensor) -> bool:
        """Return whether Muon updates this parameter. In a resumed run, its stored state decides, and not its role."""
        if state := self.state.get(p):
            return "momentum" in state
        if isinstance(role := getattr(p, "param_group", None), Role):
            return role.takes_muon
        return p.dim() == 2 and max(p.shape) <= MAX_ASPECT_RATIO * min(p.shape)

    def _take_momentum(self, p: Tensor) -> Tensor:
        """Return the Nesterov update, and clear the gradient so that Adam skips this matrix."""
        grad, p.grad = p.grad, None
        assert grad is not None
        if not self.state[p]:
            # Adam expects a step count in every state that it loads.
            self.state[p] = {"momentum": torch.zeros_like(p), "step": torch.zeros(())}
        return grad.lerp(self.state[p]["momentum"].lerp_(grad, 1 - MOMENTUM), MOMENTUM)


@register_optimizer("muon", dataclass=FairseqAdamConfig)
class Muon(FusedAdam):
    """Muon for the layers' matrices, and Adam, with its usual flags, for the rest."""

    torch_optimizer = _MuonWithAdam
    # Flattened, the matrices would all go to Adam. With --fp16, fairseq asks for --fp16-no-flatten-grads.
    supports_flat_params = False
