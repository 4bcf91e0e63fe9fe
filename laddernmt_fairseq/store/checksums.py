"""Noticing that a file has changed: by its SHA-256, or while it is being read."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..base.errors import require

_DATA_FILES = ("*.bin", "*.idx", "dropped.txt")


def digest(path: Path) -> str:
    sha = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(2**20):
            sha.update(block)
    return sha.hexdigest()


def data_digests(folder: Path) -> dict[str, str]:
    """Return the checksum of each of a data folder's binarized files."""
    return {path.name: digest(path) for pattern in _DATA_FILES for path in sorted(folder.glob(pattern))}


@contextmanager
def unchanged(paths: Iterable[Path]) -> Iterator[None]:
    """Raise `UserError`, in place of any other error, if one of the files changes while the block runs."""
    before = {path: _last_change(path) for path in paths}
    try:
        yield
    finally:
        for path, change in before.items():
            require(_last_change(path) == change, f"{path} changed while it was being read: try again")


def _last_change(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
