"""Converts one direction of a non-autoregressive model to the tensors that `native/model.cpp` reads.

An activation x is quantised to the byte u = x / scale + zero, with a scale for each channel. That is free in a pass:
the layer that writes it has the division and the shift folded into its weights and bias, and so has the layer that
reads it, since x · W = u · (scale W) - zero · sum(scale W).
"""

import math
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..base.arithmetic import round_up
from ..config.layers import ACTIVATIONS, NORMS, POSITIONS, LayerShape
from ..models.nat import NatModel
from ..nn.fast import Linear
from ..nn.heads import Head, LengthHead
from ..nn.layers import Attention, FeedForward, Layer, Stack
from ..nn.posteriors import AuxiliaryPosterior, LadderPosterior, PosteriorNetwork
from ..subwords.symbols import BLANK, EOS, FIRST_WORD
from .calibration import Ranges
from .engines import teacher_forms
from .quantize import activation_scales, balanced_scales, quantize_for_short_sums, quantize_rows
from .shortlist import Shortlist

# As in `native/kernels.h`.
BLOCK, PANEL = 64, 16
# The zero point of an activation that can be negative.
ZERO = 128
# The logit of a column that only pads the output layer.
NEVER = -1e30

Tensors = dict[str, Any]
# How `direction_tensors` has been asked to round. Only `linear_rows`, many calls below it, needs to know.
_four_pairs_fit = ContextVar("four_pairs_fit", default=True)


@torch.no_grad()
def direction_tensors(
    model: NatModel, lang: str, ranges: Ranges, shortlist: Shortlist | None, four_pairs_fit: bool = True
) -> Tensors:
    """Return one direction's tensors. Without `four_pairs_fit`, the weights are finer, but slower without VNNI."""
    _four_pairs_fit.set(four_pairs_fit)
    encoder, head = model.encoder_from(lang), model.head_from(lang)
    tensors: Tensors = dict(dim=model.cfg.embed_dim, target_size=head.output.table.num_embeddings)
    tensors |= dict(upsample=head.slots_per_token, four_pairs_fit=int(four_pairs_fit))
    if teacher_forms(model.cfg):
        output_scales = balanced_scales(ranges[head.stack], head.output.matrix()[0])
    else:
        output_scales = activation_scales(ranges[head.stack])
    parts = dict(
        embedding=embedding(encoder.table),
        encoder=stack(encoder.stack, ranges),
        from_latent=float_linear(head.project.weight, head.project.bias, PANEL, BLOCK),
        decoder=stack(head.stack, ranges, memory=encoder.stack, output_scales=output_scales),
        output=output_layer(head, output_scales, shortlist),
    )
    if encoder.prefix is not None:
        tensors["prefix"] = padded(encoder.prefix, 1, BLOCK)
    if isinstance(head, LengthHead):
        parts["length_head"] = length_head(head)
    return tensors | nested(parts) | (latent(model, lang, ranges) if model.cfg.latent_dim else {})


def nested(parts: dict[str, Tensors]) -> Tensors:
    """Flatten the parts into one dict, with keys such as `part.name`."""
    return {f"{prefix}.{name}": value for prefix, tensors in parts.items() for name, value in tensors.items()}


def padded(x: Tensor, *multiples: int, value: float = 0) -> Tensor:
    """Pad each dimension to a multiple."""
    missing = [round_up(size, multiple) - size for size, multiple in zip(x.shape, multiples, strict=True)]
    return F.pad(x.detach(), [width for after in reversed(missing) for width in (0, after)], value=value)


def linear_rows(
    weight: Tensor, bias: Tensor, input_scales: Tensor, zero: int = ZERO, padding_bias: float = 0
) -> Tensors:
    """Quantise x · weightᵀ + bias to an int8 layer with a row for each output. x has the `input_scales`."""
    quantize = quantize_for_short_sums if _four_pairs_fit.get() else quantize_rows
    weights, scales = quantize(weight * input_scales)
    sums = weights.sum(1, dtype=torch.int32)
    return dict(
        weights=padded(weights, BLOCK, BLOCK),
        scales=padded(scales, BLOCK),
        biases=padded(bias - zero * sums * scales, BLOCK, value=padding_bias),
        sums=padded(sums, BLOCK),
    )


def linear(weight: Tensor, bias: Tensor, input_scales: Tensor, zero: int = ZERO, padding_bias: float = 0) -> Tensors:
    """Quantise a layer as `linear_rows` does, and lay its weights out in the panels that the kernels multiply."""
    tensors = linear_rows(weight, bias, input_scales, zero, padding_bias)
    rows = tensors["weights"]
    return tensors | dict(weights=rows.view(len(rows) // PANEL, PANEL, -1, 4).transpose(1, 2).reshape(rows.shape))


def float_linear(weight: Tensor, bias: Tensor, depth_multiple: int = BLOCK, column_multiple: int = PANEL) -> Tensors:
    return dict(weights=padded(weight.T, depth_multiple, column_multiple), biases=padded(bias, column_multiple))


def embedding(table: nn.Embedding) -> Tensors:
    rows, scales = quantize_rows(table.weight * math.sqrt(table.embedding_dim), largest=127)
    return dict(rows=padded(rows, 1, BLOCK), scales=scales)


def norm(module: nn.Module, dim: int, scales: Tensor | None = None) -> Tensors:
    """Return the tensors of a norm, or of the identity. With `scales`, its output is quantised."""
    gains, biases = getattr(module, "weight", torch.ones(dim)), getattr(module, "bias", torch.zeros(dim))
    if scales is not None:
        gains, biases = gains / scales, biases / scales + ZERO
    return dict(gains=padded(gains, BLOCK), biases=padded(biases, BLOCK))


def block_norms(module: nn.Module, shape: LayerShape, scales: Tensor) -> dict[str, Tensors]:
    """Return the norm that quantises a block's input and, in a post-norm layer, the one after the residual sum."""
    if shape.post_norm:
        return dict(norm=norm(nn.Identity(), shape.dim, scales), sum_norm=norm(module, shape.dim))
    return dict(norm=norm(module, shape.dim, scales))


def attention(module: Attention, shape: LayerShape, ranges: Ranges, memory: Stack | None = None) -> Tensors:
    def by_head(rows: Tensor) -> Tensor:
        """Reshape (heads · head_dim, D) to (heads, padded head_dim, D)."""
        return padded(rows.unflatten(0, (module.heads, -1)), 1, BLOCK, 1)

    # With its bias as a last column, a layer is scaled and padded in one piece.
    query, key_value = (torch.cat([part.weight, part.bias[:, None]], 1) for part in (module.query, module.key_value))
    key, value = key_value.chunk(2)
    scales, mixed_scales = activation_scales(ranges[module.query]), activation_scales(ranges[module.output])
    # Attention's weights sum to 1, so scaled and shifted values give an output that is ready for quantising.
    value = value / mixed_scales[:, None]
    value[:, -1] += ZERO
    query = by_head(query * (len(query) // module.heads) ** -0.5).flatten(0, 1)
    key_value = torch.cat([by_head(key), by_head(value)], 1).flatten(0, 1)
    output = by_head((module.output.weight * mixed_scales).T).flatten(0, 1).T
    parts = block_norms(module.norm, shape, scales) | dict(
        query=linear(query[:, :-1], query[:, -1], scales),
        key_value=linear(
            key_value[:, :-1], key_value[:, -1], scales if memory is None else activation_scales(ranges[memory])
        ),
        output=linear(output, module.output.bias, torch.ones(1)),
    )
    return dict(heads=module.heads) | nested(parts)


def feed_forward(module: FeedForward, shape: LayerShape, ranges: Ranges) -> Tensors:
    weight, bias, contract = module.expand.weight, module.expand.bias, module.output
    levels, zero = (255, 0) if shape.activation == "relu" else (127, ZERO)
    scales, hidden_scales = activation_scales(ranges[module.expand]), activation_scales(ranges[contract], levels)
    parts = block_norms(module.norm, shape, scales)
    parts["contract"] = linear(contract.weight, contract.bias, hidden_scales, zero)
    if shape.activation == "relu":
        return nested(parts | dict(expand=linear(weight / hidden_scales[:, None], bias / hidden_scales, scales)))
    # No scale passes through a smooth activation, so the engine divides after it.
    width = len(hidden_scales)
    parts["expand"] = linear(weight[:width], bias[:width], scales)
    if shape.activation != "gated_gelu":
        return nested(parts) | dict(factors=padded(1 / hidden_scales, BLOCK))
    parts["gated"] = linear(weight[width:] / hidden_scales[:, None], bias[width:] / hidden_scales, scales)
    return nested(parts)


def copy(module: Linear, shape: LayerShape, scales: Tensor) -> Tensors:
    """Quantise the projection from a source token to its slots, with the outputs for each slot padded alone."""
    weight = padded(module.weight.unflatten(0, (shape.copies, -1)), 1, BLOCK, 1).flatten(0, 1)
    return linear(weight, padded(module.bias.view(shape.copies, -1), 1, BLOCK).flatten(), scales)


def layer(module: Layer, ranges: Ranges, memory: Stack | None) -> Tensors:
    shape = module.shape
    parts = dict(self_attention=attention(module.self_attention, shape, ranges))
    if module.cross_attention is not None:
        parts["cross_attention"] = attention(module.cross_attention, shape, ranges, memory)
    if module.copy is not None:
        assert memory is not None
        parts["copy"] = copy(module.copy, shape, activation_scales(ranges[memory]))
    taps = {} if module.taps is None else dict(taps=padded(module.taps, 1, BLOCK))
    return taps | nested(parts) | feed_forward(module.feed_forward, shape, ranges)


def layer_shape(shape: LayerShape) -> Tensors:
    """Return the numbers of `native/layer_shape.h`."""
    return dict(
        norm=NORMS.index(shape.norm),
        post_norm=int(shape.post_norm),
        activation=ACTIVATIONS.index(shape.activation),
        positions=POSITIONS.index(shape.positions),
        copies=shape.copies,
    )


def stack(module: Stack, ranges: Ranges, memory: Stack | None = None, output_scales: Tensor | None = None) -> Tensors:
    parts = {
        str(number): layer(each, ranges, memory) for number, each in enumerate(module.layers) if isinstance(each, Layer)
    }
    tensors: Tensors = dict(layers=len(parts))
    if module.distance_biases is not None:
        # The engine's distances run from the key to the query, and a little further at each end.
        tensors["distance_biases"] = F.pad(module.distance_biases.detach().flip(1), (PANEL, PANEL), "replicate")
    dim, scales = module.shape.dim, activation_scales(ranges[module]) if output_scales is None else output_scales
    norms = dict(norm=norm(module.norm, dim), norm_to_bytes=norm(module.norm, dim, scales))
    return tensors | nested(parts | norms | dict(shape=layer_shape(module.shape)))


def length_head(head: LengthHead) -> Tensors:
    copying = {} if head.from_source is None else dict(source_spread=head.from_source.spread.item())
    offset = float_linear(head.offset.weight, head.offset.bias)
    return dict(copies_source=int(bool(copying))) | copying | nested(dict(offset=offset))


def output_layer(head: Head, scales: Tensor, shortlist: Shortlist | None) -> Tensors:
    table, biases = head.output.matrix()
    biases = torch.zeros(len(table)) if biases is None else biases
    words = np.arange(FIRST_WORD, head.output.words) if shortlist is None else shortlist.common
    blanks = [BLANK, EOS] if isinstance(head, LengthHead) else [BLANK]
    rows = torch.tensor([*blanks, *words.tolist()])
    # The loader accepts only ids of words. The blanks' columns and the padding get one too, which is never used.
    tensors = dict(words=padded(rows, BLOCK).clamp(min=FIRST_WORD))
    tensors |= nested(dict(common=linear(table[rows], biases[rows], scales, padding_bias=NEVER)))
    if shortlist is None or not shortlist.candidates.size:
        return tensors
    return tensors | dict(candidates=shortlist.candidates) | nested(dict(table=linear_rows(table, biases, scales)))


def latent(model: NatModel, lang: str, ranges: Ranges) -> Tensors:
    encoder, posterior = model.encoder_from(lang), model.posterior
    mean, std = map(float_linear, encoder.prior.weight.chunk(2), encoder.prior.bias.chunk(2))
    tensors = dict(latent_spread=model.head_from(lang).from_slots.spread.item()) | nested(dict(prior_mean=mean))
    if isinstance(posterior, LadderPosterior):
        assert encoder.to_slots is not None
        ladder = dict(
            spread=encoder.to_slots.spread.item(),
            shared_dims=posterior.shared.stop,
            fixed_slots=posterior.fixed_slots,
            weigh_by_variance=int(model.cfg.fusion == "product"),
        )
        return tensors | nested(dict(ladder=ladder | nested(dict(prior_std=std))))
    assert isinstance(posterior, AuxiliaryPosterior)
    network = posterior.networks[f"from_{lang}"]
    assert isinstance(network, PosteriorNetwork)
    parts = dict(
        embedding=embedding(network.table),
        target_stack=stack(network.target_stack, ranges),
        source_stack=stack(network.source_stack, ranges, memory=network.target_stack),
        mean=float_linear(network.project.weight.chunk(2)[0], network.project.bias.chunk(2)[0]),
    )
    return tensors | nested(dict(network=nested(parts)))
