"""An autoregressive model in one direction, as distillation and reranking use it."""

import pickle
from dataclasses import dataclass
from typing import Protocol

import torch
from fairseq.models import FairseqEncoderDecoderModel
from torch import Tensor

from .beam import beam_search, mean_log_probability, padded


class Teacher(Protocol):
    """An autoregressive model that translates and scores token ids. Every sentence ends in EOS."""

    @property
    def max_source_length(self) -> int: ...

    def on(self, device: str, half: bool) -> "Teacher":
        """Return a teacher that runs on this device, if it can."""

    def translate(self, sources: list[list[int]], beam: int, lenpen: float) -> list[list[int]]: ...

    def score(self, sources: list[list[int]], targets: list[list[int]]) -> list[float]:
        """Return each target's mean log-probability for a token."""


@dataclass(frozen=True)
class FairseqTeacher:
    model: FairseqEncoderDecoderModel

    @property
    def max_source_length(self) -> int:
        return self.model.max_positions()[0]

    def on(self, device: str, half: bool) -> "FairseqTeacher":
        if device == "cpu":
            return self
        # `deepcopy` fails on a weight norm, which fconv has.
        copy = pickle.loads(pickle.dumps(self.model))
        return FairseqTeacher(copy.to(device, torch.float16 if half else torch.float32))

    def translate(self, sources: list[list[int]], beam: int, lenpen: float) -> list[list[int]]:
        return [tokens.tolist() for tokens in beam_search(self.model, self._padded(sources), beam, lenpen)]

    def score(self, sources: list[list[int]], targets: list[list[int]]) -> list[float]:
        return mean_log_probability(self.model, self._padded(sources), self._padded(targets)).tolist()

    def _padded(self, sentences: list[list[int]]) -> Tensor:
        return padded(sentences, next(self.model.parameters()).device)
