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
from .layers import LayerShape, Stack, add_positions, embed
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

    def spread(self, latent: Latent, lengths: Tensor) -> Tensor:
        """The latent's part of the decoder's input, on `lengths` positions: (B, L, D)."""
        return self.project(self.from_slots(latent.z, latent.slots, lengths))


class CtcHead(Head):
    default_refinements = 0
    search_noise = 0.1
    setting_name = "blank_penalty"
    setting_values = (0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 4.0)

    def __init__(
        self,
        output: OutputLayer,
        shape: LayerShape,
        layers: int,
        latent_dim: int,
        upsample: int,
        glancing: float = 0.0,
        layer_prediction: bool = False,
    ) -> None:
        super().__init__(output, shape, layers, latent_dim)
        self.upsample, self.glancing, self.layer_prediction = upsample, glancing, layer_prediction

    def inputs(self, source: Sentences, latent: Latent) -> tuple[Tensor, Tensor]:
        """The decoder's input on U slots for each source token, and its lengths."""
        lengths = self.upsample * source.lengths
        return self.spread(latent, lengths) + source.states.repeat_interleave(self.upsample, dim=1), lengths

    def states(self, source: Sentences, latent: Latent) -> tuple[Tensor, Tensor]:
        """The decoder's output, and its lengths."""
        x, lengths = self.inputs(source, latent)
        return self.readouts(source, x, length_mask(lengths))[-1], lengths

    def readouts(self, source: Sentences, x: Tensor, mask: Tensor) -> list[Tensor]:
        """The states that predict: the last layer's or, as in DSLP, every layer's, each shown to the next."""
        if not self.layer_prediction:
            return [self.stack(x, mask, source.states, source.mask)]
        x, readouts = self.stack.dropout(add_positions(x)), list[Tensor]()
        for layer in self.stack.layers:
            if readouts:
                x = x + embed(self.output.table, self.output.log_probs(readouts[-1].detach()).argmax(-1))
            x = layer(x, mask, source.states, source.mask)
            readouts.append(self.stack.norm(x))
        return readouts

    def glance(self, source: Sentences, x: Tensor, lengths: Tensor, targets: Tensor) -> Tensor:
        """GLAT: show the decoder random slots of the best path to `targets`, the more the worse it does alone."""
        mask = length_mask(lengths)
        with torch.no_grad():
            states = self.readouts(source, x, mask)[-1]
            path = ctc.align(self.output.logits_of(states, ctc.with_blank(targets)), lengths, targets)
            wrong = masked_mean(self.output.log_probs(states).argmax(-1) != path, mask)
        shown = torch.rand(path.shape, device=path.device) < self.glancing * wrong[:, None]
        return torch.where(shown[..., None], embed(self.output.table, path), x)

    def reconstruct(self, source: Sentences, latent: Latent, target: Sentences) -> Reconstruction:
        x, lengths = self.inputs(source, latent)
        targets = target.tokens.masked_fill(target.tokens == EOS, PAD)
        fits = ctc.slots_needed(targets) <= lengths
        mask = length_mask(lengths)
        if self.training and self.glancing:
            x = self.glance(source, x, lengths, targets)
        nll, uniform = [], []
        for states in self.readouts(source, x, mask):
            log_partition, log_probs = self.score(states, mask, targets)
            nll.append(ctc.ctc_loss(log_probs, lengths, targets).sum())
            # Smoothing is spread over the slots, and weighs as much as the sentence's tokens.
            per_slot = masked_mean(log_partition - self.output.mean_logit(states), mask)
            uniform.append((per_slot * target.lengths * fits).sum())
        return Reconstruction(torch.stack(nll).mean(), torch.stack(uniform).mean(), counts={"too_long": (~fits).sum()})

    def match_bigrams(self, source: Sentences, latent: Latent, target: Sentences) -> Reconstruction:
        """In place of `reconstruct`, to fine-tune: 1 - F1 stands for each token's loss, with no smoothing."""
        states, lengths = self.states(source, latent)
        targets = target.tokens.masked_fill(target.tokens == EOS, PAD)
        _, log_probs = self.score(states, length_mask(lengths), targets)
        loss = ((1 - ctc.bigram_f1(log_probs, lengths, targets)) * target.lengths).sum()
        return Reconstruction(loss, loss)

    def score(self, states: Tensor, mask: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """The log partition (B, L), and the log-probabilities of `ctc.with_blank(targets)`."""
        log_partition = self.output.log_partition(states, mask, targets)
        return log_partition, self.output.logits_of(states, ctc.with_blank(targets)) - log_partition[..., None]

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
        """TD(Z, H) of section 3.2.3, on `lengths` positions: (B, L, D)."""
        x = self.spread(latent, lengths)
        if self.from_source is not None:
            x = x + self.from_source(source.states, source.lengths, lengths).to(x.dtype)
        return self.stack(x, length_mask(lengths), source.states, source.mask)

    def reconstruct(self, source: Sentences, latent: Latent, target: Sentences) -> Reconstruction:
        states = self.states(source, latent, target.lengths)
        log_partition = self.output.log_partition(states, target.mask, target.tokens)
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
