"""Making fairseq read checkpoints safely and write them atomically."""

import argparse
import shutil
from collections.abc import Callable
from functools import cache
from inspect import signature
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from fairseq import checkpoint_utils, trainer
from fairseq.file_io import PathManager

from ..files import atomic

_NUMPY_CORES = ("core", "_core")


@cache
def allow_checkpoints() -> None:
    """Let `torch.load` read the Namespace in fairseq's checkpoints, and the NumPy numbers of stock --eval-bleu.

    Nothing else is allowed, so a checkpoint still cannot run code.
    """
    numbers = [np.zeros(1, kind) for kind in (np.int32, np.int64, np.float32, np.float64)]
    builders: list[Any] = [numbers[0].__reduce__()[0], numbers[0][0].__reduce__()[0]]
    kinds: list[Any] = [np.ndarray, np.dtype, *(type(number.dtype) for number in numbers)]
    # NumPy 1 and 2 store the same builders under different names.
    renamed = [
        (builder, f"numpy.{core}.multiarray.{builder.__name__}") for builder in builders for core in _NUMPY_CORES
    ]
    torch.serialization.add_safe_globals([argparse.Namespace, *renamed, *kinds])


def save_checkpoints_atomically(amend: Callable[[dict[str, Any], Path], dict[str, Any]]) -> None:
    """Make fairseq write its checkpoints atomically, after passing each state and its path through `amend`.

    fairseq overwrites checkpoint_last.pt and checkpoint_best.pt in place, so a kill or a full disk would ruin them.
    None of its hooks knows a checkpoint's path.
    """
    stock_save = checkpoint_utils.torch_persistent_save

    def save(state: dict[str, Any], filename: str, async_write: bool = False) -> None:
        if async_write or not PathManager.supports_rename(filename):
            return stock_save(state, filename, async_write)
        with atomic.new_file(Path(filename)) as scratch, open(scratch, "wb") as file:
            torch.save(amend(state, Path(filename)), file)

    class AtomicCopies(PathManager):
        @staticmethod
        def copy(src_path: str, dst_path: str, overwrite: bool = False) -> bool:
            if not PathManager.supports_rename(dst_path):
                return PathManager.copy(src_path, dst_path, overwrite)
            with atomic.new_file(Path(dst_path)) as scratch:
                shutil.copyfile(src_path, scratch)
            return True

    checkpoint_utils.torch_persistent_save, checkpoint_utils.PathManager = save, AtomicCopies


def restore_with(read: Callable[[Any, Path, bool, bool], dict[str, Any]]) -> None:
    """Make the trainer of one of our tasks open its checkpoint with `read`, such as `read_for_trainer`.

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
