"""Connectionist temporal classification (CTC): losses, alignment and greedy decoding."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..subwords.symbols import BLANK, PAD
from .length import WidthOf, length_mask, longest, pack_left

# Scaling log-probabilities by this turns the sum over paths into their maximum.
VITERBI_SHARPNESS = 1e4


def starts_run(tokens: Tensor) -> Tensor:
    """Return True where a token of (B, T) differs from the one before it."""
    return tokens != F.pad(tokens, (1, 0), value=-1)[:, :-1]


def slots_needed(targets: Tensor) -> Tensor:
    """Return the length of the shortest path for each row of (B, T): its tokens, and a blank between repeats."""
    real = targets != PAD
    return real.sum(1) + (real & ~starts_run(targets)).sum(1)


def with_blank(targets: Tensor) -> Tensor:
    """Return the only symbols that a path to `targets` can hold: (B, 1 + T), the blank first."""
    return F.pad(targets, (1, 0), value=BLANK)


def ctc_loss(log_probs: Tensor, lengths: Tensor, targets: Tensor) -> Tensor:
    """Return -log p(targets) for each sentence, or 0 where no path fits.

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


def align(log_probs: Tensor, lengths: Tensor, targets: Tensor) -> Tensor:
    """Return the likeliest path to `targets`: (B, L), all blank where none fits. The arguments are `ctc_loss`'s.

    That loss's gradient is minus each symbol's posterior at each slot, so no Viterbi loop is needed.
    """
    with torch.enable_grad():
        sharp = (VITERBI_SHARPNESS * log_probs.detach().double()).requires_grad_()
        (gradient,) = torch.autograd.grad(ctc_loss(sharp, lengths, targets).sum(), sharp)
    return with_blank(targets).gather(1, gradient.argmin(-1))


def expected_pairs(log_probs: Tensor, targets: Tensor) -> Tensor:
    """Return the expected count, over all paths, of the bigram of target tokens i and j: (B, T, T).

    `log_probs` is as in `ctc_loss`, but gives the blank probability 1 at padding.
    """
    blank, words = log_probs[..., 0], log_probs[..., 1:].exp()
    through = blank.cumsum(1)
    slot = torch.arange(blank.size(1), device=blank.device)
    # The chance that there are slots between s and t, and that all of them are blank.
    gap = ((through - blank)[:, None] - through[..., None]).masked_fill(slot <= slot[:, None] + 1, -torch.inf).exp()
    adjacent = words[:, :-1].mT @ words[:, 1:]
    return words.mT @ gap @ words + adjacent * (targets[:, :, None] != targets[:, None, :])


def bigram_f1(log_probs: Tensor, lengths: Tensor, targets: Tensor) -> Tensor:
    """Return the F1 of the expected bigrams against the target's, as in NMLA (Shao and Feng 2022): (B,).

    The arguments are `ctc_loss`'s. A word that is not in the target counts at each slot, even where it would merge.
    """
    padding = ~length_mask(lengths)[..., None]
    blank, words = log_probs[..., :1].masked_fill(padding, 0), log_probs[..., 1:].masked_fill(padding, -torch.inf)
    same, real = targets[:, :, None] == targets[:, None, :], targets != PAD
    found = expected_pairs(torch.cat([blank, words], dim=-1), targets).diagonal(1, 1, 2)
    wanted = (same[:, :-1, :-1] & same[:, 1:, 1:]).sum(-1)
    # A bigram or a word that the target holds n times has n columns, so each counts 1/n.
    matches = ((found / wanted).clamp(max=1) * real[:, 1:]).sum(1)
    merged = ((words[:, :-1] + words[:, 1:]).exp().sum(1) / same.sum(-1) * real).sum(1)
    written = (1 - blank.exp()).sum((1, 2)) - merged
    return 2 * matches / ((written - 1).relu() + real[:, 1:].sum(1)).clamp(min=1)


def collapse(paths: Tensor, mask: Tensor, width_of: WidthOf = longest) -> Tensor:
    """Turn (B, L) paths into padded tokens: merge repeats, then drop blanks."""
    return pack_left(paths, mask & starts_run(paths) & (paths != BLANK), PAD, width_of)


def best_path(blank: Tensor, best_word: Tensor, words: Tensor, blank_penalty: Tensor | float) -> tuple[Tensor, Tensor]:
    """Choose between the blank and the best word at each slot, given their log-probabilities.

    Returns the path and its log-probabilities. All are (B, L).
    """
    is_blank = blank - blank_penalty >= best_word
    return words.masked_fill(is_blank, BLANK), torch.where(is_blank, blank, best_word)
