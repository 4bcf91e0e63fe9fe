"""A reader for fairseq's dictionary files that does not need fairseq."""

from collections.abc import Iterable
from itertools import repeat
from pathlib import Path

from .symbols import CONTROL_SYMBOLS, EOS, FIRST_WORD, UNK, count_words


def dictionary_file(lang: str) -> str:
    return f"dict.{lang}.txt"


class Vocabulary:
    def __init__(self, words: Iterable[str]) -> None:
        self.symbols = [*CONTROL_SYMBOLS, *words]
        self.index = {symbol: number for number, symbol in enumerate(self.symbols)}
        self._word_count = count_words(self.symbols)

    @classmethod
    def load(cls, folder: Path, lang: str) -> "Vocabulary":
        with open(folder / dictionary_file(lang), encoding="utf-8") as file:
            return cls(line.rsplit(" ", 1)[0] for line in file)

    def to_ids(self, subwords: Iterable[str]) -> list[int]:
        return [*map(self.index.get, subwords, repeat(UNK)), EOS]

    def to_text(self, ids: Iterable[int]) -> str:
        symbols, end = self.symbols, self._word_count
        return " ".join([symbols[number] for number in ids if FIRST_WORD <= number < end])
