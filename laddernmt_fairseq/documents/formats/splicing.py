"""A document that is written by replacing stretches of its source, so that all else stays as it was read."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from ..document import Document
from ..inline import Code, Role, Text, joined


@dataclass(frozen=True, eq=False)
class Excerpt(Code):
    """A code that knows its place in the source. It may hold slots of its own, as a tag holds attributes."""

    start: int
    end: int


class Slot(NamedTuple):
    """A stretch of the source, and what takes its place once its `texts` are translated."""

    start: int
    end: int
    texts: Sequence[Text]
    fill: Callable[[Sequence[Text]], Iterable[str | Code]]  # Its strings are written as they are.
    always: bool = False  # Otherwise, the stretch stays as it was read if the texts come back unchanged.

    def filling(self, translations: Sequence[Text]) -> Iterable[str | Code]:
        translations = list(map(joined, translations))
        if self.always or translations != self.texts:
            return self.fill(translations)
        return [Excerpt("", Role.WORD, self.start, self.end)]


def replacement(start: int, end: int, markup: str) -> Slot:
    return Slot(start, end, [], lambda _: [markup], always=True)


def embedded(start: int, end: int, document: Document, wrap: Callable[[str], str] = str, always: bool = False) -> Slot:
    """Return a slot that holds a whole document, such as a message in JSON or the HTML in a CDATA section."""
    return Slot(start, end, document.texts, lambda translations: [wrap(document.write(translations))], always)


def line_at(source: str, offset: int) -> int:
    return source.count("\n", 0, offset) + 1


class Composite:
    """Several documents as one. `join` makes the whole from what each of them writes."""

    def __init__(self, parts: Sequence[Document], join: Callable[[list[str]], str]) -> None:
        self._parts, self._join = parts, join
        self.texts = [text for part in parts for text in part.texts]

    def write(self, translations: Sequence[Text]) -> str:
        given = iter(translations)
        return self._join([part.write(list(islice(given, len(part.texts)))) for part in self._parts])


class Spliced:
    """The `source`, or a part of it, with its slots. Two slots lie apart, or one lies in an excerpt of the other."""

    def __init__(self, source: str, slots: Iterable[Slot], start: int = 0, end: int | None = None) -> None:
        self._source, self._start, self._end = source, start, len(source) if end is None else end
        self._slots = sorted(slots, key=lambda slot: slot.start)
        self._starts = [slot.start for slot in self._slots]
        self.texts = [text for slot in self._slots for text in slot.texts]

    def write(self, translations: Sequence[Text]) -> str:
        given = iter(translations)
        fillings = [slot.filling(list(islice(given, len(slot.texts)))) for slot in self._slots]

        def copy(start: int, end: int, place: int) -> Iterator[str]:
            """Give a stretch of the source, with the slots from `place` on that lie in it."""
            place = bisect_left(self._starts, start, place)
            while place < len(self._slots) and self._slots[place].end <= end:
                yield self._source[start : self._starts[place]]
                for part in fillings[place]:
                    if isinstance(part, Excerpt):
                        yield from copy(part.start, part.end, place + 1)
                    else:
                        yield part if isinstance(part, str) else part.raw
                start = self._slots[place].end
                place = bisect_left(self._starts, start, place + 1)
            yield self._source[start:end]

        return "".join(copy(self._start, self._end, 0))
