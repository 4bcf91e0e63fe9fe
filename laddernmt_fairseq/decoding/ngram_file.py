"""Packing an n-gram model into the file that `native/ngram_tables.h` reads, in under 7 bytes an n-gram.

The unigrams are an array of floats. The longer n-grams form a hash table whose buckets are cache lines. An n-gram's
hash names its home bucket, and it stands there or in one soon after. Only 24 more bits of the hash are stored, so about
one look-up in a million finds another n-gram.
"""

import numpy as np

from ..native.tensors import serialise
from .ngrams import NgramModel

_ENTRIES = 12
# An entry is bits 8 to 31 of the hash, above the log-probability's byte.
# `further_buckets` says how many buckets after this one may hold the n-grams whose home it is.
_BUCKET = np.dtype([("entries", "<u4", _ENTRIES), ("backoffs", "u1", _ENTRIES), ("further_buckets", "<u4")])
_LOAD = 0.8
_HASH_MULTIPLIER, _HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)


def quantise(logs: np.ndarray) -> tuple[np.ndarray, float]:
    """Return a byte for each of the `logs`, which are at most 0, and the step that turns a byte back into its log."""
    step = float(logs.min(initial=-1.0)) / 255
    return np.rint(logs / step).astype(np.uint8), step


def pack(model: NgramModel) -> bytes:
    """Return the bytes of a model's file."""
    unigrams, *longer = model.levels
    keys, *logs = map(np.concatenate, zip(*longer, strict=True))
    mixed = keys * _HASH_MULTIPLIER
    hashes = (mixed ^ mixed >> _HALF) * _HASH_MULTIPLIER
    order = np.argsort(hashes)
    (log_probs, backoffs), steps = zip(*(quantise(column[order]) for column in logs), strict=True)

    home_count, ranks = int(len(keys) / _LOAD / _ENTRIES) + 1, np.arange(len(keys))
    homes = ((hashes[order] >> _HALF) * np.uint64(home_count) >> _HALF).astype(np.int64)
    # In the order of their homes, each n-gram takes the first free place from its home on.
    rows, places = np.divmod(np.maximum.accumulate(_ENTRIES * homes - ranks) + ranks, _ENTRIES)
    buckets = np.zeros(rows.max(initial=home_count) + 1, _BUCKET)
    buckets["entries"] = 255  # A look-up that finds a free place gets the lowest probability.
    buckets["entries"][rows, places] = hashes[order].astype(np.uint32) & 0xFFFFFF00 | log_probs
    buckets["backoffs"][rows, places] = backoffs
    np.maximum.at(buckets["further_buckets"], homes, (rows - homes).astype(np.uint32))

    numbers = dict(order=len(model.levels), word_bits=model.word_bits, homes=home_count, steps=steps)
    table = buckets.view(np.int8).reshape(len(buckets), -1)
    return serialise(numbers | dict(unigrams=np.stack(unigrams[1:], axis=1), buckets=table))
