"""Decoding from the latent's mean with shapes that do not depend on the data, as CUDA graphs need."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol, cast

import torch
import torch.nn.functional as F
from torch import Tensor

from ..models.nat import NatModel
from ..nn import ctc
from ..nn.encoder import Sentences
from ..nn.heads import CtcHead
from ..nn.length import fixed_width, length_mask
from ..nn.posteriors import Latent, no_noise
from ..text.symbols import BLANK, EOS, FIRST_WORD, PAD
from .options import DecodingOptions

MIN_COLUMNS = 8
# A length head's output must fit in the source's columns, so the source gets this much room.
ROOM_RATIO, ROOM_TOKENS = 1.25, 4

# The tokens of each pass, for one sentence.
History = list[list[int]]


class Runner(Protocol):
    def __call__(self, name: str, function: Callable[..., tuple[Tensor, ...]], *inputs: Tensor) -> tuple[Tensor, ...]:
        """`function(*inputs)` on the model's device. One name always stands for the same function."""


def row_bucket(rows: int) -> int:
    """The next power of two."""
    return 1 << (rows - 1).bit_length()


def column_bucket(columns: int) -> int:
    """The next of 8, 16, 24, 32, 48, 64, 96, 128, ..."""
    step = max(MIN_COLUMNS, row_bucket(columns) // 4)
    return -(-columns // step) * step


@dataclass(frozen=True)
class StaticDecoder:
    """One direction of a model. Apart from rounding, its output is that of `RefinementGenerator`."""

    model: NatModel
    lang: str
    run: Runner

    @torch.no_grad()
    def decode(self, sources: list[list[int]], options: DecodingOptions) -> list[History]:
        """Pad the batch to a bucket. If an output turns out not to fit, start again in a wider one."""
        head = self.model.head_from(self.lang)
        setting = torch.tensor(options.setting(head.setting_name, float(head.setting)))
        refinements = head.default_refinements if options.refinements is None else options.refinements
        columns = self._columns_for(max(map(len, sources)))
        rows = sources + [sources[0]] * (row_bucket(len(sources)) - len(sources))
        while True:
            columns = column_bucket(columns)
            tokens = torch.tensor([row + [PAD] * (columns - len(row)) for row in rows])
            if histories := self._passes(tokens, setting, refinements, options.stop_early):
                return histories[: len(sources)]
            columns += 1

    def first_pass(self, tokens: Tensor, setting: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """From (B, S) tokens: the output, the width that it needed, and the encoder's states."""
        with fixed_width(self._upsample * tokens.size(1)) as lengths:
            source = Sentences(self.lang, tokens, self.model.encoder_from(self.lang))
            output = self._predict(source, self.model.posterior.draw_prior(source, no_noise), setting)
        return output, torch.stack(lengths).max(), source.states

    def next_pass(self, tokens: Tensor, setting: Tensor, states: Tensor, last: Tensor) -> tuple[Tensor, Tensor]:
        """Refine the `last` output: the new one, and the width that it needed."""
        with fixed_width(self._upsample * tokens.size(1)) as lengths:
            source = Sentences(self.lang, tokens, self.model.encoder_from(self.lang))
            source.states = states
            # Reading closes the gap before EOS.
            target = self.model.read(self.model.other(self.lang), F.pad(last, (0, 1), value=EOS))
            output = self._predict(source, self.model.posterior.infer(source, target, no_noise).latent, setting)
        return output, torch.stack(lengths).max()

    def _passes(self, tokens: Tensor, setting: Tensor, refinements: int, stop_early: bool) -> list[History] | None:
        """None if the bucket is too narrow."""
        histories: list[History] = [[] for _ in range(len(tokens))]
        output, needed, states = self.run(f"first from {self.lang}", self.first_pass, tokens, setting)
        refine = partial(self.run, f"next from {self.lang}", self.next_pass, tokens, setting, states)
        active = list(range(len(tokens)))
        for step in range(1 + refinements):
            if step:
                output, needed = refine(output)
            if int(needed) > output.size(1):
                return None
            rows = output.tolist()
            for row in active:
                histories[row].append([token for token in rows[row] if token != PAD] + [EOS])
            if step and stop_early:
                active = [row for row in active if histories[row][-1] != histories[row][-2]]
            if not active:
                break
        return histories

    def _predict(self, source: Sentences, latent: Latent, setting: Tensor) -> Tensor:
        head = self.model.head_from(self.lang)
        if not isinstance(head, CtcHead):
            # As a tensor, the setting is an input of the graph and not a part of it.
            return head.predict(source, latent, cast(float, setting)).tokens
        # The best path needs no softmax, which over U slots for each token would be the largest tensor by far.
        states, lengths = head.states(source, latent)
        logits = F.linear(states, head.output.table.weight)
        best_word, words = logits[..., FIRST_WORD : head.output.words].max(-1)
        path, _ = ctc.best_path(logits[..., BLANK].float(), best_word.float(), words + FIRST_WORD, setting)
        return ctc.collapse(path, length_mask(lengths))

    @property
    def _upsample(self) -> int:
        head = self.model.head_from(self.lang)
        return head.upsample if isinstance(head, CtcHead) else 1

    def _columns_for(self, length: int) -> int:
        """Nearly always enough for a source of this length."""
        if not isinstance(self.model.head_from(self.lang), CtcHead):
            length = int(ROOM_RATIO * length) + ROOM_TOKENS
        return max(length, -(-self.model.cfg.latent_slots // self._upsample))
