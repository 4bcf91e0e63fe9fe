"""The options of the models, as plain data. The defaults are the papers' En-De set-ups.

They fall into three groups: the architecture, the objective that trains it, and what suits a machine.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any, NamedTuple

from ..base.errors import require
from .layers import ACTIVATIONS, NORMS, POSITIONS, LayerShape


def option(default: Any, help: str) -> Any:
    return field(default=default, metadata={"help": help})


@dataclass
class Architecture:
    embed_dim: int = option(512, "model width")
    ffn_dim: int = option(2048, "width of the feed-forward layers")
    attention_heads: int = option(8, "number of attention heads")
    attention_head_dim: int = option(64, "width of one attention head")
    encoder_layers: int = option(6, "layers in each encoder")
    decoder_layers: int = option(6, "layers in each decoder")
    tie_embeddings: str = option(
        "direction",
        "none: an input and an output matrix for each direction; direction: one for each direction; "
        "all: one for the model. With separate dictionaries, the last two give one for each language",
    )
    one_way: bool = option(False, "build and train only the direction from -s to -t; a ladder then has no latent")
    one_way_source: str = option("", "where a checkpoint stores the -s of --one-way; there is no need to give it")


@dataclass
class Objective:
    dropout: float = option(0.1, "dropout probability")


@dataclass
class Machine:
    cpu_bf16: bool = option(False, "train with bf16 matrix products on a CPU; slow unless the processor has bf16")
    cpu_plain: bool = option(False, "train with torch's own layers and a full log-softmax, to measure what ours gain")


@dataclass
class ModelConfig(Machine, Objective, Architecture):
    """The options that every model has."""


@dataclass
class NatArchitecture(Architecture):
    head: str = option("ctc", "ctc (FullyNAT), length (LaNMT), dag (DA-Transformer), or an extension's")
    posterior: str = option("", "ladder, network, or an extension's (default: the model's own)")
    upsample: int = option(3, "U: the CTC or DAG decoder's slots for each source token")
    copy_source: int = option(0, "1 adds the encoder's states, stretched, to the input of a length or DAG head")
    layer_prediction: int = option(0, "CTC: 1 predicts at every decoder layer, and shows that to the next")
    mix_neighbours: int = option(
        0, "1 starts each layer with a convolution over three positions, channel by channel; 2 only the decoder's"
    )

    norm: str = option(NORMS[0], f"the kind of norm: {', '.join(NORMS)}")
    post_norm: int = option(0, "1 puts the norm after each residual sum, and not before each block")
    activation: str = option(ACTIVATIONS[0], f"the feed-forward layers' activation: {', '.join(ACTIVATIONS)}")
    positions: str = option(POSITIONS[0], f"how the layers know each token's position: {', '.join(POSITIONS)}")
    prefix_length: int = option(0, "learned vectors that the encoder reads before each sentence")
    layer_copies: int = option(0, "CTC: 1 gives each decoder layer its own projection of each slot's source token")
    compose_words: int = option(0, "1 builds each output word's vector from the fixed vectors of its pieces")

    decoder_ffn_dim: int = option(0, "width of the decoder's feed-forward layers; 0 follows --ffn-dim")
    decoder_attention_heads: int = option(0, "attention heads in the decoder; 0 follows --attention-heads")
    cross_attention: int = option(1, "0 leaves the decoder with only the encoder states that are copied into it")

    latent_dim: int = option(16, "d_z; 0 switches the latent off")
    share_ratio: float = option(0.25, "ladder: rho, the share of the latent's dimensions that both languages use")
    latent_slots: int = option(0, "ladder: a fixed T_z; 0 follows the sentences, as U(T_x + T_y)/2")
    fusion: str = option("ladder", "ladder: 'ladder' weighs the priors by 1/std, 'product' by 1/variance")
    posterior_layers: int = option(3, "vnmt_nat: layers in each of the posterior network's two stacks")


@dataclass
class NatObjective(Objective):
    kl_weight: float = option(1.5, "alpha, the weight of the KL terms")
    kl_budget: float = option(1.0, "nats at each slot that the KL may use for free")
    kl_budget_hold: float = option(0.03, "share of training for which the KL budget is whole")
    kl_budget_end: float = option(0.06, "share of training by which the KL budget has fallen to 0")
    prior_share: float = option(0.0, "share of the training sentences that are decoded from the prior's mean")

    glancing: float = option(0.0, "CTC, DAG: slots of the reference that training shows for each wrong one")
    ngram_share: float = option(0.0, "CTC: the last share of training, which matches bigrams in place of paths")
    freeze: int = option(0, "1 trains neither the encoder nor the decoder's feed-forward matrices; for --init-from")
    loss_terms: str = option("", "an extension's further terms of the loss, as NAME=WEIGHT,...")


@dataclass
class NatMachine(Machine):
    softmax_samples: int = option(0, "train on the batch's own words and about this many others; 0 takes all words")


@dataclass
class NatConfig(ModelConfig, NatMachine, NatObjective, NatArchitecture):
    """The options of the non-autoregressive models."""


@dataclass
class CapsuleConfig(ModelConfig):
    capsule_dim: int = option(256, "width of one capsule")
    past_capsules: int = option(2, "capsules for what is translated")
    future_capsules: int = option(2, "capsules for what is not yet translated")
    redundant_capsules: int = option(2, "capsules for what needs no translation")
    routing_rounds: int = option(3, "rounds of routing; the first is not guided")
    discard_redundant: bool = option(False, "keep the Redundant capsules out of the output, as in Zheng et al. 2019")


def layer_sizes(cfg: ModelConfig) -> LayerShape:
    """Describe a layer of the model's sizes, in the default form."""
    return LayerShape(cfg.embed_dim, cfg.ffn_dim, cfg.attention_heads, cfg.attention_head_dim, cfg.dropout)


def encoder_shape(cfg: NatConfig) -> LayerShape:
    """Describe each layer of a parallel model's encoder."""
    return replace(
        layer_sizes(cfg),
        neighbours=cfg.mix_neighbours == 1,
        dropout=0.0 if cfg.freeze else cfg.dropout,
        norm=cfg.norm,
        post_norm=bool(cfg.post_norm),
        activation=cfg.activation,
        positions=cfg.positions,
    )


def decoder_shape(cfg: NatConfig) -> LayerShape:
    """Describe each layer of a parallel model's decoder."""
    return replace(
        encoder_shape(cfg),
        ffn_dim=cfg.decoder_ffn_dim or cfg.ffn_dim,
        heads=cfg.decoder_attention_heads or cfg.attention_heads,
        dropout=cfg.dropout,
        cross_attention=bool(cfg.cross_attention),
        neighbours=bool(cfg.mix_neighbours),
        copies=cfg.upsample * cfg.layer_copies,
    )


class Option(NamedTuple):
    default: Any
    help: str


CONFIG_OF_MODEL: dict[str, type[ModelConfig]] = {
    **dict.fromkeys(["ladder_fullynat", "ladder_lanmt", "vnmt_nat"], NatConfig),
    "dual_transformer": ModelConfig,
    "dual_capsule_transformer": CapsuleConfig,
}
# The options that extensions have added to `NatConfig`.
ADDED_OPTIONS: dict[str, Option] = {}


def options_of(config: type[ModelConfig]) -> dict[str, Option]:
    """Return every option of a kind of model, by name."""
    own = {each.name: Option(each.default, each.metadata["help"]) for each in fields(config)}
    return own | ADDED_OPTIONS if config is NatConfig else own


def has_right_type(value: Any, option: Option) -> bool:
    """Return whether `value` is of the option's type. A whole number will do for a fraction."""
    return isinstance(value, (int, float) if isinstance(option.default, float) else type(option.default))


_AT_LEAST = {
    "routing_rounds": 2,
    "redundant_capsules": 0,
    **dict.fromkeys(["capsule_dim", "past_capsules", "future_capsules"], 1),
    **dict.fromkeys(["ffn_dim", "attention_heads", "attention_head_dim", "upsample"], 1),
    **dict.fromkeys(["encoder_layers", "decoder_layers", "posterior_layers"], 1),
    **dict.fromkeys(["latent_dim", "latent_slots", "kl_weight", "kl_budget"], 0),
    **dict.fromkeys(["decoder_ffn_dim", "decoder_attention_heads", "prefix_length", "softmax_samples"], 0),
}
_SHARES = ("share_ratio", "kl_budget_hold", "kl_budget_end", "prior_share", "glancing", "ngram_share")
_CHOICES: dict[str, tuple[Any, ...]] = {
    "fusion": ("ladder", "product"),
    "tie_embeddings": ("none", "direction", "all"),
    "norm": NORMS,
    "activation": ACTIVATIONS,
    "positions": POSITIONS,
    **dict.fromkeys(["post_norm", "layer_copies", "compose_words", "freeze"], (0, 1)),
    **dict.fromkeys(["copy_source", "cross_attention", "layer_prediction"], (0, 1)),
    "mix_neighbours": (0, 1, 2),
}


def check_config(cfg: Any) -> None:
    """Check those of the options that this kind of model has."""

    def check(name: str, holds: Callable[[Any], bool], expected: str) -> None:
        if hasattr(cfg, name):
            value = getattr(cfg, name)
            require(holds(value), f"--{name.replace('_', '-')} must be {expected}, not {value}")

    for name, least in _AT_LEAST.items():
        check(name, partial(operator.le, least), f"at least {least}")
    for name in _SHARES:
        check(name, lambda share: 0 <= share <= 1, "between 0 and 1")
    for name, choices in _CHOICES.items():
        check(name, choices.__contains__, " or ".join(map(str, choices)))
    check("embed_dim", lambda dim: dim > 0 and dim % 2 == 0, "positive and even")
    check("dropout", lambda share: 0 <= share < 1, "at least 0 and below 1")
    hold = getattr(cfg, "kl_budget_hold", 0)
    check("kl_budget_end", partial(operator.le, hold), f"at least --kl-budget-hold ({hold})")
