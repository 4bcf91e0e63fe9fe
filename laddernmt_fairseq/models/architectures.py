"""Turning presets into fairseq's architectures and flags, and filling in the options that a user did not give.

A checkpoint keeps the options that it was trained with, whatever its preset has become since.
"""

import difflib
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import field, fields, make_dataclass
from functools import partial
from pathlib import Path
from typing import Any, Optional, TypeVar

from fairseq.dataclass import FairseqDataclass
from fairseq.file_io import PathManager
from fairseq.models import ARCH_MODEL_REGISTRY, register_model
from omegaconf import OmegaConf, open_dict

from ..base.errors import UserError, require
from ..compat.models import register_architecture, replace_flags
from ..config.model_options import (
    ADDED_OPTIONS,
    CONFIG_OF_MODEL,
    NatConfig,
    NatMachine,
    NatObjective,
    Option,
    options_of,
)
from ..config.presets import PRESETS, Preset
from ..store.allow_list import OWN_MODELS, model_options
from ..store.checkpoint_file import read_state

LAST_CHECKPOINT = "checkpoint_last.pt"

Model = TypeVar("Model", bound=type)


def register_with_presets(name: str) -> Callable[[Model], Model]:
    """Return a class decorator that registers a model with fairseq, and each of its presets as an --arch."""

    def register(model: Model) -> Model:
        register_model(name, dataclass=_flags_of(name))(model)
        for arch, preset in PRESETS.items():
            if preset.model == name:
                register_architecture(name, arch, partial(_fill_in_flags, arch))
        return model

    return register


def register_preset(name: str, preset: Preset) -> None:
    """Make a preset available as --arch `name`."""
    require(name not in PRESETS, f"there is already a preset called {name}")
    register_architecture(preset.model, name, partial(_fill_in_flags, name))
    PRESETS[name] = preset


def register_option(name: str, default: int | float | str, help: str) -> None:
    """Give the parallel models one more option: a flag, a key of presets, and an attribute of their `cfg`."""
    require(name.isidentifier() and name not in options_of(NatConfig), f"'{name}' cannot name a new option")
    ADDED_OPTIONS[name] = Option(default, help)
    for model, config in CONFIG_OF_MODEL.items():
        if config is NatConfig:
            replace_flags(model, _flags_of(model))


def complete_options(cfg: Any, run: Any, from_checkpoint: bool) -> None:
    """Fill in, in place, what the model's `cfg` lacks. `run` has the languages, and where to save and restore.

    Under Hydra this is the only place where a preset is applied.
    """
    arch = getattr(cfg, "_name", None) or getattr(cfg, "arch", None)
    if arch not in PRESETS:
        return
    if OmegaConf.is_config(cfg) and not from_checkpoint:
        known = list(options_of(PRESETS[arch].config))
        for key in set(cfg) - {"_name", *known}:
            close = difflib.get_close_matches(key, known, n=1)
            raise UserError(f"model.{key} is no option of {arch}" + "".join(f"; try {name}" for name in close))
    # What a checkpoint lacks did not exist at the time. So a new option's default must be the old behaviour.
    _fill_in(cfg, arch, (lambda: {}) if from_checkpoint else partial(_starting_options, arch, run))
    if cfg.one_way and not from_checkpoint:
        source = cfg.one_way_source = cfg.one_way_source or run.source_lang
        require(source == run.source_lang, f"the checkpoint to start from is one-way, from {source}: give -s {source}")


def _flags_of(model: str) -> type:
    """Return a model's options as fairseq's dataclass. Its defaults are None, which leaves the choice to the preset."""
    flags = [
        (name, Optional[type(default)], field(default=None, metadata={"help": help}))  # noqa: UP045
        for name, (default, help) in options_of(CONFIG_OF_MODEL[model]).items()
    ]
    return make_dataclass("ModelFlags", flags, bases=(FairseqDataclass,))


def _fill_in_flags(arch: str, args: Any) -> None:
    """Apply a preset to fairseq's parsed command line."""
    _fill_in(args, arch, partial(_starting_options, arch, args))


def _fill_in(cfg: Any, arch: str, choose: Callable[[], dict[str, Any]]) -> None:
    """Give each unset option its value from `choose`, or else its default."""
    with open_dict(cfg) if OmegaConf.is_config(cfg) else nullcontext():
        options = options_of(PRESETS[arch].config)
        unset = [name for name in options if getattr(cfg, name, None) is None]
        chosen = choose() if unset else {}
        for name in unset:
            setattr(cfg, name, chosen.get(name, options[name].default))
        for name, value in ARCH_MODEL_REGISTRY[arch].one_way_defaults(cfg).items():
            if cfg.one_way and name in unset:
                setattr(cfg, name, value)


def _starting_options(arch: str, run: Any) -> dict[str, Any]:
    """Return the options of the checkpoint that training starts from, if it has this architecture, or the preset's."""
    preset, path = PRESETS[arch].options, _restored_checkpoint(run)
    try:
        stored = vars(model_options(read_state(path), path, OWN_MODELS)) if path else {}
    except (UserError, OSError):  # The trainer says what is wrong with the file when it opens it.
        stored = {}
    if stored.get("_name") != arch:
        return preset
    # Each start suits the options to its machine, and a fine-tune also chooses its objective anew.
    is_fine_tune = path == Path(run.finetune_from_model or "")
    anew = {option.name for group in [NatMachine, *[NatObjective] * is_fine_tune] for option in fields(group)}
    kept = {name: value for name, value in stored.items() if name not in anew}
    return kept | {name: value for name, value in preset.items() if name in anew}


def _restored_checkpoint(run: Any) -> Path | None:
    if not hasattr(run, "restore_file"):
        return None
    last = Path(run.save_dir, LAST_CHECKPOINT)
    if run.restore_file == LAST_CHECKPOINT and (start := run.finetune_from_model) and not last.is_file():
        # Given a folder, fairseq would train from random weights.
        require(PathManager.isfile(start), f"--finetune-from-model {start} is not a checkpoint's file")
    paths = [last, run.finetune_from_model] if run.restore_file == LAST_CHECKPOINT else [run.restore_file]
    return next((Path(path) for path in paths if path and Path(path).is_file()), None)
