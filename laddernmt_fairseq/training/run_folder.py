"""Set up a run folder, or check that it can be resumed."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from .. import folders
from ..errors import UserError, require
from .flags import spell_flags
from .ranks import LOG_FILE, open_log


@contextmanager
def claim(run: Path, manifest: folders.Manifest, data: Path) -> Iterator[TextIO]:
    """Lock the folder and yield its log. A refused start leaves nothing behind."""
    _require_usable(run, manifest)
    made_folder = not run.exists()
    run.mkdir(parents=True, exist_ok=True)
    with open_log(run) as log:
        if not has_checkpoint(run):
            _clear(run, keep_log=True)
            folders.write_manifest(manifest, run, data)
        try:
            yield log
        except UserError:
            if not has_checkpoint(run):
                _clear(run, keep_log=False)
                if made_folder:
                    log.close()  # NFS keeps a stand-in for a removed file while it is open.
                    run.rmdir()
            raise


def has_checkpoint(run: Path) -> bool:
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
        found == manifest or not has_checkpoint(out),
        f"{out} already holds other work: choose another --out, or resume it with its own data and {started_as}",
    )


def _clear(run: Path, keep_log: bool) -> None:
    """Remove what we wrote into a run that has no checkpoint, and nothing else."""
    if (run / folders.MANIFEST_FILE).exists():
        for name in *folders.read_manifest(run, "run").text_files, folders.MANIFEST_FILE:
            (run / name).unlink()
    if not keep_log:
        (run / LOG_FILE).unlink()
