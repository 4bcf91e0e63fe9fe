"""Writing so that nothing looks whole before it is, and so that one process writes at a time."""

import errno
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .errors import UserError, require

SCRATCH = ".partial"
_NO_ROOM = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}


@contextmanager
def locked(folder: Path, name: Path) -> Iterator[None]:
    """Refuse a second writer of `name`. The system frees the lock on `folder` when its holder dies."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"{name} is being written by another process") from None
        except OSError:
            pass  # Some cluster file systems have no locks.
        yield
    finally:
        os.close(descriptor)


@contextmanager
def naming_a_full_disk(path: Path) -> Iterator[None]:
    """The system's error names no file, and torch hides it behind one of its own."""
    try:
        yield
    except (OSError, RuntimeError) as error:
        cause: BaseException | None = error
        while cause is not None:
            if isinstance(cause, OSError) and cause.errno in _NO_ROOM:
                raise UserError(f"cannot write {path}: {os.strerror(cause.errno)}") from None
            cause = cause.__context__
        raise


def require_vacant(folder: Path) -> None:
    """It must be new or empty. What a killed writer left there is removed."""
    if folder.is_dir() and list(folder.iterdir()) == [folder / SCRATCH]:
        with locked(folder / SCRATCH, folder):
            shutil.rmtree(folder / SCRATCH)
    vacant = not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))
    require(vacant, f"{folder} already holds other work: choose another --out, or remove it")


@contextmanager
def new_folder(folder: Path, last: str) -> Iterator[Path]:
    """Yield a scratch folder whose files move into `folder` only if the block succeeds, the file `last` at the end."""
    require_vacant(folder)
    existed = folder.exists()
    try:
        with _scratch_folder(folder / SCRATCH, folder) as scratch:
            yield scratch
            paths = sorted(scratch.iterdir(), key=lambda path: path.name == last)
            for path in filter(Path.is_file, scratch.rglob("*")):
                _flush(path)
            for path in paths:
                path.rename(folder / path.name)
    finally:
        if not existed:
            with suppress(OSError):  # It stays if it was filled.
                folder.rmdir()


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """Yield a scratch file that replaces `path` only if the block succeeds."""
    if path.exists() and not path.is_file():
        with naming_a_full_disk(path):
            yield path  # A device or a pipe cannot be replaced.
        return
    require(path.parent.is_dir(), f"{path.parent}: no such folder")
    target = path.resolve()
    with _scratch_folder(scratch_for(target), path) as folder:
        yield folder / target.name
        _flush(folder / target.name)
        os.replace(folder / target.name, target)


def scratch_for(path: Path) -> Path:
    """Always the same, so that what a killed writer left is overwritten by the next."""
    return path.with_name(f".{path.name}{SCRATCH}")


@contextmanager
def _scratch_folder(scratch: Path, name: Path) -> Iterator[Path]:
    with naming_a_full_disk(name):
        scratch.mkdir(parents=True, exist_ok=True)
        with locked(scratch, name):
            try:
                yield scratch
            finally:
                shutil.rmtree(scratch, ignore_errors=True)


def _flush(path: Path) -> None:
    """Or else a power cut could leave the new name on an empty file."""
    with open(path, "rb+") as file:
        os.fsync(file.fileno())
