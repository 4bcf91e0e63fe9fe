"""Adapting an engine, which translates token ids, to the pipeline, which translates text."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from ..base.direction import Direction
from ..decoding.options import DecodingOptions
from ..documents.model import Encoded, by_pass
from ..documents.sentences import join_pieces
from ..subwords.batching import split_line
from ..subwords.codec import Side
from .engine import Engine, Pins

DEFAULT_BATCH_SIZE = 64


class Decoding(NamedTuple):
    """The settings of one call to an engine."""

    options: DecodingOptions = DecodingOptions()
    batch_size: int = DEFAULT_BATCH_SIZE


class TextModel:
    """The pipeline's `Model`: an engine, with the tokenisers and vocabularies of one direction."""

    def __init__(self, engine: Engine, source: Side, target: Side) -> None:
        self.engine, self.source, self.target = engine, source, target

    @property
    def part_size(self) -> int | None:
        return getattr(self.engine, "part_size", None)

    def check(self, decoding: Decoding) -> None:
        self.engine.check(decoding.options)

    def encode(self, text: str) -> Encoded:
        return list(map(self.source.vocabulary.to_ids, split_line(text, self.source.codec)))

    def drafts(
        self, sentences: Sequence[Encoded], decoding: Decoding, stand_ins: Sequence[Collection[str]] = ()
    ) -> Iterator[list[str]]:
        sources = [piece for pieces in sentences for piece in pieces]
        arguments = sources, Direction(self.source.code, self.target.code), *decoding
        if any(stand_ins) and (translate_pinned := getattr(self.engine, "translate_pinned", None)):
            pins = [self._pins(own, pieces) for own, pieces in zip(stand_ins, sentences, strict=True) for _ in pieces]
            return self._texts(sentences, translate_pinned(*arguments, pins))
        return self._texts(sentences, self.engine.translate(*arguments))

    def translate(self, texts: Iterable[str]) -> list[str]:
        return [drafts[-1] for drafts in self.drafts(list(map(self.encode, texts)), Decoding())]

    def _texts(
        self, sentences: Sequence[Encoded], outputs: Iterator[tuple[int, list[list[int]]]]
    ) -> Iterator[list[str]]:
        """Yield each sentence's drafts, given the engine's outputs for the pieces of all of them."""
        texts = (list(map(self.target.text, drafts)) for _, drafts in sorted(outputs))
        for pieces in sentences:
            yield next(texts) if len(pieces) == 1 else list(map(join_pieces, by_pass([next(texts) for _ in pieces])))

    def _pins(self, stand_ins: Collection[str], encoded: Encoded) -> Pins:
        """Return each stand-in's target token and source position. A sentence in several pieces gets no pins."""
        if len(encoded) != 1:
            return []
        pairs = ((self.source.ids(number), self.target.ids(number)) for number in stand_ins)
        (tokens,) = encoded
        return [(new, tokens.index(old)) for (old,), (new,) in pairs if old in tokens]
