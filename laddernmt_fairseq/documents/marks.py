"""The punctuation that a translation must share with its source: its final marks, its brackets and its quotes."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from .spelling import plain_form

_FINAL = set(".,;:!?")
_DOUBLE_QUOTES = set('"「」『』')


class Piece(NamedTuple):
    """A word or a mark, and whether a space or an end of the sentence stands on each side."""

    text: str
    free_before: bool
    free_after: bool


class Mark(NamedTuple):
    """A bracket or a quote."""

    place: int
    kind: str  # ( or " or '
    opens: bool


def plain_mark(text: str) -> str:
    """Return a mark in plain typography, and a quote without the backslash that escapes it."""
    return plain_form(text.removeprefix("\\"))


def count_final_marks(texts: Sequence[str]) -> int:
    """Return how many of a sentence's last pieces are stops, commas and the like."""
    others = (count for count, text in enumerate(reversed(texts)) if not text or set(plain_form(text)) - _FINAL)
    return next(others, len(texts))


def paired_marks(pieces: Sequence[Piece]) -> Iterator[Mark]:
    """Yield a sentence's brackets and quotes, but not its apostrophes."""
    double_open, single_open = False, None
    for place, (text, free_before, free_after) in enumerate(pieces):
        mark = "" if text.isalnum() else plain_mark(text)
        if mark in ("(", ")"):
            yield Mark(place, "(", mark == "(")
        elif mark in _DOUBLE_QUOTES:
            double_open = not double_open if free_before == free_after else free_before
            yield Mark(place, '"', double_open)
        elif mark == "'" and free_before and not free_after:
            single_open = Mark(place, "'", True)
        elif mark == "'" and single_open and (free_after or not pieces[place + 1].text.isalnum()):
            yield from (single_open, Mark(place, "'", False))
            single_open = None


def broken_kinds(source: Iterable[Mark], output: Iterable[Mark]) -> set[str]:
    """Return the kinds of mark that an output has otherwise than its source. It may add whole pairs of another kind."""
    wanted, found = _by_kind(source), _by_kind(output)
    whole = {kind: [True, False] * (len(marks) // 2) for kind, marks in found.items()}
    return {kind for kind in wanted | found if found.get(kind) != (wanted.get(kind) or whole[kind])}


def _by_kind(marks: Iterable[Mark]) -> dict[str, list[bool]]:
    kinds: dict[str, list[bool]] = {}
    for mark in marks:
        kinds.setdefault(mark.kind, []).append(mark.opens)
    return kinds
