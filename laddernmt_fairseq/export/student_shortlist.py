"""The shortlist of a student, which has a large vocabulary and writes words that it never saw in training."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from torch import Tensor

from ..base.direction import Direction
from ..nn.output import OutputLayer
from ..subwords.pieces import SPACE
from ..subwords.symbols import FIRST_WORD, count_words
from ..subwords.vocabulary import Vocabulary
from .shortlist import Lines, Shortlist, occurrences, training_pairs

COMMON_WORDS = 4096
# Each source token has so many candidates from the training pairs, and so many from the model's word vectors.
FROM_PAIRS, NEIGHBOURS = 32, 46
# A word that the training targets have counts as nearer by this much of a cosine.
SEEN_BONUS = 0.1
# To save time, neighbours are sought in a few principal components, among the commonest words, and a block at a time.
_COMPONENTS, _MAX_WORDS, _BLOCK = 128, 2**16, 128


def learn_for_student(target_splits: dict[Path, str], direction: Direction, output: OutputLayer) -> Shortlist:
    """Learn a student's shortlist from its output layer, and from several data folders that share a vocabulary."""
    source_symbols, target_symbols = (Vocabulary.load(next(iter(target_splits)), lang).symbols for lang in direction)
    vectors = output.matrix()[0].detach()
    return student_shortlist(*training_pairs(target_splits, direction), source_symbols, target_symbols, vectors)


def student_shortlist(
    sources: Lines, targets: Lines, source_symbols: list[str], target_symbols: list[str], vectors: Tensor
) -> Shortlist:
    """Give each source token its copies in the target's dictionary, their neighbours, and its best words by Dice.

    A teacher that shares its embeddings between the languages keeps a word near its translations.
    """
    in_source, in_target = occurrences(sources, len(source_symbols)), occurrences(targets, len(target_symbols))
    counts = in_target.sum(0)
    # Of the unseen pieces, words' starts come first, since neighbours are sought only among the first words.
    ranks = np.maximum(counts, np.array([symbol.startswith(SPACE) for symbol in target_symbols]) / 2)
    by_count = FIRST_WORD + np.argsort(-ranks[FIRST_WORD : count_words(target_symbols)], kind="stable")
    common, rare = by_count[:COMMON_WORDS], by_count[COMMON_WORDS:]
    if not len(rare):
        return Shortlist(common, np.zeros((len(source_symbols), 0), np.int32))
    ids = {target_symbols[word]: word for word in by_count.tolist()}
    copies = np.array([[ids.get(each, 0) for each in (symbol, _other_spelling(symbol))] for symbol in source_symbols])
    from_pairs = np.zeros((len(copies), FROM_PAIRS), int)
    for row, columns in zip(from_pairs, _by_dice(in_source, in_target[:, rare]), strict=True):
        row[: len(columns)] = rare[columns]
    own, pool = np.where(copies[:, 0], copies[:, 0], copies[:, 1]), rare[:_MAX_WORDS]
    neighbours = pool[_nearest(vectors[own], vectors[pool], SEEN_BONUS * (counts[pool] > 0))] * (own > 0)[:, None]
    candidates = np.hstack([copies, from_pairs, neighbours])
    # The engine scores a repeated candidate once, so one word can fill all the places that are empty or common.
    return Shortlist(common, np.where(np.isin(candidates, rare), candidates, rare[0]))


def _other_spelling(symbol: str) -> str:
    """Add the mark of a word's start, or take it away."""
    return symbol.removeprefix(SPACE) if symbol.startswith(SPACE) else SPACE + symbol


def _by_dice(in_source: sparse.csr_array, in_target: sparse.csr_array) -> Iterator[np.ndarray]:
    """Yield each source token's best columns of `in_target`, among those that it shares a pair with."""
    together, target_counts = in_source.T.tocsr() @ in_target, in_target.sum(0)
    for start, end, count in zip(together.indptr, together.indptr[1:], in_source.sum(0), strict=False):
        columns = together.indices[start:end]
        yield columns[np.argsort(-together.data[start:end] / (count + target_counts[columns]))[:FROM_PAIRS]]


def _nearest(queries: Tensor, keys: Tensor, bonuses: np.ndarray) -> np.ndarray:
    """Return, for each query, the rows of the keys with the largest cosine plus bonus."""
    keys = F.normalize(keys)
    components = torch.linalg.eigh(keys.T @ keys).eigenvectors[:, -_COMPONENTS:]
    queries, keys, offsets = F.normalize(queries @ components), F.normalize(keys @ components), keys.new_tensor(bonuses)
    count = min(NEIGHBOURS, len(keys))
    return torch.cat([F.linear(block, keys, offsets).topk(count).indices for block in queries.split(_BLOCK)]).numpy()
