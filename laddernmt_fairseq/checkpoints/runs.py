"""Opening a checkpoint, with the dictionaries and BPE codes that belong to it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from ..base.errors import UserError, require
from ..corpus.binary import find_split, require_whole
from ..models import capsule, nat  # noqa: F401  (they register every architecture)
from ..models.dual import DualModel
from ..store import checksums, folders, lookup
from ..store.allow_list import OWN_MODELS, model_options
from ..store.checkpoint_file import State, read_state
from ..store.checkpoint_text import stored_data, text_folder
from ..subwords.codec import STOCK_TOKENIZER
from ..subwords.vocabulary import dictionary_file
from ..tasks import origin
from ..tasks.dual_translation import DualTranslationConfig, DualTranslationTask


def read_own_state(checkpoint: Path, run: folders.Manifest) -> State:
    """Read a checkpoint, and refuse one from another run."""
    state = read_state(checkpoint)
    origin.require_same_run(state, checkpoint, run)
    return state


def task_for(folder: Path, source_lang: str, target_lang: str) -> DualTranslationTask:
    """Return a task with the dictionaries in `folder`. It needs none of the run's training data."""
    config = DualTranslationConfig(data=str(folder), source_lang=source_lang, target_lang=target_lang)
    return DualTranslationTask.setup_task(config)


@dataclass(frozen=True)
class Run:
    """An open checkpoint: its model, and the files that describe it."""

    model: Any  # A `DualModel`, or the `StockModel` around one of fairseq's.
    manifest: folders.Manifest
    text_folder: Path  # Holds the dictionaries and the tokeniser. It may vanish when the run is closed.
    stored_data: Path | None  # Where it was trained. Use `training_data`, which checks it.

    def training_data(self, given: Path | None = None) -> Path:
        """Return the `given` data folder, or else the stored one. Refuse it unless its checksums match the run's."""
        if not (data := given or self.stored_data):
            raise UserError("the checkpoint does not say where its data is")
        try:
            require(self._has_our_text_files(data), f"{data} has other dictionaries or BPE codes than the run")
            for split, lang in product(("train", "valid"), self.manifest.langs):
                find_split(data, split, self.manifest.langs, lang)
            require_whole(data)
        except OSError as error:
            raise UserError(f"{error.filename}: {error.strerror}") from None
        return data

    def _has_our_text_files(self, data: Path) -> bool:
        ours = self.manifest.text_files
        if self.manifest.details["tokenizer"] not in (None, STOCK_TOKENIZER):
            return folders.read_manifest(data, "data").text_files == ours
        require(data.is_dir(), f"{data}: no such folder")
        return all(checksums.digest(data / name) == ours[name] for name in map(dictionary_file, self.manifest.langs))


@contextmanager
def open_run(path: Path) -> Iterator[Run]:
    """Load the model of a run folder, of a checkpoint in one, or of an average."""
    checkpoint = lookup.find_checkpoint(path)
    state = read_state(checkpoint)
    with text_folder(checkpoint, state) as folder:
        manifest = folders.read_manifest(folder, "run")
        origin.require_same_run(state, checkpoint, manifest)
        model = own_model(checkpoint, state, folder, manifest.langs)
        has_its_directions = set(map(model.direction_from, model.source_langs)) == set(manifest.directions)
        require(has_its_directions, f"{checkpoint} is from another run than its folder")
        yield Run(model, manifest, folder, stored_data(state))


def own_model(checkpoint: Path, state: State, folder: Path, langs: list[str]) -> DualModel:
    """Build one of our models from its checkpoint, with the dictionaries in `folder`."""
    options = model_options(state, checkpoint, OWN_MODELS)
    try:
        task = task_for(folder, *langs)
        task.load_state_dict(state.get("task_state", {}))
        model = task.build_model(options, from_checkpoint=True)
        model.load_state_dict(state["model"])
    except UserError as error:
        raise UserError(f"{checkpoint}: {error}") from None
    except (RuntimeError, KeyError, TypeError) as error:
        raise UserError(f"{checkpoint} is damaged, or is not a checkpoint of this run") from error
    return model.eval()
