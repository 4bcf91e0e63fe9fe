"""The interface between `Translator` and its engines."""

from collections.abc import Iterator
from typing import Protocol

from ..base.direction import Direction
from ..decoding.options import DecodingOptions

# Tokens that an output must hold exactly once, each with the position of the source token that it translates.
Pins = list[tuple[int, int]]


class Engine(Protocol):
    """An engine translates token ids.

    An engine whose search can enforce `Pins` also has `translate_pinned`, which takes each source's pins as well.
    One that goes on translating after that call has returned has a `part_size`; see the pipeline's `Model`.
    One that forked processes may share has `threads`, which each of them lowers.
    """

    def check(self, options: DecodingOptions) -> None:
        """Refuse the decoding options that this engine does not support."""

    def translate(
        self, sources: list[list[int]], direction: Direction, options: DecodingOptions, batch_size: int
    ) -> Iterator[tuple[int, list[list[int]]]]:
        """Yield each source's row number and the tokens of each pass, in any order of rows."""
