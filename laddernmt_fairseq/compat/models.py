"""Workarounds for fairseq's registry of models and its stock layers."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from fairseq.models import ARCH_CONFIG_REGISTRY, MODEL_DATACLASS_REGISTRY, MODEL_REGISTRY, register_model_architecture
from fairseq.modules.transformer_layer import TransformerEncoderLayerBase
from hydra.core.config_store import ConfigStore

# The names of the copies of its weights that an encoder layer holds in fairseq 0.12.2.
FUSED_COPIES = [f"{part}_{kind}" for part in ("in_proj", "out_proj", "fc1", "fc2") for kind in ("weight", "bias")]


def register_architecture(model: str, name: str, apply: Callable[[Any], None]) -> None:
    """Register an architecture, even under the model's own name.

    fairseq gives that name an empty architecture, and refuses to register it again.
    """
    if name == model:
        ARCH_CONFIG_REGISTRY[name] = apply
    else:
        register_model_architecture(model, name)(apply)


def replace_flags(model: str, flags: type) -> None:
    """Give a registered model another dataclass of options. fairseq keeps it in three places."""
    MODEL_DATACLASS_REGISTRY[model] = flags
    setattr(MODEL_REGISTRY[model], "__dataclass", flags)  # noqa: B010
    ConfigStore.instance().store(name=model, group="model", node=flags(_name=model), provider="fairseq")


def drop_fused_copies(model: torch.nn.Module) -> None:
    """Remove `FUSED_COPIES` from the model's stock encoder layers, so that a checkpoint fits every fairseq version.

    Only fairseq 0.12.2 has those copies, for a fused layer that ignores attention masks.
    """
    for layer in model.modules():
        if isinstance(layer, TransformerEncoderLayerBase):
            layer.can_use_fastpath = False
            for name in filter(partial(hasattr, layer), FUSED_COPIES):
                delattr(layer, name)
            layer.register_load_state_dict_pre_hook(_ignore_fused_copies)


def _ignore_fused_copies(layer: torch.nn.Module, weights: dict[str, Any], prefix: str, *_: Any) -> None:
    for name in FUSED_COPIES:
        weights.pop(prefix + name, None)
