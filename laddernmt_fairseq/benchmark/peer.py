"""The systems that we compare with ("peers"), as engines of a `Translator`, so that all pay for the same tokenising."""

from collections.abc import Iterator
from itertools import islice
from statistics import fmean

from ..base.direction import Direction
from ..decoding.options import DecodingOptions
from ..subwords.batching import batch_by_length
from .system import EngineSettings, System

Tokens = list[int]
# Sources, and the length that their translations must have, if any.
Batch = tuple[list[Tokens], int | None]


class Peer:
    def __init__(self, system: System, settings: EngineSettings) -> None:
        self.system, self.settings = system, settings
        # The output length of each of the sentences to come. None lets the model stop by itself.
        self.lengths: Iterator[int] | None = None

    def check(self, options: DecodingOptions) -> None:
        pass

    def translate(
        self, sources: list[Tokens], direction: Direction, options: DecodingOptions, batch_size: int
    ) -> Iterator[tuple[int, list[Tokens]]]:
        """Yield each source's number and translation.

        An output length can be forced only for a whole batch. Using the mean spares the peer the wait for the longest
        row.
        """
        lengths = list(islice(self.lengths or [], len(sources)))
        # So that workers end together, each gets a share, and the longest sentences go first.
        tokens = self.settings.batch_tokens or 1
        if self.settings.workers > 1:
            tokens = min(tokens, sum(map(len, sources)) // self.settings.workers)
        groups = list(batch_by_length(sources, len(sources), tokens, padding=True))[::-1]
        batches = [
            ([sources[row] for row in rows], round(fmean(lengths[row] for row in rows)) if lengths else None)
            for rows in groups
        ]
        for rows, outputs in zip(groups, self.search(batches), strict=True):
            yield from ((row, [output]) for row, output in zip(rows, outputs, strict=True))

    def search(self, batches: list[Batch]) -> Iterator[list[Tokens]]:
        """Yield the translations of each batch."""
        raise NotImplementedError
