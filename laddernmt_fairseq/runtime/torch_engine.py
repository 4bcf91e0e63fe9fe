"""Runs a checkpoint, with every way of decoding."""

from collections.abc import Iterator
from pathlib import Path

import torch
from torch.nn.utils.rnn import pad_sequence

from ..decoding.generator import RefinementGenerator
from ..decoding.options import DecodingOptions
from ..errors import require
from ..text.symbols import PAD
from .batching import batch_by_length
from .checkpoint import load_model

BATCH_TOKENS = 1024


class TorchEngine:
    def __init__(self, checkpoint: Path, langs: list[str], threads: int | None, device: str) -> None:
        require(device == "cpu" or torch.cuda.is_available(), "--device cuda: torch finds no GPU")
        if threads is not None:
            torch.set_num_threads(threads)
        self._device = device
        self._model = load_model(checkpoint, langs).to(device)

    def check(self, options: DecodingOptions) -> None:
        """A checkpoint decodes in every way."""

    def translate(
        self, sources: list[list[int]], langs: tuple[str, str], options: DecodingOptions, batch_size: int
    ) -> Iterator[tuple[int, list[list[int]]]]:
        generator = RefinementGenerator(langs[0], options)
        for batch in batch_by_length(sources, batch_size, BATCH_TOKENS // options.candidates, padding=True):
            tokens = pad_sequence([torch.tensor(sources[row]) for row in batch], batch_first=True, padding_value=PAD)
            found = generator.search(self._model, self._model.read(langs[0], tokens.to(self._device)))
            for row, (best, *_) in zip(batch, found, strict=True):
                yield row, [draft.tokens.tolist() for draft in best]
