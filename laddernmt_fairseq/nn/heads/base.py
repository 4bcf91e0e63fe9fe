"""The interface of a head, and the registry of heads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import log
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from ...base.errors import UserError, require
from ...base.registry import Registry
from ...config.layers import LayerShape
from ...config.model_options import NatConfig
from ...config.presets import CRITERION_OF_HEAD
from ..encoder import Sentences
from ..fast import Linear
from ..layers import Stack
from ..length import LengthTransform
from ..output import OutputLayer
from ..posteriors import Latent

HEADS = Registry[type["Head"]]("head")
# The options that only some heads use.
HEAD_OPTIONS = "glancing", "layer_prediction", "ngram_share", "layer_copies"


@dataclass(frozen=True)
class Reconstruction:
    """One direction's losses in nats, summed over the batch."""

    nll: Tensor
    uniform_nll: Tensor  # against a uniform target: what label smoothing mixes in
    length_nll: Tensor | float = 0.0
    counts: dict[str, Tensor] = field(default_factory=dict)


@dataclass(frozen=True)
class Prediction:
    tokens: Tensor  # (B, T), padded, without EOS
    scores: Tensor  # (B,): the mean log-probability of the decoder's choices


class EnsembleMember(NamedTuple):
    """One model's head, with its own encoding of a batch and its latent. An ensemble has one for each model."""

    head: "Head"
    source: Sentences
    latent: Latent


def masked_mean(x: Tensor, mask: Tensor) -> Tensor:
    """Average (B, T, ...) over its real positions."""
    mask = mask.view(*mask.shape, *[1] * (x.dim() - 2))
    return x.float().masked_fill(~mask, 0).sum(1) / mask.sum(1)


def mean_probability(log_probs: Sequence[Tensor]) -> Tensor:
    """Return the log of the mean of several distributions, which is how fairseq's ensembles vote."""
    return log_probs[0] if len(log_probs) == 1 else torch.stack(list(log_probs)).logsumexp(0) - log(len(log_probs))


def register_head(name: str) -> Callable[[type["Head"]], type["Head"]]:
    """Return a class decorator that makes a `Head` available as --head `name`."""
    add = HEADS.register(name)

    def register(head: type[Head]) -> type[Head]:
        for method in "reconstruct", "predict":
            require(getattr(head, method) is not getattr(Head, method), f"the head {name} must define `{method}`")
        CRITERION_OF_HEAD[name] = head.criterion
        return add(head)

    return register


class Head(nn.Module):
    """Writes all the words of a translation at once, from the source and the latent: θ^d of the paper.

    A new head defines `reconstruct` and `predict`. Everything else has a default.
    """

    # dual_elbo sums a sentence's KL over the latent's slots, as LaNMT does. ctc_kl takes the mean, as FullyNAT does.
    criterion: ClassVar[str] = "dual_elbo"
    default_refinements: ClassVar[int] = 0
    # The scale of the noise from which a latent search starts.
    search_noise: ClassVar[float] = 0.5
    # A number that steers decoding, such as a length scale. Validation tries these values and stores the best.
    setting_name: ClassVar[str] = "setting_value"
    setting_values: ClassVar[tuple[float, ...]] = (0.0,)
    # Those of `HEAD_OPTIONS` that this head uses. It refuses the others.
    own_options: ClassVar[tuple[str, ...]] = ()
    # Whether `slot_log_probs` is defined, so that a CTC search can decode this head.
    has_ctc_slots: ClassVar[bool] = False
    # Whether `best_tokens` takes every width from `source.width_of`, so that a CUDA graph can capture it.
    has_static_shapes: ClassVar[bool] = False

    def __init__(self, cfg: NatConfig, shape: LayerShape, output: OutputLayer) -> None:
        super().__init__()
        self.cfg = cfg
        self.from_slots = LengthTransform()
        self.project = Linear(cfg.latent_dim, shape.dim)
        self.stack = Stack(shape, cfg.decoder_layers)
        self.output = output
        self.register_buffer(self.setting_name, torch.tensor(self.setting_values[0]))
        self.check_options()

    def reconstruct(self, source: Sentences, latent: Latent, target: Sentences) -> Reconstruction:
        """Return the losses for writing the `target`."""
        raise NotImplementedError

    def predict(self, source: Sentences, latent: Latent, setting: float) -> Prediction:
        """Return the best output for this latent."""
        raise NotImplementedError

    def check_options(self) -> None:
        """Refuse the options in `self.cfg` that this head would ignore."""
        for name in HEAD_OPTIONS:
            fault = f"--{name.replace('_', '-')} does not work with the head {self.cfg.head}: try ladder_fullynat"
            require(name in self.own_options or not getattr(self.cfg, name), fault)

    @property
    def setting(self) -> Tensor:
        return self.get_buffer(self.setting_name)

    @property
    def slots_per_token(self) -> int:
        """The decoder's positions for each source token. A ladder gives its latent as many."""
        return 1

    def latent_input(self, source: Sentences, latent: Latent, lengths: Tensor) -> Tensor:
        """Return the latent's part of the decoder's input, stretched to (B,) `lengths` positions: (B, L, D)."""
        return self.project(self.from_slots(latent.z, latent.slots, lengths, source.width_of))

    def training_loss(self, source: Sentences, latent: Latent, target: Sentences, progress: float) -> Reconstruction:
        """Return the losses to train on, once the share `progress` of training is done."""
        return self.reconstruct(source, latent, target)

    def log_likelihood(self, source: Sentences, latent: Latent, target: Sentences) -> Tensor:
        """Return log p(target | source, latent) for each sentence, for --score-reference: (B,)."""
        raise UserError(f"--score-reference needs `log_likelihood`, which the head {self.cfg.head} lacks")

    def predict_each(self, source: Sentences, latent: Latent, settings: Sequence[float]) -> list[Prediction]:
        """Return the best output under each of the `settings`. A head may share work between them."""
        return [self.predict(source, latent, setting) for setting in settings]

    def predict_together(self, members: Sequence[EnsembleMember], setting: float) -> Prediction:
        """Return the best output of an ensemble, whose heads are all of this class."""
        raise UserError(
            f"models with the head {self.cfg.head} do not decode as an ensemble: give --path one checkpoint"
        )

    def slot_log_probs(self, members: Sequence[EnsembleMember]) -> tuple[Tensor, Tensor]:
        """Return the log-probabilities (B, L, V) of one model or an ensemble at each CTC slot, and the (B,) lengths."""
        raise NotImplementedError

    def best_tokens(self, source: Sentences, latent: Latent, setting: Tensor) -> Tensor:
        """Return the tokens of `predict`. As a tensor, the setting is an input of a CUDA graph, not a part of it."""
        return self.predict(source, latent, setting).tokens  # type: ignore[arg-type]

    def columns_for(self, source_length: int) -> int:
        """Return the width to pad a source to in a CUDA graph, so that the output nearly always fits."""
        return source_length
