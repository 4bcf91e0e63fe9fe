"""The allow-list that a checkpoint's task, architecture and options pass before any model is built.

fairseq builds whatever a checkpoint names. Some of its models call `eval` on a stored string, or open a stored path.
"""

import re
from argparse import Namespace
from pathlib import Path
from typing import Any

from fairseq.models import ARCH_MODEL_NAME_REGISTRY

from ..base.errors import require
from ..config.model_options import CONFIG_OF_MODEL, ModelConfig, has_right_type, options_of

OWN_MODELS = frozenset(CONFIG_OF_MODEL)
# fairseq's autoregressive models for text that need no file but their checkpoint.
STOCK_TEACHERS = frozenset(["transformer", "transformer_align", "bart", "lstm", "lightconv", "fconv", "fconv_self_att"])
# fairseq's non-autoregressive models, which are the usual baselines.
STOCK_PARALLEL = frozenset(["nonautoregressive_transformer", "cmlm_transformer", "levenshtein_transformer"])
_OWN_TASKS = ("dual_translation", "bidirectional_kd")
# fairseq's tasks that train such models to translate. A stored task is only checked, and never built.
_STOCK_TASKS = (
    "translation",
    "translation_lev",
    "translation_from_pretrained_bart",
    "translation_from_pretrained_xlm",
    "translation_multi_simple_epoch",
    "online_backtranslation",
)

# An option of the encoder or decoder has this prefix, unless it stands in a nested config.
_STACK_PREFIX = re.compile("^(en|de)coder_")
_NAMES_A_FILE = re.compile("path|pretrained")
_WORD = re.compile(r"[\w,-]*")
# Such as "[(512, 3)] * 20". It holds no name, so `eval` can only do arithmetic on it.
_LITERAL = re.compile(r"(?:[0-9 \[\](),+]|\*(?!\*)|True|False)*")
# The only options that may be strings, and the form that each must have.
_STRING_OPTIONS = {
    **dict.fromkeys(["task", "criterion"], _WORD),
    **dict.fromkeys(["activation_fn", "pooler_activation_fn", "conv_type", "layers_to_keep", "early_exit"], _WORD),
    **dict.fromkeys(["layers", "attention", "self_attention", "gated_attention"], _LITERAL),
    **dict.fromkeys(["project_input", "downsample", "adaptive_softmax_cutoff"], _LITERAL),
}


def stored_settings(state: dict[str, Any], section: str) -> dict[str, Any]:
    """Return a checkpoint's "model" or "task" settings, unchecked. Older checkpoints have them all in `args`."""
    config = state.get("cfg")
    settings = state.get("args") or (config.get(section) if isinstance(config, dict) else None)
    if isinstance(settings, Namespace):
        return vars(settings)
    return settings if isinstance(settings, dict) else {}


def stored_one_way_source(state: dict[str, Any]) -> str | None:
    """Return the source language of a checkpoint that was trained with --one-way, unchecked."""
    settings = stored_settings(state, "model")
    return str(settings.get("one_way_source")) if settings.get("one_way") else None


def model_options(state: dict[str, Any], checkpoint: Path, models: frozenset[str]) -> Namespace:
    """Return the options from which to build a checkpoint's model, which must be one of the `models`.

    Numbers and the allowed strings are kept. The rest, such as the paths used in training, is dropped.
    """
    settings = stored_settings(state, "model")
    require(settings, f"{checkpoint} is damaged, or is not a fairseq checkpoint")
    arch = settings.get("_name") or settings.get("arch")
    require(
        isinstance(arch, str) and arch in ARCH_MODEL_NAME_REGISTRY,
        f"{checkpoint} has an unknown architecture: upgrade laddernmt-fairseq, or name its package with --user-dir",
    )
    require(
        ARCH_MODEL_NAME_REGISTRY[arch] in models,
        f"{checkpoint} has the architecture {arch}, and this command builds only {', '.join(sorted(models))}",
    )
    _require_translation_task(state, checkpoint)
    config = CONFIG_OF_MODEL.get(ARCH_MODEL_NAME_REGISTRY[arch])
    options = _own_options(settings, config, checkpoint) if config else _safe_stock_options(settings, checkpoint)
    return Namespace(**options, arch=arch, _name=arch)


def _own_options(settings: dict[Any, Any], config: type[ModelConfig], checkpoint: Path) -> dict[str, Any]:
    """Return the stored options of one of our models. Any string is safe, since those never evaluate or open one."""
    known = options_of(config)
    stored = {name: value for name, value in settings.items() if name in known and value is not None}
    for name, value in stored.items():
        require(has_right_type(value, known[name]), f"{checkpoint} is damaged: its option {name} has the wrong type")
        # OmegaConf would resolve an interpolation.
        require("${" not in str(value), f"{checkpoint} is not safe to load: its option {name} is no plain value")
    return stored


def _require_translation_task(state: dict[str, Any], checkpoint: Path) -> None:
    settings = stored_settings(state, "task")
    task = settings.get("task") or settings.get("_name")
    require(
        task in (None, *_OWN_TASKS, *_STOCK_TASKS),
        f"{checkpoint} was not trained to translate: its task is {task!r:.80}",
    )


def _safe_stock_options(settings: dict[Any, Any], checkpoint: Path) -> dict[str, Any]:
    """Return those options of a stock model that are numbers, lists of numbers or allowed strings."""
    safe: dict[str, Any] = {}
    for name, value in settings.items():
        if not isinstance(name, str) or name.startswith("_") or name == "arch" or _NAMES_A_FILE.search(name):
            continue
        if isinstance(value, dict) and name in ("encoder", "decoder", "quant_noise"):
            safe[name] = _safe_stock_options(value, checkpoint)
        elif isinstance(value, str) and (form := _STRING_OPTIONS.get(_STACK_PREFIX.sub("", name))):
            require(form.fullmatch(value), f"{checkpoint} is not safe to load: its option {name} is no plain value")
            safe[name] = value
        elif value is None or _is_number(value) or (isinstance(value, list | tuple) and all(map(_is_number, value))):
            safe[name] = value
    return safe


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float)
