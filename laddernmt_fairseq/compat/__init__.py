"""The workarounds for fairseq, each with its reason. Starting CPU ranks is in `training.ranks`."""

import argparse
import os
import re
import shutil
import sys
from collections.abc import Callable
from functools import cache, partial
from inspect import signature
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from fairseq import checkpoint_utils, trainer, utils
from fairseq.file_io import PathManager
from fairseq.models import ARCH_CONFIG_REGISTRY, MODEL_DATACLASS_REGISTRY, MODEL_REGISTRY, register_model_architecture
from fairseq.modules.transformer_layer import TransformerEncoderLayerBase
from hydra.core.config_store import ConfigStore
from omegaconf import OmegaConf, open_dict
from torch.multiprocessing import ProcessRaisedException

from ..base.errors import UserError
from ..files import atomic

# Stands for "--iter-decode-max-iter was not given".
MODEL_DECIDES = -1
FUSED_COPIES = [f"{part}_{kind}" for part in ("in_proj", "out_proj", "fc1", "fc2") for kind in ("weight", "bias")]
_NUMPY_CORES = ("core", "_core")
# The ranks that fairseq spawns for GPUs report only the text of their traceback.
_SPAWNED_MISTAKE = re.compile(rf"^{UserError.__module__}\.UserError: (.*)\s*\Z", re.MULTILINE)
# The line of an error that says so, in the words of CUDA, of cuBLAS and cuDNN, or of torch on a CPU.
OUT_OF_MEMORY = re.compile(r"^(?! ).*(?:out of memory|ALLOC_FAILED|can't allocate memory).*", re.MULTILINE)


@cache
def allow_checkpoints() -> None:
    """Let `torch.load` read the Namespace in fairseq's checkpoints, and the NumPy numbers of stock --eval-bleu.

    Allowing just those keeps the protection against code in checkpoints on.
    """
    numbers = [np.zeros(1, kind) for kind in (np.int32, np.int64, np.float32, np.float64)]
    builders: list[Any] = [numbers[0].__reduce__()[0], numbers[0][0].__reduce__()[0]]
    kinds: list[Any] = [np.ndarray, np.dtype, *(type(number.dtype) for number in numbers)]
    # NumPy 1 and 2 store the same builders under different names.
    renamed = [
        (builder, f"numpy.{core}.multiarray.{builder.__name__}") for builder in builders for core in _NUMPY_CORES
    ]
    torch.serialization.add_safe_globals([argparse.Namespace, *renamed, *kinds])


def show_mistakes_in_one_line() -> None:
    """Make fairseq's commands print a `UserError`, or a lack of memory, in one line. Other programs are left alone."""
    if "fairseq_cli" not in sys.modules:
        return
    stock_hook = sys.excepthook

    def show(kind: type[BaseException], error: BaseException, traceback: Any) -> None:
        if isinstance(error, UserError):
            message = str(error)
        elif isinstance(error, ProcessRaisedException) and (found := _SPAWNED_MISTAKE.search(str(error))):
            message = found[1]
        elif isinstance(error, (RuntimeError, ProcessRaisedException)) and (found := OUT_OF_MEMORY.search(str(error))):
            message = f"out of memory: free some, or choose a smaller model or a lower --max-tokens ({found[0]})"
        else:
            return stock_hook(kind, error, traceback)
        sys.stderr.write(f"{Path(sys.argv[0]).name}: error: {message}\n")

    sys.excepthook = show
    os.environ.setdefault("HYDRA_FULL_ERROR", "1")  # Or else Hydra prints each error itself.


def save_checkpoints_whole(amend: Callable[[dict[str, Any], Path], dict[str, Any]]) -> None:
    """Make fairseq write its checkpoints atomically.

    It copies over checkpoint_last.pt and checkpoint_best.pt in place, so a kill or a full disk would ruin them.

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


def restore_with(read: Callable[[Any, Path, bool, bool], dict[str, Any]]) -> None:
    """Make the trainer of a two-way task open its checkpoint with `read`, such as `read_for_trainer`.

    fairseq's own reader checks nothing, and never shows the task what it restores.
    """
    stock_load = trainer.Trainer.load_checkpoint

    def load(self: Any, *args: Any, **options: Any) -> Any:
        if not hasattr(self.task, "dictionaries"):
            return stock_load(self, *args, **options)
        # Otherwise rank 0 sends the others a pickle, which `torch.load` refuses.
        self.cfg.checkpoint.load_checkpoint_on_all_dp_ranks = True
        given = signature(stock_load).bind(self, *args, **options).arguments
        resets = given.get("reset_lr_scheduler", False), given.get("reset_optimizer", False)

        def read_locally(path: str, **_: Any) -> dict[str, Any]:
            return read(self, Path(PathManager.get_local_path(path)), *resets)

        with patch.object(checkpoint_utils, "load_checkpoint_to_cpu", read_locally):
            return stock_load(self, *args, **options)

    trainer.Trainer.load_checkpoint = load


def let_task_hold_patience() -> None:
    """Keep --patience from counting while the task's `holds_patience` is true. fairseq asks the task nothing."""
    stock_begin = trainer.Trainer.begin_valid_epoch

    def begin(self: Any, epoch: int) -> None:
        if hasattr(self.task, "holds_patience"):
            patience = vars(self).setdefault("given_patience", self.cfg.checkpoint.patience)
            self.cfg.checkpoint.patience = -1 if self.task.holds_patience() else patience
        stock_begin(self, epoch)

    trainer.Trainer.begin_valid_epoch = begin


def allow_colons_in_folders() -> None:
    """Take a path that names a folder as that one folder. fairseq would split it into shards at each colon."""
    stock_split = utils.split_paths

    def split(paths: str, *args: Any, **options: Any) -> list[str]:
        return [paths] if os.path.isdir(paths) else stock_split(paths, *args, **options)

    utils.split_paths = split


def shards_of(data: str) -> list[Path]:
    """Return the folders that fairseq's DATA names. Colons separate them, unless the whole is one folder's name."""
    return [Path(data)] if os.path.isdir(data) else list(map(Path, utils.split_paths(data)))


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


def default_bpe(cfg: Any, bpe: dict[str, str] | None) -> None:
    """Put `bpe` into fairseq's whole config, unless that names one already."""
    if bpe and OmegaConf.is_config(cfg) and not cfg.get("bpe"):
        with open_dict(cfg):
            cfg.bpe = bpe


def keep_last_batch(iterator_options: dict[str, Any]) -> dict[str, Any]:
    """Return the options with which a batch iterator keeps every sentence.

    fairseq 0.12.3 silently drops a last batch that is no multiple of --required-batch-size-multiple. That flag is 8 by
    default, so up to 7 sentences would go untranslated and unscored.
    """
    return iterator_options | {"required_batch_size_multiple": 1}


def resume_past_the_end(iterator: Any) -> Any:
    """Make the iterator start the next epoch if its stored position is past the end of this one.

    That happens with larger batches or more ranks, and fairseq would give up.
    """
    stock_load = iterator.load_state_dict

    def load(state: dict[str, Any]) -> None:
        past = state.get("iterations_in_epoch", 0) >= len(iterator)
        stock_load(state | {"epoch": state["epoch"] + 1, "iterations_in_epoch": 0} if past else state)

    iterator.load_state_dict = load
    return iterator


def is_for_trainer(load_dataset_options: dict[str, Any]) -> bool:
    """Return whether the trainer is loading this split. A task is not told, but only the trainer passes this option."""
    return "data_selector" in load_dataset_options


def drop_fused_copies(model: torch.nn.Module) -> None:
    """Make the model's stock encoder layers the same under every fairseq, so that checkpoints move between them.

    Only fairseq 0.12.2 holds copies of their weights, for a fused layer that ignores attention masks.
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


def let_model_choose_refinements(parser: argparse.ArgumentParser) -> None:
    """Make the default of --iter-decode-max-iter mean "not given".

    fairseq's 10 harms a one-pass model, and cannot be told from a user's 10.
    """
    parser.set_defaults(iter_decode_max_iter=MODEL_DECIDES)
