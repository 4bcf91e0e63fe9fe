"""Set up a run folder, or check that it can be resumed, and train in it."""

import difflib
import logging
import shlex
from pathlib import Path

from .. import folders, machine
from ..errors import UserError, require
from ..presets import PRESETS
from .flags import choose_flags, choose_ranks, experiment_flags, parse_flags, spell_flags
from .ranks import LOG_FILE, open_log, run_ranks

logger = logging.getLogger(__name__)


def train(data: Path, arch: str, out: Path, minutes: float | None, fairseq_flags: list[str]) -> None:
    """Train into `out`, or go on training there. `fairseq_flags` overrule the tuned settings."""
    if arch not in PRESETS:
        close = difflib.get_close_matches(arch, PRESETS) or PRESETS
        raise UserError(f"--arch {arch} is unknown; try {', '.join(close)}")
    require(minutes is None or minutes > 0, f"--minutes must be more than 0, not {minutes}")
    langs, tokenizer = _describe_data(data)
    given = parse_flags(fairseq_flags)
    gpus = 0 if "--cpu" in given else machine.gpu_count()
    ranks = choose_ranks(arch, given, gpus)
    flags = choose_flags(arch, langs, minutes, given, ranks, gpus)
    manifest = folders.describe(
        data,
        "run",
        langs,
        arch=arch,
        flags=experiment_flags(given),
        lr_scheduler=flags["--lr-scheduler"],
        tokenizer=tokenizer,
        training_bytes=sum(path.stat().st_size for path in data.glob("train.*")),
    )
    _require_usable(out, manifest)

    made_folder = not out.exists()
    out.mkdir(parents=True, exist_ok=True)
    with open_log(out) as log:
        resuming = _has_checkpoint(out)
        if not resuming:
            _clear(out, keep_log=True)
            folders.write_manifest(manifest, out, data)
        command = [str(data), *spell_flags(flags), "--save-dir", str(out)]
        logger.info("%s", shlex.join(["fairseq-train", *command]))
        where = f"{ranks} {'GPU' if gpus else 'CPU'} rank{'s' * (ranks > 1)}"
        logger.info("%s on %s; the full log is %s", "Resuming" if resuming else "Training", where, out / LOG_FILE)
        try:
            run_ranks(command, cpu_ranks=1 if gpus else ranks, threads=max(1, machine.core_count() // ranks), log=log)
        except UserError:
            # A refused start leaves nothing behind.
            if not _has_checkpoint(out):
                _clear(out, keep_log=False)
                if made_folder:
                    out.rmdir()
            raise


def _describe_data(data: Path) -> tuple[list[str], str | None]:
    """The languages, and the tokeniser, which data straight from fairseq-preprocess lacks."""
    require(data.is_dir(), f"{data}: no such folder")
    if (data / folders.MANIFEST_FILE).exists():
        manifest = folders.read_manifest(data, "data")
        return manifest.langs, manifest.details["tokenizer"]
    indexes = sorted(data.glob("train.*-*.*.idx"))
    require(indexes, f"{data} holds no binarized training set: run `laddernmt prepare` first")
    return indexes[0].name.split(".")[1].split("-", 1), None


def _has_checkpoint(run: Path) -> bool:
    return any(run.glob("*.pt"))


def _require_usable(out: Path, manifest: folders.Manifest) -> None:
    """`out` must be vacant, this same run, or a run that never got as far as a checkpoint."""
    if not (out / folders.MANIFEST_FILE).exists():
        return folders.require_vacant(out)
    found = folders.read_manifest(out, *folders.FORMAT_VERSIONS)
    if found.kind != "run":
        return folders.require_vacant(out)
    started_as = shlex.join(["--arch", found.details["arch"], *spell_flags(found.details["flags"])])
    if found.details["lr_scheduler"] != manifest.details["lr_scheduler"]:
        started_as += (
            ", with a time limit" if found.details["lr_scheduler"] == ["trapezoid"] else ", with no time limit"
        )
    require(
        found == manifest or not _has_checkpoint(out),
        f"{out} already holds other work: choose another --out, or resume it with its own data and {started_as}",
    )


def _clear(run: Path, keep_log: bool) -> None:
    """Remove what we wrote into a run that has no checkpoint, and nothing else."""
    if (run / folders.MANIFEST_FILE).exists():
        for name in *folders.read_manifest(run, "run").text_files, folders.MANIFEST_FILE:
            (run / name).unlink()
    if not keep_log:
        (run / LOG_FILE).unlink()
