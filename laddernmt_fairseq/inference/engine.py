"""What `Translator` asks of an engine."""

from collections.abc import Iterator
from typing import Protocol

from ..base.direction import Direction
from ..decoding.options import DecodingOptions

# Tokens that an output must hold exactly once, each with the place of the source token that it translates.
Pins = list[tuple[int, int]]


class Engine(Protocol):
    """One whose search can keep to `Pins` also has `translate_pinned`, which takes those of each source last."""

    def check(self, options: DecodingOptions) -> None:
        """Refuse the ways of decoding that this engine lacks."""

    def translate(
        self, sources: list[list[int]], direction: Direction, options: DecodingOptions, batch_size: int
    ) -> Iterator[tuple[int, list[list[int]]]]:
        """Yield each source's row number and the tokens of each pass, in any order of rows."""
