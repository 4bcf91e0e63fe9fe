"""Taking the text out of HTML or XML, and putting its tags round the translation.

Every tag is written out as it was read. A block keeps its place, and the text between blocks is a passage, which
is translated whole.
"""

import html
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from html.entities import html5
from html.parser import HTMLParser
from itertools import accumulate, groupby

from .alignment import Alignment
from .spans import OBJECT

# Inline tags that are nested deeper keep their order, but no longer follow their words.
MAX_DEPTH = 32


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_BLOCKS = _names(
    "address article aside blockquote body button caption col colgroup dd details dialog div dl dt fieldset "
    "figcaption figure footer form h1 h2 h3 h4 h5 h6 head header hr html legend li main menu meta nav noscript ol "
    "optgroup option p pre script section select style summary table tbody td template textarea tfoot th thead title "
    "tr ul"
)
# Any other element is inline if text stands beside it.
_INLINE = _names(
    "a abbr b bdi bdo big br cite code data del dfn em font i img ins kbd mark q s samp small span strike strong sub "
    "sup time tt u var wbr "
    "bpt bx ec ept ex g it mrk pc ph sc sm x"
)
_WITHIN_TEXT = _INLINE - {"a", "br", "img", "span"}
_VOID = _names("area base br col embed hr img input link meta source track wbr")
# XLIFF's elements for the start and the end of another format's tag. They take no word's place.
_CODES = _names("bpt ept it")
_UNTRANSLATED = _names("code kbd math ph pre samp script style svg textarea tt var") | _CODES
_OPENERS = _names("bpt bx sc sm")
_PAGE_START = re.compile(r"\s*(?:<!--.*?-->\s*)?<(?:!doctype\s|html[\s>]|html$|\?xml\s|head>|body[\s>])", re.I | re.S)
_OBJECT_OR_ENTITY = re.compile(rf"({OBJECT}|&[A-Za-z_][\w.-]{{0,60}};|&#(?:\d{{8,}}|0*65532|[xX]0*[fF]{{3}}[cC]);?)")


def starts_page(text: str) -> bool:
    return bool(_PAGE_START.match(text))


@dataclass
class _Item:
    """A tag, a comment, some text, or a whole element that is not translated."""

    kind: str  # start, end, text, object (it stands for a word) or other
    raw: str = ""
    name: str = ""
    translated: bool = True
    partner: int | None = None  # The place of an element's other tag.
    block: bool = False


class _Reader(HTMLParser):
    """Cuts markup into items whose `raw` texts add up to all of it."""

    def __init__(self, source: str) -> None:
        super().__init__()
        self._line_starts = [0, *accumulate(len(line) + 1 for line in source.split("\n"))]
        self._starts: list[int] = []
        self.items: list[_Item] = []
        try:
            self.feed(source)
            # The parser holds back what is unfinished: a tag or a comment, or text that may end in an entity.
            broken = source.startswith("<", self._offset()) and self._offset() + 1 < len(source)
        except (AssertionError, ValueError):  # At an unknown `<![`, or at an entity with thousands of digits.
            broken = True
        if self._offset() < len(source):
            self._add(_Item("other", block=True) if broken else _Item("text"))
        self._starts[:1] = [0]
        for item, start, end in zip(self.items, self._starts, [*self._starts[1:], len(source)], strict=False):
            item.raw = source[start:end]

    def _offset(self) -> int:
        line, column = self.getpos()
        return self._line_starts[line - 1] + column

    def _add(self, item: _Item) -> None:
        if not (item.kind == "text" and self.items and self.items[-1].kind == "text"):
            self._starts.append(self._offset())
            self.items.append(item)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = {name.rpartition(":")[2]: (value or "").lower() for name, value in attrs}
        kept = tag in _UNTRANSLATED or values.get("translate") == "no" or values.get("mtype") == "protected"
        self._add(_Item("start", name=tag, translated=not (kept or "notranslate" in values.get("class", "").split())))

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._add(_Item("object" if tag == "ph" else "other", name=tag))

    def handle_endtag(self, tag: str) -> None:
        self._add(_Item("end", name=tag))

    def handle_data(self, data: str) -> None:
        self._add(_Item("text"))

    def handle_comment(self, data: str) -> None:
        self._add(_Item("other"))

    def handle_decl(self, decl: str) -> None:
        self._add(_Item("other", block=True))

    handle_pi = unknown_decl = handle_comment


def _pair(items: list[_Item]) -> None:
    """Give each tag its partner, if it has one. The pairs nest."""
    stack: list[int] = []
    open_names = Counter[str]()
    for place, item in enumerate(items):
        item.partner = None
        if item.kind == "start":
            stack.append(place)
            open_names[item.name] += 1
        elif item.kind == "end" and open_names[item.name]:
            while item.partner is None:
                start = stack.pop()
                open_names[items[start].name] -= 1
                if items[start].name == item.name:
                    item.partner, items[start].partner = start, place


def _fold_untranslated(items: list[_Item]) -> Iterator[_Item]:
    """Make one item of each element that is not translated."""
    place = 0
    while place < len(items):
        item, end = items[place], place + 1
        if not item.translated and (item.partner or item.name not in _VOID):
            end = item.partner + 1 if item.partner else _implied_end(items, place)
            raw = "".join(inner.raw for inner in items[place:end])
            block = any(inner.name in _BLOCKS for inner in items[place:end]) and item.name not in ("svg", "math")
            item = _Item("other" if item.name in _CODES else "object", raw, item.name, block=block)
        yield item
        place = end


def _implied_end(items: list[_Item], start: int) -> int:
    """Return where an element without an end tag ends: with its parent, or at the next of its kind."""
    for place in range(start + 1, len(items)):
        item = items[place]
        if (item.partner is not None and item.partner < start) or (item.kind, item.name) == (
            "start",
            items[start].name,
        ):
            return place
    return len(items)


def _mark_blocks(items: list[_Item]) -> None:
    """Mark the tags that end a passage. Both tags of a pair are alike, and so is an element that holds a block."""
    parents: list[int] = []
    stack, with_text = [-1], set()
    for place, item in enumerate(items):
        if item.kind == "end" and item.partner is not None:
            stack.pop()
        parents.append(stack[-1])
        if item.kind == "start" and item.partner:
            stack.append(place)
        if (item.kind == "text" and item.raw.strip()) or (item.kind == "start" and item.name in _WITHIN_TEXT):
            with_text.add(parents[-1])
    for place in reversed(range(len(items))):
        item, parent = items[place], parents[place]
        if item.kind == "end" and item.partner is not None:
            continue
        # Links with no text between them are a menu.
        beside_text = parent in with_text or (parent >= 0 and items[parent].name in _WITHIN_TEXT)
        item.block |= item.name in _BLOCKS or (item.name not in _INLINE - {"a"} and bool(item.name) and not beside_text)
        if (
            item.name == "br"
            and not "".join(after.raw for after in items[place + 1 : place + 2]).lstrip()[:1].islower()
        ):
            item.block = True
        if item.partner:
            items[item.partner].block = item.block
        if item.block and parent >= 0:
            items[parent].block = True


@dataclass
class _Element:
    """Inline markup over a range of a passage's text. Without a `closing` tag, it stands at one point."""

    opening: str
    start: int
    end: int
    closing: str = ""
    opens: bool = False  # It is a start tag, or XLIFF's mark for one.
    children: list["_Element"] = field(default_factory=list)


class Passage:
    """Text to translate whole, with the inline tags that stood in it."""

    def __init__(self, items: Sequence[_Item]) -> None:
        self.raw = "".join(item.raw for item in items)
        self._parts: list[str] = []
        self._length = 0
        self._root = _Element("", 0, 0)
        stack, too_deep, last = [self._root], 0, None
        for item in items:
            if item.kind == "text":
                self._add_text(item.raw, stack[-1], last)
            elif item.kind == "object":
                self._add_object(item.raw, stack[-1])
            elif item.kind == "end" and item.partner is not None and not too_deep:
                closed = stack.pop()
                closed.closing, closed.end = item.raw, self._length
            else:
                opens = item.kind == "start" or item.name in _OPENERS
                stack[-1].children.append(_Element(item.raw, self._length, self._length, opens=opens))
                if item.kind == "start" and item.partner and len(stack) <= MAX_DEPTH:
                    stack.append(stack[-1].children[-1])
                elif item.partner is not None:
                    too_deep += 1 if item.kind == "start" else -1
            last = item
        self.text = "".join(self._parts)
        self.has_objects = OBJECT in self.text

    def _add_text(self, raw: str, parent: _Element, tag: _Item | None) -> None:
        for number, part in enumerate(_OBJECT_OR_ENTITY.split(raw)):
            if number % 2 and part[1:] not in html5:
                self._add_object(part, parent)
            elif text := html.unescape(part):
                if tag and not number and self._parts and _parts_words(tag, self._parts[-1][-1], text[0]):
                    text = f" {text}"
                self._parts.append(text)
                self._length += len(text)

    def _add_object(self, raw: str, parent: _Element) -> None:
        parent.children.append(_Element(raw, self._length, self._length + 1))
        self._parts.append(OBJECT)
        self._length += 1

    def render(self, translation: str, alignment: Alignment) -> str:
        """Return the translation, escaped, with each tag once and nested as it was."""
        return "".join(self._render(self._root, 0, len(translation), translation, alignment))

    def _render(self, parent: _Element, start: int, end: int, text: str, alignment: Alignment) -> Iterator[str]:
        places, last_point = [], start
        for child in parent.children:
            if child.closing and self.text[child.start : child.end].strip():
                first, last = alignment.project(child.start, child.end)
            elif child.end > child.start and not child.closing:
                first = last = alignment.project(child.start, child.end)[0]
            else:
                # Points keep their order, since two of them may be the ends of something.
                first = last = last_point = max(last_point, alignment.point(child.start, self._leads(child)))
            places.append((min(max(first, start), end), min(max(last, start), end), child))
        for first, last, child in _untangled(places):
            yield _escaped(text[start:first])
            yield child.opening
            yield from self._render(child, first, last, text, alignment)
            yield child.closing
            start = last
            if child.start == child.end and _between_spaces(self.text, child.start) and text[last - 1 : last] == " ":
                yield " "
        yield _escaped(text[start:end])

    def _leads(self, point: _Element) -> bool:
        """Return whether a point goes with the next word: it opens something, or a space parts it from the last."""
        return point.opens or self.text[point.start - 1 : point.start].isspace()

    def tag_offsets(self) -> list[int]:
        """Return where tags stand in the text, in order."""
        offsets, elements = [], list(self._root.children)
        for element in elements:
            elements += element.children
            offsets += [element.start, element.end]
        return sorted(offsets)


def _parts_words(tag: _Item, before: str, after: str) -> bool:
    """Return whether a tag with no space beside it stands between two words, as in "one<br>two"."""
    if not (before.isalpha() and after.isalpha()):
        return False
    return tag.name in ("br", "img", "x") or (before.islower() and after.isupper())


def _untangled(places: list[tuple[int, int, _Element]]) -> Iterator[tuple[int, int, _Element]]:
    """Sort siblings by their ranges. Of two that overlap, the later one gives way."""
    reached = 0
    for first, last, element in sorted(places, key=lambda place: place[:2]):
        first = max(first, reached)
        reached = max(first, last)
        yield first, reached, element


def _between_spaces(text: str, offset: int) -> bool:
    return 0 < offset < len(text) and text[offset - 1 : offset + 1].isspace()


def _escaped(text: str) -> str:
    return html.escape(text.replace(OBJECT, ""), quote=False)


def parse(source: str) -> list[str | Passage]:
    """Return the passages of a fragment or a page, and the markup between them."""
    items = _Reader(source).items
    if not items:
        return [source]
    _pair(items)
    items = list(_fold_untranslated(items))
    _pair(items)
    _mark_blocks(items)
    parts: list[str | Passage] = []
    for block, group in groupby(items, lambda item: item.block):
        run = list(group)
        has_text = not block and any(item.kind == "text" and item.raw.strip() for item in run)
        parts.append(Passage(run) if has_text else "".join(item.raw for item in run))
    return parts
