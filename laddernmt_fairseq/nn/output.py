"""The output layer. Its losses never build log-probabilities for the whole vocabulary."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..arithmetic import round_up
from ..text.symbols import BLANK, PAD, UNK
from .fast import ROW_MULTIPLE, Bf16Capable, padded_bf16

# On a CPU, equal blocks of logits stay in the cache and reuse each other's memory.
CPU_BLOCK_ROWS = 256


def sample_words(size: int, needed: Tensor, samples: int) -> tuple[Tensor, Tensor]:
    """Sample about `samples` words besides the `needed` ones. Return all, with their log importance weights.

    This is priority sampling (Duffield, Lund and Thorup 2007), so sums are unbiased. A dictionary is sorted by
    count, so its first words are the likeliest to be drawn.
    """
    importance = torch.arange(1, size + 1, device=needed.device).rsqrt().index_fill(0, needed, torch.inf)
    count = min(size - 1, round_up(samples + len(needed), ROW_MULTIPLE))
    priorities, words = (importance / torch.rand_like(importance)).topk(count + 1)
    words, threshold = words[:-1], priorities[-1]
    return words, (threshold / importance[words]).clamp(min=1).log()


class LogPartition(torch.autograd.Function):
    """Computes logsumexp(states · weightᵀ + offsets) for (N, D) states. Its backward pass is only matrix products."""

    @staticmethod
    def forward(ctx: Any, states: Tensor, weight: Tensor, bf16: bool, offsets: Tensor | None = None) -> Tensor:
        x, weight = (padded_bf16(states), weight.bfloat16()) if bf16 else (states, weight)
        exact = torch.promote_types(states.dtype, torch.float32)
        probs, results = [], []
        for block in x.split(CPU_BLOCK_ROWS if x.is_cpu else len(x)):
            logits = F.linear(block, weight, None if offsets is None else offsets.to(block.dtype))
            probs.append(logits.softmax(-1))
            # Any column gives the result as logit - log(prob), and the largest cannot underflow.
            results.append(logits.amax(-1).to(exact) - probs[-1].amax(-1).to(exact).log())
        ctx.save_for_backward(states, weight, *probs)
        ctx.bf16 = bf16
        return torch.cat(results)[: len(states)]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        states, weight, *probs = ctx.saved_tensors
        grad = grad[:, None].to(states.dtype)
        scaled = padded_bf16(grad * states) if ctx.bf16 else grad * states
        weight_grad = torch.zeros_like(weight, dtype=states.dtype)
        for block, rows in zip(probs, scaled.split(len(probs[0])), strict=True):
            weight_grad += block.T @ rows
        return grad * torch.cat([block @ weight for block in probs])[: len(states)], weight_grad, None, None


class OutputLayer(Bf16Capable):
    """Computes softmax(states · tableᵀ), where the table may also be an input embedding.

    Only the first `words` entries are ever chosen: the rest is padding that fairseq adds to a dictionary.
    """

    # If not 0, training estimates the denominator from the batch's own words and this many others.
    samples = 0

    def __init__(self, table: nn.Embedding, words: int) -> None:
        super().__init__()
        self.table = table
        self.words = words

    def log_partition(self, states: Tensor, mask: Tensor, targets: Tensor | None = None) -> Tensor:
        """Return the log of the softmax's denominator: (B, L, D) to (B, L), and 0 at padding."""
        if self.plain:
            return F.linear(states, self.table.weight).float().logsumexp(-1) * mask
        weight, offsets = self.table.weight, None
        if self.training and targets is not None and 0 < 2 * self.samples < len(weight):
            needed = F.pad(targets.flatten(), (1, 0), value=BLANK).unique()
            if len(needed) < len(weight) // 2:
                words, offsets = sample_words(len(weight), needed, self.samples)
                weight = self.table(words)
        real = LogPartition.apply(states[mask], weight, self.uses_bf16(states), offsets)
        return real.new_zeros(mask.shape).masked_scatter(mask, real)

    def logits_of(self, states: Tensor, tokens: Tensor) -> Tensor:
        """Return the logits of each sentence's own (B, T) tokens at all its positions: (B, L, T)."""
        return (states @ self.table(tokens).mT).float()

    def logit_at(self, states: Tensor, tokens: Tensor) -> Tensor:
        """Return the logit of one token at each position: (B, L)."""
        return (states * self.table(tokens)).float().sum(-1)

    def mean_logit(self, states: Tensor) -> Tensor:
        """Return the mean logit over the vocabulary, which is all that label smoothing needs: (B, L)."""
        return (states @ self.table.weight.mean(0)).float()

    def log_probs(self, states: Tensor) -> Tensor:
        """Return the (B, L, V) log-probabilities for decoding, with -inf for symbols that must never be written."""
        log_probs = F.linear(states, self.table.weight).float().log_softmax(-1)
        log_probs[..., PAD] = log_probs[..., UNK] = -torch.inf
        log_probs[..., self.words :] = -torch.inf
        return log_probs
