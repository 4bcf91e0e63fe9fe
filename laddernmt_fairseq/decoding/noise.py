"""Seeded noise that does not depend on a sentence's batch."""

import zlib

import torch
from torch import Tensor

from ..nn.encoder import Sentences


class SentenceNoise:
    """A `Noise` with a random generator for each row, seeded by the sentence's tokens."""

    def __init__(self, source: Sentences, draws: Tensor, seed: tuple[int, ...], scale: float) -> None:
        """Seed the generators. `draws` (B,) numbers the rows that hold the same sentence, so their noise differs."""
        self.scale = scale
        self.streams = [
            torch.Generator().manual_seed(zlib.crc32(repr((seed, draw, tokens[:length])).encode()))
            for tokens, length, draw in zip(
                source.tokens.tolist(), source.lengths.tolist(), draws.tolist(), strict=True
            )
        ]

    def __call__(self, like: Tensor, slots: Tensor) -> Tensor:
        noise = torch.zeros(like.shape)
        for row, stream, count in zip(noise, self.streams, slots.tolist(), strict=True):
            row[:count] = torch.randn(count, like.size(2), generator=stream)
        return self.scale * noise.to(like)
