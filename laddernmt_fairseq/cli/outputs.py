"""Checking that no command's output overwrites an input, or a file of a stored folder."""

import argparse
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..base.errors import UserError, require
from ..files import atomic
from ..files.encoding import STDIN
from ..store import folders

# The arguments that name an output. Every other path is an input.
OUTPUT_ARGUMENTS = ("out", "output", "plot")
# Matches the name of any file that a data folder, a run or an export holds, or may hold later.
_PART = re.compile(
    r"laddernmt\.json|dict\..+\.txt|bpe\.codes|dropped\.txt|train\.log|.+\.(bin|idx|onnx|weights|ngrams)"
    r"|checkpoint(\d+|_\d+_\d+|\.best_.+|_last|_best)\.pt"
)


def require_harmless_outputs(args: argparse.Namespace) -> None:
    """Refuse a command line whose output would replace one of its inputs, or a part of a stored folder."""
    inputs = [path for name, value in vars(args).items() if name not in OUTPUT_ARGUMENTS for path in _paths_in(value)]
    for name in OUTPUT_ARGUMENTS:
        out = getattr(args, name, None)
        # A folder is checked by the code that writes it, and a stream is only appended to.
        if out is None or (out.exists() and not out.is_file()):
            continue
        require(not _is_an_input(out, inputs), f"--{name} {out} would overwrite an input: choose another name")
        for path in atomic.link_chain(out):
            folder = _folder_that_needs(path, inputs, writes_a_checkpoint=args.command == "average")
            require(not folder, f"--{name} {out} would overwrite a part of {folder}: choose another name")


def _paths_in(value: Any) -> Iterator[Path]:
    if isinstance(value, Path):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _paths_in(item)


def _is_an_input(out: Path, inputs: list[Path]) -> bool:
    """Return whether `out` is one of the `inputs` under any name, or the file that standard input comes from."""
    sources: list[int | Path] = [STDIN, *inputs]
    for source in sources:
        with suppress(OSError):
            if os.path.samestat(out.stat(), os.stat(source)):
                return True
    return False


def _folder_that_needs(path: Path, inputs: list[Path], writes_a_checkpoint: bool) -> Path | None:
    """Return the stored folder that `path` is a part of. Other files, such as a translation, may lie there too."""
    parent = path.parent.resolve()
    for folder in parent, parent.parent:
        if (parent / path.name).relative_to(folder).as_posix() in _listed_files(folder):
            return folder
    # The stock tools write no manifest, so their folders are known only when the command reads them.
    read = {source.resolve() if source.is_dir() else source.resolve().parent for source in inputs}
    has_parts = (parent / folders.MANIFEST_FILE).exists() or (parent in read and path.exists())
    is_an_average = path.suffix == ".pt" and not writes_a_checkpoint
    return parent if has_parts and (_PART.fullmatch(path.name) or is_an_average) else None


def _listed_files(folder: Path) -> set[str]:
    try:
        manifest = folders.parse_manifest(folder, *folders.FORMAT_VERSIONS)
    except (UserError, OSError):
        return set()
    return {*manifest.text_files, *manifest.details.get(folders.FILE_DIGESTS, {})}
