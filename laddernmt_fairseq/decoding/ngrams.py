"""Estimating an n-gram model over subword ids, with interpolated, modified Kneser-Ney smoothing (Chen and Goodman).

An n-gram is a 64-bit key, with its last word in the lowest bits. No word has the id 0, so a key also tells its length.

Counting is split by each n-gram's second last word. The n-grams that share a context have that word in common, and so
do those that differ only in their first word. So each part can be counted and pruned alone, in bounded memory.
"""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..subwords.symbols import EOS, PAD

logger = logging.getLogger(__name__)

MAX_ORDER = 4
# A larger model loses its rarest n-grams.
MAX_NGRAMS = 2_000_000
# Of a longer text, evenly spaced blocks are counted.
MAX_TOKENS = 200_000_000
BLOCK_TOKENS, PART_TOKENS = 2_000_000, 3_000_000
# It stands for the start of a sentence, since the id of <s> is 0.
START = PAD
# For counts of 1, 2 and more, where a text is too small to estimate them.
FALLBACK_DISCOUNTS = (0.5, 1.0, 1.5)

_HIGHEST_RANK = 100_000


class Ngrams(NamedTuple):
    """The n-grams of one length, sorted by key. The weights are natural logs."""

    keys: np.ndarray
    log_probs: np.ndarray
    backoffs: np.ndarray


@dataclass(frozen=True)
class NgramModel:
    word_bits: int
    levels: list[Ngrams]  # By length. The unigrams hold every id.


class _Counts(NamedTuple):
    keys: np.ndarray
    # How often each n-gram occurs if it has the full length or starts a sentence. Otherwise, how many words precede it.
    adjusted: np.ndarray
    context_totals: np.ndarray  # The sum of `adjusted` over the n-grams of the same context, before pruning.
    ranks: np.ndarray  # Pruning drops the lowest. An n-gram ranks below its own parts, so those stay with it.

    def select(self, which: np.ndarray) -> "_Counts":
        return _Counts(*(column[which] for column in self))


def estimate(texts: Sequence[np.ndarray], vocabulary_size: int, max_ngrams: int = MAX_NGRAMS) -> NgramModel:
    """Estimate a model from arrays of token ids in which each line ends in EOS.

    It has 4-grams, or 3-grams if the vocabulary is too large for four ids to fit in a key.
    """
    bits = (vocabulary_size - 1).bit_length()
    order = min(MAX_ORDER, 64 // bits)
    blocks = _sample([block for text in texts for block in _blocks(text)])
    word_counts = np.zeros(vocabulary_size, np.int64)
    for block in blocks:
        word_counts += np.bincount(block, minlength=vocabulary_size)
    part_of_word = (np.cumsum(word_counts) - word_counts) // PART_TOKENS

    kept = _Counts(np.zeros(0, np.uint64), *np.zeros((3, 0), np.int32))
    continuations, count_counts, least_rank = np.zeros(vocabulary_size, np.int64), np.zeros((order + 1, 6)), 0
    for part in np.unique(part_of_word):
        found = [kept]
        for length, counts in _count_part(blocks, part_of_word == part, order, bits):
            count_counts[length] += _count_counts(counts.adjusted)
            if length == 2:
                continuations += np.bincount(_last(counts.keys, 1, bits).astype(np.int64), minlength=vocabulary_size)
            found.append(counts.select(counts.ranks >= least_rank))
        kept = _Counts(*map(np.concatenate, zip(*found, strict=True)))
        if len(kept.keys) > max_ngrams:
            least_rank = np.partition(kept.ranks, -max_ngrams - 1)[-max_ngrams - 1] + 1
            kept = kept.select(kept.ranks >= least_rank)
    return _interpolate(continuations, kept.select(np.argsort(kept.keys)), count_counts, bits)


def _blocks(text: np.ndarray) -> Iterator[np.ndarray]:
    """Cut a text after whole lines, about every BLOCK_TOKENS."""
    start = 0
    while start < len(text):
        line_ends = np.flatnonzero(text[start : start + BLOCK_TOKENS] == EOS)
        end = start + int(line_ends[-1] if len(line_ends) else np.argmax(text[start:] == EOS)) + 1
        yield text[start:end]
        start = end


def _sample(blocks: list[np.ndarray]) -> list[np.ndarray]:
    tokens = sum(map(len, blocks))
    if tokens <= MAX_TOKENS:
        return blocks
    logger.info("The language model counts about %d of the text's %d tokens.", MAX_TOKENS, tokens)
    return [blocks[number] for number in np.linspace(0, len(blocks) - 1, len(blocks) * MAX_TOKENS // tokens, dtype=int)]


def _last(keys: np.ndarray, words: int, bits: int) -> np.ndarray:
    """Return the keys of the n-grams' last `words` words."""
    return keys & np.uint64((1 << words * bits) - 1)


def _longest_ngrams(block: np.ndarray, in_part: np.ndarray, order: int, bits: int) -> np.ndarray:
    """Return the n-gram that ends at each token after a word that is `in_part`. It stops at the sentence's start."""
    tokens = np.pad(block, (order - 1, 0), constant_values=EOS)
    ends = np.flatnonzero(in_part[tokens[order - 2 : -1]]) + order - 1
    keys, in_sentence = tokens[ends].astype(np.uint64), np.ones(len(ends), bool)
    for distance in range(1, order):
        words = tokens[ends - distance]
        keys |= (np.where(words == EOS, START, words) * in_sentence).astype(np.uint64) << np.uint64(distance * bits)
        in_sentence &= words != EOS
    return keys


def _add_up(keys: np.ndarray, *values: np.ndarray) -> list[np.ndarray]:
    """Return the different keys in order, and for each the sums of its `values`."""
    order = np.argsort(keys)
    different, starts = np.unique(keys[order], return_index=True)
    return [different, *(np.add.reduceat(column[order], starts) for column in values)]


def _count_part(blocks: list[np.ndarray], in_part: np.ndarray, order: int, bits: int) -> Iterator[tuple[int, _Counts]]:
    """Count the n-grams whose second last word is `in_part`, from the longest down to the bigrams."""
    counted = (np.unique(_longest_ngrams(block, in_part, order, bits), return_counts=True) for block in blocks)
    keys, raw = _add_up(*map(np.concatenate, zip(*counted, strict=True)))
    adjusted = raw
    for length in range(order, 1, -1):
        first = np.searchsorted(keys, np.uint64(1 << (length - 1) * bits))
        _, starts, sizes = np.unique(keys[first:] >> np.uint64(bits), return_index=True, return_counts=True)
        totals = np.repeat(np.add.reduceat(adjusted[first:], starts), sizes)
        # By count, and at equal counts the shorter n-gram ranks higher.
        ranks = np.minimum(raw[first:], _HIGHEST_RANK) * order - length
        yield length, _Counts(keys[first:], *(column.astype(np.int32) for column in (adjusted[first:], totals, ranks)))
        # Each of these n-grams is one more word before its suffix.
        adjusted = np.where(np.arange(len(keys)) < first, adjusted, 1)
        keys, raw, adjusted = _add_up(_last(keys, length - 1, bits), raw, adjusted)


def _count_counts(counts: np.ndarray) -> np.ndarray:
    """Return how many n-grams have the count 0, 1, 2, 3, 4, and more."""
    return np.bincount(np.minimum(counts, 5), minlength=6)


def _discounted(counts: np.ndarray, count_counts: np.ndarray) -> np.ndarray:
    """Return the counts less Chen and Goodman's discounts, which follow from how many n-grams occur 1 to 4 times."""
    n, sizes = count_counts[1:5], np.arange(1, 4)
    discounts = sizes - (sizes + 1) * n[0] / (n[0] + 2 * n[1]) * n[1:] / n[:-1] if n.all() else np.zeros(3)
    return counts - np.array([0, *(discounts if (discounts > 0).all() else FALLBACK_DISCOUNTS)])[np.minimum(counts, 3)]


def _interpolate(continuations: np.ndarray, counts: _Counts, count_counts: np.ndarray, bits: int) -> NgramModel:
    """Turn counts into probabilities. What discounting and pruning take from a context goes to the shorter one."""
    own = _discounted(continuations, _count_counts(continuations)) / continuations.sum()
    keys, probs = np.arange(len(own), dtype=np.uint64), own + (1 - own.sum()) / (len(own) - EOS)
    levels = []
    for length in range(2, len(count_counts)):
        longer = counts.select(counts.keys >> np.uint64((length - 1) * bits) != 0)
        longer = longer.select(longer.keys == _last(longer.keys, length, bits))
        own = _discounted(longer.adjusted, count_counts[length]) / longer.context_totals
        contexts = np.searchsorted(keys, longer.keys >> np.uint64(bits))
        left_over = 1 - np.bincount(contexts, own, minlength=len(keys))
        levels.append(Ngrams(keys, np.log(probs), np.log(left_over)))
        suffixes = np.searchsorted(keys, _last(longer.keys, length - 1, bits))
        keys, probs = longer.keys, own + left_over[contexts] * probs[suffixes]
    return NgramModel(bits, [*levels, Ngrams(keys, np.log(probs), np.zeros(len(keys)))])
