"""The `fairseq-train` flags for a run: tuned settings, overruled by the user's own."""

import math
import re
from pathlib import Path

from ..base import machine
from ..base.direction import Direction
from ..base.errors import UserError, require
from ..config.model_options import NatConfig
from ..config.presets import CROSS_ENTROPY, PRESETS, Preset
from ..store import lookup
from .precision import PRECISION_FLAG, precision_flags
from .recipes import RECIPES, Recipe

# A flag's name, and its values.
Flags = dict[str, list[str]]

PLUGIN_DIR = Path(__file__).parent.parent
# The most tokens that one rank takes at once; larger updates are accumulated.
MAX_RANK_TOKENS = 4096
SHORT_RUN_CHECKPOINTS = 7
# The learning rate, and the dual loss, have risen by these shares of a run at the latest.
WARMUP_SHARE, DUAL_WARMUP_SHARE = 0.2, 0.5
# A cautious guess, used only to fit inverse_sqrt's warm-up into a time limit.
GPU_UPDATES_PER_MINUTE = 200
# What a recipe says about the objective and the optimiser. Warm-ups are not here, as they follow the run's limit.
TUNED_SETTINGS = (
    "--criterion",
    "--label-smoothing",
    "--optimizer",
    "--adam-betas",
    "--weight-decay",
    "--lr",
    "--clip-norm",
)
FINE_TUNE_FLAG = "--finetune-from-model"
INIT_FLAG = "--init-from"
ONE_WAY_FLAG = "--one-way"
_ALIASES = {"-s": "--source-lang", "-t": "--target-lang"}
# Flags that say how long, where and how verbosely to train. They may change when a run resumes.
_CIRCUMSTANCES = re.compile(
    r"--(max-(update|epoch|tokens)|stop-|patience|update-freq|batch-size|num-workers|cpu|fp16|amp|memory-efficient"
    r"|distributed-|ddp-|log-|tensorboard-|wandb-|keep-|save-interval|validate-|reset-|restore-file"
    r"|softmax-samples|precision)"
)


def parse_flags(words: list[str]) -> Flags:
    flags: Flags = {}
    values: list[str] = []
    for word in words:
        if _is_flag(word):
            # As in argparse, a short flag's value may follow with or without "=".
            name, *values = (word if word.startswith("--") else re.sub("^(-.)=?(?=.)", r"\1=", word)).split("=", 1)
            flags[_ALIASES.get(name, name)] = values
        else:
            require(flags, f"unrecognized arguments: {word}")
            values.append(word)
    return flags


def spell_flags(flags: Flags) -> list[str]:
    words = []
    for name, values in flags.items():
        looks_like_a_flag = values and _is_flag(values[0])
        words += [f"{name}={values[0]}", *values[1:]] if looks_like_a_flag else [name, *values]
    return words


def _is_flag(word: str) -> bool:
    return word.startswith(("--", *_ALIASES))


def experiment_flags(given: Flags) -> Flags:
    """Return the flags that define a run, and so may not change when it resumes."""
    return {name: values for name, values in given.items() if not _CIRCUMSTANCES.match(name)}


def tuned_settings(flags: Flags) -> Flags:
    """Return the flags that a run stores and resumes with, however a later release tunes its architecture."""
    return {name: values for name, values in flags.items() if name in TUNED_SETTINGS}


def choose_ranks(arch: str, given: Flags, gpus: int) -> int:
    if "--distributed-world-size" in given:
        size = "".join(given["--distributed-world-size"])
        require(size.isdecimal() and int(size) > 0, f"--distributed-world-size must be at least 1, not {size}")
        require(
            int(size) <= (gpus or int(size)) or "--distributed-init-method" in given,
            f"--distributed-world-size is {size}, but each rank needs a GPU of its own, and there are {gpus}",
        )
        return int(size)
    most = RECIPES[PRESETS[arch].recipe].cpu_ranks
    return gpus or max(ranks for ranks in range(1, most + 1) if machine.core_count() % ranks == 0)


def given_direction(langs: list[str], given: Flags) -> Direction:
    """Return the direction of -s and -t. One implies the other, and the default is the order of the data's `langs`."""
    source, target = given.get("--source-lang", []), given.get("--target-lang", [])
    for lang in source + target:
        require(lang in langs, f"the data holds {' and '.join(langs)}, not '{lang}'")
    require(not source or source != target, f"-s and -t are both {''.join(source)}")
    forward = Direction(*langs)
    return forward.reverse if source == [forward.target] or target == [forward.source] else forward


def with_implied_one_way(arch: str, given: Flags) -> Flags:
    """Add --one-way and its direction where the preset, or the checkpoint that training starts from, is one-way."""
    if PRESETS[arch].options.get("one_way"):
        given = {ONE_WAY_FLAG: []} | given
    start = Path("".join(given.get("--restore-file") or given.get(FINE_TUNE_FLAG, [])))
    if not given.keys() & {"--restore-file", FINE_TUNE_FLAG} or not (source := _one_way_source(start)):
        return given
    has_direction = given.keys() & _ALIASES.values()
    return {ONE_WAY_FLAG: []} | ({} if has_direction else {"--source-lang": [source]}) | given


def _one_way_source(start: Path) -> str | None:
    """Return the source language of a run or a checkpoint, if it is one-way."""
    # Imported late, since a run from scratch needs no torch in the launcher.
    from ..store.allow_list import stored_one_way_source
    from ..store.checkpoint_file import read_state

    try:
        return stored_one_way_source(read_state(lookup.find_any_checkpoint(start)))
    except (UserError, OSError):  # The trainer says what is wrong with the file when it opens it.
        return None


def choose_flags(
    arch: str,
    langs: list[str],
    minutes: float | None,
    given: Flags,
    ranks: int,
    gpus: int,
    distilled: bool = False,
    epoch_tokens: int | None = None,
    fine_tuning_defaults: bool = True,
) -> Flags:
    require("--save-dir" not in given, "use --out in place of --save-dir")
    source, target = given_direction(langs, given)
    preset = PRESETS[arch]
    recipe = RECIPES[preset.recipe].for_one_way() if ONE_WAY_FLAG in given else RECIPES[preset.recipe]
    if FINE_TUNE_FLAG in given and fine_tuning_defaults:
        recipe, given = recipe.for_fine_tuning(), _fine_tuning_flags(given, has_latent=preset.config is NatConfig)
    task = "bidirectional_kd" if distilled else "dual_translation"
    samples_softmax = preset.config is NatConfig and not gpus
    tuned = parse_flags(
        [
            *("--user-dir", str(PLUGIN_DIR), "--task", task, "-s", source, "-t", target),
            *("--arch", arch, *_criterion(preset, recipe, given)),
            *_optimizer(recipe, given),
            *_schedule(recipe, minutes, given, _expected_updates(recipe, minutes, given, gpus, epoch_tokens)),
            *_batches(recipe, ranks, given),
            *_checkpoints(recipe, None if gpus else minutes or recipe.default_minutes, given),
            *("--distributed-world-size", str(ranks), *([] if gpus else ["--cpu"])),
            *precision_flags(given, gpus),
            *(["--softmax-samples", str(recipe.cpu_softmax_samples)] if samples_softmax else []),
            *("--log-format", "json", "--log-interval", "25"),
        ]
    )
    return {name: values for name, values in (tuned | given).items() if name not in (PRECISION_FLAG, INIT_FLAG)}


def _fine_tuning_flags(given: Flags, has_latent: bool) -> Flags:
    """Let a run stand for its best checkpoint. A trained model has spent its KL budget, so it gets no new one."""
    start = Path("".join(given[FINE_TUNE_FLAG]))
    if start.is_dir():
        require(not lookup.find_any_export(start), f"{start} is an export, which cannot be trained: give its run")
        given = given | {FINE_TUNE_FLAG: [str(lookup.find_any_checkpoint(start))]}
    return {"--kl-budget": ["0"]} | given if has_latent else given


def _criterion(preset: Preset, recipe: Recipe, given: Flags) -> list[str]:
    usual = preset.criterion_with("".join(given["--head"])) if "--head" in given else preset.criterion
    name = "".join(given.get("--criterion", [usual]))
    dual_warmup = ["--dual-warmup-updates", str(max(200, recipe.warmup_updates))]
    if "--dual-warmup-updates" not in given:
        dual_warmup += ["--dual-warmup-share", str(DUAL_WARMUP_SHARE)]
    settings = {
        CROSS_ENTROPY: ["--label-smoothing", "0.1"],  # Our own criterions smooth by default.
        "dual_past_future": dual_warmup,
    }
    return [
        "--criterion",
        name,
        *settings.get(name, []),
        *([] if recipe.smooths_labels else ["--label-smoothing", "0"]),
    ]


def _optimizer(recipe: Recipe, given: Flags) -> list[str]:
    takes_betas = given.get("--optimizer", ["adam"]) in (["adam"], ["fused_adam"], ["muon"])
    betas = ["--adam-betas", "(0.9,0.98)"] if takes_betas else []
    decay = ["--weight-decay", str(recipe.weight_decay)] if takes_betas and recipe.weight_decay else []
    return ["--optimizer", recipe.optimizer, *betas, *decay, "--lr", str(recipe.lr), "--clip-norm", "1"]


def _limit(given: Flags, flag: str) -> float:
    """Return a flag's positive number, or infinity. fairseq refuses what is no number."""
    try:
        number = float("".join(given[flag]))
    except (KeyError, ValueError):
        return math.inf
    return number if number > 0 else math.inf


def _expected_updates(
    recipe: Recipe, minutes: float | None, given: Flags, gpus: int, epoch_tokens: int | None
) -> float:
    """Estimate how many updates the run's limits allow."""
    if not (minutes or given.keys() & {"--stop-time-hours", "--max-update"}):
        minutes = recipe.default_minutes
    minutes = min(minutes or math.inf, 60 * _limit(given, "--stop-time-hours"))
    by_time = minutes * (GPU_UPDATES_PER_MINUTE if gpus else recipe.cpu_updates_per_minute)
    by_epochs = _limit(given, "--max-epoch") * (epoch_tokens or math.inf) / recipe.tokens_per_update
    return min(by_time, by_epochs, _limit(given, "--max-update"))


def _schedule(recipe: Recipe, minutes: float | None, given: Flags, expected_updates: float) -> list[str]:
    short = recipe.default_minutes is not None
    if not (minutes or "--stop-time-hours" in given or "--max-update" in given):
        require(not (short and "--max-epoch" in given), "the schedules cannot follow --max-epoch: use --max-update")
        minutes = recipe.default_minutes
    if minutes or short or "--stop-time-hours" in given:
        flags = ["--lr-scheduler", "trapezoid", *(["--stop-time-hours", f"{minutes / 60:.6g}"] if minutes else [])]
    else:
        flags = ["--lr-scheduler", "inverse_sqrt", "--max-update", "300000", "--patience", "50"]
    scheduler = "".join(given.get("--lr-scheduler", flags[1:2]))
    if "--warmup-updates" in given or scheduler not in ("trapezoid", "inverse_sqrt"):
        return flags
    if scheduler == "trapezoid":
        return [*flags, "--warmup-updates", str(recipe.warmup_updates), "--warmup-share", str(WARMUP_SHARE)]
    return [*flags, "--warmup-updates", str(math.ceil(min(recipe.warmup_updates, WARMUP_SHARE * expected_updates)))]


def _batches(recipe: Recipe, ranks: int, given: Flags) -> list[str]:
    flags = [
        "--required-batch-size-multiple",
        "1",
        "--max-tokens-valid",
        str(recipe.valid_tokens),
        "--num-workers",
        "0",
    ]
    flags += ["--skip-invalid-size-inputs-valid-test"]
    if "--max-tokens" in given:
        return flags
    steps = -(-recipe.tokens_per_update // (ranks * MAX_RANK_TOKENS))
    tokens = max(256, recipe.tokens_per_update // (ranks * steps))
    return [*flags, "--max-tokens", str(tokens), "--update-freq", str(steps)]


def _save_interval(recipe: Recipe, cpu_minutes: float | None, given: Flags) -> int:
    """Return the updates between checkpoints. A short run saves more often, so that it has a few to average."""
    updates = [recipe.save_interval_updates * SHORT_RUN_CHECKPOINTS]
    if (limit := "".join(given.get("--max-update", []))).isdecimal() and int(limit):
        updates.append(int(limit))
    elif cpu_minutes:
        updates.append(int(cpu_minutes * recipe.cpu_updates_per_minute))
    return max(recipe.min_save_interval, min(updates) // SHORT_RUN_CHECKPOINTS)


def _checkpoints(recipe: Recipe, cpu_minutes: float | None, given: Flags) -> list[str]:
    """Validate and save by updates, since an epoch may take seconds or days."""
    every = given.get("--save-interval-updates", [str(_save_interval(recipe, cpu_minutes, given))])
    flags = ["--save-interval-updates", *every, "--validate-interval-updates", *every]
    flags += ["--keep-interval-updates", str(max(5, recipe.averaged_checkpoints))]
    # fairseq saves at its other limits, but at --max-epoch only if that is a multiple of this interval.
    epochs = given["--max-epoch"] if _limit(given, "--max-epoch") < math.inf else ["1000000"]
    flags += ["--no-epoch-checkpoints", "--save-interval", *epochs, "--validate-interval", *epochs]
    if "".join(given.get("--best-checkpoint-metric", ["bleu"])).startswith("bleu"):
        flags += ["--best-checkpoint-metric", "bleu", "--maximize-best-checkpoint-metric"]
    return flags
