"""Data that reuses a vocabulary remembers the folders of the text that the vocabulary's model learned from."""

import shutil
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from ..base.errors import UserError, require
from ..store import folders, lookup
from ..subwords.codec import STOCK_TOKENIZER

# The detail of a data folder's manifest that lists them, the latest first.
EARLIER_DATA = "earlier_data"


def reuse_vocabulary(origin: Path, langs: list[str], tokenizer: str | None, data: Path) -> dict[str, Any]:
    """Copy the dictionaries and the tokeniser of a stored folder or a checkpoint. Return the details for `data`."""
    require(origin.exists(), f"--vocabulary {origin}: no such run, model or data")
    with ExitStack() as stack:
        folder, learned_from = lookup.folder_of(origin) if origin.is_file() else origin, None
        if origin.suffix == ".pt" or any(origin.glob("checkpoint_[bl]*st.pt")):
            from ..store.checkpoint_file import read_state
            from ..store.checkpoint_text import stored_data, text_folder

            state = read_state(checkpoint := lookup.find_any_checkpoint(origin))
            folder, learned_from = stack.enter_context(text_folder(checkpoint, state)), stored_data(state)
        manifest = folders.read_manifest(folder, "run", "model", "data")
        theirs, their_langs = manifest.details.get("tokenizer"), " and ".join(manifest.langs)
        is_ours = theirs not in (None, STOCK_TOKENIZER)
        require(is_ours, f"{origin} has no tokeniser for `prepare`, as its data was not from `laddernmt prepare`")
        require(tokenizer in (None, theirs), f"{origin} has --tokenizer {theirs}, not {tokenizer}")
        require(set(manifest.langs) == set(langs), f"{origin} has {their_langs}: give those as -s and -t")
        for name in manifest.text_files:
            shutil.copyfile(folder / name, data / name)
    learned_from = folder if manifest.kind == "data" else learned_from
    earlier = [learned_from.absolute(), *earlier_data(learned_from)] if learned_from else []
    return {"tokenizer": theirs, EARLIER_DATA: list(map(str, earlier))}


def earlier_data(data: Path) -> list[Path]:
    """Return the folders that `data` remembers. They may be gone, or hold something else by now."""
    with suppress(UserError, OSError, TypeError):
        return list(map(Path, folders.parse_manifest(data, "data").details.get(EARLIER_DATA, [])))
    return []
