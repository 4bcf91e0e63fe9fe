"""Cutting HTML into tags and character data, and HTML's kinds of element."""

import re
from collections.abc import Iterator
from contextlib import suppress
from html.entities import html5
from html.parser import HTMLParser

from ...inline import Role
from ..markup.items import Item, find_attributes, names
from .templates import Templates

# XHTML may have two. The last part passes over one in a comment, where an old declaration may linger.
DECLARATION = re.compile(
    r"""<(?:\?xml\s[^<>]{0,200}?\bencoding|meta\s[^<>]{0,200}?\bcharset)\s*=\s*["']?\s*([\w.:-]+)"""
    r"(?!(?:(?!<!--).){0,500}?-->)",
    re.I | re.S,
)

BLOCKS = names(
    "address article aside blockquote body button caption col colgroup dd details dialog div dl dt fieldset "
    "figcaption figure footer form h1 h2 h3 h4 h5 h6 head header hr html legend li main menu meta nav noscript ol "
    "optgroup option p pre script section select style summary table tbody td template textarea tfoot th thead title "
    "tr ul"
)
# Any other element is inline if text stands beside it. The second line is XLIFF's.
INLINE = names(
    "abbr b bdi bdo big br cite code data del dfn em font i img ins kbd mark q s samp small span strike strong sub "
    "sup time tt u var wbr "
    "bpt bx ec ept ex g it mrk pc ph sc sm x"
)
VOID = names("area base br col embed hr img input link meta param source track wbr")
# No tag starts within these.
RAW_TEXT = names("script style textarea xmp")
# XLIFF's elements for the start and the end of another format's tag. They take no word's place.
TAG_CODES = {"bpt": Role.OPENING, "ept": Role.MARK, "it": Role.MARK}
VERBATIM = names("code kbd math ph pre samp svg tt var") | RAW_TEXT | set(TAG_CODES)

_EMPTY_ROLES = dict.fromkeys(names("br img x"), Role.BREAK) | {"ph": Role.WORD}
_ENTITY = re.compile(r"&[A-Za-z_][\w.-]{0,60};|&#\d{8,};?")


class _Parser(HTMLParser):
    """Notes where each item starts."""

    CDATA_CONTENT_ELEMENTS = tuple(RAW_TEXT)  # type: ignore[misc]
    RCDATA_CONTENT_ELEMENTS = ()  # type: ignore[misc]

    def __init__(self) -> None:
        super().__init__()
        self.items: list[Item] = []

    def add(self, role: Role | None, name: str = "", block: bool = False) -> None:
        if role or not self.items or self.items[-1].role:
            self.items.append(Item(self.getpos()[1], 0, role, name, block=block))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        # In XML, `link` and `source` have content.
        is_empty = tag in VOID and tag not in ("link", "source", "param")
        self.add(_EMPTY_ROLES.get(tag, Role.MARK) if is_empty else Role.START, tag)

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.add(_EMPTY_ROLES.get(tag, Role.MARK), tag)

    def handle_endtag(self, tag: str) -> None:
        self.add(Role.END, tag)

    def handle_data(self, data: str) -> None:
        self.add(None)

    def handle_comment(self, data: str) -> None:
        self.add(Role.MARK)

    def handle_decl(self, decl: str) -> None:
        self.add(Role.MARK, block=True)

    handle_pi = unknown_decl = handle_comment


def find_items(source: str, templates: Templates) -> Iterator[Item]:
    """Give the items of a source, which add up to all of it. A tag or comment that never ends takes the rest."""
    parser = _Parser()
    with suppress(AssertionError):  # At an unknown `<![`.
        # On a single line, a column is an offset. Without `&`, the parser waits for no reference to end.
        parser.feed(templates.masked.replace("\n", " ").replace("&", "_"))
    if rest := templates.masked[parser.getpos()[1] :]:
        is_broken = rest.startswith("<") and len(rest) > 1
        parser.add(Role.MARK if is_broken else None, block=is_broken)
    starts = [0, *(item.start for item in parser.items[1:]), len(source)]
    for item, start, end in zip(parser.items, starts, starts[1:], strict=False):
        item.start, item.end = start, end
        if item.role is None:
            yield from character_data(source, templates, start, end)
            continue
        if item.name and item.role is not Role.END:
            item.attributes = find_attributes(templates.masked, start, end, str.lower)
        yield item


def character_data(source: str, templates: Templates, start: int, end: int) -> Iterator[Item]:
    """Give the items of text or of an attribute's value: its prose, template tags, and unknown entities."""
    codes = list(templates.within(start, end))
    entities = _ENTITY.finditer(templates.masked, start, end)
    codes += [Item(*entity.span(), Role.WORD) for entity in entities if entity[0][1:] not in html5]
    for code in sorted(codes, key=lambda code: code.start):
        if start < code.start:
            yield Item(start, code.start)
        yield code
        start = code.end
    if start < end:
        yield Item(start, end)
