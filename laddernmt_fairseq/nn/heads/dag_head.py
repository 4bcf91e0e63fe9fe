"""The directed acyclic decoder of DA-Transformer (Huang et al. 2022): a translation is a path through a graph.

The graph has U vertices for each source token. Each vertex has a distribution over the words, and one over the later
vertices. A path starts at vertex 0, which writes nothing, and writes EOS at the last vertex.

This file uses only the names that `extend` offers to an extension.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...base.errors import require
from ...config.layers import LayerShape
from ...config.model_options import NatConfig
from ...subwords.symbols import FIRST_WORD, PAD
from ..encoder import Sentences
from ..fast import Linear
from ..length import length_mask, pack_left
from ..output import OutputLayer
from ..posteriors import Latent
from .base import Head, Prediction, Reconstruction, masked_mean, register_head

# The setting that stands for lookahead decoding. Any other is Viterbi decoding's length penalty.
LOOKAHEAD = 0.0
# Glancing falls to this share of --glancing by the end of training, as from 0.5 to 0.1 in the paper.
LAST_GLANCING = 0.2
# Longer jumps share one bias.
MAX_JUMP = 64
# Viterbi decoding tries outputs of up to this many times the source's length, plus the slack.
MAX_LENGTH_RATIO, LENGTH_SLACK = 2, 10
# Decoding holds the scores of the whole vocabulary for about so many vertices at once.
SCORED_VERTICES = 1024
_TINY = torch.finfo(torch.float64).tiny


def sum_over_paths(transitions: Tensor, emissions: Tensor, lengths: Tensor, ends: Tensor) -> Tensor:
    """Return the log-probability of each target, summed over all paths: (B,). It is meaningless where no path fits.

    `transitions` (B, L, L) and `emissions` (B, T, L) are log-probabilities: of each edge, and of each target token at
    each vertex. A path takes `lengths` steps to the vertex `ends`. This is the forward algorithm with rescaling. Unlike
    one in logs, it stores no (L, L) matrix for each step.
    """
    edges, rows = transitions.double().exp(), torch.arange(len(ends), device=ends.device)
    reached, at_end, scales = F.one_hot(torch.zeros_like(ends), edges.size(1)).double(), [], []
    for emitted in emissions.double().exp().unbind(1):
        reached = (reached[:, None] @ edges)[:, 0] * emitted
        scales.append(reached.detach().sum(1).clamp(min=_TINY))
        reached = reached / scales[-1][:, None]
        at_end.append(reached[rows, ends])
    log_scale = torch.stack(scales).log().cumsum(0)[lengths - 1, rows]
    return (torch.stack(at_end)[lengths - 1, rows].clamp(min=_TINY).log() + log_scale).to(emissions.dtype)


def best_prefixes(transitions: Tensor, emissions: Tensor) -> Tensor:
    """Return the score of the best path to each vertex after each step: (B, T, L). This is Viterbi's recursion."""
    scores = [transitions[:, 0] + emissions[:, 0]]
    for emitted in emissions.unbind(1)[1:]:
        scores.append((scores[-1][..., None] + transitions).amax(1) + emitted)
    return torch.stack(scores, dim=1)


def trace_back(transitions: Tensor, prefixes: Tensor, lengths: Tensor, ends: Tensor) -> Tensor:
    """Return the vertices (B, T) of the best paths of `lengths` steps. Each row is padded with its last vertex."""
    rows, path = torch.arange(len(ends), device=ends.device), [ends]
    for step in reversed(range(int(lengths.max()) - 1)):
        before = (prefixes[:, step] + transitions[rows, :, path[-1]]).argmax(-1)
        path.append(torch.where(step < lengths - 1, before, ends))
    return torch.stack(path[::-1], dim=1)


def viterbi_paths(
    transitions: Tensor, word_scores: Tensor, ends: Tensor, longest: Tensor, penalties: Sequence[float]
) -> list[Tensor]:
    """Return the best paths (B, T) under each length penalty, as in Shao et al. (2022).

    A path's log-probability, with the best word (B, L) at each vertex, is divided by its length to that power.
    """
    steps = torch.arange(1, int(longest.minimum(ends).max()) + 1, device=ends.device)
    prefixes = best_prefixes(transitions, word_scores[:, None].expand(-1, len(steps), -1))
    complete = prefixes[torch.arange(len(ends), device=ends.device), :, ends]
    complete = complete.masked_fill(steps > longest[:, None], -torch.inf)
    return [trace_back(transitions, prefixes, steps[(complete / steps**each).argmax(1)], ends) for each in penalties]


def lookahead_path(transitions: Tensor, word_scores: Tensor, ends: Tensor) -> Tensor:
    """Return the paths (B, T) that always take the likeliest pair of an edge and the next vertex's best word."""
    following = (transitions + word_scores[:, None]).argmax(-1)
    path = [following[:, :1]]
    while (path[-1][:, 0] != ends).any():
        path.append(following.gather(1, path[-1]).maximum(path[-1] + 1).minimum(ends[:, None]))
    return torch.cat(path, dim=1)


@register_head("dag")
class DagHead(Head):
    criterion = "ctc_kl"
    search_noise = 0.1
    setting_name = "dag_search"
    setting_values = (LOOKAHEAD, 0.8, 1.0, 1.2, 1.5)
    own_options = ("glancing",)

    def __init__(self, cfg: NatConfig, shape: LayerShape, output: OutputLayer) -> None:
        super().__init__(cfg, shape, output)
        self.query, self.key = Linear(shape.dim, shape.dim, gain=0.5), Linear(shape.dim, shape.dim, gain=0.5)
        # Not in the paper. It starts by favouring jumps of U vertices, so that the first paths spread over the graph.
        self.jump_biases = nn.Parameter(-(torch.arange(MAX_JUMP + 1) / cfg.upsample - 1).abs())

    def check_options(self) -> None:
        super().check_options()
        require(self.cfg.upsample > 1, "a DAG head needs --upsample 2 or more")
        sees_source = self.cfg.cross_attention or self.cfg.copy_source
        require(sees_source, "with a DAG head, --cross-attention 0 needs --copy-source 1")
        # Otherwise all the vertices would start alike, and stay so.
        has_positions = self.cfg.positions != "distances" or self.cfg.copy_source
        require(has_positions, "with a DAG head, --positions distances needs --copy-source 1")

    @property
    def slots_per_token(self) -> int:
        return self.cfg.upsample

    def inputs(self, source: Sentences, latent: Latent) -> tuple[Tensor, Tensor]:
        """Return the decoder's (B, L, D) input, and the (B,) numbers of vertices."""
        sizes = self.slots_per_token * source.lengths
        x = self.latent_input(source, latent, sizes)
        return x + source.states.repeat_interleave(self.slots_per_token, dim=1) if self.cfg.copy_source else x, sizes

    def graph(self, source: Sentences, x: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor]:
        """Return the vertices' states (B, L, D), and the log-probability (B, L, L) of each edge."""
        mask = length_mask(sizes)
        states = self.stack(x, mask, source.states, source.mask)
        vertices = torch.arange(mask.size(1), device=mask.device)
        jumps = vertices - vertices[:, None]
        logits = (self.query(states) * states.size(-1) ** -0.5 @ self.key(states).mT).float()
        logits = logits + self.jump_biases[jumps.clamp(0, MAX_JUMP)]
        no_edge = (jumps <= 0) | ~mask[:, None]
        # The last vertex has no edge at all, so -inf would make its softmax NaN.
        return states, logits.masked_fill(no_edge, -1e9).log_softmax(-1).masked_fill(no_edge, -torch.inf)

    def emissions(self, states: Tensor, sizes: Tensor, target: Sentences) -> tuple[Tensor, Tensor]:
        """Return the log-probability (B, T, L) of each target token at each vertex, and the (B, L) log partition."""
        mask = length_mask(sizes)
        log_partition = self.output.log_partition(states, mask, target.tokens)
        log_probs = self.output.logits_of(states, target.tokens).mT - log_partition[:, None]
        return log_probs * (target.mask[..., None] & mask[:, None]), log_partition

    def glance(self, source: Sentences, x: Tensor, sizes: Tensor, target: Sentences, ratio: float) -> Tensor:
        """Add target words to the input at their vertices on the best path: `ratio` words for each wrong one (GLAT)."""
        with torch.no_grad():
            states, transitions = self.graph(source, x, sizes)
            prefixes = best_prefixes(transitions, self.emissions(states, sizes, target)[0])
            path = trace_back(transitions, prefixes, target.lengths, sizes - 1)[..., None].expand(-1, -1, x.size(2))
            wrong = masked_mean(self.output.log_probs(states.gather(1, path)).argmax(-1) != target.tokens, target.mask)
        chance = ratio * wrong * (target.lengths < sizes)
        shown = (torch.rand(target.mask.shape, device=x.device) < chance[:, None]) & target.mask
        return x.scatter_add(1, path, (self.output.embed(target.tokens) * shown[..., None]).to(x.dtype))

    def reconstruct(self, source: Sentences, latent: Latent, target: Sentences) -> Reconstruction:
        return self._loss(source, latent, target, glancing=0)

    def training_loss(self, source: Sentences, latent: Latent, target: Sentences, progress: float) -> Reconstruction:
        if not self.cfg.glancing:
            return self.reconstruct(source, latent, target)
        return self._loss(source, latent, target, self.cfg.glancing * (1 - (1 - LAST_GLANCING) * progress))

    def _loss(self, source: Sentences, latent: Latent, target: Sentences, glancing: float) -> Reconstruction:
        x, sizes = self.inputs(source, latent)
        if glancing:
            x = self.glance(source, x, sizes, target, glancing)
        states, transitions = self.graph(source, x, sizes)
        emissions, log_partition = self.emissions(states, sizes, target)
        fits = target.lengths < sizes
        nll = -sum_over_paths(transitions, emissions, target.lengths, sizes - 1)
        # Smoothing is shared among the vertices, and weighs as much as the sentence's tokens.
        uniform = masked_mean(log_partition - self.output.mean_logit(states), length_mask(sizes)) * target.lengths
        return Reconstruction(nll[fits].sum(), uniform[fits].sum(), counts={"too_long": (~fits).sum()})

    def log_likelihood(self, source: Sentences, latent: Latent, target: Sentences) -> Tensor:
        """Return the log of the sum over all paths that write the target, which is -inf if it is too long for any."""
        x, sizes = self.inputs(source, latent)
        states, transitions = self.graph(source, x, sizes)
        total = sum_over_paths(transitions, self.emissions(states, sizes, target)[0], target.lengths, sizes - 1)
        return total.masked_fill(target.lengths >= sizes, -torch.inf)

    def predict(self, source: Sentences, latent: Latent, setting: float) -> Prediction:
        return self.predict_each(source, latent, [setting])[0]

    def predict_each(self, source: Sentences, latent: Latent, settings: Sequence[float]) -> list[Prediction]:
        require(0 <= min(settings) <= max(settings) <= 5, "a DAG head's setting must be between 0 and 5")
        x, sizes = self.inputs(source, latent)
        states, transitions = self.graph(source, x, sizes)
        best = (self.output.log_probs(rows).max(-1) for rows in states.split(1 + SCORED_VERTICES // states.size(1)))
        word_scores, words = map(torch.cat, zip(*best, strict=True))
        graph, paths = (transitions, word_scores, sizes - 1), {}
        if LOOKAHEAD in settings:
            paths[LOOKAHEAD] = lookahead_path(*graph)
        if penalties := [setting for setting in settings if setting != LOOKAHEAD]:
            longest = MAX_LENGTH_RATIO * source.lengths + LENGTH_SLACK
            paths |= zip(penalties, viterbi_paths(*graph, longest, penalties), strict=True)
        return [_read_path(paths[setting], transitions, word_scores, words) for setting in settings]


def _read_path(path: Tensor, transitions: Tensor, word_scores: Tensor, words: Tensor) -> Prediction:
    """Return the words on (B, T) paths, with repeats merged, and the mean log-probability of a step."""
    before, rows = F.pad(path[:, :-1], (1, 0)), torch.arange(len(path), device=path.device)[:, None]
    tokens, is_step = words[rows, path], path != before
    keep = is_step & (tokens >= FIRST_WORD) & (tokens != F.pad(tokens[:, :-1], (1, 0)))
    scores = transitions[rows, before, path] + word_scores[rows, path]
    return Prediction(pack_left(tokens, keep, PAD), masked_mean(scores, is_step))
