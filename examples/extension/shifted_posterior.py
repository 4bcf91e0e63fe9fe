"""A posterior that shifts the source's prior by a summary of the target. Pick it with --posterior shifted."""

import torch
from torch import Tensor, nn

from laddernmt_fairseq.extend import (
    Gaussian,
    Inference,
    Latent,
    Noise,
    Posterior,
    Sentences,
    Surroundings,
    kl_divergence,
    masked_mean,
    register_posterior,
)


@register_posterior("shifted")
class ShiftedPosterior(Posterior):
    stretches_prior = False  # The latent has a slot for each source token.

    def __init__(self, latent_dim: int) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.ones(latent_dim))

    @classmethod
    def build(cls, model: Surroundings) -> Posterior:
        return cls(model.cfg.latent_dim)

    def slots(self, source: Sentences) -> Tensor:
        return source.lengths

    def infer(self, source: Sentences, target: Sentences, noise: Noise) -> Inference:
        slots = self.slots(source)
        prior, summary = source.prior(slots), masked_mean(target.token_prior.mean, target.mask)
        posterior = Gaussian(prior.mean + self.gain * summary[:, None], prior.std)
        latent = Latent(posterior.sample(noise(posterior.mean, slots)), slots)
        return Inference(latent, kl_divergence(posterior, prior).sum(-1), source.mask)
