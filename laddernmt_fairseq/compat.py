"""The workarounds for fairseq, each with its reason. Starting CPU ranks is in `training.ranks`."""

import argparse
import shutil
from collections.abc import Callable
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np
import torch
from fairseq import checkpoint_utils, trainer
from fairseq.file_io import PathManager
from fairseq.models import ARCH_CONFIG_REGISTRY, register_model_architecture

from . import atomic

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


def save_checkpoints_whole(amend: Callable[[dict[str, Any], Path], dict[str, Any]]) -> None:
    """fairseq copies over checkpoint_last.pt and checkpoint_best.pt in place, so a kill or a full disk ruins them.

    It also has no hook that knows where a checkpoint goes, so `amend` gets the state and its path here.
    """
    stock_save = checkpoint_utils.torch_persistent_save

    def save(state: dict[str, Any], filename: str, async_write: bool = False) -> None:
        if async_write or not PathManager.supports_rename(filename):
            return stock_save(state, filename, async_write)
        with atomic.new_file(Path(filename)) as scratch, open(scratch, "wb") as file:
            torch.save(amend(state, Path(filename)), file)

    class WholeCopies(PathManager):
        @staticmethod
        def copy(src_path: str, dst_path: str, overwrite: bool = False) -> bool:
            if not PathManager.supports_rename(dst_path):
                return PathManager.copy(src_path, dst_path, overwrite)
            with atomic.new_file(Path(dst_path)) as scratch:
                shutil.copyfile(src_path, scratch)
            return True

    checkpoint_utils.torch_persistent_save, checkpoint_utils.PathManager = save, WholeCopies


def mend_restoring(check: Callable[[Any, dict[str, Any], bool], None]) -> None:
    """The trainer never shows the task what it restores, so `check` gets the task, the extra state, and `afresh`.

    It also charges a run that starts from another model with that model's time, so a time limit would end it at once.
    """
    stock_load = trainer.Trainer.load_checkpoint

    def load(self: Any, *args: Any, **options: Any) -> Any:
        afresh = signature(stock_load).bind(self, *args, **options).arguments.get("reset_lr_scheduler", False)
        extra_state = stock_load(self, *args, **options)
        if extra_state and hasattr(self.task, "dictionaries"):
            check(self.task, extra_state, afresh)
            if afresh:
                self._previous_training_time = 0
        return extra_state

    trainer.Trainer.load_checkpoint = load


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


def resume_past_the_end(iterator: Any) -> Any:
    """With larger batches or more ranks, the stored place in an epoch may lie past its end, and fairseq gives up."""
    stock_load = iterator.load_state_dict

    def load(state: dict[str, Any]) -> None:
        past = state.get("iterations_in_epoch", 0) >= len(iterator)
        stock_load(state | {"epoch": state["epoch"] + 1, "iterations_in_epoch": 0} if past else state)

    iterator.load_state_dict = load
    return iterator


def is_for_trainer(load_dataset_options: dict[str, Any]) -> bool:
    """A task is not told why a split is loaded, but only the trainer passes this option."""
    return "data_selector" in load_dataset_options


def without_fast_path(layer: torch.nn.Module) -> None:
    """fairseq 0.12.2's fused encoder layer ignores an attention mask, and assumes the stock shapes."""
    layer.can_use_fastpath = False  # type: ignore[assignment]


def let_model_choose_refinements(parser: argparse.ArgumentParser) -> None:
    """fairseq's default of 10 refinements harms a one-pass model, and looks like a user's 10."""
    parser.set_defaults(iter_decode_max_iter=MODEL_DECIDES)
