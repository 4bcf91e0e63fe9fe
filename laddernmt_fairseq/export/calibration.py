"""Calibration data: random sentences on which an export measures the activations' ranges, and then checks itself."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import torch
import torch.nn.functional as F
from fairseq.data import Dictionary
from torch import Tensor, nn

from ..decoding.generator import RefinementGenerator
from ..decoding.options import DecodingOptions
from ..models.nat import NatModel
from ..nn.fast import Linear
from ..nn.layers import Stack
from ..subwords.symbols import EOS, FIRST_WORD
from ..subwords.vocabulary import dictionary_file

# The largest absolute value of each channel: of a linear layer's input, and of a stack's output.
Ranges = dict[nn.Module, Tensor]

# Sentences, and words in each.
RANGE_SHAPES = [(16, 1), (16, 4), (24, 12), (8, 32), (1, 128)]


def calibration_batches(text_folder: Path, lang: str, shapes: list[tuple[int, int]], seed: int) -> Iterator[Tensor]:
    """Yield a batch of each shape, with words drawn by their counts in the dictionary, so no corpus is needed."""
    counts = torch.tensor(Dictionary.load(str(text_folder / dictionary_file(lang))).count[FIRST_WORD:]) + 1e-3
    generator = torch.Generator().manual_seed(seed)
    for rows, length in shapes:
        words = FIRST_WORD + torch.multinomial(counts, rows * length, replacement=True, generator=generator)
        yield F.pad(words.view(rows, length), (0, 1), value=EOS)


def measure_ranges(model: NatModel, text_folder: Path) -> Ranges:
    """Decode the calibration data both ways, and return the range of each activation that will be quantised."""
    ranges: Ranges = {}

    def note(module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        largest = (output if isinstance(module, Stack) else inputs[0]).abs().flatten(0, -2).amax(0)
        ranges[module] = largest.maximum(ranges.get(module, largest))

    with ExitStack() as hooks:
        for module in model.modules():
            if isinstance(module, Linear | Stack):
                hooks.enter_context(module.register_forward_hook(note))
        for lang in model.source_langs:
            generator = RefinementGenerator(lang, DecodingOptions(refinements=1))
            for tokens in calibration_batches(text_folder, lang, RANGE_SHAPES, seed=1):
                generator.search(model, model.read(lang, tokens))
    return ranges
