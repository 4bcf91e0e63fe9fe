"""Calibration data: the sentences on which an export measures the activations' ranges, and then checks itself.

Random words do for a model that was trained from nothing. A pretrained encoder needs real sentences.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from itertools import groupby
from pathlib import Path

import torch
import torch.nn.functional as F
from fairseq.data import Dictionary
from torch import Tensor, nn

from ..corpus.binary import read_split, read_tokens
from ..decoding.generator import RefinementGenerator
from ..decoding.options import DecodingOptions
from ..models.nat import NatModel
from ..nn.fast import Linear
from ..nn.heads import CtcHead
from ..nn.layers import Stack
from ..nn.posteriors import no_noise
from ..subwords.symbols import EOS, FIRST_WORD
from ..subwords.vocabulary import dictionary_file

# The largest absolute value of each channel: of a linear layer's input, and of a stack's output.
Ranges = dict[nn.Module, Tensor]

# Sentences, and words in each.
RANGE_SHAPES = [(16, 1), (16, 4), (24, 12), (8, 32), (1, 128)]
# Real sentences in each language. The first few are for the check, and the others for the ranges.
Samples = dict[str, list[list[int]]]
CHECK_SAMPLES, RANGE_SAMPLES, LONGEST_SAMPLE = 6, 100, 128


def training_samples(data: Path, langs: list[str]) -> Samples:
    """Return the same random pairs of the training set each time. A small set gives some twice."""
    samples = {}
    for lang in langs:
        read_tokens(data, "train", langs, lang)  # It refuses ids past the dictionary.
        lines = read_split(data, "train", langs, lang)
        rows = torch.randint(len(lines), (CHECK_SAMPLES + RANGE_SAMPLES,), generator=torch.Generator().manual_seed(1))
        samples[lang] = [lines[row][-LONGEST_SAMPLE:].tolist() for row in rows.tolist()]
    return samples


def calibration_batches(text_folder: Path, lang: str, shapes: list[tuple[int, int]], seed: int) -> Iterator[Tensor]:
    """Yield a batch of each shape, with words drawn by their counts in the dictionary, so no corpus is needed."""
    counts = torch.tensor(Dictionary.load(str(text_folder / dictionary_file(lang))).count[FIRST_WORD:]) + 1e-3
    generator = torch.Generator().manual_seed(seed)
    for rows, length in shapes:
        words = FIRST_WORD + torch.multinomial(counts, rows * length, replacement=True, generator=generator)
        yield F.pad(words.view(rows, length), (0, 1), value=EOS)


def _range_batches(text_folder: Path, lang: str, samples: Samples | None) -> Iterator[Tensor]:
    """Yield batches without padding, which would count in the ranges."""
    if samples is None:
        return calibration_batches(text_folder, lang, RANGE_SHAPES, seed=1)
    lines = sorted([[EOS], *samples[lang][CHECK_SAMPLES:]], key=len)
    return (torch.tensor(list(group)) for _, group in groupby(lines, key=len))


def measure_ranges(model: NatModel, text_folder: Path, samples: Samples | None = None) -> Ranges:
    """Decode the calibration data both ways, and return the range of each activation that will be quantised."""
    ranges: Ranges = {}

    def note(module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        largest = (output if isinstance(module, Stack) else inputs[0]).abs().flatten(0, -2).amax(0)
        ranges[module] = largest.maximum(ranges.get(module, largest))

    outputs = {part for lang in model.source_langs for part in model.head_from(lang).output.modules()}
    with ExitStack() as hooks:
        for module in model.modules():
            if isinstance(module, Linear | Stack) and module not in outputs:
                hooks.enter_context(module.register_forward_hook(note))
        for lang in model.source_langs:
            generator = RefinementGenerator(lang, DecodingOptions(refinements=1))
            for tokens in _range_batches(text_folder, lang, samples):
                source, head = model.read(lang, tokens), model.head_from(lang)
                if isinstance(head, CtcHead) and not model.cfg.latent_dim:
                    # With nothing to refine, this spares the output layer, which is most of a student's work.
                    head.states(source, model.posterior.draw_prior(source, no_noise))
                else:
                    generator.search(model, source)
    return ranges
