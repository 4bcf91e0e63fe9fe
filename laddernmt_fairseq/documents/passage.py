"""Taking the inline codes out of a text, and putting them round the right words of its translation."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import regex

from .alignment import Alignment
from .inline import Code, Role, Text, joined
from .spans import OBJECT, Kind, find_tokens

# Pairs of codes that are nested deeper keep their order, but no longer follow their words.
MAX_DEPTH = 32

_WORD, _LETTER = regex.compile(r"\w+"), regex.compile(r"(?=\w)\X")


@dataclass
class _Element:
    """Codes over a range of a passage's text. Without a `closing` code, it stands for one word or at one point."""

    opening: str | Code
    start: int
    end: int
    closing: str | Code = ""
    opens: bool = False  # It goes with the next word.
    children: list["_Element"] = field(default_factory=list)


class _Place(NamedTuple):
    """An element's range in the translation."""

    first: int
    last: int
    element: _Element


class Passage:
    """A text as one string, in which `OBJECT` stands for each code that takes the place of a word."""

    def __init__(self, source: Text) -> None:
        self._parts: list[str] = []
        self._length = 0
        self._root = _Element("", 0, 0)
        stack, too_deep, last = [self._root], 0, None
        for part in source:
            if isinstance(part, str):
                self._add_prose(part, stack[-1], last)
            elif part.role is Role.WORD:
                self._add_object(part, stack[-1])
            elif part.role is Role.END and not too_deep:
                closed = stack.pop()
                closed.closing, closed.end = part, self._length
            else:
                opens = part.role in (Role.START, Role.OPENING)
                stack[-1].children.append(_Element(part, self._length, self._length, opens=opens))
                if part.role is Role.START and len(stack) <= MAX_DEPTH:
                    stack.append(stack[-1].children[-1])
                else:
                    too_deep += (part.role is Role.START) - (part.role is Role.END)
            last = part if isinstance(part, Code) else None
        self.text = "".join(self._parts)

    def _add_prose(self, prose: str, parent: _Element, after: Code | None) -> None:
        if after and prose and self._parts and _parts_words(after, self._parts[-1][-1], prose[0]):
            prose = f" {prose}"
        for part in filter(None, re.split(f"({OBJECT})", prose)):
            if part == OBJECT:
                self._add_object(part, parent)
            else:
                self._parts.append(part)
                self._length += len(part)

    def _add_object(self, code: str | Code, parent: _Element) -> None:
        parent.children.append(_Element(code, self._length, self._length + 1))
        self._parts.append(OBJECT)
        self._length += 1

    def code_offsets(self) -> list[int]:
        """Return where codes stand in the text, in order."""
        offsets, elements = [], list(self._root.children)
        for element in elements:
            elements += element.children
            offsets += [element.start, element.end]
        return sorted(offsets)

    def render(self, translation: str, alignment: Alignment) -> Text:
        """Return the translation with each code once, and nested as it was."""
        return joined(self._render(self._root, 0, len(translation), translation, alignment))

    def _render(self, parent: _Element, start: int, end: int, text: str, alignment: Alignment) -> Iterator[str | Code]:
        places, last_point = [], start
        for child in parent.children:
            if child.closing and self.text[child.start : child.end].strip():
                first, last = alignment.project(child.start, child.end)
            elif child.end > child.start and not child.closing:
                first = last = alignment.project(child.start, child.end)[0]
            else:
                # Points keep their order, since two of them may be the ends of something.
                first = last = last_point = max(last_point, alignment.point(child.start, self._leads(child)))
            places.append(_Place(min(max(first, start), end), min(max(last, start), end), child))
        worded = _with_own_words([place for place in places if self._has_words(place.element)], text, start, end)
        others = [_before(worded, place) for place in places if not self._has_words(place.element)]
        for first, last, child in _untangled(worded + others):
            yield text[start:first].replace(OBJECT, "")
            yield child.opening
            if first == last and self._has_words(child) and not any(map(self._has_words, child.children)):
                # The model wrote too little to share. The element's spans are in the translation already.
                tokens = find_tokens(self.text[child.start : child.end])
                yield " ".join(token.text for token in tokens if token.kind is Kind.WORD)
            yield from self._render(child, first, last, text, alignment)
            yield child.closing
            start = last
            after_one_space = text[last - 1 : last] == " " != text[last : last + 1]
            if child.start == child.end and _between_spaces(self.text, child.start) and after_one_space:
                yield " "
        yield text[start:end].replace(OBJECT, "")

    def _has_words(self, element: _Element) -> bool:
        return bool(_LETTER.search(self.text, element.start, element.end))

    def _leads(self, point: _Element) -> bool:
        """Return whether a point goes with the next word: it opens something, or a space parts it from the last."""
        return point.opens or self.text[point.start - 1 : point.start].isspace()


def _with_own_words(places: list[_Place], text: str, start: int, end: int) -> list[_Place]:
    """Move the ranges of siblings until each has a word of its own. Where words are too few, each gets a letter."""
    places = sorted(places, key=lambda place: (place.first, place.element.start))
    limits = [*(place.first for place in places[1:]), end]
    if all(p.last <= limit and _LETTER.search(text, p.first, p.last) for p, limit in zip(places, limits, strict=False)):
        return places
    units = [found.span() for found in _WORD.finditer(text, start, end)]
    if len(units) < len(places):
        units = [found.span() for found in _LETTER.finditer(text, start, end)]
    if len(units) < len(places):
        return places
    starts, ends = map(list, zip(*units, strict=True))
    # Each one's first unit comes after that of the one before, and leaves one for each that follows.
    firsts: list[int] = []
    for place, following in zip(places, reversed(range(len(places))), strict=True):
        wanted = max(bisect_right(ends, place.first), firsts[-1] + 1 if firsts else 0)
        firsts.append(min(wanted, len(units) - 1 - following))
    moved = []
    for place, first, limit in zip(places, firsts, [*firsts[1:], len(units)], strict=True):
        last = min(max(bisect_left(starts, place.last), first + 1), limit) - 1
        keeps_its_end = ends[last] <= place.last <= (starts[limit] if limit < len(units) else end)
        moved.append(_Place(starts[first], place.last if keeps_its_end else ends[last], place.element))
    return moved


def _before(worded: list[_Place], place: _Place) -> _Place:
    """End the range of an element without words where the next one with words starts."""
    following = bisect_left(worded, place.first, key=lambda other: other.first)
    return place._replace(last=min(place.last, worded[following].first)) if following < len(worded) else place


def _untangled(places: list[_Place]) -> Iterator[_Place]:
    """Sort siblings by their ranges. Of two that overlap, the later one gives way."""
    places = sorted(places, key=lambda place: (place.first, place.last, place.element.start))
    reached = 0
    for first, last, element in places:
        first = max(first, reached)
        reached = max(first, last)
        yield _Place(first, reached, element)


def _parts_words(code: Code, before: str, after: str) -> bool:
    """Return whether a code with no space beside it stands between two words, as in "one<br>two"."""
    if not (before.isalpha() and after.isalpha()):
        return False
    return code.role is Role.BREAK or (before.islower() and after.isupper())


def _between_spaces(text: str, offset: int) -> bool:
    return 0 < offset < len(text) and text[offset - 1 : offset + 1].isspace()
