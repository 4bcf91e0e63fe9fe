"""Copying a teacher's weights into one direction of a parallel model."""

import math
from itertools import zip_longest

import torch
from fairseq.data import Dictionary
from torch import nn

from ..base.errors import require
from ..nn.composed_output import MAX_LATER_PIECES, ComposedOutput
from ..nn.encoder import Encoder
from ..nn.layers import Layer, Stack
from ..subwords.symbols import BLANK, EOS, FIRST_WORD
from .teacher import Embeddings, Teacher, Weights, count_layers, within

# An output word's first piece starts with a weight below the teacher's own 1, since a slot is less sure than it is.
FIRST_PIECE_WEIGHT, LATER_PIECES_WEIGHT = 0.8, 0.4
# Each word's bias starts at this multiple of the log of its count.
FREQUENCY_WEIGHT = 0.75


def take_encoder(encoder: Encoder, teacher: Teacher, words: Dictionary) -> None:
    """Give the encoder the teacher's weights, and check on a sample that both compute the same."""
    encoder.table.weight.copy_(teacher.source.of(words.symbols))
    if encoder.prefix is not None:
        encoder.prefix.copy_(teacher.source.of(teacher.prefix) * math.sqrt(teacher.shape.dim))
    # Our convolution over neighbours starts at zero, so the teacher need not have one.
    taps = {name: value for name, value in encoder.stack.state_dict().items() if name.endswith(".taps")}
    encoder.stack.load_state_dict(taps | teacher.encoder)
    known = [token for token, symbol in enumerate(words.symbols) if symbol in teacher.source.rows]
    tokens = [*known[FIRST_WORD : FIRST_WORD + 60], EOS]
    states, expected = encoder(torch.tensor([tokens])), teacher.encode(teacher.prefix + [words[t] for t in tokens])
    error = (states[0] - expected[len(teacher.prefix) :]).norm() / expected.norm()
    require(error < 1e-2, "its encoder has an option that cannot be loaded: our copy computes something else")


def chosen_layers(teachers: int, students: int) -> list[int]:
    """Return the teacher's decoder layers to start from. The early ones mostly read the words before."""
    first = max(0, teachers - students - teachers // 6)
    return list(range(first, min(teachers, first + students)))


def take_decoder(stack: Stack, teacher: Teacher) -> None:
    """Give the decoder those of the teacher's blocks that it has, where their sizes agree."""
    numbers = chosen_layers(count_layers(teacher.decoder), len(stack.layers))
    layers = [within(teacher.decoder, f"layers.{number}") for number in numbers]
    for layer, weights in zip_longest(stack.layers, layers):
        assert isinstance(layer, Layer)
        is_taken = weights and _fits(layer.feed_forward, within(weights, "feed_forward"))
        is_trained = layer.feed_forward.output.weight.requires_grad
        require(is_taken or is_trained, "its decoder has no such feed-forward blocks to keep fixed: add --freeze 0")
    scale = 1.0
    if stack.shape.copies and not stack.shape.post_norm:
        # A pre-norm stream may have any scale. Here the copies are as large as new weights, so one rate suits both.
        scale = stack.shape.dim**-0.5 / float(_one_token_attention(layers[0]).weight.square().mean().sqrt())
    for layer, weights in zip(stack.layers, layers, strict=False):
        assert isinstance(layer, Layer)
        for name in "feed_forward", "cross_attention":
            if (block := getattr(layer, name)) is not None and _fits(block, within(weights, name)):
                block.load_state_dict(within(weights, name))
                for parameter in block.output.parameters():
                    parameter.mul_(scale)
        if layer.copy is not None:
            attention = _one_token_attention(weights)
            layer.copy.weight.copy_(scale * attention.weight.repeat(stack.shape.copies, 1))
            layer.copy.bias.copy_(scale * attention.bias.repeat(stack.shape.copies))
            if stack.shape.post_norm:
                layer.self_attention.norm.load_state_dict(within(weights, "cross_attention.norm"))
    stack.norm.load_state_dict(within(teacher.decoder, "norm"))


def _fits(block: nn.Module, weights: Weights) -> bool:
    return all(value.shape == weights[name].shape for name, value in block.state_dict().items())


def _one_token_attention(layer: Weights) -> nn.Linear:
    """Return what a layer's cross-attention adds if all its heads look at one token: its values, then its output."""
    attention = within(layer, "cross_attention")
    values, value_bias = attention["key_value.weight"].chunk(2)[1], attention["key_value.bias"].chunk(2)[1]
    output = attention["output.weight"]
    both = nn.Linear(values.size(1), len(output))
    both.load_state_dict(dict(weight=output @ values, bias=output @ value_bias + attention["output.bias"]))
    return both


def normalise_output(stack: Stack) -> float:
    """Scale the decoder's last norm to gains of about 1, so that the output layer learns fast. Return the divisor."""
    parameters = list(stack.norm.parameters())
    gain = float(parameters[0].abs().median()) if parameters else 1.0
    for parameter in parameters:
        parameter.div_(gain)
    return gain


def take_pieces(
    output: ComposedOutput, target: Embeddings, words: Dictionary, spellings: list[list[str]], gain: float
) -> None:
    """Make the output layer score each word as the teacher scores its first piece and, more weakly, the others."""
    vectors = target.of([first for first, *_ in spellings]) - target.vectors.mean(0)
    vectors[BLANK] = 0
    norm = float(vectors.square().sum(1).mean().sqrt())
    output.table.weight.copy_(vectors / norm)
    for word, (_, *later) in enumerate(spellings):
        if later := later[:MAX_LATER_PIECES]:
            output.later_pieces[word, : len(later)] = torch.tensor(list(map(words.index, later)))
    identity = norm * gain * torch.eye(vectors.size(1))
    output.from_first.weight.copy_(FIRST_PIECE_WEIGHT * identity)
    output.from_later.weight.copy_(LATER_PIECES_WEIGHT * identity)
    counts = torch.tensor(words.count, dtype=torch.float)
    counts[BLANK] = counts.sum()  # Half of the slots are blank.
    output.biases.copy_(FREQUENCY_WEIGHT * (counts + 0.1).log())
