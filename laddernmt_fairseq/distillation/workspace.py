"""An output folder that is filled over several starts, and looks whole only when it is."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .. import folders
from ..errors import UserError, require


@dataclass(frozen=True)
class Workspace:
    progress: Path  # Survives a kill.
    result: Path  # Starts empty. Its files move into the output folder at the end.


@contextmanager
def workspace(out: Path, manifest: folders.Manifest) -> Iterator[Workspace | None]:
    """Yields None if `out` already is what the `manifest` describes."""
    work, taken = out / folders.UNFINISHED, f"{out} already holds other work: choose another --out, or remove it"
    require(out.is_dir() or not out.exists(), taken)
    out.mkdir(parents=True, exist_ok=True)
    with _locked(out):
        if (out / folders.MANIFEST_FILE).exists():
            require(folders.read_manifest(out, *folders.FORMAT_VERSIONS) == manifest, taken)
            shutil.rmtree(work, ignore_errors=True)
            yield None
            return
        if not work.is_dir():
            folders.require_vacant(out)
        plan = work / folders.MANIFEST_FILE
        if plan.exists():
            require(
                plan.read_text(encoding="utf-8") == manifest.to_json(),
                f"{out} was begun with another teacher, beam or data: choose another --out, or remove it",
            )
        result = work / "result"
        shutil.rmtree(result, ignore_errors=True)
        result.mkdir(parents=True)
        with folders.new_file(plan) as scratch:
            scratch.write_text(manifest.to_json(), encoding="utf-8")
        yield Workspace(work, result)
        # In this order, the raw training set never stands there without its translations.
        for path in sorted(result.iterdir(), key=lambda path: path.name.startswith("train.")):
            path.replace(out / path.name)
        plan.replace(out / folders.MANIFEST_FILE)
        shutil.rmtree(work)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"{folder} is being written by another process") from None
        yield
    finally:
        os.close(descriptor)
