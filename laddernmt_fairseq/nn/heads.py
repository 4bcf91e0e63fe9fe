"""Two parallel decoders for p(Y|Z,X): FullyNAT's with CTC, and LaNMT's with a predicted length."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..text.symbols import BLANK, EOS, FIRST_WORD, PAD
from . import ctc
from .encoder import Sentences
from .fast import Linear
from .layers import LayerShape, Stack
from .length import LengthTransform, length_mask, pack_left
from .output import OutputLayer
from .posteriors import Latent

MAX_LENGTH_OFFSET = 50


@dataclass(frozen=True)
class Reconstruction:
    """One direction's losses, summed over the batch."""

    nll: Tensor
    uniform_nll: Tensor  # against a uniform target: what label smoothing mixes in
    length_nll: Tensor | float = 0.0
    counts: dict[str, Tensor] = field(default_factory=dict)


@dataclass(frozen=True)
class Prediction:
    tokens: Tensor  # (B, T), padded, without EOS
    scores: Tensor  # (B,): the mean log-probability of the decoder's choices


def masked_mean(x: Tensor, mask: Tensor) -> Tensor:
    """Average (B, T, ...) over its real positions."""
    mask = mask.view(*mask.shape, *[1] * (x.dim() - 2))
    return x.float().masked_fill(~mask, 0).sum(1) / mask.sum(1)


class Head(nn.Module):
    """θ^d of the paper."""

    default_refinements: int
    search_noise: float
    # Greedy output is too short, so each head stores a setting that lengthens it: a buffer of
    # this name, for which validation picks one of these values.
    setting_name: str
    setting_values: tuple[float, ...]

    def __init__(self, output: OutputLayer, shape: LayerShape, layers: int, latent_dim: int) -> None:
        super().__init__()
        self.from_slots = LengthTransform()
        self.project = Linear(latent_dim, shape.dim)
        self.stack = Stack(shape, layers)
        self.output = output
        self.register_buffer(self.setting_name, torch.tensor(self.setting_values[0]))

    @property
    def setting(self) -> Tensor:
        return self.get_buffer(self.setting_name)

    def reconstruct(self, source: Sentences, latent: Latent, target: Sentences) -> Reconstruction:
        raise NotImplementedError

    def predict(self, source: Sentences, latent: Latent, setting: float) -> Prediction:
        """The best output for this latent."""
        raise NotImplementedError

    def decode(self, source: Sentences, latent: Latent, lengths: Tensor, copied: Tensor | float) -> Tensor:
        """TD(Z, H) of section 3.2.3, on `lengths` positions: (B, L, D)."""
        x = self.project(self.from_slots(latent.z, latent.slots, lengths)) + copied
        return self.stack(x, length_mask(lengths), source.states, source.mask)


class CtcHead(Head):
    default_refinements = 0
    search_noise = 0.1
    setting_name = "blank_penalty"
    setting_values = (0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 4.0)

    def __init__(self, output: OutputLayer, shape: LayerShape, layers: int, latent_dim: int, upsample: int) -> None:
        super().__init__(output, shape, layers, latent_dim)
        self.upsample = upsample

    def states(self, source: Sentences, latent: Latent) -> tuple[Tensor, Tensor]:
        """The decoder's output on U slots for each source token, and its lengths."""
        lengths = self.upsample * source.lengths
        return self.decode(source, latent, lengths, source.states.repeat_interleave(self.upsample, dim=1)), lengths

    def reconstruct(self, source: Sentences, latent: Latent, target: Sentences) -> Reconstruction:
        states, lengths = self.states(source, latent)
        targets = target.tokens.masked_fill(target.tokens == EOS, PAD)
        fits = ctc.slots_needed(targets) <= lengths
        mask = length_mask(lengths)
        log_partition = self.output.log_partition(states, mask)
        log_probs = self.output.logits_of(states, ctc.with_blank(targets)) - log_partition[..., None]
        # Smoothing is spread over the slots, and weighs as much as the sentence's tokens.
        uniform = masked_mean(log_partition - self.output.mean_logit(states), mask) * target.lengths
        return Reconstruction(
            nll=ctc.ctc_loss(log_probs, lengths, targets).sum(),
            uniform_nll=(uniform * fits).sum(),
            counts={"too_long": (~fits).sum()},
        )

    def predict(self, source: Sentences, latent: Latent, setting: float) -> Prediction:
        return next(self.predict_each(source, latent, [setting]))

    def predict_each(self, source: Sentences, latent: Latent, blank_penalties: Sequence[float]) -> Iterator[Prediction]:
        """One decoder pass, read with each of the penalties on the blank's logit."""
        states, lengths = self.states(source, latent)
        mask = length_mask(lengths)
        log_probs = self.output.log_probs(states)
        best_word, words = log_probs[..., FIRST_WORD:].max(-1)
        for penalty in blank_penalties:
            path, scores = ctc.best_path(log_probs[..., BLANK], best_word, words + FIRST_WORD, penalty)
            yield Prediction(ctc.collapse(path, mask), masked_mean(scores, mask))


class LengthHead(Head):
    default_refinements = 3
    search_noise = 0.5
    setting_name = "length_scale"
    setting_values = (1.0, 1.06, 1.12)

    def __init__(self, output: OutputLayer, shape: LayerShape, layers: int, latent_dim: int, copy_source: bool) -> None:
        super().__init__(output, shape, layers, latent_dim)
        self.offset = Linear(shape.dim, 2 * MAX_LENGTH_OFFSET)
        self.from_source = LengthTransform() if copy_source else None

    def offset_logits(self, source: Sentences, latent: Latent) -> Tensor:
        """Scores for T_y - T_x from -50 to 49: (B, 100)."""
        z = self.project(masked_mean(latent.z, length_mask(latent.slots)))
        return self.offset(z + masked_mean(source.states, source.mask)).float()

    def states(self, source: Sentences, latent: Latent, lengths: Tensor) -> Tensor:
        if self.from_source is None:
            return self.decode(source, latent, lengths, 0.0)
        copied = self.from_source(source.states, source.lengths, lengths)
        return self.decode(source, latent, lengths, copied.to(source.states.dtype))

    def reconstruct(self, source: Sentences, latent: Latent, target: Sentences) -> Reconstruction:
        states = self.states(source, latent, target.lengths)
        log_partition = self.output.log_partition(states, target.mask)
        offsets = (target.lengths - source.lengths + MAX_LENGTH_OFFSET).clamp(0, 2 * MAX_LENGTH_OFFSET - 1)
        return Reconstruction(
            nll=((log_partition - self.output.logit_at(states, target.tokens)) * target.mask).sum(),
            uniform_nll=((log_partition - self.output.mean_logit(states)) * target.mask).sum(),
            length_nll=F.cross_entropy(self.offset_logits(source, latent), offsets, reduction="sum"),
        )

    def predict(self, source: Sentences, latent: Latent, setting: float) -> Prediction:
        offsets = self.offset_logits(source, latent).argmax(-1) - MAX_LENGTH_OFFSET
        lengths = ((source.lengths + offsets) * setting).round().long().clamp(min=1)
        mask = length_mask(lengths)
        scores, tokens = self.output.log_probs(self.states(source, latent, lengths)).max(-1)
        keep = mask & ctc.starts_run(tokens) & (tokens >= FIRST_WORD)
        return Prediction(pack_left(tokens, keep, PAD), masked_mean(scores, mask))
