"""Recording how a checkpoint was trained: its settings, data and validation scores, without any local path."""

import json
import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..base.errors import UserError
from ..base.release import __version__
from ..checkpoints.runs import Run
from ..config.model_options import CONFIG_OF_MODEL, options_of
from ..store import folders, lookup
from ..store.checkpoint_file import State, read_state
from ..store.checkpoint_text import TEXT_FILES_KEY

# The name under which a setting is shown, and its place in a checkpoint's config.
_TRAINING_SETTINGS = {
    "criterion": ("criterion", "_name"),
    "optimizer": ("optimizer", "_name"),
    "lr": ("optimization", "lr"),
    "lr_scheduler": ("lr_scheduler", "_name"),
    "warmup_updates": ("lr_scheduler", "warmup_updates"),
    "max_tokens": ("dataset", "max_tokens"),
    "update_freq": ("optimization", "update_freq"),
    "ranks": ("distributed_training", "distributed_world_size"),
    "seed": ("common", "seed"),
}
_VALIDATION_LINE = re.compile(r"\| valid \| (\{\".*\})$")


def manifest_with_provenance(run: Run, path: Path, data: Path | None = None) -> folders.Manifest:
    """Return the manifest of the run that was opened from `path`, with the provenance that an export stores."""
    checkpoint = lookup.find_any_checkpoint(path)
    state = read_state(checkpoint)
    updates = _value_at(state, "optimizer_history", -1, "num_updates")
    seconds = _value_at(state, "extra_state", "previous_training_time")
    averaged = TEXT_FILES_KEY in state
    provenance = {
        "release": __version__,
        "parameters": sum(parameter.numel() for parameter in run.model.parameters()),
        "model": _model_options(run),
        "training": {
            "updates": updates,
            "minutes": round(seconds / 60, 1) if isinstance(seconds, float) else None,
            "averaged": averaged,
            **{name: _value_at(state, "cfg", *place) for name, place in _TRAINING_SETTINGS.items()},
        },
        "pairs": _count_pairs(run, data or run.stored_data),
        # An average stores the score of one of its checkpoints, and was never scored itself.
        "validation": None if averaged else _validation_scores(state, lookup.folder_of(checkpoint), updates),
    }
    flags = folders.without_paths(run.manifest.details["flags"])
    return replace(run.manifest, details=run.manifest.details | {"flags": flags, folders.PROVENANCE: provenance})


def _value_at(value: Any, *keys: Any) -> Any:
    """Follow the keys into a checkpoint, and return the value there. Return None if it is missing or is not JSON."""
    try:
        for key in keys:
            value = value[key] if isinstance(value, dict | list) else getattr(value, key)
        return json.loads(json.dumps(value, allow_nan=False, default=float))  # Several ranks store tensors.
    except (LookupError, AttributeError, TypeError, ValueError, RuntimeError):
        return None


def _model_options(run: Run) -> dict[str, Any]:
    """Return the model's own options, without the other flags that fairseq stores among them."""
    names = [name for config in CONFIG_OF_MODEL.values() for name in options_of(config)]
    options = {name: _value_at(run.model.cfg, name) for name in names}
    return {name: value for name, value in options.items() if value is not None}


def _count_pairs(run: Run, data: Path | None) -> dict[str, int] | None:
    """Return the size of each split, if `data` still holds what the run was trained on."""
    if data is None:
        return None
    try:
        manifest = folders.read_manifest(data, "data")
        training_bytes = sum(path.stat().st_size for path in data.glob("train.*"))
    except (UserError, OSError):
        return None
    same_text = manifest.text_files == run.manifest.text_files
    same_size = training_bytes == run.manifest.details.get("training_bytes")
    return manifest.details.get("pairs") if same_text and same_size else None


def _validation_scores(state: State, folder: Path, updates: int | None) -> dict[str, float] | None:
    """Return the score that the checkpoint stores, and each direction's BLEU at that update from the log."""
    metric = _value_at(state, "cfg", "checkpoint", "best_checkpoint_metric")
    score = _value_at(state, "extra_state", "val_loss")
    if not (isinstance(metric, str) and isinstance(score, int | float)):
        return None
    scores = {metric: float(score)}
    for logged in logged_validations(folder / "train.log"):
        if logged.get("num_updates") == updates and logged.get(metric) == score:
            scores |= {name: value for name, value in logged.items() if name.startswith("bleu")}
    return scores


def logged_validations(log: Path) -> list[dict[str, float]]:
    """Return the figures of each validation in a run's log."""
    validations = []
    lines = log.read_text(encoding="utf-8", errors="replace").splitlines() if log.is_file() else []
    for match in filter(None, map(_VALIDATION_LINE.search, lines)):
        try:
            numbers = {name.removeprefix("valid_"): float(value) for name, value in json.loads(match[1]).items()}
        except (TypeError, ValueError):
            continue  # A kill can cut a line short.
        validations.append({name: value for name, value in numbers.items() if math.isfinite(value)})
    return validations
