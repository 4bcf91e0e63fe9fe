"""The user's own models as systems."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

from ..base.direction import Direction
from ..base.errors import require
from ..checkpoints.autoregressive import load_autoregressive
from ..decoding.options import DEFAULT_LENPEN
from ..export.ctranslate_writer import convert, is_convertible
from ..export.shortlist import learn_from_data
from ..store import folders, lookup
from ..store.checkpoint_file import read_state
from ..store.checkpoint_text import text_folder
from .plan import CTranslateSetUp
from .system import System

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainedModels:
    paths: list[Path]
    source_lang: str
    # From `laddernmt prepare`: the text files for a stock checkpoint, and the pairs for CTranslate2's shortlist.
    data: Path | None
    lenpen: float = DEFAULT_LENPEN  # For the autoregressive ones.

    def systems(self, scratch: Path, device: str, ctranslate2: bool) -> list[System]:
        systems = []
        for number, path in enumerate(dict.fromkeys(self.paths)):
            logger.info("Opening %s", path)
            require(path.exists(), f"{path}: no such run or model")
            folder = scratch / f"model{number}"
            folder.mkdir()
            systems += self._export(path, device) or self._checkpoint(path, folder, ctranslate2)
        return systems

    def _export(self, path: Path, device: str) -> list[System]:
        if not (export := lookup.find_any_export(path)):
            return []
        require(device == "cpu", f"{export} is an export, which runs on the CPU; give its run for --device cuda")
        manifest = folders.read_manifest(export, "model")
        name, direction = f"{path}: exported, {manifest.engine}", self._direction(path, manifest)
        options = {"lenpen": self.lenpen} if manifest.engine == "ctranslate2" else {}
        return [System(name, "laddernmt", path, export, direction, options=options)]

    def _checkpoint(self, path: Path, folder: Path, ctranslate2: bool) -> list[System]:
        checkpoint = lookup.find_any_checkpoint(path)
        with text_folder(checkpoint, read_state(checkpoint)) as beside:
            ours = (beside / folders.MANIFEST_FILE).exists()
            files = beside if ours else self.data
            require(files, f"{path} is from stock fairseq: give its `laddernmt prepare` folder as --data")
            assert files
            manifest = folders.read_manifest(files, "run", "data")
            require(manifest.details["tokenizer"], f"{path} cannot read raw text: its data is not from `prepare`")
            folders.write_manifest(manifest, folder, files)
        direction = self._direction(path, manifest)
        if not manifest.details.get("arch", "dual_").startswith("dual_"):
            return [System(f"{path}: torch", "laddernmt", path, folder, direction)]
        fairseq = System(f"{path}: fairseq, beam 5", "fairseq", path, folder, direction, beam=5)
        converted = self._converted(path, folder, direction) if ctranslate2 else []
        return [replace(system, lenpen=self.lenpen) for system in (fairseq, *converted)]

    def _converted(self, path: Path, folder: Path, direction: Direction) -> list[System]:
        model = load_autoregressive(path, self.data or folder, *direction, alone=False)
        if not is_convertible(model):
            logger.warning("%s is not a plain Transformer, so CTranslate2 is left out.", path)
            return []
        set_ups = [CTranslateSetUp(False, beam, False) for beam in (5, 1)]
        shortlist = None
        if self.data:
            shortlist = learn_from_data(self.data, direction)
            set_ups.append(CTranslateSetUp(False, 1, True))
        convert(model, folder / "ct2", shortlist)
        return [
            System(f"{path}: {each.name}", "ctranslate2", folder / "ct2", folder, direction, each.beam, each.shortlist)
            for each in set_ups
        ]

    def _direction(self, path: Path, manifest: folders.Manifest) -> Direction:
        by_source = {direction.source: direction for direction in manifest.directions}
        sources = " or ".join(by_source)
        require(self.source_lang in by_source, f"{path} translates from {sources}, not '{self.source_lang}'")
        return by_source[self.source_lang]
