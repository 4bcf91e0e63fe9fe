"""The output layer. Its losses never build log-probabilities for the whole vocabulary."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from ..base.arithmetic import round_up
from ..subwords.symbols import BLANK, PAD, UNK
from .fast import ROW_MULTIPLE, Bf16Capable, padded_bf16
from .layers import embed

# On a CPU, equal blocks of logits stay in the cache and reuse each other's memory.
CPU_BLOCK_ROWS = 256
# Half of the largest number in fp16.
FP16_ROOM = 2.0**15
# For each tensor of states in fp16 training, the fp32 tables that its losses share.
_FP32_TABLES = WeakIdKeyDictionary()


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
    """Computes logsumexp(states · weightᵀ + offsets) for (N, D) states. Its backward pass is only matrix products.

    With fp16 states the products are in fp16, but the weight's gradient is in fp32.
    """

    @staticmethod
    def forward(ctx: Any, states: Tensor, weight: Tensor, bf16: bool, offsets: Tensor | None = None) -> Tensor:
        x, weight = (padded_bf16(states), weight.bfloat16()) if bf16 else (states, weight.to(states.dtype))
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
        grad = grad[:, None]
        states_grad = grad * torch.cat([block @ weight for block in probs])[: len(states)]
        scaled, unit = grad * states, None
        if ctx.bf16:
            scaled = padded_bf16(scaled)
        elif states.dtype == torch.half:
            # No probability is above 1, so in this unit no sum over the rows can overflow.
            unit = (scaled.abs().sum(0).amax() / FP16_ROOM).clamp(min=torch.finfo(scaled.dtype).tiny)
            scaled = scaled / unit
        weight_grad = torch.zeros_like(weight, dtype=grad.dtype)
        for block, rows in zip(probs, scaled.split(len(probs[0])), strict=True):
            weight_grad += block.T @ rows.to(block.dtype)
        offsets_grad = None
        if any(ctx.needs_input_grad[3:]):
            blocks = zip(probs, grad[:, 0].split(len(probs[0])), strict=False)
            offsets_grad = torch.stack([rows @ block[: len(rows)].to(rows.dtype) for block, rows in blocks]).sum(0)
        return states_grad.to(states.dtype), weight_grad if unit is None else weight_grad.mul_(unit), None, offsets_grad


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

    def matrix(self) -> tuple[Tensor, Tensor | None]:
        """Return the (V, D) vectors of all the words, and their (V,) biases if they have any."""
        return self.table.weight, None

    def embed(self, tokens: Tensor) -> Tensor:
        """Return the embeddings (B, T, D) of (B, T) target tokens, for a decoder's input."""
        return embed(self.table, tokens)

    def log_partition(self, states: Tensor, mask: Tensor, targets: Tensor | None = None) -> Tensor:
        """Return the log of the softmax's denominator: (B, L, D) to (B, L), and 0 at padding."""
        size, words, sampling_weights = self.table.num_embeddings, None, None
        if self.training and not self.plain and targets is not None and 0 < 2 * self.samples < size:
            needed = F.pad(targets.flatten(), (1, 0), value=BLANK).unique()
            if len(needed) < size // 2:
                words, sampling_weights = sample_words(size, needed, self.samples)
        weight, biases = self._vectors(states, words)
        if self.plain:
            return _plus(_dot(states, weight.T), biases).logsumexp(-1) * mask
        offsets = biases if sampling_weights is None else _plus(sampling_weights, biases)
        real = LogPartition.apply(states[mask], weight, self.uses_bf16(states), offsets)
        return real.new_zeros(mask.shape).masked_scatter(mask, real)

    def logits_of(self, states: Tensor, tokens: Tensor) -> Tensor:
        """Return the logits of each sentence's own (B, T) tokens at all its positions: (B, L, T)."""
        weight, biases = self._vectors(states, tokens)
        return _plus(_dot(states, weight.mT), None if biases is None else biases[:, None])

    def logit_at(self, states: Tensor, tokens: Tensor) -> Tensor:
        """Return the logit of one token at each position: (B, L)."""
        weight, biases = self._vectors(states, tokens)
        return _plus((states * weight).float().sum(-1), biases)

    def mean_logit(self, states: Tensor) -> Tensor:
        """Return the mean logit over the vocabulary, which is all that label smoothing needs: (B, L)."""
        return _dot(states, self._weight_for(states).mean(0))

    def log_probs(self, states: Tensor) -> Tensor:
        """Return the (B, L, V) log-probabilities for decoding, with -inf for symbols that must never be written."""
        log_probs = F.linear(states, *self.matrix()).float().log_softmax(-1)
        log_probs[..., PAD] = log_probs[..., UNK] = -torch.inf
        log_probs[..., self.words :] = -torch.inf
        return log_probs

    def _vectors(self, states: Tensor, tokens: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """Return the vectors and the biases of these tokens, or of all, for the losses of these `states`."""
        weight = self._weight_for(states)
        return weight if tokens is None else F.embedding(tokens, weight), None

    def _weight_for(self, states: Tensor) -> Tensor:
        """Return the table or, in fp16 training, an fp32 copy that all the losses of these `states` share.

        The gradients of the partition and of the targets are large, and nearly cancel. They meet in the copy, so only
        their sum must fit in fp16, as with an ordinary softmax.
        """
        weight = self.table.weight
        if weight.dtype != torch.half or not torch.is_grad_enabled():
            return weight
        copies = _FP32_TABLES.setdefault(states, {})
        if self.table not in copies:
            copies[self.table] = weight.float()
        return copies[self.table]


def _plus(logits: Tensor, biases: Tensor | None) -> Tensor:
    return logits if biases is None else logits + biases


def _dot(states: Tensor, weights: Tensor) -> Tensor:
    """Multiply in the precision of the `weights`, even under --amp, and return fp32."""
    with torch.autocast(states.device.type, enabled=False):
        return (states.to(weights.dtype) @ weights).float()
