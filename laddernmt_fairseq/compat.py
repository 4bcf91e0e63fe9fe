"""The workarounds for fairseq, each with its reason. Starting CPU ranks is in `training.ranks`."""

import argparse
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from fairseq.models import ARCH_CONFIG_REGISTRY, register_model_architecture

# Stands for "--iter-decode-max-iter was not given".
MODEL_DECIDES = -1


def allow_checkpoints() -> None:
    """From torch 2.6 on, `torch.load` refuses the Namespace in fairseq's checkpoints.

    Stock --eval-bleu adds NumPy numbers. Allowing just those keeps the protection against code in checkpoints on.
    """
    numbers = [np.zeros(1, kind) for kind in (np.int32, np.int64, np.float32, np.float64)]
    builders: list[Any] = [numbers[0].__reduce__()[0], numbers[0][0].__reduce__()[0]]
    kinds: list[Any] = [np.ndarray, np.dtype, *(type(number.dtype) for number in numbers)]
    torch.serialization.add_safe_globals([argparse.Namespace, *builders, *kinds])


def register_architecture(model: str, name: str, apply: Callable[[Any], None]) -> None:
    """fairseq gives a model's own name an empty architecture, and refuses to register it again."""
    if name == model:
        ARCH_CONFIG_REGISTRY[name] = apply
    else:
        register_model_architecture(model, name)(apply)


def load_checkpoints_on_every_rank(parser: argparse.ArgumentParser) -> None:
    """Or else rank 0 sends the others a pickle of omegaconf objects, which `torch.load` refuses."""
    parser.set_defaults(load_checkpoint_on_all_dp_ranks=True)


def keep_last_batch(iterator_options: dict[str, Any]) -> dict[str, Any]:
    """fairseq 0.12.3 silently drops a last batch that is no multiple of --required-batch-size-multiple.

    That flag is 8 by default, so up to 7 sentences would go untranslated and unscored.
    """
    return iterator_options | {"required_batch_size_multiple": 1}


def is_for_trainer(load_dataset_options: dict[str, Any]) -> bool:
    """A task is not told why a split is loaded, but only the trainer passes this option."""
    return "data_selector" in load_dataset_options


def without_fast_path(layer: torch.nn.Module) -> None:
    """fairseq 0.12.2's fused encoder layer ignores an attention mask, and assumes the stock shapes."""
    layer.can_use_fastpath = False  # type: ignore[assignment]


def let_model_choose_refinements(parser: argparse.ArgumentParser) -> None:
    """fairseq's default of 10 refinements harms a one-pass model, and looks like a user's 10."""
    parser.set_defaults(iter_decode_max_iter=MODEL_DECIDES)
