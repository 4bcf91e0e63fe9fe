"""LaNMT's head: predict the length, and then a word at each position."""

from collections.abc import Sequence
from typing import cast

import torch.nn.functional as F
from torch import Tensor

from ...base.errors import require
from ...config.layers import LayerShape
from ...config.model_options import NatConfig
from ...subwords.symbols import FIRST_WORD, PAD
from ..ctc import starts_run
from ..encoder import Sentences
from ..fast import Linear
from ..length import LengthTransform, length_mask, pack_left
from ..output import OutputLayer
from ..posteriors import Latent
from .base import EnsembleMember, Head, Prediction, Reconstruction, masked_mean, mean_probability, register_head

MAX_LENGTH_OFFSET = 50
# In a CUDA graph the output must fit in the padded source, so the source gets this much room.
ROOM_RATIO, ROOM_TOKENS = 1.25, 4


@register_head("length")
class LengthHead(Head):
    default_refinements = 3
    # Merging repeated words leaves the output too short, so the predicted length is scaled up.
    setting_name = "length_scale"
    setting_values = (1.0, 1.06, 1.12)
    has_static_shapes = True

    def __init__(self, cfg: NatConfig, shape: LayerShape, output: OutputLayer) -> None:
        super().__init__(cfg, shape, output)
        self.offset = Linear(shape.dim, 2 * MAX_LENGTH_OFFSET)
        self.from_source = LengthTransform() if cfg.copy_source else None

    def check_options(self) -> None:
        super().check_options()
        sees_source = self.cfg.cross_attention or self.cfg.copy_source
        require(sees_source, "with a length head, --cross-attention 0 needs --copy-source 1")
        # Otherwise all of the decoder's positions would start alike, and stay so.
        has_positions = self.cfg.positions != "distances" or self.cfg.copy_source
        require(has_positions, "with a length head, --positions distances needs --copy-source 1")

    def offset_logits(self, source: Sentences, latent: Latent) -> Tensor:
        """Return scores for T_y - T_x from -50 to 49: (B, 100)."""
        z = self.project(masked_mean(latent.z, length_mask(latent.slots, source.width_of)))
        return self.offset(z + masked_mean(source.states, source.mask)).float()

    def lengths_for(self, source: Sentences, offsets: Tensor, scale: float) -> Tensor:
        """Return the output lengths that these (B,) columns of `offset_logits` stand for, times the `scale`."""
        return ((source.lengths + offsets - MAX_LENGTH_OFFSET) * scale).round().long().clamp(min=1)

    def states(self, source: Sentences, latent: Latent, lengths: Tensor) -> Tensor:
        """Return the decoder's output on `lengths` positions, TD(Z, H) of section 3.2.3: (B, L, D)."""
        x = self.latent_input(source, latent, lengths)
        if self.from_source is not None:
            x = x + self.from_source(source.states, source.lengths, lengths, source.width_of).to(x.dtype)
        return self.stack(x, length_mask(lengths, source.width_of), source.states, source.mask)

    def reconstruct(self, source: Sentences, latent: Latent, target: Sentences) -> Reconstruction:
        states = self.states(source, latent, target.lengths)
        log_partition = self.output.log_partition(states, target.mask, target.tokens)
        return Reconstruction(
            nll=((log_partition - self.output.logit_at(states, target.tokens)) * target.mask).sum(),
            uniform_nll=((log_partition - self.output.mean_logit(states)) * target.mask).sum(),
            length_nll=self._length_nll(source, latent, target).sum(),
        )

    def log_likelihood(self, source: Sentences, latent: Latent, target: Sentences) -> Tensor:
        """Return the log-probability of the target's length, plus that of its words at that length."""
        states = self.states(source, latent, target.lengths)
        words = self.output.logit_at(states, target.tokens) - self.output.log_partition(states, target.mask)
        return (words * target.mask).sum(1) - self._length_nll(source, latent, target)

    def predict(self, source: Sentences, latent: Latent, setting: float) -> Prediction:
        return self.predict_together([EnsembleMember(self, source, latent)], setting)

    def predict_together(self, members: Sequence[EnsembleMember], setting: float) -> Prediction:
        """Choose the length, and then the word at each position, by the models' mean probabilities."""
        parts = [(cast(LengthHead, head), source, latent) for head, source, latent in members]
        source = members[0].source
        offsets = mean_probability([head.offset_logits(own, z).log_softmax(-1) for head, own, z in parts])
        lengths = self.lengths_for(source, offsets.argmax(-1), setting)
        mask = length_mask(lengths, source.width_of)
        log_probs = [head.output.log_probs(head.states(own, z, lengths)) for head, own, z in parts]
        scores, tokens = mean_probability(log_probs).max(-1)
        keep = mask & starts_run(tokens) & (tokens >= FIRST_WORD)
        return Prediction(pack_left(tokens, keep, PAD, source.width_of), masked_mean(scores, mask))

    def columns_for(self, source_length: int) -> int:
        return int(ROOM_RATIO * source_length) + ROOM_TOKENS

    def _length_nll(self, source: Sentences, latent: Latent, target: Sentences) -> Tensor:
        offsets = (target.lengths - source.lengths + MAX_LENGTH_OFFSET).clamp(0, 2 * MAX_LENGTH_OFFSET - 1)
        return F.cross_entropy(self.offset_logits(source, latent), offsets, reduction="none")
