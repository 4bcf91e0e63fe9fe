"""Markup as a flat list of tags and character data. No step recurses, so elements may nest to any depth."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ...inline import Role
from ..splicing import Slot, replacement

SPACES = " \t\r\n\f"
# Stands for the characters of a template's tag while the markup round it is parsed.
MASK = "\ue000"

_TAG_NAME = re.compile(r"<[^\s/>]*")
_ATTRIBUTE = re.compile(rf"""([^\s/>={MASK}]+)(?:\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s>]*)))?""")


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


class Attribute(NamedTuple):
    """An attribute's value as it is spelled, and its place within its quotes."""

    value: str
    start: int
    end: int


@dataclass(eq=False, slots=True)
class Item:
    """A tag, a comment, a run of character data, or a whole element that counts as one code."""

    start: int
    end: int
    role: Role | None = None  # None for character data.
    name: str = ""
    attributes: dict[str, Attribute] = field(default_factory=dict)
    parent: "Item | None" = field(default=None, repr=False)  # The start tag of its element. An end tag's is its own.
    stop: int = 0  # Where the element that it starts ends.
    block: bool = False  # It keeps its place, and ends a passage.
    # Of a start tag, these two describe its content.
    translated: bool = True
    keeps_space: bool = False

    def get(self, attribute: str) -> str:
        found = self.attributes.get(attribute)
        return found.value if found else ""

    def is_prose(self, source: str) -> bool:
        return self.role is None and bool(source[self.start : self.end].strip(SPACES))


def find_attributes(source: str, start: int, end: int, fold: Callable[[str], str] = str) -> dict[str, Attribute]:
    """Return the attributes of the start tag at this place. Of two with one name, the first counts."""
    attributes: dict[str, Attribute] = {}
    name = _TAG_NAME.match(source, start, end)
    for found in _ATTRIBUTE.finditer(source, name.end() if name else end, end):
        first, last = found.span(found.lastindex or 1) if found.lastindex != 1 else (found.end(), found.end())
        attributes.setdefault(fold(found[1]), Attribute(source[first:last], first, last))
    return attributes


def set_attribute(source: str, tag: Item, name: str, value: str) -> Slot:
    """Return the slot that gives a start tag this attribute. The `value` must need no escapes."""
    if (old := tag.attributes.get(name)) and (old.value or source[old.start - 1] in "\"'"):
        return replacement(old.start, old.end, value)
    end = tag.start + len(source[tag.start : tag.end - 1].removesuffix("/").rstrip())
    return replacement(end, end, f' {name}="{value}"')


def nest(items: Sequence[Item], ended_by: Callable[[str], Iterable[str]] = lambda name: ()) -> None:
    """Give each item its `parent` and `stop`.

    An element without an end tag ends with its parent, or at a start tag for which `ended_by` gives its name.
    """
    stack: list[Item] = []
    # For the top level and each open pair, the depths of the open elements in it that have no end tag.
    unclosed: list[defaultdict[str, list[int]]] = [defaultdict(list)]

    def close(depth: int, stop: int) -> None:
        while len(stack) > depth:
            stack[-1].stop = stop
            unclosed[-1][stack.pop().name].pop()

    for item in items:
        if (level := unclosed[-1]) and item.role in (Role.START, Role.OPENING, Role.END):
            ended = level if item.role is Role.END else ended_by(item.name)
            close(min((level[name][0] for name in ended if level.get(name)), default=len(stack)), item.start)
        item.parent, item.stop = stack[-1] if stack else None, item.end
        if item.role is Role.END:
            stack.pop().stop = item.end
            unclosed.pop()
        elif item.role is Role.START:
            stack.append(item)
            unclosed.append(defaultdict(list))
        elif item.role is Role.OPENING:
            unclosed[-1][item.name].append(len(stack))
            stack.append(item)
    close(0, items[-1].end if items else 0)


def pair(items: Sequence[Item]) -> None:
    """Leave the roles START and END only to the tags that have a partner. The pairs nest."""
    stack: list[Item] = []
    open_names = Counter[str]()
    for item in items:
        if item.role is Role.START:
            item.role = Role.OPENING
            stack.append(item)
            open_names[item.name] += 1
        elif item.role is Role.END and not open_names[item.name]:
            item.role = Role.MARK
        elif item.role is Role.END:
            while (start := stack.pop()).name != item.name:
                open_names[start.name] -= 1
            open_names[start.name] -= 1
            start.role = Role.START


def spread_blocks(items: Sequence[Item], apart: Container[Item] = ()) -> None:
    """Make a block of both tags of an element, if it is a block or holds one and does not stand `apart`."""
    holders: set[Item | None] = set()
    for item in reversed(items):
        if item.block or (item in holders and item not in apart):
            holders.add(item.parent)
            item.block |= item.role is Role.START
    for item in items:
        if item.role is Role.END and item.parent:
            item.block = item.parent.block


def fold(items: Iterable[Item], role_of: Callable[[Item], Role | None]) -> Iterator[Item]:
    """Make one code of each element, with all its content, for which `role_of` gives a role."""
    reached = 0
    for item in items:
        if item.start < reached:
            continue
        if item.stop > item.end and (role := role_of(item)):
            item.role, item.end = role, item.stop
            reached = item.stop
        yield item


def fold_untranslated(source: str, items: Sequence[Item]) -> list[Item]:
    """Make one word of each element in which nothing is translated."""
    holders: set[Item | None] = set()
    for item in reversed(items):
        if item in holders or (item.translated and item.is_prose(source)):
            holders.add(item.parent)
    return list(fold(items, lambda item: None if item.translated or item in holders else Role.WORD))
