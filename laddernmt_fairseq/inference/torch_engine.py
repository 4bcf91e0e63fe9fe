"""Runs a model in torch, which supports every decoding option."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import nn

from ..base import machine
from ..base.direction import Direction
from ..base.errors import UserError, require
from ..base.exits import delaying_exit
from ..checkpoints.runs import Run, task_for
from ..checkpoints.stock import is_stock_parallel
from ..decoding.beam import beam_search, padded
from ..decoding.generator import CtcSearch, RefinementGenerator
from ..decoding.iterative import iterative_search
from ..decoding.options import DEFAULT_BEAM, DecodingOptions, OptionError, require_option
from ..decoding.static import GraphRunner, History, StaticDecoder
from ..decoding.teacher import FairseqTeacher, Teacher
from ..models.dual import DualModel
from ..models.nat import NatModel
from ..store import checksums, folders
from ..subwords.batching import batch_by_length
from .ctranslate_engine import CTranslateModel
from .cuda import CudaGraphs, gpu_turn
from .forks import inherited_torch
from .teacher import load_teachers

BATCH_TOKENS = {"cpu": 1024, "cuda": 4096}

Model = TypeVar("Model", bound=nn.Module)
# A reranker for each source language.
Teachers = dict[str, Teacher]
# Given a model and a source language, it returns the CTC search with a language model.
LmSearches = Callable[[NatModel, str], CtcSearch]


def set_threads(threads: int | None = None) -> None:
    """Set torch's threads. A forked child gets one, since OpenMP would wait for the threads of the parent."""
    if threads := 1 if inherited_torch() else threads:
        torch.set_num_threads(threads)


def torch_engine(
    run: Run, reranker: Path | None, threads: int | None, device: str, fp32: bool = False
) -> "RefinementEngine | BeamEngine":
    set_threads(threads)
    require_option(
        reranker is None or isinstance(run.model, NatModel), "`reranker` needs a non-autoregressive model of ours"
    )
    paths = dict.fromkeys(run.manifest.directions, reranker) if reranker else {}
    rerankers = load_teachers(paths, run.text_folder, threads or machine.core_count())
    teachers = {direction.source: teacher for direction, teacher in rerankers.items()}
    data = run.stored_data and run.stored_data.absolute()
    lm_searches = cache(partial(_learn_lm_search, run, data, _data_manifest(data)))
    return model_engine(run.model, device, teachers, fp32=fp32, lm_searches=lm_searches)


def _data_manifest(data: Path | None) -> folders.Manifest | None:
    """Return the data folder's manifest, which has the checksums of its files."""
    try:
        return folders.parse_manifest(data, "data") if data else None
    except (UserError, OSError):
        return None


def _learn_lm_search(
    run: Run, data: Path | None, at_loading: folders.Manifest | None, model: NatModel, lang: str
) -> CtcSearch:
    """Learn the search from the training data, which is read only now and must still have the manifest `at_loading`."""
    with checksums.unchanged(data.glob("[!.]*.*") if data else []):
        try:
            data = run.training_data(data)
        except UserError as error:
            raise OptionError(f"`lm` needs the run's training data. {error}: export the run with --data") from None
        require(_data_manifest(data) == at_loading, f"{data} has changed since the model was loaded: load it again")
        return task_for(data, lang, model.other(lang)).learn_lm_search(model)


def model_engine(
    model: DualModel,
    device: str,
    teachers: Teachers | None = None,
    *,
    fp32: bool = False,
    graphs: bool = True,
    lm_searches: LmSearches | None = None,
) -> "RefinementEngine | BeamEngine":
    """Move the models to `device`, and return their engine.

    On a GPU they run in half precision unless `fp32`. With `graphs`, a model that allows it runs as CUDA graphs.
    """
    if device != "cpu" and (reason := machine.why_no_gpu()):
        raise OptionError(f"`device` {device}: {reason}")
    with _turn(device):
        model = _place(model, device, fp32)
        if not isinstance(model, NatModel):
            return (StockParallelEngine if is_stock_parallel(model) else BeamEngine)(model, device)
        teachers = {lang: teacher.on(device, half=not fp32) for lang, teacher in (teachers or {}).items()}
        static = CudaGraphs(device) if graphs and device == "cuda" and model.has_static_shapes else None
        return RefinementEngine(model, teachers, device, static, lm_searches)


@contextmanager
def _turn(device: str) -> Iterator[None]:
    """Guard a block that calls torch. The block must also free its tensors, since freeing one releases the GIL."""
    with delaying_exit(), gpu_turn() if device == "cuda" else nullcontext():
        set_threads()
        yield


def _checksum(model: Any) -> str:
    """Return a checksum of the weights of a torch model, or of a teacher."""
    if isinstance(model, CTranslateModel):
        return model.checksum()
    sha = hashlib.sha256()
    with delaying_exit():
        for weights in (model.model if isinstance(model, FairseqTeacher) else model).state_dict().values():
            sha.update(weights.cpu().numpy().tobytes())
    return sha.hexdigest()


def _place(model: Model, device: str, fp32: bool) -> Model:
    return (model if fp32 or device == "cpu" else in_half(model)).to(device).eval()


def in_half(model: Model) -> Model:
    if not isinstance(model, NatModel):
        return model.half()
    # The buffers stay in fp32, since a rounded length scale would give other lengths.
    for parameter in model.parameters():
        parameter.data = parameter.data.half()
    return model


@dataclass(eq=False)
class RefinementEngine:
    """Decodes with a parallel model."""

    model: NatModel
    teachers: Teachers
    device: str
    static: GraphRunner | None = None  # Runs the passes whose shapes can be fixed, as CUDA graphs.
    lm_searches: LmSearches | None = None

    def checksum(self) -> str:
        return " ".join(map(_checksum, [self.model, *self.teachers.values()]))

    def check(self, options: DecodingOptions) -> None:
        options.require_parallel()
        require_option(not self.teachers or options.candidates > 1, "`reranker` needs `candidates` 2 or more")
        require_option(self.lm_searches or not options.lm, "`lm` needs a run, with its training data")
        head = self.model.head_from(self.model.source_langs[0])
        options.require_head(head.setting_name, head.has_ctc_slots)

    def translate(
        self, sources: list[list[int]], direction: Direction, options: DecodingOptions, batch_size: int
    ) -> Iterator[tuple[int, History]]:
        max_tokens = BATCH_TOKENS[self.device] // options.candidates
        for batch in batch_by_length(sources, batch_size, max_tokens, padding=True):
            with _turn(self.device):
                histories = self._decode([sources[row] for row in batch], direction.source, options)
            yield from zip(batch, histories, strict=True)

    def _decode(self, sources: list[list[int]], lang: str, options: DecodingOptions) -> list[History]:
        if self.static is not None and not options.draws and options.ctc_beam is None and not options.lm:
            return StaticDecoder(self.model, lang, self.static).decode(sources, options)
        source = self.model.read(lang, padded(sources, self.device))
        lm_search = self.lm_searches(self.model, lang) if options.lm and self.lm_searches else None
        generator = RefinementGenerator(lang, options, lm_search=lm_search)
        found = generator.search(self.model, source, self.teachers.get(lang))
        return [[draft.tokens.tolist() for draft in best] for best, *_ in found]


@dataclass(eq=False)
class BeamEngine:
    """Decodes an autoregressive model with fairseq's beam search."""

    model: Any
    device: str

    def checksum(self) -> str:
        return _checksum(self.model)

    def check(self, options: DecodingOptions) -> None:
        options.require_autoregressive()

    def translate(
        self, sources: list[list[int]], direction: Direction, options: DecodingOptions, batch_size: int
    ) -> Iterator[tuple[int, History]]:
        # fairseq limits the output by the padded length, so padding could change a line.
        for batch in batch_by_length(sources, batch_size, BATCH_TOKENS[self.device], padding=False):
            with _turn(self.device):
                histories = self._decode([sources[row] for row in batch], direction.source, options)
            yield from zip(batch, histories, strict=True)

    def _decode(self, sources: list[list[int]], lang: str, options: DecodingOptions) -> list[History]:
        tokens, beam = padded(sources, self.device), options.beam or DEFAULT_BEAM
        return [[best.tolist()] for best in beam_search(self.model.direction(lang), tokens, beam, options.lenpen)]


class StockParallelEngine(BeamEngine):
    """Decodes one of fairseq's own non-autoregressive models, with fairseq's refinement. It gives the last pass."""

    def check(self, options: DecodingOptions) -> None:
        options.require_stock_parallel()
        has_length_beam = self.model.model.allow_length_beam
        require_option(has_length_beam or options.candidates == 1, "`candidates` needs a model that predicts a length")
        # fairseq picks the best length with NumPy, which cannot read a GPU's tensors.
        require_option(self.device == "cpu" or options.candidates == 1, "this model takes `candidates` only on the CPU")

    def _decode(self, sources: list[list[int]], lang: str, options: DecodingOptions) -> list[History]:
        found = iterative_search(self.model.direction(lang), padded(sources, self.device), options)
        return [[best.tolist()] for best in found]
