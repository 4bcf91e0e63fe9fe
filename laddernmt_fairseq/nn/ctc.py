"""Connectionist temporal classification: the loss, and reading a path."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..text.symbols import BLANK, PAD
from .length import length_mask, pack_left


def starts_run(tokens: Tensor) -> Tensor:
    """True where a token of (B, T) differs from the one before it."""
    return tokens != F.pad(tokens, (1, 0), value=-1)[:, :-1]


def slots_needed(targets: Tensor) -> Tensor:
    """The shortest path for each row of (B, T): its tokens, and a blank inside each repeat."""
    real = targets != PAD
    return real.sum(1) + (real & ~starts_run(targets)).sum(1)


def with_blank(targets: Tensor) -> Tensor:
    """The only symbols that a path to `targets` can hold: (B, 1 + T), the blank first."""
    return F.pad(targets, (1, 0), value=BLANK)


def ctc_loss(log_probs: Tensor, lengths: Tensor, targets: Tensor) -> Tensor:
    """-log p(targets) for each sentence, or 0 where no path fits.

    `log_probs` (B, L, 1 + T) holds the columns `with_blank(targets)` of the full distribution.
    """
    symbols = with_blank(targets)
    # A token that occurs twice must be one class, or the rule for repeats would miss it.
    first_column = (symbols[:, :, None] == symbols[:, None, :]).byte().argmax(-1)
    # torch's gradient is right only for rows that sum to 1, so take each row's mass out first.
    log_mass = log_probs.logsumexp(-1)
    normalised = (log_probs - log_mass[..., None]).transpose(0, 1)
    target_lengths = (targets != PAD).sum(1)
    loss = F.ctc_loss(normalised, first_column[:, 1:], lengths, target_lengths, reduction="none", zero_infinity=True)
    return (loss - (log_mass * length_mask(lengths)).sum(1)) * (slots_needed(targets) <= lengths)


def collapse(paths: Tensor, mask: Tensor) -> Tensor:
    """Merge repeats, then drop blanks: (B, L) paths to padded tokens."""
    return pack_left(paths, mask & starts_run(paths) & (paths != BLANK), PAD)


def best_path(blank: Tensor, best_word: Tensor, words: Tensor, blank_penalty: Tensor | float) -> tuple[Tensor, Tensor]:
    """Choose between the blank and the best word at each slot, given their log-probabilities.

    Returns the path and its log-probabilities. All are (B, L).
    """
    is_blank = blank - blank_penalty >= best_word
    return words.masked_fill(is_blank, BLANK), torch.where(is_blank, blank, best_word)
