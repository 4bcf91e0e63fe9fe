"""Proxies for over- and under-translation. They compare with references, and never see the source.

OTEM and UTEM are from Yang et al. 2018, arXiv 1807.08945.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from .scores import Settings

Tokens = list[str]
Ngrams = Counter[tuple[str, ...]]
# From one order's n-grams in a hypothesis and its references: how many are at fault, and out of how many.
Fault = Callable[[Ngrams, list[Ngrams]], tuple[int, int]]

# Keeps the search for repeats linear in the length of a line.
MAX_REPEATED_SPAN = 50


class Segment(NamedTuple):
    hypothesis: Tokens
    references: list[Tokens]


def proxies(
    hypotheses: Sequence[str], references: Sequence[Sequence[str]], settings: Settings | None = None
) -> dict[str, float]:
    """All the proxies, on BLEU's tokens. All but the length ratio are percentages."""
    texts = map((settings or Settings()).tokens, [hypotheses, *references])
    corpus = [Segment(hypothesis, others) for hypothesis, *others in zip(*texts, strict=True)]
    insertions, deletions = edit_rates(corpus)
    return {
        "otem": 100 * otem(corpus),
        "utem": 100 * utem(corpus),
        "insertion_rate": 100 * insertions,
        "deletion_rate": 100 * deletions,
        "repeat_rate": 100 * repeat_rate(corpus),
        "length_ratio": _share(*lengths(corpus)),
    }


def otem(corpus: list[Segment]) -> float:
    produced, expected = lengths(corpus)
    return _length_penalty(produced, expected) * _mean_rate(corpus, _over, order=2)


def utem(corpus: list[Segment]) -> float:
    produced, expected = lengths(corpus)
    return _length_penalty(expected, produced) * _mean_rate(corpus, _under, order=4)


def edit_rates(corpus: list[Segment]) -> tuple[float, float]:
    """Insertions and deletions for each reference token, against the reference that needs the fewest edits."""
    edits, total = Counter[str](), 0
    for hypothesis, references in corpus:
        alignment = min((Levenshtein.editops(reference, hypothesis) for reference in references), key=len)
        edits.update(edit.tag for edit in alignment)
        total += alignment.src_len
    return _share(edits["insert"], total), _share(edits["delete"], total)


def repeat_rate(corpus: list[Segment]) -> float:
    hypotheses = [segment.hypothesis for segment in corpus]
    return _share(sum(map(_repeated, hypotheses)), sum(map(len, hypotheses)))


def lengths(corpus: list[Segment]) -> tuple[int, int]:
    """The tokens in the hypotheses, and in the references that are closest to them in length, as for BLEU."""
    return sum(len(segment.hypothesis) for segment in corpus), sum(map(_closest_length, corpus))


def _over(hypothesis: Ngrams, references: list[Ngrams]) -> tuple[int, int]:
    """An n-gram may occur once, or as often as in any reference."""
    allowed = reduce(or_, references)
    return sum(max(0, count - max(1, allowed[ngram])) for ngram, count in hypothesis.items()), hypothesis.total()


def _under(hypothesis: Ngrams, references: list[Ngrams]) -> tuple[int, int]:
    """The fewest n-grams missing from any reference, out of the most in any."""
    missing = min((reference - hypothesis).total() for reference in references)
    return missing, max(reference.total() for reference in references)


def _mean_rate(corpus: list[Segment], fault: Fault, order: int) -> float:
    """The geometric mean of the corpus's fault rates, over the orders that its lines are long enough for."""
    rates = []
    for n in range(1, order + 1):
        counts = [fault(_ngrams(line, n), [_ngrams(other, n) for other in others]) for line, others in corpus]
        if total := sum(count for _, count in counts):
            rates.append(sum(faulty for faulty, _ in counts) / total)
    return math.prod(rates) ** (1 / len(rates)) if rates else 0.0


def _length_penalty(length: int, limit: int) -> float:
    return math.exp(1 - limit / length) if length > limit else 1.0


def _repeated(tokens: Tokens) -> int:
    """The tokens in a span that copies the span just before it: two in `a b a b c`."""
    copies: set[int] = set()
    for span in range(1, MAX_REPEATED_SPAN + 1):
        for start in range(span, len(tokens) - span + 1):
            if tokens[start : start + span] == tokens[start - span : start]:
                copies.update(range(start, start + span))
    return len(copies)


def _closest_length(segment: Segment) -> int:
    return min(map(len, segment.references), key=lambda length: (abs(length - len(segment.hypothesis)), length))


def _ngrams(tokens: Tokens, n: int) -> Ngrams:
    return Counter(tuple(tokens[start : start + n]) for start in range(len(tokens) - n + 1))


def _share(part: int, whole: int) -> float:
    return part / max(1, whole)
