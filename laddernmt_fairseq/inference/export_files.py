"""Reading an export's files into memory, so that a later change to them cannot affect a loaded model."""

import hashlib
import mmap
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from ..base.errors import UserError, require
from ..store import folders

Content = TypeVar("Content")

# The manifest's detail with the default number of refinements. An export that lacks it makes none.
REFINEMENTS = "refinements"
# This limit keeps a stranger's export from refining a sentence for ever.
_MAX_REFINEMENTS = 100

# The parsed files that are in use, keyed by checksum and parser.
_loaded: WeakValueDictionary[tuple[str, object], Any] = WeakValueDictionary()


def setting_detail(name: str) -> str:
    """Return the manifest's key for a head's setting, such as `length_scale`. It holds a value for each source."""
    return f"{name}_from"


def default_refinements(folder: Path, manifest: folders.Manifest) -> int:
    count = manifest.details.get(REFINEMENTS, 0)
    require(isinstance(count, int) and 0 <= count <= _MAX_REFINEMENTS, f"{folder / folders.MANIFEST_FILE} is damaged")
    return count


def load_file(
    folder: Path, manifest: folders.Manifest, name: str, parse: Callable[[mmap.mmap | bytes], Content]
) -> Content:
    """Read one of an export's files, check the bytes that were read, and parse them.

    A process holds one copy of the result, however often it loads the same file.
    """
    data = _read(folders.export_file(folder, name))
    digest = hashlib.sha256(data).hexdigest()
    folders.require_digest(folder, manifest, name, digest)
    try:
        return _loaded.get((digest, parse)) or _loaded.setdefault((digest, parse), parse(data))
    except ValueError as error:
        raise UserError(f"{folder / name} is damaged: {error}") from None


def _read(path: Path) -> mmap.mmap | bytes:
    """Return a copy of the file. Unlike `bytes`, anonymous memory is aligned to a cache line, for the kernels."""
    with open(path, "rb") as file:
        if not (size := os.fstat(file.fileno()).st_size):
            return b""
        memory = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
        with suppress(AttributeError, OSError):  # Huge pages fill faster, where the system has them.
            memory.madvise(mmap.MADV_HUGEPAGE)
        file.readinto(memory)
        return memory
