"""Which words of a translation belong to which words of its source, whatever engine wrote it."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

# Two words are a pair if their likeness, less this for a whole sentence's distance, reaches the threshold.
DISTANCE_COST, THRESHOLD = 0.7, 0.3
# How much a word counts that only its position links to the source.
GUESSED = 0.2
# The weight of the direction in which two words are less alike.
BOTH_WAYS = 0.25
# In words.
TAKEN_COST = 2

# For each word, the words that the model writes when it translates that one alone.
Glosses = Mapping[str, Sequence[str]]


class Match(NamedTuple):
    source: int
    likeness: float  # From 0, for a guess from the position, to 1.


def _ngrams(text: str, size: int) -> list[str]:
    marked = f" {text.casefold()} "
    return [marked[start : start + size] for start in range(len(marked) - size + 1)]


def text_likeness(first: str, second: str) -> float:
    """Return the F-score of two texts' character 4-grams."""
    ours, theirs = Counter(_ngrams(first, 4)), Counter(_ngrams(second, 4))
    return 2 * (ours & theirs).total() / (ours.total() + theirs.total()) if ours or theirs else 1


@lru_cache(20_000)
def trigrams(word: str) -> frozenset[str]:
    return frozenset(_ngrams(word, 3))


def _likenesses(words: Sequence[str], glosses: Glosses, others: Sequence[str]) -> dict[tuple[int, int], float]:
    """Return how like each word, or its best gloss, is to each of the `others`: Dice's coefficient of trigrams."""
    places: dict[str, list[int]] = {}
    for place, other in enumerate(others):
        for trigram in trigrams(other):
            places.setdefault(trigram, []).append(place)
    found: dict[tuple[int, int], float] = {}
    for number, word in enumerate(words):
        for ours in map(trigrams, (word, *glosses.get(word, ()))):
            for place in {place for trigram in ours for place in places.get(trigram, ())}:
                theirs = trigrams(others[place])
                found[number, place] = max(
                    found.get((number, place), 0), 2 * len(ours & theirs) / (len(ours) + len(theirs))
                )
    return found


def match_words(
    source: Sequence[str], target: Sequence[str], glosses: Glosses, back_glosses: Glosses, known: dict[int, int]
) -> dict[int, Match]:
    """Return the source word for the place of each target word. A punctuation mark may have none.

    The likest words are paired first, each only once, after the `known` pairs. A word that is left goes where its
    place between the paired ones suggests.
    """
    here, there = _positions(source), _positions(target)
    forward, backward = _likenesses(source, glosses, target), _likenesses(target, back_glosses, source)
    candidates = []
    for origin, place in forward.keys() | {(origin, place) for place, origin in backward}:
        worse, better = sorted([forward.get((origin, place), 0), backward.get((place, origin), 0)])
        alike = better + BOTH_WAYS * (worse - better)
        worth = alike - DISTANCE_COST * abs(here[origin] - there[place])
        if worth >= THRESHOLD:
            candidates.append((-worth, place, origin, alike))
    matches = {place: Match(origin, 1) for place, origin in known.items()}
    taken = set(known.values())
    for _, place, origin, alike in sorted(candidates):
        if place not in matches and origin not in taken:
            matches[place] = Match(origin, alike)
            taken.add(origin)
    anchors = [(0.0, 0.0), *((there[place], here[matches[place].source]) for place in sorted(matches)), (1.0, 1.0)]
    # A word that has its pair is as if it stood this much further away.
    extra = {
        origin: TAKEN_COST / len(source) * (origin in taken) for origin, word in enumerate(source) if word[0].isalnum()
    }
    for place, word in enumerate(target):
        if place not in matches and extra and word[0].isalnum():
            after = bisect_right(anchors, (there[place], 0.0))
            (left, low), (right, high) = anchors[after - 1 : after + 1]
            expected = low + (high - low) * (there[place] - left) / (right - left)
            matches[place] = Match(_nearest(extra, here, expected), 0)
    return matches


def _nearest(extra: dict[int, float], positions: list[float], expected: float) -> int:
    return min(extra, key=lambda origin: abs(positions[origin] - expected) + extra[origin])


def _positions(words: Sequence[str]) -> list[float]:
    """Return where the middle of each word lies in its sentence, between 0 and 1."""
    ends = list(accumulate(len(word) + 1 for word in words))
    return [(end - (len(word) + 1) / 2) / ends[-1] for word, end in zip(words, ends, strict=True)]


class Link(NamedTuple):
    """A range of the translation, and the range of the source that it comes from, in characters."""

    source_start: int
    source_end: int
    start: int
    end: int
    weight: float = 1
    copied: bool = False  # The two are the same text.


@dataclass
class Alignment:
    """Carries places in a text over to its translation."""

    links: list[Link] = field(default_factory=list)  # In the order of the translation.
    # Where each sentence starts, and where it ends, in the source and in the translation.
    starts: dict[int, int] = field(default_factory=dict)
    ends: dict[int, int] = field(default_factory=dict)
    _order: list[int] = field(default_factory=list)
    _edges: list[int] = field(default_factory=list)

    def add_sentence(self, source_start: int, source_end: int, start: int, end: int, links: list[Link]) -> None:
        """Add the next sentence. Its links count from its own `start`."""
        self.starts[source_start], self.ends[source_end] = start, end
        self._edges += [source_start, source_end]
        first = len(self.links)
        self.links += [link._replace(start=start + link.start, end=start + link.end) for link in links]
        self._order += sorted(range(first, len(self.links)), key=self.links.__getitem__)

    def project(self, start: int, end: int) -> tuple[int, int]:
        """Return the run of words that holds the most of a range's translation, and the least of anything else."""
        low = bisect_right(self._order, start, key=lambda place: self.links[place].source_end)
        high = bisect_left(self._order, end, key=lambda place: self.links[place].source_start)
        if low >= high:
            return self._nearest(low, start, end)
        inside = set(self._order[low:high])
        # Other words may have been guessed to belong to a span, but a range within it stays within it.
        holding = (self.links[place] for place in inside if self.links[place].copied)
        if own := next((link for link in holding if link.source_start <= start and end <= link.source_end), None):
            return own.start + start - own.source_start, own.end + end - own.source_end
        best, total, first = (0.0, 0, 0), 0.0, min(inside)
        for place in range(first, max(inside) + 1):
            if total < 0:
                total, first = 0, place
            total += self.links[place].weight * (1 if place in inside else -1 / 2)
            if total > best[0]:
                best = total, first, place
        opening, closing = self.links[best[1]], self.links[best[2]]
        return (
            opening.start + max(start - opening.source_start, 0) * opening.copied,
            closing.end - max(closing.source_end - end, 0) * closing.copied,
        )

    def _nearest(self, rank: int, start: int, end: int) -> tuple[int, int]:
        """Return the translation of the nearest source word that has one."""
        near = [self.links[place] for place in self._order[max(rank - 1, 0) : rank + 1]]
        link = min(
            near, key=lambda link: max(link.source_start - end, start - link.source_end), default=Link(0, 0, 0, 0)
        )
        return link.start, link.end

    def point(self, offset: int, leads: bool) -> int:
        """Return the place before the next word's translation if `leads`, or else that after the last word's."""
        edges, rank = self._edges, bisect_left(self._edges, offset)
        # What stands before, between and after the sentences is mostly copied.
        if rank == 0:
            return offset
        if rank == len(edges):
            return self.ends[edges[-1]] + offset - edges[-1]
        if rank % 2 == 0:
            return min(self.ends[edges[rank - 1]] + offset - edges[rank - 1], self.starts[edges[rank]])
        if offset == edges[rank]:
            return self.ends[offset]
        return self.project(offset, offset + 2)[0] if leads else self.project(offset - 2, offset)[1]
