"""Raw text to subwords and back, with any of the tokenisers."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Protocol

from .bpe import JoinerBpe
from .pieces import SentencePieces
from .tokenizer import normalize


class Tokenizer(Protocol):
    """A tokeniser cuts normalised text into subwords and joins them again. Only it knows its file and markers."""

    file: str

    @classmethod
    def learn(cls, lines: Iterable[str], merges: int, folder: Path) -> "Tokenizer":
        """Learn the subwords of both languages, and write the `file` into `folder`."""

    @classmethod
    def load(cls, folder: Path, lang: str) -> "Tokenizer": ...

    def fixed_subwords(self) -> list[str]:
        """Return the subwords that a dictionary must hold even if training never showed them."""

    def split(self, line: str) -> list[str]: ...

    def join(self, text: str) -> str:
        """Undo `" ".join(split(line))`."""

    def has_space_between(self, before: str, after: str) -> bool: ...


# The keys are the names that `prepare --tokenizer` and the manifests use.
TOKENIZERS: dict[str, type[Tokenizer]] = {"joiner": JoinerBpe, "sentencepiece": SentencePieces}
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
        return self.tokenizer.split(normalize(line))

    def encode(self, line: str) -> str:
        return " ".join(self.subwords(line))

    def decode(self, text: str) -> str:
        return self.tokenizer.join(text)
