"""Diagonal Gaussians and ladder inference. All of it runs in fp32."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

MIN_STD = 1e-3


class Gaussian(NamedTuple):
    """Independent normal variables. Both fields are (B, Z, d_z)."""

    mean: Tensor
    std: Tensor

    @classmethod
    def from_projection(cls, x: Tensor) -> "Gaussian":
        """Split `x` into the mean and, through a softplus, σ (section 3.2.1)."""
        mean, raw_std = x.float().chunk(2, dim=-1)
        return cls(mean, F.softplus(raw_std) + MIN_STD)

    def sample(self, noise: Tensor) -> Tensor:
        """Draw with the reparameterisation trick. Zero noise gives the mean."""
        return self.mean + noise * self.std

    def dims(self, which: slice) -> "Gaussian":
        """Return the Gaussian over a slice of the latent's dimensions."""
        return Gaussian(self.mean[..., which], self.std[..., which])


def fuse(a: Gaussian, b: Gaussian) -> Gaussian:
    """Combine two priors by ladder inference (section 3.2.2), which gives the narrower one more weight."""
    share_of_a = b.std / (a.std + b.std)
    return Gaussian(torch.lerp(b.mean, a.mean, share_of_a), a.std * share_of_a)


def multiply(a: Gaussian, b: Gaussian) -> Gaussian:
    """Return the normalised product of two densities. It is `fuse` with variances in place of σ."""
    fused = fuse(Gaussian(a.mean, a.std.square()), Gaussian(b.mean, b.std.square()))
    return Gaussian(fused.mean, fused.std.sqrt())


def kl_divergence(q: Gaussian, p: Gaussian) -> Tensor:
    """Return KL(q ‖ p) for each dimension."""
    ratio = q.std / p.std
    return (ratio.square() + ((q.mean - p.mean) / p.std).square() - 1) / 2 - ratio.log()


FUSIONS = {"ladder": fuse, "product": multiply}

# A fused Gaussian is narrower than its parents, so the two KLs never both vanish.
# This is each one's value, for one dimension, where their sum is least: at equal parents.
KL_FLOORS = {"ladder": math.log(2) - 3 / 8, "product": math.log(2) / 2 - 1 / 4}
