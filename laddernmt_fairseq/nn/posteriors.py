"""The posteriors q(Z|X,Y): ladder inference, and the baseline's separate network."""

from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from ..base.registry import Registry
from ..config.layers import LayerShape
from ..config.model_options import NatConfig
from .encoder import Sentences
from .fast import Linear
from .gaussian import FUSIONS, KL_FLOORS, Gaussian, kl_divergence
from .layers import Stack, embed
from .length import length_mask, transform_length

# Gives ε for a mean (B, Z, d) whose rows have the (B,) numbers of real slots.
Noise = Callable[[Tensor, Tensor], Tensor]

# About linear interpolation. It is fixed, so that the ladder posterior has no parameters.
RESAMPLING_SPREAD = 0.5


def standard_noise(like: Tensor, slots: Tensor) -> Tensor:
    return torch.randn_like(like)


def no_noise(like: Tensor, slots: Tensor) -> Tensor:
    return torch.zeros_like(like)


# Modules return tuples, since fairseq's NaN detector crashes on a dataclass.
class Latent(NamedTuple):
    z: Tensor  # (B, Z, d_z)
    slots: Tensor  # (B,)


class Inference(NamedTuple):
    """The posterior's sample and its KL, for one direction."""

    latent: Latent
    kl: Tensor  # (B, Z'): KL(q ‖ this direction's prior) at each slot, above its floor
    kl_mask: Tensor


def draw(gaussian: Gaussian, slots: Tensor, noise: Noise) -> Tensor:
    return gaussian.sample(noise(gaussian.mean, slots))


class Surroundings(NamedTuple):
    """The parts of the model that a posterior is built from."""

    cfg: NatConfig
    shape: LayerShape
    slots_per_token: int  # the head's
    langs: list[str]  # the languages that the model translates from
    # Gives an embedding table for reading the targets of the direction from a language.
    target_table: Callable[[str], nn.Embedding]


POSTERIORS = Registry[type["Posterior"]]("posterior")
register_posterior = POSTERIORS.register


class Posterior(nn.Module):
    """Infers the latent from a pair, for both directions. A new one defines `slots` and `infer`."""

    # Whether the prior is stretched to the number of `slots`. Otherwise it has one for each source token.
    stretches_prior: ClassVar[bool] = True
    # Whether it takes every width from `source.width_of`, so that a CUDA graph can capture it.
    has_static_shapes: ClassVar[bool] = False

    @classmethod
    def build(cls, model: Surroundings) -> "Posterior":
        return cls()

    def slots(self, source: Sentences) -> Tensor:
        """Return the (B,) numbers of latent vectors that the decoder gets. They depend on the source alone."""
        raise NotImplementedError

    def infer(self, source: Sentences, target: Sentences, noise: Noise) -> Inference:
        """Draw from q(Z|X,Y) for the direction that translates `source`."""
        raise NotImplementedError

    def forward(self, x: Sentences, y: Sentences, noise: Noise) -> tuple[Inference, Inference]:
        """Draw for both directions."""
        return self.infer(x, y, noise), self.infer(y, x, noise)

    def draw_prior(self, source: Sentences, noise: Noise) -> Latent:
        """Draw from p(Z|X), as at test time."""
        slots = self.slots(source)
        return Latent(draw(source.prior(slots), slots, noise), slots)


@register_posterior("ladder")
class LadderPosterior(Posterior):
    """Fuses the two priors in the first `shared_dims` dimensions (sections 3.2.2 and 3.3).

    The latent's length T_z is `fixed_slots` or, if that is 0, U(T_x + T_y)/2, where U is `upsample`.
    """

    has_static_shapes = True

    def __init__(self, shared_dims: int, fixed_slots: int, upsample: int, fusion: str) -> None:
        super().__init__()
        self.shared, self.private = slice(shared_dims), slice(shared_dims, None)
        self.fixed_slots = fixed_slots
        self.upsample = upsample
        self.fuse = FUSIONS[fusion]
        self.kl_floor = KL_FLOORS[fusion]

    @classmethod
    def build(cls, model: Surroundings) -> Posterior:
        cfg = model.cfg
        return cls(round(cfg.latent_dim * cfg.share_ratio), cfg.latent_slots, model.slots_per_token, cfg.fusion)

    def slots(self, source: Sentences) -> Tensor:
        if self.fixed_slots:
            return torch.full_like(source.lengths, self.fixed_slots)
        return self.upsample * source.lengths

    def infer(self, source: Sentences, target: Sentences, noise: Noise) -> Inference:
        """Draw for one direction, with the mean of both KLs.

        One KL alone would be least for a posterior that ignores the target.
        """
        # With nothing to share, the target cannot matter, so its encoder need not run.
        wanted, reverse = self(source, target if self.shared.stop else source, noise)
        return wanted._replace(kl=(wanted.kl + reverse.kl) / 2)

    def forward(self, x: Sentences, y: Sentences, noise: Noise) -> tuple[Inference, Inference]:
        slots = (self.slots(x) + self.slots(y)) // 2
        prior_x, prior_y = x.prior(slots).dims(self.shared), y.prior(slots).dims(self.shared)
        posterior = self.fuse(prior_x, prior_y)
        shared = Latent(draw(posterior, slots, noise), slots)

        def for_side(source: Sentences, prior: Gaussian) -> Inference:
            kl = (kl_divergence(posterior, prior) - self.kl_floor).sum(-1)
            return Inference(self._complete(shared, source, noise), kl, length_mask(slots, x.width_of))

        return for_side(x, prior_x), for_side(y, prior_y)

    def _complete(self, shared: Latent, source: Sentences, noise: Noise) -> Latent:
        """Resample the shared latent to the source's slots, which hides T_y, and append the private dimensions."""
        slots = self.slots(source)
        z = shared.z
        if not self.fixed_slots:
            z = transform_length(z, shared.slots, slots, RESAMPLING_SPREAD, source.width_of)
        private = draw(source.prior(slots).dims(self.private), slots, noise)
        return Latent(torch.cat([z, private], dim=-1), slots)


@register_posterior("none")
class NoPosterior(LadderPosterior):
    """The baseline with --latent-dim 0: an empty latent, and no network to infer it."""

    has_static_shapes = True

    @classmethod
    def build(cls, model: Surroundings) -> Posterior:
        return cls(shared_dims=0, fixed_slots=0, upsample=1, fusion=model.cfg.fusion)


class PosteriorNetwork(nn.Module):
    """Computes q(Z|X,Y) of Eq. 1: it encodes the target, and attends to that from each source position."""

    def __init__(self, target_table: nn.Embedding, shape: LayerShape, layers: int, latent_dim: int) -> None:
        super().__init__()
        self.table = target_table
        self.target_stack = Stack(shape, layers)
        self.source_stack = Stack(replace(shape, cross_attention=True), layers)
        self.project = Linear(shape.dim, 2 * latent_dim)

    def forward(self, source: Sentences, target: Sentences) -> Gaussian:
        memory = self.target_stack(embed(self.table, target.tokens), target.mask)
        states = self.source_stack(embed(source.encoder.table, source.tokens), source.mask, memory, target.mask)
        return Gaussian.from_projection(self.project(states))


@register_posterior("network")
class AuxiliaryPosterior(Posterior):
    """The baseline: each direction has its own network, and a latent for each source token."""

    stretches_prior = False
    has_static_shapes = True

    def __init__(self, by_source_lang: dict[str, PosteriorNetwork]) -> None:
        super().__init__()
        self.networks = nn.ModuleDict({f"from_{lang}": network for lang, network in by_source_lang.items()})

    @classmethod
    def build(cls, model: Surroundings) -> Posterior:
        sizes = model.shape, model.cfg.posterior_layers, model.cfg.latent_dim
        return cls({lang: PosteriorNetwork(model.target_table(lang), *sizes) for lang in model.langs})

    def slots(self, source: Sentences) -> Tensor:
        return source.lengths

    def infer(self, source: Sentences, target: Sentences, noise: Noise) -> Inference:
        slots = self.slots(source)
        posterior = self.networks[f"from_{source.lang}"](source, target)
        kl = kl_divergence(posterior, source.prior(slots)).sum(-1)
        return Inference(Latent(draw(posterior, slots, noise), slots), kl, source.mask)
