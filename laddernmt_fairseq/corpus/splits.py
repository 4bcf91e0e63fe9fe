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

from ..base.errors import require
from ..subwords.tokenizer import normalize
from .inspection import Inspection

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
    def read(cls, inspections: list[Inspection], scratch: Path) -> "Split":
        return cls((pair for inspection in inspections for pair in _inspected(inspection)), scratch)

    def __len__(self) -> int:
        return len(self.prints)

    def __iter__(self) -> Iterator[Pair]:
        with open(self._scratch, encoding="utf-8", newline="\n") as file:
            yield from (tuple(row.removesuffix("\n").split("\t")) for row in file)

    @property
    def is_whole(self) -> np.ndarray:
        """For each pair, whether both sides have text."""
        return np.asarray(self.prints.all(axis=1))

    def shares_a_sentence_with(self, other: "Split") -> np.ndarray:
        """For each pair, whether either of its sentences stands anywhere in `other`."""
        theirs = other.prints[other.prints != 0]
        return np.isin(self.prints[:, 0], theirs) | np.isin(self.prints[:, 1], theirs)


def hold_out(train: Split, test: Split | None) -> np.ndarray:
    """Choose the pairs for validation, and return a mask of them. They differ from each other and from the `test` set.

    Their fingerprints order the pairs, so the sample is the same at each run, and in any order of the files.
    """
    fit = train.is_whole & np.fromiter((max(map(len, pair)) <= MAX_HELD_OUT_CHARACTERS for pair in train), bool)
    if test:
        fit &= ~train.shares_a_sentence_with(test)
    rows = np.flatnonzero(fit)
    _, firsts = np.unique(_pair_prints(train.prints[rows]), return_index=True)
    require(len(firsts) > 1, "the training set has too few different pairs to hold some out: give --valid")
    chosen = np.zeros(len(train), bool)
    chosen[rows[firsts[: min(MAX_HELD_OUT, max(1, len(firsts) // HELD_OUT_ONE_IN))]]] = True
    return chosen


def without_overlap(train: Split, others: dict[str, Split]) -> np.ndarray:
    """Return a mask of the training pairs that share no sentence with the `others`, whose scores they would flatter.

    If a split would cost most of the training set, as in a smoke test, its sentences stay.
    """
    free = np.ones(len(train), bool)
    for name, split in others.items():
        shared = free & train.is_whole & train.shares_a_sentence_with(split)
        if 2 * (free & train.is_whole & ~shared).sum() < train.is_whole.sum():
            message = "warning: %d training pairs share a sentence with %s, so its scores will be too high. %s"
            logger.warning(message, shared.sum(), name, "They stay, as most of the training set would go.")
        elif shared.any():
            message = "Dropped %d training pairs that share a sentence with %s; the first is pair %d."
            logger.info(message, shared.sum(), name, shared.argmax() + 1)
            free &= ~shared
    return free


def report_repeats(prints: np.ndarray) -> None:
    """Log the duplicates and the copies among the training pairs with these fingerprints."""
    duplicates, copies = len(prints) - len(np.unique(_pair_prints(prints))), (prints[:, 0] == prints[:, 1]).sum()
    logger.info("Training has %d duplicates of a pair, and %d pairs whose sides are the same.", duplicates, copies)


def _fingerprint(line: str) -> int:
    return int.from_bytes(blake2b(line.casefold().encode(), digest_size=8).digest(), "little") if line else 0


def _pair_prints(prints: np.ndarray) -> np.ndarray:
    """Any odd factor keeps a pair apart from its reverse."""
    return prints[:, 0] * np.uint64(0x9E3779B97F4A7C15) + prints[:, 1]


def _inspected(inspection: Inspection) -> Iterator[Pair]:
    corpus, skipped = inspection.corpus, Counter[str]()
    for pair in showing(corpus.pairs(skipped), f"reading {corpus.paths[0].name}"):
        inspection.add(pair)
        yield pair
    reasons = ", ".join(f"{number} {kind}" for kind, number in skipped.most_common(5))
    no_pair = f"holds no pair of {' and '.join(corpus.langs)}, but {reasons}" if skipped else "is empty"
    require(len(inspection), f"{corpus.paths[0]} {no_pair}")
    logger.info("Read %d pairs from %s%s.", len(inspection), corpus, f"; dropped {reasons}" if skipped else "")
    inspection.finish()
