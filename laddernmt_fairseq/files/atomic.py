"""Atomic writes and locks: an output appears only when it is complete, and one process writes it at a time."""

import errno
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..base.errors import UserError, require

SCRATCH = ".partial"
_MAX_LINKS = 40
_NO_ROOM = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}


@contextmanager
def locked(folder: Path, name: Path) -> Iterator[None]:
    """Lock `folder` against a second writer of the output `name`. The system frees the lock when its holder dies."""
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
    """Turn a full disk into a `UserError` that names `path`.

    The system's error names no file, and torch hides it behind one of its own.
    """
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
    """Refuse a folder that is neither new nor empty, after removing what a killed writer left there."""
    if folder.is_dir() and list(folder.iterdir()) == [folder / SCRATCH]:
        with locked(folder / SCRATCH, folder):
            shutil.rmtree(folder / SCRATCH)
    vacant = not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))
    require(vacant, f"{folder} already holds other work: choose another --out, or remove it")


@contextmanager
def new_folder(folder: Path, last: str) -> Iterator[Path]:
    """Yield a scratch folder whose files move into `folder` if the block succeeds. The file `last` moves last."""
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
            with suppress(OSError):  # This fails, as it should, if the folder was filled.
                folder.rmdir()


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """Yield a scratch file that replaces `path`, and takes its mode, only if the block succeeds.

    A stream such as /dev/stdout is appended to, and never replaced.
    """
    if path.exists() and not path.is_file():
        with naming_a_full_disk(path):
            yield path  # A device or a pipe.
    elif (descriptor := descriptor_of(path)) is not None:
        # Opening it by name would erase the file that the shell has redirected it to.
        with naming_a_full_disk(path), tempfile.TemporaryDirectory() as temporary:
            yield Path(temporary, path.name)
            with open(Path(temporary, path.name), "rb") as written, open(descriptor, "wb", closefd=False) as stream:
                shutil.copyfileobj(written, stream)
    else:
        require(path.parent.is_dir(), f"{path.parent}: no such folder")
        target = path.resolve()
        # The old file may be private, so nobody else may read the new one before it has that mode.
        with _scratch_folder(scratch_for(target), path, private=target.exists()) as folder:
            yield folder / target.name
            _flush(folder / target.name)
            _copy_permissions(target, folder / target.name)
            os.replace(folder / target.name, target)


def link_chain(path: Path) -> Iterator[Path]:
    """Yield `path` and, while it is a symbolic link, each path that it leads to."""
    for _ in range(_MAX_LINKS):
        yield path
        if not path.is_symlink():
            return
        path = path.parent / path.readlink()


def descriptor_of(path: Path) -> int | None:
    """Return the file descriptor that `path` names, such as 1 for /dev/stdout, or None for an ordinary path."""
    streams = {Path("/dev/fd").resolve(), Path("/proc/self/fd").resolve()}
    named = (link.name for link in link_chain(path) if link.name.isdecimal() and link.parent.resolve() in streams)
    return next(map(int, named), None)


def scratch_for(path: Path) -> Path:
    """Return the scratch folder for `path`. Its name is fixed, so the next writer reuses what a killed one left."""
    return path.with_name(f".{path.name}{SCRATCH}")


@contextmanager
def _naming_the_output(scratch: Path, name: Path) -> Iterator[None]:
    """Report a system error about the hidden `scratch` folder under the `name` that the user gave."""
    try:
        yield
    except OSError as error:
        if isinstance(error.filename, str | Path) and Path(error.filename).is_relative_to(scratch):
            raise UserError(f"cannot write {name}: {error.strerror} in {scratch.parent}") from None
        raise


@contextmanager
def _scratch_folder(scratch: Path, name: Path, private: bool = False) -> Iterator[Path]:
    with _naming_the_output(scratch, name), naming_a_full_disk(name):
        scratch.mkdir(0o700 if private else 0o777, parents=True, exist_ok=True)
        with locked(scratch, name):
            try:
                yield scratch
            finally:
                shutil.rmtree(scratch, ignore_errors=True)


def _copy_permissions(old: Path, new: Path) -> None:
    """Give `new` the mode of `old`, if that exists, and its owner and group as far as the system allows."""
    if not old.exists():
        return
    if hasattr(os, "chown"):
        for owner, group in (-1, old.stat().st_gid), (old.stat().st_uid, -1):
            with suppress(OSError):
                os.chown(new, owner, group)
    with suppress(PermissionError):  # Some file systems have no modes.
        shutil.copymode(old, new)


def _flush(path: Path) -> None:
    """Flush the file to disk, so that a power cut cannot leave it empty after the rename."""
    with open(path, "rb+") as file:
        os.fsync(file.fileno())
