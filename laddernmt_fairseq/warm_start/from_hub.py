"""Loading a Hugging Face model as a teacher: one small loader for each family."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..base.errors import require
from ..config.layers import MAX_DISTANCE, LayerShape
from . import fairseq_layers
from .teacher import Embeddings, Teacher, Weights, linear, nested, within


class Parts(NamedTuple):
    source_vectors: Tensor
    encoder: Weights
    decoder: Weights
    target_vectors: Tensor


class Family(NamedTuple):
    shape: Callable[[Any], LayerShape]  # From the config alone, so that an unfit model is refused before its download.
    parts: Callable[[Any], Parts]


def _sinusoid_shape(config: Any, **form: Any) -> LayerShape:
    dim, heads = config.d_model, config.encoder_attention_heads
    activation = fairseq_layers.activation_named(config.activation_function)
    return LayerShape(dim, config.encoder_ffn_dim, heads, dim // heads, dropout=0, activation=activation, **form)


def _sinusoid_parts(model: Any) -> Parts:
    encoder, decoder = model.get_encoder(), model.get_decoder()
    source = encoder.embed_tokens.weight / (1 if model.config.scale_embedding else math.sqrt(model.config.d_model))
    encoder, decoder = (fairseq_layers.stack(each.state_dict()) for each in (encoder, decoder))
    return Parts(source, encoder, decoder, model.lm_head.weight)


def _t5_shape(config: Any) -> LayerShape:
    activations = {"relu": "relu", "gated-gelu": "gated_gelu"}
    kind, reach = config.feed_forward_proj, config.relative_attention_max_distance
    require(kind in activations, f"its feed_forward_proj is {kind}, and only {' and '.join(activations)} can be loaded")
    require(reach <= MAX_DISTANCE, f"its relative_attention_max_distance is {reach}, and at most {MAX_DISTANCE} fits")
    form: dict[str, Any] = dict(norm="rms", activation=activations[kind], positions="distances")
    return LayerShape(config.d_model, config.d_ff, config.num_heads, config.d_kv, dropout=0, **form)


def _t5_parts(model: Any) -> Parts:
    """Rename T5's weights, and shrink its residual streams to about 1, where they fit in fp16. Its norms hide that."""
    config, table = model.config, model.encoder.embed_tokens.weight
    scale = float(table.square().mean().rsqrt())
    biases = model.encoder.block[0].layer[0].SelfAttention.compute_bias(2 * MAX_DISTANCE + 1, 2 * MAX_DISTANCE + 1)
    encoder = _t5_stack(model.encoder, config.d_kv, scale) | dict(distance_biases=biases[0, :, MAX_DISTANCE])
    scales_output = getattr(config, "scale_decoder_outputs", config.tie_word_embeddings)
    target = model.lm_head.weight / (math.sqrt(config.d_model) if scales_output else 1)
    return Parts(
        table * scale / math.sqrt(config.d_model), encoder, _t5_stack(model.decoder, config.d_kv, scale), target
    )


def _t5_stack(stack: Any, head_dim: int, scale: float) -> Weights:
    def attention(weights: Weights, name: str) -> Weights:
        query, key, value, output = (within(weights, f"{name}.{part}") for part in "qkvo")
        # T5 does not divide its scores by the root of a head's width.
        parts = dict(query=linear(query, scale=math.sqrt(head_dim)), key_value=linear(key, value))
        return nested(parts | dict(norm=within(weights, "layer_norm"), output=linear(output, scale=scale)))

    def layer(block: Any) -> Weights:
        first, *cross, last = (part.state_dict() for part in block.layer)
        dense = within(last, "DenseReluDense")
        expand = linear(*filter(None, (within(dense, name) for name in ("wi", "wi_0", "wi_1"))))
        feed_forward = dict(
            norm=within(last, "layer_norm"), expand=expand, output=linear(within(dense, "wo"), scale=scale)
        )
        blocks = dict(self_attention=attention(first, "SelfAttention"), feed_forward=nested(feed_forward))
        return nested(blocks | (dict(cross_attention=attention(cross[0], "EncDecAttention")) if cross else {}))

    layers = {f"layers.{number}": layer(block) for number, block in enumerate(stack.block)}
    return nested(layers | dict(norm=stack.final_layer_norm.state_dict()))


# By the config's `model_type`.
FAMILIES = {
    "t5": Family(_t5_shape, _t5_parts),
    "marian": Family(lambda config: _sinusoid_shape(config, post_norm=True), _sinusoid_parts),
    "m2m_100": Family(lambda config: _sinusoid_shape(config, positions="fairseq_sinusoids"), _sinusoid_parts),
}


def shape_of(config: Any) -> LayerShape:
    """Describe the layers of a model with this config, or say why it cannot be loaded."""
    kind = config.model_type
    require(kind in FAMILIES, f"it is a {kind} model, and only {', '.join(FAMILIES)} can be loaded")
    return FAMILIES[kind].shape(config)


@torch.no_grad()
def load(model: Any, tokenizer: Any, prefix: list[str]) -> Teacher:
    parts = FAMILIES[model.config.model_type].parts(model)
    source = Embeddings(parts.source_vectors, tokenizer.get_vocab())
    has_two = getattr(tokenizer, "separate_vocabs", False)
    target = Embeddings(parts.target_vectors, tokenizer.target_encoder if has_two else source.rows)

    def encode(symbols: list[str]) -> Tensor:
        return model.get_encoder()(torch.tensor([[source.rows[symbol] for symbol in symbols]])).last_hidden_state[0]

    return Teacher(shape_of(model.config), source, prefix, parts.encoder, parts.decoder, target, encode)
