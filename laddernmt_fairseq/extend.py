"""All that an extension needs. Importing this also registers the plugin's own tasks and models with fairseq."""

from .base.errors import require
from .config.layers import LayerShape
from .config.model_options import NatConfig
from .config.presets import PRESETS
from .criterions.terms import ForwardPass, register_loss_term
from .models import capsule as _capsule  # noqa: F401
from .models.architectures import register_option, register_preset
from .nn.encoder import Sentences
from .nn.fast import Linear
from .nn.gaussian import Gaussian, kl_divergence
from .nn.heads import CtcHead, DagHead, Head, LengthHead, Prediction, Reconstruction, masked_mean, register_head
from .nn.length import length_mask, pack_left
from .nn.output import OutputLayer
from .nn.posteriors import (
    Inference,
    LadderPosterior,
    Latent,
    Noise,
    Posterior,
    Surroundings,
    no_noise,
    register_posterior,
)
from .subwords.symbols import EOS, FIRST_WORD, PAD
from .tasks import bidirectional_kd as _bidirectional_kd  # noqa: F401

__all__ = [
    "EOS",
    "FIRST_WORD",
    "PAD",
    "PRESETS",
    "CtcHead",
    "DagHead",
    "ForwardPass",
    "Gaussian",
    "Head",
    "Inference",
    "LadderPosterior",
    "Latent",
    "LayerShape",
    "LengthHead",
    "Linear",
    "NatConfig",
    "Noise",
    "OutputLayer",
    "Posterior",
    "Prediction",
    "Reconstruction",
    "Sentences",
    "Surroundings",
    "kl_divergence",
    "length_mask",
    "masked_mean",
    "no_noise",
    "pack_left",
    "register_head",
    "register_loss_term",
    "register_option",
    "register_posterior",
    "register_preset",
    "require",
]
