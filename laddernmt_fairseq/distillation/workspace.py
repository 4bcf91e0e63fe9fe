"""An output folder that is filled over several starts, and looks whole only when it is."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..base.errors import require
from ..files import atomic
from ..store import folders

PAIRS = "pairs"


@dataclass(frozen=True)
class Workspace:
    progress: Path  # Survives a kill.
    result: Path  # Starts empty. Its files move into the output folder at the end.
    pairs: dict[str, int]  # The size of each split, as the manifest will give it.


@contextmanager
def workspace(out: Path, manifest: folders.Manifest) -> Iterator[Workspace | None]:
    """Yields None if `out` already is what the `manifest` describes."""
    work, taken = out / folders.UNFINISHED, f"{out} already holds other work: choose another --out, or remove it"
    require(out.is_dir() or not out.exists(), taken)
    existed = out.exists()
    out.mkdir(parents=True, exist_ok=True)
    with atomic.locked(out, out), atomic.naming_a_full_disk(out):
        if (out / folders.MANIFEST_FILE).exists():
            stored = folders.read_manifest(out, *folders.FORMAT_VERSIONS)
            require(stored.without(PAIRS).is_same_work(manifest.without(PAIRS)), taken)
            shutil.rmtree(work, ignore_errors=True)
            yield None
            return
        plan, result = work / folders.MANIFEST_FILE, work / "result"
        if resumed := plan.exists():
            require(
                folders.parse_manifest(work, "data").is_same_work(manifest),
                f"{out} was begun with another teacher, search or data: choose another --out, or remove it",
            )
        else:
            # A kill may have come before the plan was in place.
            ours = work, atomic.scratch_for(plan), atomic.scratch_for(plan) / plan.name
            require(all(path in ours for path in out.rglob("*")), taken)
            work.mkdir(exist_ok=True)
            folders.write_manifest(manifest, work)
        shutil.rmtree(result, ignore_errors=True)
        result.mkdir()
        try:
            yield Workspace(work, result, manifest.details.get(PAIRS, {}))
        except BaseException:
            # With no work to resume, the plan would only bar another teacher from this folder.
            if not resumed and not any(work.glob("*/*.json")):
                shutil.rmtree(work)
                if not existed and not any(out.iterdir()):
                    out.rmdir()
            raise
        # In this order, the raw training set never stands there without its translations.
        for path in sorted(result.iterdir(), key=lambda path: path.name.startswith("train.")):
            path.replace(out / path.name)
        folders.write_manifest(manifest, out)
        shutil.rmtree(work)
