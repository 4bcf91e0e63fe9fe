"""Decoding from the latent's mean with shapes that do not depend on the data, as CUDA graphs need."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

from ..base.arithmetic import round_up
from ..models.nat import NatModel
from ..nn.encoder import Sentences
from ..nn.heads import Head
from ..nn.posteriors import no_noise
from ..subwords.symbols import EOS, PAD
from .options import DecodingOptions
from .refinement import refine

MIN_COLUMNS = 8

# The tokens of each pass, for one sentence.
History = list[list[int]]


class GraphRunner(Protocol):
    def __call__(self, name: str, function: Callable[..., tuple[Tensor, ...]], *inputs: Tensor) -> tuple[Tensor, ...]:
        """Run `function(*inputs)` on the model's device. One name always stands for the same function."""


def row_bucket(rows: int) -> int:
    """Round up to a power of two."""
    return 1 << (rows - 1).bit_length()


def column_bucket(columns: int) -> int:
    """Round up to one of 8, 16, 24, 32, 48, 64, 96, 128, ..."""
    step = max(MIN_COLUMNS, row_bucket(columns) // 4)
    return round_up(columns, step)


@dataclass
class FixedWidth:
    """Gives every tensor the same width, so that no shape depends on the data and nothing waits for a GPU.

    Longer rows are cut. So it keeps the lengths that it was asked about, for the caller to check afterwards.
    """

    width: int
    asked: list[Tensor] = field(default_factory=list)

    def __call__(self, lengths: Tensor) -> int:
        self.asked.append(lengths)
        return self.width

    def needed(self) -> Tensor:
        """Return the width that would have cut no row."""
        return torch.stack(self.asked).max()


class _TooNarrow(Exception):
    """An output does not fit the bucket."""


@dataclass(frozen=True)
class StaticDecoder:
    """Decodes one direction with fixed shapes. Apart from rounding, its output is that of `RefinementGenerator`."""

    model: NatModel
    lang: str
    run: GraphRunner

    @torch.no_grad()
    def decode(self, sources: list[list[int]], options: DecodingOptions) -> list[History]:
        """Decode the batch, padded to a bucket. If an output does not fit, start again in a wider one."""
        head = self._head
        options.require_head(head.setting_name, head.has_ctc_slots)
        setting = torch.tensor(options.setting(head.setting_name, float(head.setting)))
        refinements = head.default_refinements if options.refinements is None else options.refinements
        latent_columns = math.ceil(self.model.cfg.latent_slots / head.slots_per_token)
        columns = max(head.columns_for(max(map(len, sources))), latent_columns)
        rows = sources + [sources[0]] * (row_bucket(len(sources)) - len(sources))
        while True:
            columns = column_bucket(columns)
            tokens = torch.tensor([row + [PAD] * (columns - len(row)) for row in rows])
            try:
                return self._passes(tokens, setting, refinements, options.stop_early)[: len(sources)]
            except _TooNarrow:
                columns += 1

    def first_pass(self, tokens: Tensor, setting: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Decode (B, S) tokens. Return the output, the width that it needed, and the encoder's states."""
        width = FixedWidth(self._head.slots_per_token * tokens.size(1))
        source = Sentences(self.lang, tokens, self.model.encoder_from(self.lang), width)
        output = self._head.best_tokens(source, self.model.posterior.draw_prior(source, no_noise), setting)
        return output, width.needed(), source.states

    def next_pass(self, tokens: Tensor, setting: Tensor, states: Tensor, last: Tensor) -> tuple[Tensor, Tensor]:
        """Refine the `last` output. Return the new one, and the width that it needed."""
        width = FixedWidth(self._head.slots_per_token * tokens.size(1))
        source = Sentences(self.lang, tokens, self.model.encoder_from(self.lang), width)
        source.states = states
        # `read` removes the padding between the output and its EOS.
        target = self.model.read(self.model.other(self.lang), F.pad(last, (0, 1), value=EOS), width)
        output = self._head.best_tokens(source, self.model.posterior.infer(source, target, no_noise).latent, setting)
        return output, width.needed()

    def _passes(self, tokens: Tensor, setting: Tensor, refinements: int, stop_early: bool) -> list[History]:
        output, needed, states = self.run(f"first from {self.lang}", self.first_pass, tokens, setting)

        def next_pass(step: int, rows: list[int], _: History) -> History:
            """Refine every row, since a graph's shape is fixed, and return the `rows` that are wanted."""
            nonlocal output
            output, needed = self.run(f"next from {self.lang}", self.next_pass, tokens, setting, states, output)
            drafts = _drafts(output, needed)
            return [drafts[row] for row in rows]

        return refine(_drafts(output, needed), next_pass, refinements, stop_early)

    @property
    def _head(self) -> Head:
        return self.model.head_from(self.lang)


def _drafts(output: Tensor, needed: Tensor) -> list[list[int]]:
    """Return the tokens of each row of a pass's output, ending in EOS."""
    if int(needed) > output.size(1):
        raise _TooNarrow
    return [[token for token in row if token != PAD] + [EOS] for row in output.tolist()]
