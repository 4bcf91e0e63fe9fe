"""Reading a checkpoint file safely: its checksums are checked, and no code in it runs."""

import os
import pickle
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import torch

from ..base.errors import UserError, require
from ..compat.checkpoints import allow_checkpoints

State = dict[str, Any]

# The zip attribute that marks a folder. torch skips an entry that has it, and leaves its tensor uninitialised.
_DOS_FOLDER = 0x10


def read_state(checkpoint: Path) -> State:
    """Return a checkpoint's contents, on the CPU. Pass them to `allow_list.model_options` before building a model."""
    allow_checkpoints()
    with _open_unchanged(checkpoint) as file:
        try:
            _require_checksums(checkpoint, file)
            file.seek(0)
            state = torch.load(file, map_location="cpu", weights_only=True, mmap=False)
        except UserError:
            raise
        except Exception as error:  # A damaged byte can cause any kind of error.
            raise UserError(f"{checkpoint} {_explain_failure(checkpoint, error)}") from error
    is_fairseqs = isinstance(state, dict) and isinstance(state.get("model"), dict)
    require(is_fairseqs, f"{checkpoint} is not a fairseq checkpoint")
    return state


@contextmanager
def _open_unchanged(path: Path) -> Iterator[BinaryIO]:
    """Open a file, and raise `UserError` if it is overwritten while open. Renaming another over it is harmless."""
    with open(path, "rb") as file:
        before = os.fstat(file.fileno())
        try:
            yield file
        finally:
            after = os.fstat(file.fileno())
            is_unchanged = (after.st_size, after.st_mtime_ns) == (before.st_size, before.st_mtime_ns)
            require(is_unchanged, f"{path} changed while it was being read: try again")


def _require_checksums(checkpoint: Path, file: BinaryIO) -> None:
    """Check the zip file's CRCs, which torch writes but never reads. A checkpoint from before torch 1.6 has none."""
    if file.read(2) != b"PK":
        return
    with zipfile.ZipFile(file) as archive:
        parts = archive.infolist()
        is_an_archive = any(part.filename.endswith(".pt") for part in parts)
        require(not is_an_archive, f"{checkpoint} is an archive: unpack it, and name the folder or checkpoint in it")
        # torch can be told to write zeros in place of the checksums.
        is_whole = not any(part.CRC for part in parts) or archive.testzip() is None
        is_whole &= not any(part.external_attr & _DOS_FOLDER for part in parts)
        require(is_whole, f"{checkpoint} is damaged: it does not match its own checksums")


def _explain_failure(checkpoint: Path, error: Exception) -> str:
    if checkpoint.suffix in (".gz", ".bz2", ".xz", ".zst") or _is_tar(checkpoint):
        return "is an archive: unpack it, and name the folder or checkpoint in it"
    if isinstance(error, pickle.UnpicklingError):
        return "is damaged, or holds objects that are not safe to load"
    return "is damaged, or is not a checkpoint"


def _is_tar(path: Path) -> bool:
    try:
        with tarfile.open(path) as archive:
            return archive.next() is not None
    except (tarfile.TarError, EOFError, OSError):
        return False
