"""Set up a run folder, or check that it can be resumed."""

import re
import shlex
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TextIO

from ..base.errors import UserError, require
from ..files import atomic
from ..store import folders
from .flags import TUNED_SETTINGS, Flags, spell_flags
from .ranks import LOG_FILE, open_log

LAST_CHECKPOINT = "checkpoint_last.pt"
# fairseq dumps a diverged model there. Nothing resumes from it.
CRASH_DUMP = "crash.pt"


@contextmanager
def claim(run: Path, manifest: folders.Manifest, data: Path) -> Iterator[TextIO]:
    """Lock the folder and yield its log. A refused start leaves nothing behind."""
    _require_usable(run, manifest)
    made_folder = not run.exists()
    run.mkdir(parents=True, exist_ok=True)
    with atomic.naming_a_full_disk(run / LOG_FILE), open_log(run) as log:
        if not has_checkpoint(run):
            _clear(run, keep_log=True)
            with atomic.naming_a_full_disk(run):
                folders.write_manifest(_with_id(manifest, uuid.uuid4().hex), run, data)
        try:
            yield log
        except UserError:
            if not has_checkpoint(run):
                _clear(run, keep_log=False)
                if made_folder:
                    log.close()  # NFS keeps a placeholder for a removed file while it is open.
                    with suppress(OSError):
                        run.rmdir()
            raise


def has_checkpoint(run: Path) -> bool:
    return any(path.name != CRASH_DUMP for path in run.glob("*.pt"))


def _require_usable(out: Path, manifest: folders.Manifest) -> None:
    """Refuse `out` unless it is vacant, this same run, or a run that never got as far as a checkpoint."""
    if not (out / folders.MANIFEST_FILE).exists():
        return None if _was_killed_in_set_up(out, manifest) else atomic.require_vacant(out)
    found = folders.read_manifest(out, *folders.FORMAT_VERSIONS)
    if found.kind != "run":
        return atomic.require_vacant(out)
    started_as = shlex.join(["--arch", found.details["arch"], *spell_flags(found.details["flags"])])
    if found.details["lr_scheduler"] != manifest.details["lr_scheduler"]:
        started_as += (
            ", with a time limit" if found.details["lr_scheduler"] == ["trapezoid"] else ", with no time limit"
        )
    require(
        found.is_same_work(manifest) or not has_checkpoint(out),
        f"{out} already holds other work: choose another --out, or resume it with its own data and {started_as}",
    )


def _with_id(manifest: folders.Manifest, run_id: str) -> folders.Manifest:
    return replace(manifest, details=manifest.details | {folders.RUN_ID: run_id})


def _was_killed_in_set_up(out: Path, manifest: folders.Manifest) -> bool:
    """Return whether `out` holds only an unfinished set-up, which writes the log first and the manifest last."""
    ours = {LOG_FILE, *manifest.text_files, atomic.scratch_for(out / folders.MANIFEST_FILE).name}
    return (out / LOG_FILE).exists() and all(path.name in ours for path in out.iterdir())


def mend_last_checkpoint(run: Path, manifest: folders.Manifest) -> None:
    """Check the newest checkpoint, and copy it to checkpoint_last.pt if a kill left that missing.

    fairseq resumes from that file alone, and writes it after the others.
    """
    _require_usable(run, manifest)
    periodic = sorted(run.glob("checkpoint_[0-9]*_*[0-9].pt"), key=lambda path: (len(n := path.stem.split("_")[-1]), n))
    found = [path for path in (run / "checkpoint_best.pt", *periodic, run / LAST_CHECKPOINT) if path.exists()]
    if not found:
        return
    from ..checkpoints.runs import read_own_state  # Imported late, since a new run needs no torch here.

    with open_log(run):
        try:
            read_own_state(found[-1], folders.read_manifest(run, "run"))
        except UserError as error:
            raise UserError(f"{error}: remove it to resume from an earlier checkpoint") from None
        if found[-1].name != LAST_CHECKPOINT:
            with atomic.new_file(run / LAST_CHECKPOINT) as scratch:
                shutil.copyfile(found[-1], scratch)


def resumed_flags(run: Path) -> Flags:
    """Return the flags with which a run keeps its settings, however a later release tunes its architecture."""
    last = run / LAST_CHECKPOINT
    if not last.exists():
        return {}
    settings = folders.read_manifest(run, "run").details.get(folders.SETTINGS) or _settings_in(last)
    # A run may be a stranger's, and fairseq evaluates some of these.
    is_sound = isinstance(settings, dict) and all(_is_plain(name, values) for name, values in settings.items())
    require(is_sound, f"{run / folders.MANIFEST_FILE} is damaged")
    return settings


def _is_plain(name: str, values: object) -> bool:
    """Return whether a stored setting is a tuned one, and holds only numbers or a registered name."""
    form = r"\w+" if name in ("--criterion", "--optimizer") else r"[-+\d.eE,()\[\] ]+"
    if name not in (*TUNED_SETTINGS, "--warmup-updates") or not isinstance(values, list):
        return False
    return all(isinstance(value, str) and re.fullmatch(form, value) for value in values)


def _settings_in(checkpoint: Path) -> Flags:
    """Return the learning rate and the warm-up of a run whose manifest stores no settings."""
    from ..store.checkpoint_file import read_state

    state = read_state(checkpoint)
    try:
        cfg = state["cfg"]
        flags = {"--lr": [",".join(str(float(rate)) for rate in cfg["optimization"]["lr"])]}
        if "warmup_updates" in cfg["lr_scheduler"]:
            flags["--warmup-updates"] = [str(int(cfg["lr_scheduler"]["warmup_updates"]))]
    except (KeyError, TypeError, ValueError):
        raise UserError(f"{checkpoint} is damaged: it holds no learning rate") from None
    return flags


def _clear(run: Path, keep_log: bool) -> None:
    """Remove what we wrote into a run that has no checkpoint, and nothing else."""
    if (run / folders.MANIFEST_FILE).exists():
        for name in folders.MANIFEST_FILE, *folders.read_manifest(run, "run").text_files:
            (run / name).unlink()
    (run / CRASH_DUMP).unlink(missing_ok=True)
    if not keep_log:
        (run / LOG_FILE).unlink()
