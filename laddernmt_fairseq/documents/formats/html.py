"""HTML pages and fragments, and fragments with the inline tags of XML or XLIFF.

Every tag is written out as it was read. A block keeps its place, and the text between blocks is a passage, which
is translated whole.
"""

import html
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from html.entities import html5
from html.parser import HTMLParser
from itertools import accumulate, groupby

from ...direction import Direction
from ..inline import Code, Role, Text, prose, written

DECLARATION = re.compile(r"""(?:<meta\s[^<>]{0,200}?charset|\A\s*<\?xml[^>]*\sencoding)\s*=\s*["']?([\w.:-]+)""", re.I)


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
_ENTITY = re.compile(r"(&[A-Za-z_][\w.-]{0,60};|&#\d{8,};?)")
_SPACES = re.compile(r"[ \t\r\n\f]+")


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


def _text(items: Sequence[_Item]) -> Text:
    text: Text = []
    for item in items:
        if item.kind != "text":
            text.append(Code(item.raw, _role(item)))
            continue
        for number, part in enumerate(_ENTITY.split(item.raw)):
            if number % 2 and part[1:] not in html5:
                text.append(Code(part, Role.WORD))
            elif text and isinstance(text[-1], str):
                text[-1] += _SPACES.sub(" ", html.unescape(part))
            elif part:
                text.append(_SPACES.sub(" ", html.unescape(part)))
    return text


def _role(item: _Item) -> Role:
    if item.kind == "object":
        return Role.WORD
    if item.partner is not None:
        return Role.START if item.kind == "start" else Role.END
    if item.name in ("br", "img", "x"):
        return Role.BREAK
    return Role.OPENING if item.kind == "start" or item.name in _OPENERS else Role.MARK


@dataclass
class _Page:
    parts: list[tuple[str, Text | None]]

    @property
    def texts(self) -> list[Text]:
        return [text for _, text in self.parts if text]

    def write(self, translations: Sequence[Text]) -> str:
        given, escape = iter(translations), partial(html.escape, quote=False)
        return "".join(
            written(translation, escape) if text and (translation := next(given)) != text else raw
            for raw, text in self.parts
        )


def read(source: str, direction: Direction) -> _Page:
    """Read a page or a fragment. Nothing is refused."""
    items = _Reader(source).items
    if not items:
        return _Page([(source, None)])
    _pair(items)
    items = list(_fold_untranslated(items))
    _pair(items)
    _mark_blocks(items)
    parts = []
    for block, group in groupby(items, lambda item: item.block):
        run = list(group)
        has_text = not block and any(item.kind == "text" and item.raw.strip() for item in run)
        parts.append(("".join(item.raw for item in run), _text(run) if has_text else None))
    return _Page(parts)


def visible_text(source: str) -> str:
    """Return the prose that would be translated, whatever its language."""
    return " ".join(map(prose, read(source, Direction("", "")).texts))
