"""The source or target side of a model."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from .codec import Codec
from .vocabulary import Vocabulary


class Side(NamedTuple):
    """A language's code, tokeniser and vocabulary."""

    code: str
    codec: Codec
    vocabulary: Vocabulary

    @classmethod
    def load(cls, folder: Path, code: str) -> "Side":
        return cls(code, Codec.load(folder, code), Vocabulary.load(folder, code))

    def ids(self, text: str) -> list[int]:
        """Return the text's token ids, without EOS."""
        return self.vocabulary.to_ids(self.codec.subwords(text))[:-1]

    def is_token(self, word: str) -> bool:
        """Return whether the vocabulary has the word as a single token."""
        return len(ids := self.ids(word)) == 1 and self.text(ids) == word

    def text(self, ids: Iterable[int]) -> str:
        return self.codec.decode(self.vocabulary.to_text(ids))
