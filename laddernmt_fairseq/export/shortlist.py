"""The target words that a sentence may need, so that the output layer can skip the rest."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
from scipy import sparse

from ..base.direction import Direction
from ..corpus.binary import read_split, read_tokens
from ..subwords.symbols import FIRST_WORD
from ..subwords.vocabulary import Vocabulary

COMMON_WORDS = 256
CANDIDATES = 24
MAX_PAIRS = 1_000_000
# Source words are counted this many at a time, which bounds the memory.
_BLOCK = 512

Lines = Iterable[Sequence[int]]


@dataclass(frozen=True)
class Shortlist:
    common: np.ndarray  # (C,): allowed in every sentence
    candidates: np.ndarray  # (source words, K): other words, for each source token

    @classmethod
    def learn(cls, sources: Lines, targets: Lines, source_size: int, target_size: int) -> "Shortlist":
        """Rank each source token's target words by Dice's coefficient over the training pairs."""
        in_source, in_target = occurrences(sources, source_size).T.tocsr(), occurrences(targets, target_size)
        source_counts, target_counts = in_source.sum(1), in_target.sum(0)
        by_count = FIRST_WORD + np.argsort(-target_counts[FIRST_WORD:], kind="stable")
        common, rare = by_count[:COMMON_WORDS], by_count[COMMON_WORDS:]
        in_target, rare_counts = in_target[:, rare].tocsr(), target_counts[rare]
        candidates = []
        for start in range(0, source_size, _BLOCK):
            block = slice(start, start + _BLOCK)
            # With the fraction, frequent words fill the places that no candidate takes.
            together = (in_source[block] @ in_target).toarray() + 1e-6 * rare_counts / (1 + rare_counts.sum())
            dice = together / (source_counts[block, None] + rare_counts + 1)
            candidates.append(rare[_largest(dice, CANDIDATES)])
        return cls(common, np.concatenate(candidates))

    def words(self, source: Sequence[int]) -> np.ndarray:
        return np.union1d(self.common, self.candidates[list(source)])


def learn_from_corpora(target_splits: dict[Path, str], direction: Direction) -> Shortlist:
    """Learn one direction's shortlist from data folders that share a vocabulary."""
    sizes = (len(Vocabulary.load(next(iter(target_splits)), lang).symbols) for lang in direction)
    return Shortlist.learn(*training_pairs(target_splits, direction), *sizes)


def training_pairs(target_splits: dict[Path, str], direction: Direction) -> tuple[Lines, Lines]:
    """Return the sources and the targets of evenly spaced pairs."""
    sources, targets = [], []
    for data, target_split in target_splits.items():
        splits = dict(zip(direction, ("train", target_split), strict=True))
        for lang, split in splits.items():
            # It refuses ids past the dictionary, on which SciPy would crash.
            read_tokens(data, split, list(direction), lang)
        source, target = (read_split(data, split, list(direction), lang) for lang, split in splits.items())
        rows = range(0, len(source), -(-len(source) * len(target_splits) // MAX_PAIRS))
        sources.append(map(source.__getitem__, rows))
        targets.append(map(target.__getitem__, rows))
    return chain(*sources), chain(*targets)


def occurrences(lines: Lines, size: int) -> sparse.csr_array:
    """(lines, words), with 1 where the line has the word."""
    rows = [np.unique(np.asarray(line, dtype=np.int32)) for line in lines]
    words, starts = np.concatenate(rows), np.cumsum([0, *map(len, rows)])
    return sparse.csr_array((np.ones(len(words), np.float32), words, starts), shape=(len(rows), size))


def _largest(scores: np.ndarray, count: int) -> np.ndarray:
    """The columns of each row's `count` best scores, or all if there are no more."""
    if scores.shape[1] <= count:
        return scores.argsort(1)
    return np.argpartition(-scores, count)[:, :count]
