"""Choose the `fairseq-train` command for a run, and start it on this machine."""

import argparse
import difflib
import logging
import shlex
import shutil
from pathlib import Path

from .. import folders, machine
from ..errors import UserError, require
from ..presets import PRESETS
from .ranks import LOG_FILE, run_ranks
from .recipes import PAPER_SCHEDULE, RECIPES

logger = logging.getLogger(__name__)

PLUGIN_DIR = Path(__file__).parent.parent
# The most tokens that one rank takes at once; larger updates are accumulated.
MAX_RANK_TOKENS = 4096


def train(data: Path, arch: str, out: Path, minutes: float | None, fairseq_flags: list[str]) -> None:
    """Train into `out`, or go on training there. `fairseq_flags` overrule the tuned settings."""
    if arch not in PRESETS:
        close = difflib.get_close_matches(arch, PRESETS) or PRESETS
        raise UserError(f"--arch {arch} is unknown; try {', '.join(close)}")
    require(minutes is None or minutes > 0, f"--minutes must be more than 0, not {minutes}")
    given, experiment = _split_flags(fairseq_flags)
    require(given.save_dir is None, "use --out in place of --save-dir")
    manifest = _run_manifest(data, arch, experiment)
    for lang in given.source_lang, given.target_lang:
        require(lang in (None, *manifest.langs), f"{data} holds {' and '.join(manifest.langs)}, not '{lang}'")
    fresh = folders.is_vacant(out)
    if not fresh:
        _require_same_run(out, manifest)

    import torch

    recipe = RECIPES[PRESETS[arch].recipe]
    gpus = 0 if given.cpu else torch.cuda.device_count()
    cores = machine.core_count()
    ranks = given.distributed_world_size or gpus or max(n for n in range(1, recipe.cpu_ranks + 1) if cores % n == 0)
    flags = [
        *(str(data), "--user-dir", str(PLUGIN_DIR), "--task", "dual_translation"),
        *("-s", manifest.langs[0], "-t", manifest.langs[1], "--arch", arch, "--criterion", PRESETS[arch].criterion),
        *_optimisation_flags(arch, minutes, ranks, given),
        *("--save-dir", str(out), "--best-checkpoint-metric", "bleu", "--maximize-best-checkpoint-metric"),
        *("--log-format", "json", "--log-interval", "25", "--num-workers", "0"),
        *(["--fp16"] if gpus else ["--cpu", "--cpu-bf16"] if machine.has_fast_bf16() else ["--cpu"]),
        *fairseq_flags,
    ]
    logger.info("%s", shlex.join(["fairseq-train", *flags]))
    logger.info(
        "%s on %d %s ranks; the full log is %s",
        "Training" if fresh else "Resuming",
        ranks,
        "GPU" if gpus else "CPU",
        out / LOG_FILE,
    )

    made_folder = not out.exists()
    if fresh:
        with folders.new_folder(out) as run:
            folders.write_manifest(manifest, run, data)
    try:
        run_ranks(flags, cpu_ranks=1 if gpus else ranks, threads=max(1, cores // ranks), run=out)
    except UserError:
        # A refused start leaves nothing behind, so the mended command finds --out as it was.
        if fresh and not any(out.glob("*.pt")):
            shutil.rmtree(out)
            if not made_folder:
                out.mkdir()
        raise


def _split_flags(fairseq_flags: list[str]) -> tuple[argparse.Namespace, list[str]]:
    """The flags that say how long and on what to train, and the rest, which make the run what it is."""
    parser = argparse.ArgumentParser("laddernmt train", add_help=False, allow_abbrev=False)
    parser.add_argument("--cpu", action="store_true")
    parser.add_argument("--source-lang", "-s")
    parser.add_argument("--target-lang", "-t")
    for flag in "--max-update", "--max-epoch", "--max-tokens", "--distributed-world-size":
        parser.add_argument(flag, type=int)
    for flag in "--stop-time-hours", "--patience", "--update-freq", "--num-workers", "--lr-scheduler", "--save-dir":
        parser.add_argument(flag)
    given, rest = parser.parse_known_args(fairseq_flags)
    return given, [part for flag in rest for part in flag.split("=", 1)]


def _optimisation_flags(arch: str, minutes: float | None, ranks: int, given: argparse.Namespace) -> list[str]:
    recipe = RECIPES[PRESETS[arch].recipe]
    if not (minutes or given.max_update or given.stop_time_hours or given.max_epoch):
        minutes = recipe.default_minutes
    limited = minutes or given.stop_time_hours or (given.max_update and recipe.default_minutes)
    flags = ["--lr-scheduler", "trapezoid"] if limited else [*PAPER_SCHEDULE]
    if minutes:
        flags += ["--stop-time-hours", f"{minutes / 60:.6g}"]
    if given.lr_scheduler in (None, "trapezoid", "inverse_sqrt"):
        flags += ["--warmup-updates", str(recipe.warmup_updates)]
    if not given.max_tokens:
        steps = -(-recipe.tokens_per_update // (ranks * MAX_RANK_TOKENS))
        flags += [
            "--max-tokens",
            str(max(256, recipe.tokens_per_update // (ranks * steps))),
            "--update-freq",
            str(steps),
        ]
    return [
        *(
            "--optimizer",
            recipe.optimizer,
            "--adam-betas",
            "(0.9,0.98)",
            "--lr",
            str(recipe.lr),
            "--clip-norm",
            "1",
            *flags,
        ),
        *("--required-batch-size-multiple", "1", "--max-tokens-valid", "1024", "--skip-invalid-size-inputs-valid-test"),
        # Validate and save by updates: an epoch may take seconds or days.
        *("--save-interval-updates", str(recipe.save_interval_updates), "--keep-interval-updates", "5"),
        *("--no-epoch-checkpoints", "--save-interval", "1000000", "--validate-interval", "1000000"),
    ]


def _run_manifest(data: Path, arch: str, flags: list[str]) -> folders.Manifest:
    """`data` comes from `laddernmt prepare`, or straight from fairseq-preprocess."""
    require(data.is_dir(), f"{data}: no such folder")
    if (data / folders.MANIFEST_FILE).exists():
        manifest = folders.read_manifest(data, "data")
        langs, tokenizer = manifest.langs, manifest.details["tokenizer"]
    else:
        indexes = sorted(data.glob("train.*-*.*.idx"))
        require(indexes, f"{data} holds no binarized training set: run `laddernmt prepare` first")
        langs, tokenizer = indexes[0].name.split(".")[1].split("-", 1), None
    sizes = sorted((path.name, path.stat().st_size) for path in data.glob("train.*"))
    return folders.describe(data, "run", langs, arch=arch, flags=flags, tokenizer=tokenizer, training_files=dict(sizes))


def _require_same_run(out: Path, manifest: folders.Manifest) -> None:
    if not (out / folders.MANIFEST_FILE).exists():
        folders.require_vacant(out)
    found = folders.read_manifest(out, "run")
    started_as = shlex.join(["--arch", found.details["arch"], *found.details["flags"]])
    require(
        found == manifest,
        f"{out} already holds other work: choose another --out, or resume it with its own data and {started_as}",
    )
