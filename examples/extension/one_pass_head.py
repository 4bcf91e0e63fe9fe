"""A head that predicts no length: it writes on a fixed number of positions, and pads its output with EOS."""

import torch.nn.functional as F
from torch import Tensor

from laddernmt_fairseq.extend import (
    EOS,
    FIRST_WORD,
    PAD,
    Head,
    Latent,
    Prediction,
    Reconstruction,
    Sentences,
    length_mask,
    masked_mean,
    pack_left,
    register_head,
    register_option,
)

register_option("spare_positions", 8, "one_pass head: positions beyond the source's length")


@register_head("one_pass")
class OnePassHead(Head):
    def states(self, source: Sentences, latent: Latent) -> tuple[Tensor, Tensor]:
        """Return the decoder's (B, L, D) states, and the (B, L) mask of their real positions."""
        lengths = source.lengths + self.cfg.spare_positions
        mask = length_mask(lengths)
        return self.stack(self.latent_input(source, latent, lengths), mask, source.states, source.mask), mask

    def reconstruct(self, source: Sentences, latent: Latent, target: Sentences) -> Reconstruction:
        states, mask = self.states(source, latent)
        # This cuts a target that is too long.
        gold = F.pad(target.tokens, (0, mask.size(1) - target.tokens.size(1)), value=PAD)
        gold = gold.masked_fill(gold == PAD, EOS)
        log_partition = self.output.log_partition(states, mask, gold)
        return Reconstruction(
            nll=((log_partition - self.output.logit_at(states, gold)) * mask).sum(),
            uniform_nll=((log_partition - self.output.mean_logit(states)) * mask).sum(),
        )

    def predict(self, source: Sentences, latent: Latent, setting: float) -> Prediction:
        states, mask = self.states(source, latent)
        scores, tokens = self.output.log_probs(states).max(-1)
        return Prediction(pack_left(tokens, mask & (tokens >= FIRST_WORD), PAD), masked_mean(scores, mask))
