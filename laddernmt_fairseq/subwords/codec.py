"""Raw text to subwords and back, with any of the tokenisers."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple, Protocol

from .bpe import JoinerBpe
from .pieces import SentencePieces
from .stock import StockTokenizer
from .teacher_pieces import TeacherPieces
from .vocabulary import Vocabulary


class Tokenizer(Protocol):
    """Cuts raw text into subwords, and joins them again. It alone knows its file and its markers."""

    file: str

    @classmethod
    def load(cls, folder: Path, lang: str) -> "Tokenizer": ...

    def fixed_subwords(self) -> list[str]:
        """Return the subwords that a dictionary must hold even if training never showed them."""

    def split(self, line: str) -> list[str]: ...

    def join(self, text: str) -> str:
        """Undo `" ".join(split(line))`."""

    def pieces_of(self, symbol: str) -> list[str]:
        """Return the teacher's pieces that a dictionary's symbol stands for. Only a whole word has several."""

    def has_space_between(self, before: str, after: str) -> bool: ...


# By the names that `prepare --tokenizer` and the manifests use.
LEARNED_TOKENIZERS: dict[str, type[JoinerBpe | SentencePieces]] = {"joiner": JoinerBpe, "sentencepiece": SentencePieces}
TEACHER_TOKENIZER, STOCK_TOKENIZER = "teacher", "stock"
TOKENIZERS: dict[str, type[Tokenizer]] = {
    **LEARNED_TOKENIZERS,
    TEACHER_TOKENIZER: TeacherPieces,
    STOCK_TOKENIZER: StockTokenizer,
}
DEFAULT_TOKENIZER = "joiner"


def stored_tokenizer(folder: Path) -> str | None:
    """Return the name of the tokeniser whose file is in `folder`. Data straight from fairseq-preprocess has none."""
    return next((name for name, kind in TOKENIZERS.items() if (folder / kind.file).exists()), None)


def segmenter(folder: Path, lang: str) -> Callable[[str], list[str]]:
    """Return a function that cuts a line into subwords. If the folder has no tokeniser, it splits at spaces."""
    return Codec.load(folder, lang).subwords if stored_tokenizer(folder) else str.split


class Codec:
    """A tokeniser for raw text, with the `encode` and `decode` that fairseq expects of a BPE."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer

    @classmethod
    def load(cls, folder: Path, lang: str) -> "Codec":
        return cls(TOKENIZERS[stored_tokenizer(folder) or DEFAULT_TOKENIZER].load(folder, lang))

    def subwords(self, line: str) -> list[str]:
        return self.tokenizer.split(line)

    def encode(self, line: str) -> str:
        return " ".join(self.subwords(line))

    def decode(self, text: str) -> str:
        return self.tokenizer.join(text)


class Side(NamedTuple):
    """The source or target side of a model: a language's code, tokeniser and vocabulary."""

    code: str
    codec: Codec
    vocabulary: Vocabulary

    @classmethod
    def load(cls, folder: Path, code: str) -> "Side":
        return cls(code, Codec.load(folder, code), Vocabulary.load(folder, code))

    @property
    def is_stock(self) -> bool:
        """Whether the model's data is from `fairseq-preprocess`."""
        return isinstance(self.codec.tokenizer, StockTokenizer)

    @property
    def reads_raw_text(self) -> bool:
        return not isinstance(tokenizer := self.codec.tokenizer, StockTokenizer) or tokenizer.reads_raw_text

    def ids(self, text: str) -> list[int]:
        """Return the text's token ids, without EOS."""
        return self.vocabulary.to_ids(self.codec.subwords(text))[:-1]

    def is_token(self, word: str) -> bool:
        """Return whether the vocabulary has the word as a single token."""
        return len(ids := self.ids(word)) == 1 and self.text(ids) == word

    def text(self, ids: Iterable[int]) -> str:
        return self.codec.decode(self.vocabulary.to_text(ids))
