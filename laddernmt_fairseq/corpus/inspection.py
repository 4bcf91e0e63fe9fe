"""Faults of a corpus that its format does not show: swapped languages, shifted lines and garbled characters."""

import logging
import math
import random
import re
from array import array
from collections import Counter
from itertools import combinations

import numpy as np

from ..base import detection
from ..base.errors import UserError, require
from .sources import RawCorpus

logger = logging.getLogger(__name__)

_SAMPLE_PAIRS, _SAMPLE_PARTS = 200, 4
# Less text on a side leaves its language in doubt.
_MIN_SAMPLE_CHARACTERS = 200
# By how much the `_similarity` of two corpora must be higher crosswise than side by side, in sum.
_CLEAR_MARGIN = 0.2

# A line is clearly longer than the one before if it is so by this factor.
_CLEAR_STEP = 1.2
# How often one side clearly grows where the other clearly shrinks: at most in aligned text, and by chance.
_ALIGNED_RATE, _CHANCE_RATE = 0.05, 0.5
# Aligned text reaches this log-likelihood ratio less than once in e^20, or 500 million, pairs.
_CLEAR_EVIDENCE = 20

# UTF-8's continuation bytes, as Latin-1 or Windows-1252 shows them. French has a no-break space after any letter.
_CONTINUATION = "[\x80-\x9f\xa1-\xbf" + bytes(range(0x80, 0xA0)).decode("windows-1252", "ignore") + "]"
# For each kind of damage: its traces, what sound text has in their place, and the cause.
_DAMAGE = [
    (
        re.compile(r"&(?:quot|apos|#34|#39|#x27|#91|#93|#124);"),
        re.compile(r"[\"'\[\]|]"),
        "Moses' tokeniser or HTML escapes characters so. Give the raw text, or detokenise it",
    ),
    (
        re.compile(f"(?:[ÂÃÄÅÎÏÐÑ×ØÙ]|[à-ï]{_CONTINUATION}){_CONTINUATION}"),
        re.compile(r"[^\0-\x7f]"),
        "that is UTF-8 read in another encoding. Check --encoding, and what the file declares",
    ),
]
# Stray traces are harmless. They count if there is one for this many lines that have the sound characters.
_SOUND_LINES_PER_TRACE = 10


class Inspection:
    """What the checks need to know of a corpus, gathered while it is read."""

    def __init__(self, corpus: RawCorpus) -> None:
        self.corpus = corpus
        self.sample: list[tuple[str, ...]] = []
        self._random = random.Random(0)
        self._lengths = array("I")
        # By the side, and the place in `_DAMAGE`.
        self._sound, self._damaged = Counter[tuple[int, int]](), Counter[tuple[int, int]]()
        self._examples: dict[tuple[int, int], str] = {}

    def __len__(self) -> int:
        return len(self._lengths) // 2

    def add(self, pair: tuple[str, ...]) -> None:
        self._lengths.extend(len(line.strip()) for line in pair)
        # Reservoir sampling.
        if len(self.sample) < _SAMPLE_PAIRS:
            self.sample.append(pair)
        elif (place := self._random.randrange(len(self))) < _SAMPLE_PAIRS:
            self.sample[place] = pair
        for side, line in enumerate(pair):
            for kind, (trace, sound, _) in enumerate(_DAMAGE):
                if found := trace.search(line):
                    self._damaged[side, kind] += 1
                    self._examples.setdefault((side, kind), f"{found[0]!r} in {self._place(len(self))}")
                elif sound.search(line):
                    self._sound[side, kind] += 1

    def finish(self) -> None:
        """Refuse swapped languages, and warn of the other faults."""
        self._require_languages_in_order()
        if (row := find_shift(np.asarray(self._lengths).reshape(-1, 2))) is not None:
            message = "warning: %s: from about %s on, the two sides' lengths do not agree; does one side lack a line?"
            logger.warning(message, self.corpus, self._place(row + 1))
        for (side, kind), count in self._damaged.items():
            if count * _SOUND_LINES_PER_TRACE > self._sound[side, kind]:
                path, example = self.corpus.paths[side % len(self.corpus.paths)], self._examples[side, kind]
                message = "warning: %s: %d sentences hold text such as %s, which a model would learn to write: %s"
                logger.warning(message, path, count, example, _DAMAGE[kind][2])

    def sides(self) -> list[str]:
        """Return the sample's text in each language, or nothing if that is too little to tell a language by."""
        sides = _join(self.sample)
        return sides if sum(map(len, sides)) >= 2 * _MIN_SAMPLE_CHARACTERS and all(sides) else []

    def _place(self, number: int) -> str:
        return f"{'line' if len(self.corpus.paths) == 2 else 'pair'} {number}"

    def _require_languages_in_order(self) -> None:
        """Refuse the corpus if, in each part of the sample, each language that is known stands on the other side."""
        if not (sides := self.sides()):
            return
        langs = self.corpus.langs
        known = {side: label for side, lang in enumerate(langs) if (label := detection.label_of(lang))}
        if not known:
            return
        parts = min(_SAMPLE_PARTS, len(self.sample), sum(map(len, sides)) // (2 * _MIN_SAMPLE_CHARACTERS))
        for part in range(parts):
            found = [detection.probabilities(text, known.values()) for text in _join(self.sample[part::parts])]
            if any(found[side][label] > 0.1 or found[1 - side][label] < 0.9 for side, label in known.items()):
                return
        example = next(filter(all, self.sample), self.sample[0])
        advice = "swap the files' names" if len(self.corpus.paths) == 2 else "swap its sides, in a table with --columns"
        fault = f"its {langs[0]} side holds '{example[0][:60]}' and its {langs[1]} side '{example[1][:60]}'"
        raise UserError(f"{self.corpus}: the languages are swapped, as {fault}; {advice}")


def require_same_order(inspections: list[Inspection]) -> None:
    """Refuse two corpora that match only crosswise. This also works for languages that no identifier knows."""
    profiles = [(each.corpus, list(map(_trigrams, sides))) for each in inspections if (sides := each.sides())]
    for (first, ours), (second, theirs) in combinations(profiles, 2):
        straight, crossed = (sum(map(_similarity, ours, order)) for order in (theirs, theirs[::-1]))
        require(crossed < straight + _CLEAR_MARGIN, f"the languages are swapped either in {first}, or in {second}")


def find_shift(lengths: np.ndarray) -> int | None:
    """Return about the first row from which the sides' `lengths`, of shape (pairs, 2), are unrelated.

    In aligned text, both sides grow and shrink together from line to line. This is Page's CUSUM test on how often they
    do not, so it finds a shift by any number of lines, whatever the languages' ratio of lengths.
    """
    rows = np.flatnonzero(lengths.all(axis=1))
    steps = np.diff(np.log(lengths[rows], dtype=np.float32), axis=0)
    clear = (abs(steps) > math.log(_CLEAR_STEP)).all(axis=1)
    rows, opposed = rows[1:][clear], steps[clear].prod(axis=1) < 0
    weights = math.log(_CHANCE_RATE / _ALIGNED_RATE), math.log((1 - _CHANCE_RATE) / (1 - _ALIGNED_RATE))
    totals = np.concatenate([[0], np.where(opposed, *weights).cumsum()])
    alarms = np.flatnonzero(totals - np.minimum.accumulate(totals) > _CLEAR_EVIDENCE)
    return int(rows[totals[: alarms[0]].argmin()]) if len(alarms) else None


def _join(pairs: list[tuple[str, ...]]) -> list[str]:
    return [" ".join(line[: detection.SAMPLE_CHARACTERS] for line in side).strip() for side in zip(*pairs, strict=True)]


def _trigrams(text: str) -> Counter[str]:
    words = " ".join(re.findall(r"[^\W\d_]+", text.lower()))
    return Counter(words[start : start + 3] for start in range(len(words) - 2))


def _similarity(first: Counter[str], second: Counter[str]) -> float:
    """The Bhattacharyya coefficient: 1 for equal distributions, and 0 for those with nothing in common."""
    shared = sum(math.sqrt(first[key] * second[key]) for key in first.keys() & second.keys())
    return shared / math.sqrt(first.total() * second.total()) if shared else 0
