"""Finding the dictionaries, the tokeniser and the data that belong to a checkpoint."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..base.errors import UserError
from ..compat.data import shards_of
from . import folders, lookup
from .allow_list import stored_settings
from .checkpoint_file import State

# An averaged checkpoint may be stored anywhere, so it carries its run's manifest and text files under this key.
TEXT_FILES_KEY = "laddernmt_text_files"


def pack_text_files(run: Path) -> dict[str, str]:
    """Return the run's manifest, dictionaries and tokeniser by file name, to be stored inside an average."""
    names = [folders.MANIFEST_FILE, *folders.read_manifest(run, "run").text_files]
    # A SentencePiece model is binary, and this error handler preserves its bytes.
    return {name: (run / name).read_bytes().decode(errors="surrogateescape") for name in names}


@contextmanager
def text_folder(checkpoint: Path, state: State) -> Iterator[Path]:
    """Yield the folder with the checkpoint's dictionaries and tokeniser. For an average, it is a temporary one."""
    if TEXT_FILES_KEY not in state:
        yield lookup.folder_of(checkpoint)
        return
    with tempfile.TemporaryDirectory() as folder:
        try:
            for name, text in state[TEXT_FILES_KEY].items():
                Path(folder, Path(name).name).write_bytes(text.encode(errors="surrogateescape"))
        except (AttributeError, TypeError, ValueError):
            raise UserError(f"{checkpoint} is damaged: its dictionaries are not text") from None
        yield Path(folder)


def stored_data(state: State) -> Path | None:
    """Return the folder that a checkpoint says it was trained on."""
    data = stored_settings(state, "task").get("data")
    return shards_of(data)[0] if data and isinstance(data, str) else None
