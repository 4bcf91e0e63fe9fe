"""The launcher's part in --init-from. Only a run's first start needs the teacher, and so torch."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..base.errors import UserError, require
from ..config.model_options import NatConfig, options_of
from ..config.presets import PRESETS, STUDENT
from ..store import folders
from .flags import FINE_TUNE_FLAG, INIT_FLAG, ONE_WAY_FLAG, Flags
from .run_folder import has_checkpoint

logger = logging.getLogger(__name__)


def with_teachers_directions(arch: str, given: Flags, run: Path) -> Flags:
    """Check --init-from against the other flags, and add --one-way if the teacher has only one direction."""
    starts = [flag for flag in (INIT_FLAG, FINE_TUNE_FLAG, "--restore-file") if flag in given]
    require(starts or arch != STUDENT, f"--arch {STUDENT} keeps a teacher's weights fixed: name one with {INIT_FLAG}")
    if INIT_FLAG not in given:
        return given
    require(len(starts) == 1, f"give only one of {' and '.join(starts)}")
    require(PRESETS[arch].config is NatConfig, f"{INIT_FLAG} starts a parallel model, not {arch}: use {FINE_TUNE_FLAG}")
    if has_checkpoint(run):
        is_one_way = len(folders.read_manifest(run, "run").directions) == 1
    else:
        from ..warm_start import origin

        is_one_way = origin.is_one_way("".join(given[INIT_FLAG]))
    return {ONE_WAY_FLAG: []} | given if is_one_way else given


@contextmanager
def starting_flags(data: Path, run: Path, manifest: folders.Manifest, flags: Flags) -> Iterator[list[str]]:
    """Yield the flags that make `fairseq-train` begin with the teacher's weights, if this is such a run's start."""
    teacher = "".join(manifest.details["flags"].get(INIT_FLAG, []))
    if not teacher or has_checkpoint(run):
        yield []
        return
    from ..warm_start.start import write_start

    logger.info("Taking the weights of %s.", teacher)
    options = _model_options(flags)
    if ONE_WAY_FLAG in flags:
        options["one_way_source"] = manifest.langs[0]
    with tempfile.TemporaryDirectory() as folder:
        seed = _typed(flags, "--seed", 1) if "--seed" in flags else 1
        write_start(
            teacher, data, manifest.details["arch"], manifest.directions, options, seed, Path(folder, "start.pt")
        )
        yield [FINE_TUNE_FLAG, f"{folder}/start.pt"]


def _model_options(flags: Flags) -> dict[str, Any]:
    known = {f"--{name.replace('_', '-')}": (name, default) for name, (default, _) in options_of(NatConfig).items()}
    return {name: _typed(flags, flag, default) for flag, (name, default) in known.items() if flag in flags}


def _typed(flags: Flags, flag: str, example: Any) -> Any:
    """Return a flag's value, in the type of the `example`."""
    try:
        return True if isinstance(example, bool) else type(example)(" ".join(flags[flag]))
    except ValueError:
        raise UserError(f"{flag} takes a number, not {' '.join(flags[flag])!r}") from None
