"""The shortlist of a student, which has a large vocabulary and writes words that it never saw in training."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import sparse

from ..base.direction import Direction
from ..subwords.pieces import SPACE
from ..subwords.symbols import FIRST_WORD, count_words
from ..subwords.vocabulary import Vocabulary
from .shortlist import Lines, Shortlist, occurrences, training_pairs

COMMON_WORDS = 2048
CANDIDATES = 48


def learn_for_student(target_splits: dict[Path, str], direction: Direction) -> Shortlist:
    """Learn a student's shortlist from the training pairs of several data folders that share a vocabulary."""
    symbols = (Vocabulary.load(next(iter(target_splits)), lang).symbols for lang in direction)
    return student_shortlist(*training_pairs(target_splits, direction), *symbols)


def student_shortlist(
    sources: Lines, targets: Lines, source_symbols: list[str], target_symbols: list[str]
) -> Shortlist:
    """Give each source token its own spellings, and then its best words by Dice's coefficient."""
    in_source, in_target = occurrences(sources, len(source_symbols)), occurrences(targets, len(target_symbols))
    by_count = FIRST_WORD + np.argsort(-in_target.sum(0)[FIRST_WORD : count_words(target_symbols)], kind="stable")
    common, rare = by_count[:COMMON_WORDS], by_count[COMMON_WORDS:]
    if not len(rare):
        return Shortlist(common, np.zeros((len(source_symbols), 0), np.int32))
    rare_words = {target_symbols[word]: word for word in rare.tolist()}
    # The engine scores a repeated word once, so the places that no candidate takes cost nothing.
    candidates = np.full((len(source_symbols), CANDIDATES), rare[0], np.int32)
    for row, symbol, by_dice in zip(candidates, source_symbols, _by_dice(in_source, in_target[:, rare]), strict=True):
        bare = symbol.removeprefix(SPACE)
        copies = [rare_words[each] for each in (bare, SPACE + bare) if each in rare_words]
        words = list(dict.fromkeys([*copies, *rare[by_dice].tolist()]))[:CANDIDATES]
        row[: len(words)] = words
    return Shortlist(common, candidates)


def _by_dice(in_source: sparse.csr_array, in_target: sparse.csr_array) -> Iterator[np.ndarray]:
    """Yield each source token's best columns of `in_target`, among those that it shares a pair with."""
    together, target_counts = in_source.T.tocsr() @ in_target, in_target.sum(0)
    for start, end, count in zip(together.indptr, together.indptr[1:], in_source.sum(0), strict=False):
        words = together.indices[start:end]
        yield words[np.argsort(-together.data[start:end] / (count + target_counts[words]))[:CANDIDATES]]
