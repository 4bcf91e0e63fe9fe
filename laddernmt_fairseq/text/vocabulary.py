"""A reader for fairseq's dictionary files that does not need fairseq."""

from collections.abc import Iterable
from pathlib import Path

from .symbols import CONTROL_SYMBOLS, EOS, FIRST_WORD, UNK, count_words


def dictionary_file(lang: str) -> str:
    return f"dict.{lang}.txt"


class Vocabulary:
    def __init__(self, words: Iterable[str]) -> None:
        self.symbols = [*CONTROL_SYMBOLS, *words]
        self.index = {symbol: number for number, symbol in enumerate(self.symbols)}
        self._words = range(FIRST_WORD, count_words(self.symbols))

    @classmethod
    def load(cls, folder: Path, lang: str) -> "Vocabulary":
        with open(folder / dictionary_file(lang), encoding="utf-8") as file:
            return cls(line.rsplit(" ", 1)[0] for line in file)

    def to_ids(self, subwords: Iterable[str]) -> list[int]:
        return [*(self.index.get(subword, UNK) for subword in subwords), EOS]

    def to_text(self, ids: Iterable[int]) -> str:
        return " ".join(self.symbols[number] for number in ids if number in self._words)
