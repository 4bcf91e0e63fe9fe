"""Run a model in torch, with every way of decoding that it has."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import torch
from fairseq.models import FairseqEncoderDecoderModel
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ..decoding.beam import beam_search
from ..decoding.generator import RefinementGenerator
from ..decoding.options import DEFAULT_BEAM, DecodingOptions
from ..errors import require
from ..models.nat import NatModel
from ..models.transformer import DualTransformer
from ..text.symbols import PAD
from .batching import batch_by_length
from .checkpoint import Run
from .teacher import load_teachers

BATCH_TOKENS = 1024


def torch_engine(run: Run, reranker: Path | None, threads: int | None, device: str) -> "RefinementEngine | BeamEngine":
    require(device == "cpu" or torch.cuda.is_available(), "--device cuda: torch finds no GPU")
    if threads is not None:
        torch.set_num_threads(threads)
    model = run.model.to(device)
    if isinstance(model, DualTransformer):
        require(reranker is None, "--reranker needs a non-autoregressive model")
        return BeamEngine(model, device)
    teachers = load_teachers(dict.fromkeys(model.langs, reranker), run.text_folder) if reranker else {}
    return RefinementEngine(model, {lang: teacher.to(device) for lang, teacher in teachers.items()}, device)


def _padded(sources: list[list[int]], batch: list[int], device: str) -> Tensor:
    return pad_sequence([torch.tensor(sources[row]) for row in batch], batch_first=True, padding_value=PAD).to(device)


class RefinementEngine:
    def __init__(self, model: NatModel, teachers: dict[str, FairseqEncoderDecoderModel], device: str) -> None:
        self._model, self._teachers, self._device = model, teachers, device

    def check(self, options: DecodingOptions) -> None:
        require(options.beam is None, "--beam needs an autoregressive model; this one has --iter-decode-with-beam")
        require(not self._teachers or options.candidates > 1, "--reranker needs --iter-decode-with-beam 2 or more")

    def translate(
        self, sources: list[list[int]], langs: tuple[str, str], options: DecodingOptions, batch_size: int
    ) -> Iterator[tuple[int, list[list[int]]]]:
        generator = RefinementGenerator(langs[0], options)
        for batch in batch_by_length(sources, batch_size, BATCH_TOKENS // options.candidates, padding=True):
            source = self._model.read(langs[0], _padded(sources, batch, self._device))
            found = generator.search(self._model, source, self._teachers.get(langs[0]))
            for row, (best, *_) in zip(batch, found, strict=True):
                yield row, [draft.tokens.tolist() for draft in best]


class BeamEngine:
    def __init__(self, model: DualTransformer, device: str) -> None:
        self._model, self._device = model, device

    def check(self, options: DecodingOptions) -> None:
        require(
            replace(options, beam=None) == DecodingOptions(seed=options.seed),
            "this model is autoregressive: of the decoding options it takes only --beam",
        )

    def translate(
        self, sources: list[list[int]], langs: tuple[str, str], options: DecodingOptions, batch_size: int
    ) -> Iterator[tuple[int, list[list[int]]]]:
        # fairseq limits the output by the padded length, so padding could change a line.
        for batch in batch_by_length(sources, batch_size, BATCH_TOKENS, padding=False):
            tokens = _padded(sources, batch, self._device)
            found = beam_search(self._model.direction(langs[0]), tokens, options.beam or DEFAULT_BEAM)
            for row, best in zip(batch, found, strict=True):
                yield row, [best.tolist()]
