"""Turning token ids into the text that is scored and shown, also for stock data that has no tokeniser."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from .codec import Codec, stored_tokenizer
from .merges import CONTINUES
from .pieces import are_pieces, pieces_to_text
from .symbols import FIRST_WORD, UNK
from .vocabulary import Vocabulary

# Stands for <unk>, which sacreBLEU would split into three tokens.
UNKNOWN = "\N{REPLACEMENT CHARACTER}"


class Detokenizer:
    """Turns one language's token ids into text."""

    def __init__(self, symbols: Sequence[str], join: Callable[[str], str] | None = None) -> None:
        """`join` joins subwords. Without it the symbols show how they were cut, and BPE's text stays tokenised."""
        self._symbols, self._join = symbols, join or (pieces_to_text if are_pieces(symbols) else _remove_bpe)

    @classmethod
    def load(cls, folder: Path, lang: str) -> "Detokenizer":
        join = Codec.load(folder, lang).decode if stored_tokenizer(folder) else None
        return cls(Vocabulary.load(folder, lang).symbols, join)

    def __call__(self, tokens: Iterable[int]) -> str:
        words = (token for token in tokens if token == UNK or token >= FIRST_WORD)
        return self._join(" ".join(UNKNOWN if token == UNK else self._symbols[token] for token in words))


def _remove_bpe(text: str) -> str:
    return f"{text} ".replace(f"{CONTINUES} ", "").rstrip()
