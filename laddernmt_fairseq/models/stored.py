"""A checkpoint keeps the options that it was trained with, whatever its architecture has become since."""

from pathlib import Path
from typing import Any

from ..checkpoints.allowed import OWN_MODELS, model_options
from ..checkpoints.state import read_state
from ..errors import UserError

LAST_CHECKPOINT = "checkpoint_last.pt"
# Every checkpoint's config has these. fairseq adds the first only after it has read the command line.
_ALWAYS_STORED = ("_name", "embed_dim", "tie_embeddings", "cpu_bf16")
# These suit a machine, and are no part of a model.
_CIRCUMSTANCES = ("cpu_bf16", "cpu_plain", "softmax_samples")

# These only steer training, so a fine-tune chooses them anew.
_TRAINING = ("dropout", "kl_", "prior_share", "glancing", "ngram_share")


def is_complete(args: Any) -> bool:
    """Whether an architecture has filled in `args` before. Then an option that they lack did not exist at the time."""
    return all(getattr(args, name, None) is not None for name in _ALWAYS_STORED)


def restored_options(args: Any, preset: dict[str, Any]) -> dict[str, Any] | None:
    """The options of the checkpoint that a training run will start from, if it has the run's architecture."""
    path = _restored_checkpoint(args)
    stored = _stored_options(path) if path else {}
    if not stored or stored.get("_name") != args.arch:
        return None
    kept = {name: value for name, value in stored.items() if name not in _CIRCUMSTANCES}
    if path != Path(args.finetune_from_model or ""):
        return kept
    steering = {name: value for name, value in preset.items() if name.startswith(_TRAINING)}
    return {name: value for name, value in kept.items() if not name.startswith(_TRAINING)} | steering


def _stored_options(path: Path) -> dict[str, Any]:
    try:
        return vars(model_options(read_state(path), path, OWN_MODELS))
    except (UserError, OSError):  # The trainer says what is wrong with the file when it opens it.
        return {}


def _restored_checkpoint(args: Any) -> Path | None:
    if not hasattr(args, "restore_file"):
        return None
    last = Path(args.save_dir, LAST_CHECKPOINT)
    paths = [last, args.finetune_from_model] if args.restore_file == LAST_CHECKPOINT else [args.restore_file]
    return next((Path(path) for path in paths if path and Path(path).is_file()), None)
