"""The user's own models as systems."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fairseq.models.nat import FairseqNATModel

from ..base.direction import Direction
from ..base.errors import require
from ..checkpoints.autoregressive import load_autoregressive
from ..checkpoints.stock import is_stock_parallel, open_run_or_stock
from ..corpus.binary import target_split
from ..decoding.iterative import DEFAULT_REFINEMENTS, is_one_pass
from ..decoding.options import DEFAULT_LENPEN
from ..export.ctranslate_writer import convert, is_convertible
from ..export.shortlist import learn_from_corpora
from ..models.nat import NatModel
from ..store import folders, lookup
from ..subwords.codec import STOCK_TOKENIZER
from ..subwords.stock import StockFlags, warn_if_takes_subwords
from .plan import CTRANSLATE2, SYSTEMS
from .system import System

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainedModels:
    paths: list[Path]
    source_lang: str
    # It has the text files for a stock checkpoint, and the pairs for CTranslate2's shortlist.
    data: Path | None
    lenpen: float = DEFAULT_LENPEN  # For the autoregressive ones.
    stock_flags: StockFlags = StockFlags()  # For those whose data is from fairseq-preprocess.
    # For fairseq's non-autoregressive ones.
    refinements: Sequence[int] = ()
    lengths: int = 1
    keys: Sequence[str] = SYSTEMS  # If some of these can run an autoregressive model, only those do.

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
        warn_if_takes_subwords(export, export, manifest.langs[0])
        name, direction = f"{path}: exported, {manifest.engine}", self._direction(path, manifest)
        options = {"lenpen": self.lenpen} if manifest.engine == "ctranslate2" else {}
        return [System(name, "laddernmt", path, export, direction, options=options)]

    def _checkpoint(self, path: Path, folder: Path, ctranslate2: bool) -> list[System]:
        with open_run_or_stock(path, self.data, self.stock_flags, strict=False) as run:
            folders.write_manifest(run.manifest, folder, run.text_folder)
        direction = self._direction(path, run.manifest)
        if isinstance(run.model, NatModel) or is_stock_parallel(run.model):
            flags = vars(self.stock_flags) if run.manifest.tokenizer == STOCK_TOKENIZER else {}
            loading = {"data": self.data, **flags}
            system = System(f"{path}: torch", "laddernmt", path, folder, direction, loading=loading)
            return list(self._iterations(system, run.model.model)) if is_stock_parallel(run.model) else [system]
        peers = {"fairseq": System(f"{path}: fairseq, beam 5", "fairseq", path, folder, direction, beam=5)}
        peers |= self._converted(path, folder, direction) if ctranslate2 else {}
        chosen = [key for key in peers if key in self.keys] or list(peers)
        return [replace(peers[key], lenpen=self.lenpen) for key in chosen]

    def _iterations(self, system: System, model: FairseqNATModel) -> Iterator[System]:
        """Yield one of fairseq's non-autoregressive models once for each number of refinements."""
        lengths = self.lengths if model.allow_length_beam else 1
        for count in [0] if is_one_pass(model) else self.refinements or [DEFAULT_REFINEMENTS]:
            name = f"{system.name}, {count} refinements" + f", {lengths} lengths" * (lengths > 1)
            yield replace(system, name=name, options=dict(refinements=count, candidates=lengths))

    def _converted(self, path: Path, folder: Path, direction: Direction) -> dict[str, System]:
        model = load_autoregressive(path, self.data or folder, *direction, alone=False)
        if not is_convertible(model):
            logger.warning("%s is not a plain Transformer, so CTranslate2 is left out.", path)
            return {}
        set_ups = {key: CTRANSLATE2[key] for key in ("ct2_beam", "ct2_greedy")}
        shortlist = None
        if self.data and any(self.data.glob("train*.idx")):
            shortlist = learn_from_corpora({self.data: target_split(self.data)}, direction)
            set_ups["ct2_greedy_shortlist"] = CTRANSLATE2["ct2_greedy_shortlist"]
        convert(model, folder / "ct2", shortlist)
        system = System("", "ctranslate2", folder / "ct2", folder, direction)
        return {
            key: replace(system, name=f"{path}: {each.name}", beam=each.beam, shortlist=each.shortlist)
            for key, each in set_ups.items()
        }

    def _direction(self, path: Path, manifest: folders.Manifest) -> Direction:
        by_source = {direction.source: direction for direction in manifest.directions}
        sources = " or ".join(by_source)
        require(self.source_lang in by_source, f"{path} translates from {sources}, not '{self.source_lang}'")
        return by_source[self.source_lang]
