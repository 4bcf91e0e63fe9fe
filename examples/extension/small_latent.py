"""A loss term that keeps the latent near 0."""

from torch import Tensor

from laddernmt_fairseq.extend import ForwardPass, length_mask, masked_mean, register_loss_term


@register_loss_term("small_latent")
def small_latent(batch: ForwardPass) -> Tensor:
    """Return the latent's squared length at an average slot, summed over the sentences."""
    z, slots = batch.inference.latent
    return masked_mean(z.square().sum(-1), length_mask(slots)).sum()
