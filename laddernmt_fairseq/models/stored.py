"""A checkpoint keeps the options that it was trained with, whatever its architecture has become since."""

from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

LAST_CHECKPOINT = "checkpoint_last.pt"
# Every checkpoint's config has these. fairseq adds the first only after it has read the command line.
_ALWAYS_STORED = ("_name", "embed_dim", "tie_embeddings", "cpu_bf16")
# These suit a machine, and are no part of a model.
_CIRCUMSTANCES = ("cpu_bf16", "cpu_plain", "softmax_samples")


def is_complete(args: Any) -> bool:
    """Whether an architecture has filled in `args` before. Then an option that they lack did not exist at the time."""
    return all(getattr(args, name, None) is not None for name in _ALWAYS_STORED)


def restored_options(args: Any) -> dict[str, Any] | None:
    """The options of the checkpoint that a training run will start from, if it has the run's architecture."""
    path = _restored_checkpoint(args)
    # fairseq says what is wrong with a file when it loads it.
    with suppress(Exception):
        stored = path and torch.load(path, map_location="cpu", weights_only=True, mmap=True)["cfg"]["model"]
        if isinstance(stored, Namespace) and stored.arch == args.arch:
            return {name: value for name, value in vars(stored).items() if name not in _CIRCUMSTANCES}
    return None


def _restored_checkpoint(args: Any) -> Path | None:
    if not hasattr(args, "restore_file"):
        return None
    last = Path(args.save_dir, LAST_CHECKPOINT)
    paths = [last, args.finetune_from_model] if args.restore_file == LAST_CHECKPOINT else [args.restore_file]
    return next((Path(path) for path in paths if path and Path(path).is_file()), None)
