"""FullyNAT's head: a word or a blank at each of several slots for each source token, trained with CTC."""

from collections.abc import Sequence
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor

from ...base.errors import require
from ...subwords.symbols import BLANK, EOS, FIRST_WORD, PAD
from .. import ctc
from ..encoder import Sentences
from ..length import length_mask
from ..posteriors import Latent
from .base import (
    HEAD_OPTIONS,
    EnsembleMember,
    Head,
    Prediction,
    Reconstruction,
    masked_mean,
    mean_probability,
    register_head,
)


def without_eos(target: Sentences) -> Tensor:
    """Return the (B, T) tokens that a CTC path must spell."""
    return target.tokens.masked_fill(target.tokens == EOS, PAD)


@register_head("ctc")
class CtcHead(Head):
    criterion = "ctc_kl"
    search_noise = 0.1
    # The likeliest path has too many blanks, so this is subtracted from the blank's logit.
    setting_name = "blank_penalty"
    setting_values = (0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 4.0)
    own_options = HEAD_OPTIONS
    has_ctc_slots = has_static_shapes = True

    @property
    def slots_per_token(self) -> int:
        return self.cfg.upsample

    def inputs(self, source: Sentences, latent: Latent) -> tuple[Tensor, Tensor]:
        """Return the decoder's input on U slots for each source token, and its lengths."""
        lengths = self.slots_per_token * source.lengths
        x = self.latent_input(source, latent, lengths)
        if self.stack.shape.copies:  # Each layer reads the source's states itself.
            return x, lengths
        return x + source.states.repeat_interleave(self.slots_per_token, dim=1), lengths

    def states(self, source: Sentences, latent: Latent) -> tuple[Tensor, Tensor]:
        """Return the decoder's output, and its lengths."""
        x, lengths = self.inputs(source, latent)
        return self.predicting_states(source, x, length_mask(lengths, source.width_of))[-1], lengths

    def predicting_states(self, source: Sentences, x: Tensor, mask: Tensor) -> list[Tensor]:
        """Run the decoder, and return the states that predict words.

        Those are the last layer's or, with --layer-prediction (DSLP), every layer's. Each then reads the words of the
        one before.
        """
        if not self.cfg.layer_prediction:
            return [self.stack(x, mask, source.states, source.mask)]
        (x, bias), states = self.stack.start(x), list[Tensor]()
        for layer in self.stack.layers:
            if states:
                x = x + self.output.embed(self.output.log_probs(states[-1].detach()).argmax(-1))
            x = layer(x, mask, source.states, source.mask, bias)
            states.append(self.stack.norm(x))
        return states

    def glance(self, source: Sentences, x: Tensor, lengths: Tensor, targets: Tensor) -> Tensor:
        """Replace random inputs by the best path to `targets`, the more the worse the decoder does (GLAT)."""
        mask = length_mask(lengths)
        with torch.no_grad():
            states = self.predicting_states(source, x, mask)[-1]
            path = ctc.align(self.output.logits_of(states, ctc.with_blank(targets)), lengths, targets)
            wrong = masked_mean(self.output.log_probs(states).argmax(-1) != path, mask)
        shown = torch.rand(path.shape, device=path.device) < self.cfg.glancing * wrong[:, None]
        return torch.where(shown[..., None], self.output.embed(path), x)

    def reconstruct(self, source: Sentences, latent: Latent, target: Sentences) -> Reconstruction:
        x, lengths = self.inputs(source, latent)
        targets = without_eos(target)
        fits = ctc.slots_needed(targets) <= lengths
        mask = length_mask(lengths)
        if self.training and self.cfg.glancing:
            x = self.glance(source, x, lengths, targets)
        nll, uniform = [], []
        for states in self.predicting_states(source, x, mask):
            log_partition, log_probs = self.target_log_probs(states, mask, targets)
            nll.append(ctc.ctc_loss(log_probs, lengths, targets).sum())
            # Smoothing is shared among the slots, and weighs as much as the sentence's tokens.
            per_slot = masked_mean(log_partition - self.output.mean_logit(states), mask)
            uniform.append((per_slot * target.lengths * fits).sum())
        return Reconstruction(torch.stack(nll).mean(), torch.stack(uniform).mean(), counts={"too_long": (~fits).sum()})

    def training_loss(self, source: Sentences, latent: Latent, target: Sentences, progress: float) -> Reconstruction:
        """Return the CTC loss or, in the last --ngram-share of training, 1 - bigram F1 for each token, unsmoothed."""
        if not self.cfg.ngram_share or progress < 1 - self.cfg.ngram_share:
            return self.reconstruct(source, latent, target)
        log_probs, lengths, targets = self._ctc_arguments(source, latent, target)
        loss = ((1 - ctc.bigram_f1(log_probs, lengths, targets)) * target.lengths).sum()
        return Reconstruction(loss, loss)

    def log_likelihood(self, source: Sentences, latent: Latent, target: Sentences) -> Tensor:
        """Return the log of the sum over all paths that spell the target, which is -inf if it is too long for any."""
        log_probs, lengths, targets = self._ctc_arguments(source, latent, target)
        return (-ctc.ctc_loss(log_probs, lengths, targets)).masked_fill(ctc.slots_needed(targets) > lengths, -torch.inf)

    def target_log_probs(self, states: Tensor, mask: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Return the log partition (B, L), and the log-probabilities of `ctc.with_blank(targets)`."""
        log_partition = self.output.log_partition(states, mask, targets)
        return log_partition, self.output.logits_of(states, ctc.with_blank(targets)) - log_partition[..., None]

    def predict(self, source: Sentences, latent: Latent, setting: float) -> Prediction:
        return self.predict_together([EnsembleMember(self, source, latent)], setting)

    def predict_each(self, source: Sentences, latent: Latent, settings: Sequence[float]) -> list[Prediction]:
        return _best_paths(*self.slot_log_probs([EnsembleMember(self, source, latent)]), settings)

    def predict_together(self, members: Sequence[EnsembleMember], setting: float) -> Prediction:
        return _best_paths(*self.slot_log_probs(members), [setting])[0]

    def slot_log_probs(self, members: Sequence[EnsembleMember]) -> tuple[Tensor, Tensor]:
        ratios = sorted({member.head.slots_per_token for member in members})
        require(len(ratios) == 1, f"an ensemble's slots must line up, but its models have --upsample {ratios}")
        log_probs = []
        for head, source, latent in members:
            states, lengths = cast(CtcHead, head).states(source, latent)
            log_probs.append(head.output.log_probs(states))
        return mean_probability(log_probs), lengths

    def best_tokens(self, source: Sentences, latent: Latent, setting: Tensor) -> Tensor:
        """Return the best path's tokens. This skips the softmax, which would be the largest tensor by far."""
        states, lengths = self.states(source, latent)
        logits = F.linear(states, *self.output.matrix())
        best_word, words = logits[..., FIRST_WORD : self.output.words].max(-1)
        path, _ = ctc.best_path(logits[..., BLANK].float(), best_word.float(), words + FIRST_WORD, setting)
        return ctc.collapse(path, length_mask(lengths, source.width_of), source.width_of)

    def _ctc_arguments(self, source: Sentences, latent: Latent, target: Sentences) -> tuple[Tensor, Tensor, Tensor]:
        """Decode, and return the arguments of `ctc.ctc_loss` for the `target`."""
        states, lengths = self.states(source, latent)
        targets = without_eos(target)
        return self.target_log_probs(states, length_mask(lengths), targets)[1], lengths, targets


def _best_paths(log_probs: Tensor, lengths: Tensor, blank_penalties: Sequence[float]) -> list[Prediction]:
    """Read (B, L, V) log-probabilities greedily, once for each penalty on the blank's logit."""
    mask = length_mask(lengths)
    best_word, words = log_probs[..., FIRST_WORD:].max(-1)
    paths = (ctc.best_path(log_probs[..., BLANK], best_word, words + FIRST_WORD, each) for each in blank_penalties)
    return [Prediction(ctc.collapse(path, mask), masked_mean(scores, mask)) for path, scores in paths]
