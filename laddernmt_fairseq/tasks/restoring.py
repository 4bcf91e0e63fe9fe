"""How training opens the checkpoint that it resumes or fine-tunes: as safely as every other command."""

from argparse import Namespace
from dataclasses import fields
from pathlib import Path
from typing import Any

from torch import nn

from ..base.errors import UserError, require
from ..compat.models import FUSED_COPIES
from ..config.model_options import NatMachine, NatObjective
from ..store.allow_list import OWN_MODELS, model_options
from ..store.checkpoint_file import State, read_state
from . import origin

# In half precision fairseq wraps the optimiser, and stores the wrapper's name with the inner optimiser's state.
_WRAPPERS = {"FP16Optimizer", "AMPOptimizer"}
# Stored options that are not to blame for weights of another shape.
_WEIGHTLESS = {"arch", "_name", *(option.name for option in (*fields(NatMachine), *fields(NatObjective)))}


def read_for_trainer(trainer: Any, checkpoint: Path, afresh: bool, resets_optimizer: bool) -> State:
    """Return the state that `trainer` is to restore. `afresh` says that it starts a new run from these weights."""
    state = read_state(checkpoint)
    options = model_options(state, checkpoint, OWN_MODELS)
    is_trained = isinstance(state.get("extra_state"), dict) and state.get("optimizer_history")
    require(is_trained, f"{checkpoint} is not from fairseq-train")
    _require_fitting_weights(trainer, state, options, checkpoint)
    origin.check_restored(trainer.task, state["extra_state"], afresh)
    if afresh:
        # Otherwise the old run's time would count against the new one's limit, and could end it at once.
        state["extra_state"]["previous_training_time"] = 0
    # fairseq rebuilds only an optimiser that it restores. Another, built this early, would keep the random weights.
    if "last_optimizer_state" in state and not resets_optimizer:
        _forget_fused_copies(trainer.get_model(), state)
        _allow_another_precision(trainer, state)
        _require_same_optimizer(trainer, state, checkpoint)
    trainer.task.clock.resume_at(state["extra_state"].get("previous_training_time", 0))
    return state


def _require_fitting_weights(trainer: Any, state: State, stored: Namespace, checkpoint: Path) -> None:
    """Refuse weights that the model cannot take, and say what differs. fairseq only says that loading failed."""
    model, arch = trainer.get_model(), trainer.cfg.model._name
    try:
        model.load_state_dict(state["model"], strict=True)
        return
    except (RuntimeError, KeyError):
        pass
    refusal = f"the weights of {checkpoint} do not fit this model"
    require(stored.arch == arch, f"{refusal}: it was trained with --arch {stored.arch}, not {arch}")
    langs = sorted(state["extra_state"].get(origin.DICTIONARIES_KEY) or model.langs)
    require(langs == model.langs, f"{refusal}: its languages are {' and '.join(langs)}")
    if not getattr(stored, "one_way", False):
        require(not model.cfg.one_way, f"{refusal}: it translates both ways, so leave out --one-way")
    flags = [
        f"--{name.replace('_', '-')} {value}"
        for name, value in vars(stored).items()
        if name not in _WEIGHTLESS and value != getattr(model.cfg, name)
    ]
    cause = " ".join(flags) or f"other dictionaries than those of {trainer.task.folder}"
    raise UserError(f"{refusal}: it was trained with {cause}")


def _require_same_optimizer(trainer: Any, state: State, checkpoint: Path) -> None:
    last = state["optimizer_history"][-1]
    for part, own in ("criterion", trainer.get_criterion()), ("optimizer", trainer.optimizer):
        require(
            last[f"{part}_name"] == type(own).__name__,
            f"{checkpoint} was trained with another --{part}: give that one, or add --reset-optimizer",
        )


def _forget_fused_copies(model: nn.Module, state: State) -> None:
    """Take the copies that fairseq 0.12.2 gives each encoder layer out of an optimiser's stored list of parameters."""
    layers = [name.removesuffix(FUSED_COPIES[0]) for name in state["model"] if name.endswith(f".{FUSED_COPIES[0]}")]
    names = [name for name, _ in model.named_parameters()]
    group = state["last_optimizer_state"]["param_groups"][0]
    if len(group["params"]) == len(names) + len(layers) * len(FUSED_COPIES):
        # The copies come first among their layer's parameters.
        for start in sorted(next(n for n, name in enumerate(names) if name.startswith(layer)) for layer in layers):
            for copy in group["params"][start : start + len(FUSED_COPIES)]:
                group["params"].remove(copy)
                state["last_optimizer_state"]["state"].pop(copy, None)


def _allow_another_precision(trainer: Any, state: State) -> None:
    """Let a run move between fp32 and fp16. The optimiser's state is the same in both, unless it was flattened."""
    stored, last = (state.get("cfg") or {}).get("optimizer"), state["optimizer_history"][-1]
    current = type(trainer.optimizer).__name__
    same_optimizer = _name_of(stored) == _name_of(trainer.cfg.optimizer)
    if same_optimizer and _WRAPPERS & {last["optimizer_name"], current}:
        tensors = sum(len(group["params"]) for group in state["last_optimizer_state"]["param_groups"])
        if tensors == sum(len(group["params"]) for group in trainer.optimizer.param_groups):
            last["optimizer_name"] = current


def _name_of(optimizer_cfg: Any) -> str | None:
    """Return the --optimizer of a config, which for fairseq's older optimisers is a Namespace."""
    return optimizer_cfg.get("_name") if isinstance(optimizer_cfg, dict) else getattr(optimizer_cfg, "_name", None)
