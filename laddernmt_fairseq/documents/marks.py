"""The punctuation that a translation must share with its source: its final marks, its brackets and its quotes."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from .spelling import plain_form

# No space follows one of the first, or goes before one of the second. Which way a quote faces depends on the language.
OPENING_MARKS, CLOSING_MARKS = set("([\"'“„‚‘«»¿¡"), set(".,;:!?)]\"'“”’«»…")
_FINAL = set(".,;:!?")
_DOUBLE_QUOTES = set('"「」『』')
_CLOSING_OF = dict(zip("„“«»‘‚「『（(\"'", "“”»«’‘」』）)\"'", strict=True))
_OPENING_OF = {closing: opening for opening, closing in _CLOSING_OF.items()}
_PAIRED = re.compile('[()（）"“”„‟«»「」『』]')


class Piece(NamedTuple):
    """A word or a mark, and whether a space or an end of the sentence stands on each side."""

    text: str
    free_before: bool
    free_after: bool


class Mark(NamedTuple):
    """A bracket or a quote."""

    place: int
    is_quote: bool
    opens: bool


def plain_mark(text: str) -> str:
    """Return a mark in plain typography, and a quote without the backslash that escapes it."""
    return plain_form(text.removeprefix("\\"))


def may_need_mending(translation: str) -> bool:
    """Return whether the translation of a plain sentence has a bracket or a quote, or ends on a clause's comma."""
    return translation.endswith(",.") or bool(_PAIRED.search(translation))


def count_final_marks(texts: Sequence[str]) -> int:
    """Return how many of a sentence's last pieces are stops, commas and the like."""
    count = 0
    while count < len(texts) and (text := texts[-1 - count]) and _FINAL.issuperset(plain_form(text)):
        count += 1
    return count


def paired_marks(pieces: Sequence[Piece]) -> list[Mark]:
    """Return a sentence's brackets and quotes in order, but not its apostrophes."""
    marks: list[Mark] = []
    double_open, single_open = False, None
    for place, (text, free_before, free_after) in enumerate(pieces):
        mark = "" if text.isalnum() else plain_mark(text)
        leads_word = not free_after and pieces[place + 1].text.isalnum()
        if mark in ("(", ")"):
            marks.append(Mark(place, False, mark == "("))
        elif mark in _DOUBLE_QUOTES:
            # Where the spaces do not tell, quotes take turns.
            after_word = not free_before and (pieces[place - 1].text.isalnum() or not leads_word)
            double_open = leads_word if leads_word != after_word else not double_open
            marks.append(Mark(place, True, double_open))
        elif mark == "'" and free_before and not free_after:
            single_open = Mark(place, True, True)
        elif mark == "'" and single_open and not leads_word:
            marks += single_open, Mark(place, True, False)
            single_open = None
    return sorted(marks)


def match_marks(source: Sequence[Mark], output: Sequence[Mark]) -> dict[Mark, Mark | None]:
    """Return the marks of an output that may stay, each with the source's mark that it stands for.

    If the source has no quotes, whole pairs that the model adds stay, and stand for none. So do brackets.
    """
    matched: dict[Mark, Mark | None] = {}
    for is_quote in False, True:
        wanted = [mark for mark in source if mark.is_quote == is_quote]
        found = [mark for mark in output if mark.is_quote == is_quote]
        are_whole_pairs = [mark.opens for mark in found] == [True, False] * (len(found) // 2)
        if are_whole_pairs and not wanted:
            matched |= dict.fromkeys(found)
        for mark in wanted:
            if own := next((each for each in found if each.opens == mark.opens), None):
                matched[own], found = mark, found[found.index(own) + 1 :]
    return matched


def partner(mark: str, opens: bool) -> str | None:
    """Return the mark that closes one that `opens`, or else the one that opens it."""
    return (_CLOSING_OF if opens else _OPENING_OF).get(mark)
