"""One direction of a model, from a sentence's text to the text of each draft."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from ..decoding.options import DecodingOptions
from ..direction import Direction
from ..documents.masking import Masked
from ..text.codec import Codec
from ..text.vocabulary import Vocabulary
from .batching import join_pieces, split_line
from .engine import Engine, Pins

DEFAULT_BATCH_SIZE = 64


class Side(NamedTuple):
    """One language of a model, with what turns its text into tokens and back."""

    code: str
    codec: Codec
    vocabulary: Vocabulary

    @classmethod
    def load(cls, folder: Path, code: str) -> "Side":
        return cls(code, Codec.load(folder, code), Vocabulary.load(folder, code))

    def ids(self, text: str) -> list[int]:
        """Return the text's tokens, without EOS."""
        return self.vocabulary.to_ids(self.codec.subwords(text))[:-1]

    def is_token(self, word: str) -> bool:
        return len(ids := self.ids(word)) == 1 and self.text(ids) == word

    def text(self, ids: Iterable[int]) -> str:
        return self.codec.decode(self.vocabulary.to_text(ids))


class Decoding(NamedTuple):
    options: DecodingOptions = DecodingOptions()
    batch_size: int = DEFAULT_BATCH_SIZE


# A sentence's tokens, in as many pieces as its length needs.
Encoded = list[list[int]]
Draft = TypeVar("Draft")


class OneWay:
    def __init__(self, engine: Engine, source: Side, target: Side) -> None:
        self.engine, self.source, self.target = engine, source, target

    def encode(self, text: str) -> Encoded:
        return list(map(self.source.vocabulary.to_ids, split_line(text, self.source.codec)))

    def whole_numbers(self) -> set[str]:
        """Return the numbers that are one token in both languages."""
        source, target = self.source, self.target
        numbers = {
            source.text([token]) for token, symbol in enumerate(source.vocabulary.symbols) if symbol[-1:].isdecimal()
        }
        return {
            number for number in numbers if number.isdecimal() and source.is_token(number) and target.is_token(number)
        }

    def pins(self, masked: Masked, encoded: Encoded) -> Pins:
        """Return the token that each stand-in must become. A sentence in several pieces gets none."""
        if len(encoded) != 1:
            return []
        pairs = ((self.source.ids(number), self.target.ids(number)) for number in masked.stand_ins.values())
        (tokens,) = encoded
        return [(new, tokens.index(old)) for (old,), (new,) in pairs if old in tokens]

    def drafts(self, sentences: Sequence[Encoded], decoding: Decoding, pins: Sequence[Pins] = ()) -> list[list[str]]:
        """Return the text of each pass for each sentence. An engine that can do so keeps to each one's `pins`."""
        sources = [piece for pieces in sentences for piece in pieces]
        arguments = sources, Direction(self.source.code, self.target.code), *decoding
        if any(pins) and (translate_pinned := getattr(self.engine, "translate_pinned", None)):
            each = [own for own, pieces in zip(pins, sentences, strict=True) for _ in pieces]
            outputs = dict(translate_pinned(*arguments, each))
        else:
            outputs = dict(self.engine.translate(*arguments))
        texts = (list(map(self.target.text, outputs[row])) for row in range(len(sources)))
        return [next(texts) if len(pieces) == 1 else _join([next(texts) for _ in pieces]) for pieces in sentences]

    def translate(self, texts: Iterable[str]) -> list[str]:
        """Translate with the model's own settings, so that what we learn of it does not depend on the caller."""
        return [drafts[-1] for drafts in self.drafts(list(map(self.encode, texts)), Decoding())]


def at_pass(drafts: Sequence[Draft], step: int) -> Draft:
    """Return the draft of a pass. A sentence that stopped early keeps its last one."""
    return drafts[min(step, len(drafts) - 1)]


def _join(pieces: list[list[str]]) -> list[str]:
    passes = range(max(map(len, pieces), default=1))
    return [join_pieces(at_pass(drafts, step) for drafts in pieces) for step in passes]
