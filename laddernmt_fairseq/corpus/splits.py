"""A split's normalised pairs in a scratch file, with a fingerprint of each side to find repeats in little memory."""

import logging
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from hashlib import blake2b
from pathlib import Path
from typing import TypeVar

import numpy as np
from tqdm import tqdm

from ..errors import require
from ..text.tokenizer import normalize
from .sources import RawCorpus

logger = logging.getLogger(__name__)

# `hold_out` takes one pair in this many, and no more than the limit.
HELD_OUT_ONE_IN, MAX_HELD_OUT = 20, 1000
# Validation would skip a much longer line.
MAX_HELD_OUT_CHARACTERS = 1000

T = TypeVar("T")
Pair = tuple[str, ...]


def showing(items: Iterable[T], label: str) -> Iterable[T]:
    return tqdm(items, label, unit=" pairs", leave=False, disable=None)


class Split:
    def __init__(self, pairs: Iterable[Pair], scratch: Path) -> None:
        self._scratch = scratch
        prints = array("Q")
        with open(scratch, "w", encoding="utf-8", newline="\n") as file:
            for pair in pairs:
                sides = list(map(normalize, pair))
                file.write("\t".join(sides) + "\n")
                prints.extend(map(_fingerprint, sides))
        # (pairs, 2), with 0 for an empty side
        self.prints = np.array(prints, np.uint64).reshape(-1, 2)

    @classmethod
    def read(cls, corpora: list[RawCorpus], scratch: Path) -> "Split":
        return cls((pair for corpus in corpora for pair in _reporting(corpus)), scratch)

    def __len__(self) -> int:
        return len(self.prints)

    def __iter__(self) -> Iterator[Pair]:
        with open(self._scratch, encoding="utf-8", newline="\n") as file:
            yield from (tuple(row.removesuffix("\n").split("\t")) for row in file)

    @property
    def is_whole(self) -> np.ndarray:
        """For each pair, whether both sides have text."""
        return np.asarray(self.prints.all(axis=1))

    def shares_a_side_with(self, prints: np.ndarray) -> np.ndarray:
        """For each pair, whether either of its sentences stands on the same side in those `prints`."""
        shared = [np.isin(ours, theirs[theirs != 0]) for ours, theirs in zip(self.prints.T, prints.T, strict=True)]
        return shared[0] | shared[1]


def hold_out(train: Split, test: Split | None) -> np.ndarray:
    """Choose the pairs for validation, and return a mask of them. They differ from each other and from the `test` set.

    Their fingerprints order the pairs, so the sample is the same at each run, and in any order of the files.
    """
    fit = train.is_whole & np.fromiter((max(map(len, pair)) <= MAX_HELD_OUT_CHARACTERS for pair in train), bool)
    if test:
        fit &= ~train.shares_a_side_with(test.prints)
    rows = np.flatnonzero(fit)
    _, firsts = np.unique(_pair_prints(train.prints[rows]), return_index=True)
    require(len(firsts) > 1, "the training set has too few different pairs to hold some out: give --valid")
    chosen = np.zeros(len(train), bool)
    chosen[rows[firsts[: min(MAX_HELD_OUT, max(1, len(firsts) // HELD_OUT_ONE_IN))]]] = True
    return chosen


def report_repeats(prints: np.ndarray, others: dict[str, Split]) -> None:
    """Log what may flatter a model or its scores, among the training pairs with these fingerprints."""
    duplicates, copies = len(prints) - len(np.unique(_pair_prints(prints))), (prints[:, 0] == prints[:, 1]).sum()
    logger.info("Training has %d duplicates of a pair, and %d pairs whose sides are the same.", duplicates, copies)
    for name, split in others.items():
        whole = np.isin(_pair_prints(split.prints), _pair_prints(prints)).sum()
        partly = split.shares_a_side_with(prints).sum() - whole
        message = "Overlap with training: %d of %d %s pairs are in it, and one side of %d more."
        logger.log(logging.WARNING if whole else logging.INFO, message, whole, len(split), name, partly)


def _fingerprint(line: str) -> int:
    return int.from_bytes(blake2b(line.casefold().encode(), digest_size=8).digest(), "little") if line else 0


def _pair_prints(prints: np.ndarray) -> np.ndarray:
    """Any odd factor keeps a pair apart from its reverse."""
    return prints[:, 0] * np.uint64(0x9E3779B97F4A7C15) + prints[:, 1]


def _reporting(corpus: RawCorpus) -> Iterator[Pair]:
    skipped, count = Counter[str](), 0
    for pair in showing(corpus.pairs(skipped), f"reading {corpus.paths[0].name}"):
        count += 1
        yield pair
    reasons = ", ".join(f"{number} {kind}" for kind, number in skipped.most_common(5))
    no_pair = f"holds no pair of {' and '.join(corpus.langs)}, but {reasons}" if skipped else "is empty"
    require(count, f"{corpus.paths[0]} {no_pair}")
    logger.info("Read %d pairs from %s%s.", count, corpus, f"; dropped {reasons}" if skipped else "")
