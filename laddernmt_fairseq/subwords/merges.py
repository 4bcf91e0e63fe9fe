"""Cutting words by BPE merges, exactly as subword-nmt does, but faster."""

import io
import sys
from collections.abc import Container, Iterable
from itertools import pairwise

from subword_nmt.apply_bpe import BPE, check_vocab_and_split

CONTINUES = "@@"
_END_OF_WORD = "</w>"
_NO_MERGE = sys.maxsize
_CACHED_WORDS, _LONGEST_CACHED = 200_000, 40


class Merges:
    """The merges of a subword-nmt codes file. If `known` is given, a subword that it lacks is split further."""

    def __init__(self, codes: str, known: Container[str] | None = None) -> None:
        self._parsed, self._known = BPE(io.StringIO(codes)), known
        self._cache: dict[str, list[str]] = {}

    def split(self, words: Iterable[str]) -> list[str]:
        """Return the words' subwords. All but the last of a word end in `CONTINUES`."""
        return [subword for word in words for subword in self._cache.get(word) or self._split_new(word)]

    def _split_new(self, word: str) -> list[str]:
        pieces = self._merged(word) if len(word) > 1 else [word]
        subwords = _marked(pieces)
        if self._known and len(word) > 1 and not all(map(self._known.__contains__, subwords)):
            subwords = _marked(check_vocab_and_split(pieces, self._parsed.bpe_codes_reverse, self._known, CONTINUES))
        if len(self._cache) >= _CACHED_WORDS:
            self._cache = {}
        if len(word) <= _LONGEST_CACHED:
            self._cache[word] = subwords
        return subwords

    def _merged(self, word: str) -> list[str]:
        """Apply the earliest merge that fits, everywhere from left to right, until none fits."""
        rank_of = self._parsed.bpe_codes.get
        pieces = [*word, _END_OF_WORD] if self._parsed.version == (0, 1) else [*word[:-1], word[-1] + _END_OF_WORD]
        ranks = [rank_of(pair, _NO_MERGE) for pair in pairwise(pieces)]
        while ranks and (earliest := min(ranks)) != _NO_MERGE:
            while earliest in ranks:
                place = ranks.index(earliest)
                merged = pieces[place] = pieces[place] + pieces.pop(place + 1)
                del ranks[place]
                if place:
                    ranks[place - 1] = rank_of((pieces[place - 1], merged), _NO_MERGE)
                if place < len(ranks):
                    ranks[place] = rank_of((merged, pieces[place + 1]), _NO_MERGE)
        last = pieces.pop().removesuffix(_END_OF_WORD)
        return [*pieces, last] if last else pieces


def _marked(pieces: list[str]) -> list[str]:
    return [piece + CONTINUES for piece in pieces[:-1]] + pieces[-1:]
