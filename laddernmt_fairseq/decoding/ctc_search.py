"""CTC prefix beam search: it finds the output with the largest sum over its paths, not the likeliest single path."""

import math
from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ..nn.heads import Prediction
from ..subwords.symbols import BLANK, FIRST_WORD, PAD

# An extension is pruned if its weight, a scaled probability, is at most this share of the best one's.
FLOOR = 1e-3

Prefix = tuple[int, ...]
# The symbols to try at one slot, each with its weight. The best comes first, and weighs 1.
Slot = list[tuple[int, float]]
# For each prefix, the weight of its paths that end in a blank, and of those that end in its last word.
Beam = dict[Prefix, list[float]]


def extend(beam: Beam, slot: Slot, floor: float) -> Beam:
    """Continue every path by one slot."""
    extended: Beam = defaultdict(lambda: [0.0, 0.0])
    for prefix, (in_blank, in_word) in beam.items():
        for symbol, weight in slot:
            step = (in_blank + in_word) * weight
            if step <= floor:
                break
            if symbol == BLANK:
                extended[prefix][0] += step
            elif prefix and symbol == prefix[-1]:
                extended[prefix][1] += in_word * weight
                extended[prefix + (symbol,)][1] += in_blank * weight
            else:
                extended[prefix + (symbol,)][1] += step
    return extended


def best_prefix(slots: Iterable[Slot], width: int, floor: float) -> tuple[Prefix, float]:
    """Return the likeliest output that a beam of `width` finds, and the log of its weight."""
    beam: Beam = {(): [1.0, 0.0]}
    log_weight = 0.0
    for slot in slots:
        kept = sorted(extend(beam, slot, floor).items(), key=lambda item: -sum(item[1]))[:width]
        # With the best prefix scaled to 1, plain products stay in range, and they are quicker than logs.
        best = sum(kept[0][1])
        beam = {prefix: [in_blank / best, in_word / best] for prefix, (in_blank, in_word) in kept}
        log_weight += math.log(best)
    return next(iter(beam)), log_weight


def prefix_search(
    log_probs: Tensor, lengths: Tensor, blank_penalty: float, width: int, floor: float = FLOOR
) -> Prediction:
    """Search each row of (B, L, V), trying the blank and the `width` best words at each slot.

    Every blank on a path costs `blank_penalty`. The score is the log of the output's weight, for each slot.
    """
    word_scores, words = log_probs[..., FIRST_WORD:].topk(min(width, log_probs.size(2) - FIRST_WORD))
    symbols = torch.cat([torch.full_like(words[..., :1], BLANK), words + FIRST_WORD], dim=-1)
    scores = torch.cat([log_probs[..., BLANK, None] - blank_penalty, word_scores], dim=-1)
    scores, order = scores.sort(descending=True, stable=True)
    symbols, peaks, weights = symbols.gather(-1, order), scores[..., 0], (scores - scores[..., :1]).exp()
    outputs, means = [], []
    for row, length in enumerate(lengths.tolist()):
        choices = zip(symbols[row, :length].tolist(), weights[row, :length].tolist(), strict=True)
        prefix, log_weight = best_prefix((list(zip(*slot, strict=True)) for slot in choices), width, floor)
        outputs.append(words.new_tensor(prefix))
        means.append((log_weight + peaks[row, :length].sum()) / length)
    return Prediction(pad_sequence(outputs, batch_first=True, padding_value=PAD), torch.stack(means))
