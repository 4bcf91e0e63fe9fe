"""The layers of fairseq's Transformer. Those of Marian and M2M-100 in transformers have the same names."""

from ..base.errors import require
from .teacher import Weights, count_layers, linear, nested, within

_ACTIVATIONS = dict(relu="relu", gelu="gelu", swish="swish", silu="swish")


def activation_named(name: str) -> str:
    require(name in _ACTIVATIONS, f"its activation is {name}, and only {', '.join(_ACTIVATIONS)} can be loaded")
    return _ACTIVATIONS[name]


def stack(weights: Weights) -> Weights:
    """Rename the weights of an encoder or a decoder."""
    layers = {
        f"layers.{number}": _layer(within(weights, f"layers.{number}")) for number in range(count_layers(weights))
    }
    return nested(layers | dict(norm=within(weights, "layer_norm")))


def _layer(weights: Weights) -> Weights:
    feed_forward = dict(norm="final_layer_norm", expand="fc1", output="fc2")
    blocks = dict(
        self_attention=_attention(weights, "self_attn"),
        feed_forward=nested({ours: within(weights, theirs) for ours, theirs in feed_forward.items()}),
    )
    if within(weights, "encoder_attn"):
        blocks["cross_attention"] = _attention(weights, "encoder_attn")
    return nested(blocks)


def _attention(weights: Weights, name: str) -> Weights:
    query, key, value, output = (within(weights, f"{name}.{part}_proj") for part in ("q", "k", "v", "out"))
    norm = within(weights, f"{name}_layer_norm")
    return nested(dict(norm=norm, query=linear(query), key_value=linear(key, value), output=linear(output)))
