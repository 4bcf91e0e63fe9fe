"""Guided dynamic routing (Zheng et al. 2019) into Past, Future and Redundant capsules.

More shapes: J capsules, C a capsule's width. Routing runs in fp32 or better.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from .agreement import agreement
from .fast import Linear

# Keeps the gradient of a norm finite at 0.
SQUASH_EPSILON = 1e-9


@dataclass(frozen=True)
class CapsuleShape:
    past: int
    future: int
    redundant: int
    dim: int
    rounds: int

    @property
    def count(self) -> int:
        return self.past + self.future + self.redundant

    @property
    def groups(self) -> dict[str, slice]:
        both = self.past + self.future
        return {"past": slice(self.past), "future": slice(self.past, both), "redundant": slice(both, self.count)}


class SourceTerms(NamedTuple):
    """The terms of routing that depend only on the source, and so are computed once. Each is batch first."""

    votes: Tensor  # (B, J, S, C): v_ij
    keys: Tensor  # (B, J, S, C): W_v v_ij
    mask: Tensor  # (B, 1, 1 or T, S): which positions vote
    first_term: Tensor  # (B, J, 1 or T, C): W_o Ω_j of round 1


class Routed(NamedTuple):
    capsules: Tensor  # (B, J, T, C): Ω_j
    assignments: Tensor  # (B, J, T, S): c_ij of the last round


def at_least_fp32(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def squash(s: Tensor) -> Tensor:
    """Shrink each vector to a length below 1, keeping its direction: Ω = s·|s| / (1 + |s|²)."""
    s = at_least_fp32(s)
    squared = s.square().sum(-1, keepdim=True)
    return s * ((squared + SQUASH_EPSILON).sqrt() / (1 + squared))


def assign(logits: Tensor, mask: Tensor) -> Tensor:
    """Return c_ij, the share of position i that goes to capsule j.

    The softmax is over capsules, so padding is masked after it.
    """
    return logits.softmax(1) * mask


def pool(assignments: Tensor, votes: Tensor) -> Tensor:
    """Return the capsules Ω_j = squash(Σ_i c_ij v_ij)."""
    with torch.autocast(votes.device.type, enabled=False):
        return squash(assignments @ votes)


class GuidedRouting(nn.Module):
    def __init__(self, dim: int, shape: CapsuleShape) -> None:
        super().__init__()
        self.shape = shape
        # Votes start short, or their sum would saturate the squash.
        self.to_votes = Linear(dim, shape.count * shape.dim, gain=shape.dim**-0.5)  # The W_j, stacked.
        self.from_vote = Linear(shape.dim, shape.dim, gain=shape.dim**0.5)  # W_v
        self.from_capsule = Linear(shape.dim, shape.dim)  # W_o
        self.from_state = Linear(dim, shape.dim)  # W_z
        self.w = nn.Parameter(torch.randn(shape.dim) * shape.dim**-0.5)

    def read(self, states: Tensor, mask: Tensor, group: slice = slice(None)) -> SourceTerms:
        """Compute the source terms of (B, S, D) states, for a `group` of the capsules. `mask` is (B, 1 or T, S)."""
        weight, bias = (p.unflatten(0, (self.shape.count, -1))[group] for p in self.to_votes.parameters())
        votes = self.to_votes.linear(states, weight.flatten(0, 1), bias.flatten())
        votes = at_least_fp32(votes).unflatten(2, (len(weight), -1)).transpose(1, 2).contiguous()
        mask = mask[:, None]
        first = pool(assign(votes.new_zeros(1, len(weight), 1, 1), mask), votes)
        return SourceTerms(votes, at_least_fp32(self.from_vote(votes)), mask, at_least_fp32(self.from_capsule(first)))

    def forward(self, source: SourceTerms, guides: Tensor) -> Routed:
        """Route the source into the capsules, guided by each of the decoder's (B, T, D) states z_t."""
        state_term, capsule_term = at_least_fp32(self.from_state(guides))[:, None], source.first_term
        logits = source.votes.new_zeros(())
        for rounds_left in reversed(range(self.shape.rounds - 1)):
            logits = logits + agreement(source.keys, capsule_term + state_term, at_least_fp32(self.w))
            assignments = assign(logits, source.mask)
            capsules = pool(assignments, source.votes)
            if rounds_left:
                capsule_term = at_least_fp32(self.from_capsule(capsules))
        return Routed(capsules, assignments)
