"""Run a model in torch, with every way of decoding that it has."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from .. import machine
from ..decoding.beam import beam_search
from ..decoding.generator import CtcSearch, RefinementGenerator
from ..decoding.option_errors import OptionError, require_option
from ..decoding.options import DEFAULT_BEAM, DecodingOptions
from ..decoding.static import GraphRunner, History, StaticDecoder
from ..decoding.teacher import Teacher
from ..direction import Direction
from ..errors import UserError
from ..inference.batching import batch_by_length
from ..inference.forks import inherited_torch
from ..models.dual import DualModel
from ..models.nat import NatModel
from ..text.symbols import PAD
from .cuda import CudaGraphs, gpu_turn
from .runs import Run, task_for
from .teacher import load_teachers

BATCH_TOKENS = {"cpu": 1024, "cuda": 4096}

Model = TypeVar("Model", bound=nn.Module)
# A reranker for each source language.
Teachers = dict[str, Teacher]
# Gives the search with a language model, from a source language.
LmSearches = Callable[[NatModel, str], CtcSearch]


def set_threads(threads: int | None = None) -> None:
    """Set torch's threads. A forked child gets one, since OpenMP would wait for the threads of the parent."""
    if threads := 1 if inherited_torch() else threads:
        torch.set_num_threads(threads)


def torch_engine(
    run: Run, reranker: Path | None, threads: int | None, device: str, fp32: bool = False
) -> "RefinementEngine | BeamEngine":
    set_threads(threads)
    require_option(reranker is None or isinstance(run.model, NatModel), "`reranker` needs a non-autoregressive model")
    paths = dict.fromkeys(run.model.langs, reranker) if reranker else {}
    teachers = load_teachers(paths, run.text_folder, threads or machine.core_count()) if paths else {}
    return model_engine(run.model, device, teachers, fp32=fp32, lm_searches=cache(partial(_learn_lm_search, run)))


def _learn_lm_search(run: Run, model: NatModel, lang: str) -> CtcSearch:
    try:
        data = run.training_data()
    except UserError as error:
        raise OptionError(f"`lm` needs the run's training data. {error}: export the run with --data") from None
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
    """This moves the models to `device`. A GPU uses half precision unless `fp32`, and `graphs` where it can."""
    if device != "cpu" and (reason := machine.why_no_gpu()):
        raise OptionError(f"`device` {device}: {reason}")
    with _turn(device):
        model = _place(model, device, fp32)
        if not isinstance(model, NatModel):
            return BeamEngine(model, device)
        teachers = {lang: teacher.on(device, half=not fp32) for lang, teacher in (teachers or {}).items()}
        static = CudaGraphs(device) if graphs and device == "cuda" and model.has_static_shapes else None
        return RefinementEngine(model, teachers, device, static, lm_searches)


def _turn(device: str) -> AbstractContextManager[None]:
    set_threads()
    return gpu_turn() if device == "cuda" else nullcontext()


def _place(model: Model, device: str, fp32: bool) -> Model:
    return (model if fp32 or device == "cpu" else in_half(model)).to(device).eval()


def in_half(model: Model) -> Model:
    if not isinstance(model, NatModel):
        return model.half()
    # Not the buffers: a rounded length scale would give other lengths.
    for parameter in model.parameters():
        parameter.data = parameter.data.half()
    return model


def _padded(sources: list[list[int]], device: str) -> Tensor:
    return pad_sequence(list(map(torch.tensor, sources)), batch_first=True, padding_value=PAD).to(device)


class RefinementEngine:
    def __init__(
        self,
        model: NatModel,
        teachers: Teachers,
        device: str,
        static: GraphRunner | None = None,
        lm_searches: LmSearches | None = None,
    ) -> None:
        """With `static`, that runs the passes whose shapes can be fixed."""
        self._model, self._teachers, self._device, self._static = model, teachers, device, static
        self._lm_searches = lm_searches

    def check(self, options: DecodingOptions) -> None:
        options.require_parallel()
        require_option(not self._teachers or options.candidates > 1, "`reranker` needs `candidates` 2 or more")
        require_option(self._lm_searches or not options.lm, "`lm` needs a run, with its training data")
        options.setting(self._model.head_from(self._model.langs[0]).setting_name, stored=0.0)

    def translate(
        self, sources: list[list[int]], direction: Direction, options: DecodingOptions, batch_size: int
    ) -> Iterator[tuple[int, History]]:
        max_tokens = BATCH_TOKENS[self._device] // options.candidates
        for batch in batch_by_length(sources, batch_size, max_tokens, padding=True):
            with _turn(self._device):
                histories = self._decode([sources[row] for row in batch], direction.source, options)
            yield from zip(batch, histories, strict=True)

    def _decode(self, sources: list[list[int]], lang: str, options: DecodingOptions) -> list[History]:
        if self._static is not None and not options.draws and options.ctc_beam is None and not options.lm:
            return StaticDecoder(self._model, lang, self._static).decode(sources, options)
        source = self._model.read(lang, _padded(sources, self._device))
        lm_search = self._lm_searches(self._model, lang) if options.lm and self._lm_searches else None
        generator = RefinementGenerator(lang, options, lm_search=lm_search)
        found = generator.search(self._model, source, self._teachers.get(lang))
        return [[draft.tokens.tolist() for draft in best] for best, *_ in found]


class BeamEngine:
    def __init__(self, model: Any, device: str) -> None:
        self._model, self._device = model, device

    def check(self, options: DecodingOptions) -> None:
        options.require_autoregressive()

    def translate(
        self, sources: list[list[int]], direction: Direction, options: DecodingOptions, batch_size: int
    ) -> Iterator[tuple[int, History]]:
        # fairseq limits the output by the padded length, so padding could change a line.
        for batch in batch_by_length(sources, batch_size, BATCH_TOKENS[self._device], padding=False):
            with _turn(self._device):
                tokens = _padded([sources[row] for row in batch], self._device)
                model = self._model.direction(direction.source)
                found = beam_search(model, tokens, options.beam or DEFAULT_BEAM, options.lenpen)
                histories = [[best.tolist()] for best in found]
            yield from zip(batch, histories, strict=True)
