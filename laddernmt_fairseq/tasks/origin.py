"""Recording and checking which dictionaries and run a checkpoint belongs to. One with no record is trusted."""

import hashlib
import logging
from pathlib import Path
from typing import Any

from fairseq.data import Dictionary

from ..base.errors import UserError, require
from ..compat.options import MODEL_DECIDES
from ..store import folders
from ..subwords.symbols import count_words
from ..subwords.vocabulary import dictionary_file

logger = logging.getLogger(__name__)

DICTIONARIES_KEY, RUN_KEY = "laddernmt_dictionaries", "laddernmt_run"


def describe_dictionaries(dictionaries: dict[str, Dictionary]) -> dict[str, dict[str, str]]:
    return {DICTIONARIES_KEY: {lang: _digest(dictionary.symbols) for lang, dictionary in dictionaries.items()}}


def require_same_dictionaries(task_state: dict[str, Any], dictionaries: dict[str, Dictionary], folder: Path) -> None:
    for lang, digest in task_state.get(DICTIONARIES_KEY, {}).items():
        require(
            lang not in dictionaries or digest == _digest(dictionaries[lang].symbols),
            f"{folder / dictionary_file(lang)} is not the dictionary that the checkpoint was trained with",
        )


def check_restored(task: Any, extra_state: dict[str, Any], afresh: bool) -> None:
    """Refuse to resume with other dictionaries.

    Starting afresh with them is a known way of transfer learning, so that only gets a warning.
    """
    try:
        require_same_dictionaries(extra_state, task.dictionaries, task.folder)
    except UserError as error:
        if not afresh:
            raise
        logger.warning("%s, so its embeddings do not fit", error)


def sign(state: dict[str, Any], checkpoint: Path) -> dict[str, Any]:
    """Return the state that is to be saved as `checkpoint`, with its run's id and its dictionaries' checksums."""
    # Under Hydra this holds fairseq's default, which the hub would take for the user's choice.
    if generation := state.get("cfg", {}).get("generation"):
        generation["iter_decode_max_iter"] = MODEL_DECIDES
    if digests := state.get("task_state", {}).get(DICTIONARIES_KEY):
        state["extra_state"][DICTIONARIES_KEY] = digests  # The trainer passes only this part on.
    try:
        return state | {RUN_KEY: folders.read_manifest(checkpoint.parent, "run").details.get(folders.RUN_ID)}
    except UserError:
        return state  # A --save-dir of fairseq-train is no run folder.


def require_same_run(state: dict[str, Any], checkpoint: Path, run: folders.Manifest) -> None:
    own = state.get(RUN_KEY) in (None, run.details.get(folders.RUN_ID))
    require(own, f"{checkpoint} is from another run than its folder")


def _digest(symbols: list[str]) -> str:
    """Return a checksum of the words and their order, without their counts."""
    return hashlib.sha256("\n".join(symbols[: count_words(symbols)]).encode()).hexdigest()
