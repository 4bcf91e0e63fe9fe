"""Finding the export or the checkpoint that a user's path stands for."""

from pathlib import Path

from ..base.errors import require
from ..files import atomic
from .folders import FORMAT_VERSIONS, MANIFEST_FILE, read_manifest


def folder_of(file: Path) -> Path:
    """Return the stored folder that holds `file`, following symbolic links until there is one."""
    folders = [link.parent for link in atomic.link_chain(file)]
    return next((folder for folder in folders if (folder / MANIFEST_FILE).exists()), file.parent)


def find_export(path: Path) -> Path | None:
    """Return the export folder that `path` is or lies in, or None if `path` is a run or a checkpoint."""
    folder = folder_of(path) if path.is_file() else path
    if path.is_file() and (path.suffix == ".pt" or not (folder / MANIFEST_FILE).exists()):
        return None
    if not (folder / MANIFEST_FILE).exists() and any(folder.glob("checkpoint_*.pt")):
        return None  # A --save-dir of fairseq-train.
    return folder if read_manifest(folder, "run", "model").kind == "model" else None


def find_any_export(path: Path) -> Path | None:
    """Return the export folder that `path` is or lies in, or None for any other path, even one without a manifest."""
    folder = folder_of(path) if path.is_file() else path
    if (path.is_file() and path.suffix == ".pt") or not (folder / MANIFEST_FILE).exists():
        return None
    return folder if read_manifest(folder, *FORMAT_VERSIONS).kind == "model" else None


def find_checkpoint(run: Path) -> Path:
    """Return `run` if it is a file, or else the best or last checkpoint of a folder that `laddernmt train` made."""
    if not run.is_file():
        read_manifest(run, "run")
    return find_any_checkpoint(run)


def find_any_checkpoint(run: Path) -> Path:
    """Return `run` if it is a file, or else the best or last checkpoint in any folder, even without a manifest."""
    require(run.exists(), f"{run}: no such run or checkpoint")
    found = [path for path in (run, run / "checkpoint_best.pt", run / "checkpoint_last.pt") if path.is_file()]
    require(found, f"{run} holds no checkpoint yet")
    return found[0]
