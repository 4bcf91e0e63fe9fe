"""The decoder's graph: from the encoder's states and the latent to the best symbol at each position."""

import numpy as np
import onnx
from onnx import TensorProto
from torch import Tensor

from ...base.arithmetic import round_up
from ...inference.onnx_engine import LATENT, OFFSETS, PATH, SCORES, STATES, TOKENS
from ...nn.heads import MAX_LENGTH_OFFSET, CtcHead, Head, LengthHead
from ...subwords.symbols import BLANK, EOS, FIRST_WORD
from ..calibration import Ranges
from ..shortlist import Shortlist
from . import int8
from .builder import Graph, Value
from .layers import float_linear, quantize, stack, transform_length

# ONNX Runtime computes max far faster than argmax. So the best block of logits is found first.
BLOCK = 128


def decoder_graph(head: Head, ranges: Ranges, shortlist: Shortlist | None) -> onnx.ModelProto:
    g = Graph(ranges)
    memory, latent = g.vectors(STATES), g.vectors(LATENT) if head.project.weight.numel() else None
    if isinstance(head, CtcHead):
        return g.to_model(ctc_head(g, head, memory, latent, shortlist))
    assert isinstance(head, LengthHead)
    return g.to_model(length_head(g, head, memory, latent, shortlist))


def ctc_head(
    g: Graph, head: CtcHead, memory: Value, latent: Value | None, shortlist: Shortlist | None
) -> dict[str, Value]:
    """Add the CTC head, up to the best path and its logits."""
    length = g.op("Mul", g.size(memory, 1), head.slots_per_token)
    copied = g.op("Gather", memory, g.op("Div", g.op("Range", 0, length, 1), head.slots_per_token), axis=1)
    states = decode(g, head, memory, latent, length, copied)
    words, scores = best_words(g, head, states, shortlist, also=[])
    blank = g.op("MatMul", states, head.output.table.weight[BLANK])
    is_blank = g.op("GreaterOrEqual", g.op("Sub", blank, head.setting), scores)
    return {PATH: g.op("Where", is_blank, BLANK, words), SCORES: g.op("Where", is_blank, blank, scores)}


def length_head(
    g: Graph, head: LengthHead, memory: Value, latent: Value | None, shortlist: Shortlist | None
) -> dict[str, Value]:
    """Add the length head. It takes one sentence at a time, as each has a length of its own."""
    z = float_linear(g, head.project, g.op("ReduceMean", latent, [1])) if latent else head.project.bias
    offsets = float_linear(g, head.offset, g.op("Add", g.op("ReduceMean", memory, [1]), z))
    offset = g.op("Sub", g.op("Squeeze", g.op("ArgMax", offsets, axis=-1)), MAX_LENGTH_OFFSET)
    scaled = g.op("Round", g.op("Mul", g.to_float(g.op("Add", g.size(memory, 1), offset)), head.setting))
    length = g.op("Cast", g.op("Max", scaled, 1.0), to=TensorProto.INT64)
    if head.from_source is None:
        copied = g.op("Expand", 0.0, g.op("Concat", [1], g.op("Unsqueeze", length, [0]), [1], axis=0))
    else:
        copied = transform_length(g, memory, length, head.from_source.spread)
    words, scores = best_words(g, head, decode(g, head, memory, latent, length, copied), shortlist, also=[BLANK, EOS])
    return {PATH: words, SCORES: scores, OFFSETS: offsets}


def decode(g: Graph, head: Head, memory: Value, latent: Value | None, length: Value, copied: Value) -> Value:
    if latent is None:
        return stack(g, head.stack, g.op("Add", copied, head.project.bias), memory)
    z = transform_length(g, latent, length, head.from_slots.spread)
    return stack(g, head.stack, g.op("Add", copied, float_linear(g, head.project, z)), memory)


def best_words(
    g: Graph, head: Head, states: Value, shortlist: Shortlist | None, also: list[int]
) -> tuple[Value, Value]:
    """Return the best word at each position, or one of the symbols `also`, and its logit. No softmax is needed."""
    x, table = quantize(g, states, head.stack), head.output.table.weight
    if shortlist is None:
        return best_of_all(g, table, x, np.array([*also, *range(FIRST_WORD, head.output.words)]))
    return best_of_shortlist(g, table, x, np.array([*also, *shortlist.common], np.int32), shortlist.candidates)


def best_of_all(g: Graph, table: Tensor, x: int8.Quantized, words: np.ndarray) -> tuple[Value, Value]:
    """Return the best of the `words` at each position, and its logit."""
    words = np.pad(words, (0, round_up(len(words), BLOCK) - len(words)), mode="edge")
    blocks = g.op("Reshape", int8.linear(g, x, table[words]), [0, 0, -1, BLOCK])
    block = g.op("ArgMax", g.op("ReduceMax", blocks, [-1], keepdims=0), axis=-1)
    logits = g.op("GatherND", blocks, block, batch_dims=2)
    place = g.op("Concat", block, g.op("ArgMax", logits, axis=-1), axis=-1)
    return g.op("GatherND", words.reshape(-1, BLOCK), place), g.op("ReduceMax", logits, [-1], keepdims=0)


def best_of_shortlist(
    g: Graph, table: Tensor, x: int8.Quantized, common: np.ndarray, candidates: np.ndarray
) -> tuple[Value, Value]:
    """Return the best word of each sentence's shortlist at each position, and its logit.

    Repeats stay in the list, so that sentences of one length have lists of one size.
    """
    tokens = g.tokens(TOKENS)
    words = g.op("Expand", common, g.op("Concat", g.op("Shape", tokens, end=1), [1], axis=0))
    if candidates.size:
        words = g.op("Concat", words, g.op("Flatten", g.op("Gather", candidates.astype(np.int32), tokens)), axis=1)
    logits = int8.chosen_rows_times(g, table, words, x)
    best = g.op("GatherElements", words, g.op("ArgMax", logits, axis=1, keepdims=0), axis=1)
    return g.op("Cast", best, to=TensorProto.INT64), g.op("ReduceMax", logits, [1], keepdims=0)
