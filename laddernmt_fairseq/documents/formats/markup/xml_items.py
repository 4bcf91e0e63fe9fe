"""Cutting well-formed XML into items, and XML's ways to spell prose."""

import re
from collections.abc import Iterator, Sequence
from typing import Any
from xml.parsers import expat

from ....base.direction import Direction
from ...document import Malformed
from ...inline import Role
from .. import html
from ..splicing import Slot, Spliced, embedded
from .items import Item, find_attributes, nest
from .passages import Spelling, escape, legal, passages

CDATA = "#cdata"
_CDATA_START, _CDATA_END = "<![CDATA[", "]]>"
_ENTITIES = {"amp": "&", "lt": "<", "gt": ">", "quot": '"', "apos": "'"}
_REFERENCE = re.compile(r"&(?:#x0*(\w+)|#0*(\d+)|(\w+));")
_HTML = re.compile(r"</[A-Za-z]\w*>|<(?:br|img|p|hr)[\s/>]|&\w+;|&#\w+;")
_ESCAPED_HTML = re.compile(r"\s*&lt;(?:p|div|h[1-6]|[ou]l|table|blockquote|figure|pre|img|!--)(?:[\s/>]|&gt;)")


def find_items(source: str) -> list[Item]:
    """Return the nested items of a document, which add up to all of it.

    No entity is expanded in text, and none from outside is opened. Expat limits how far those in attributes may grow.
    """
    data, parser = source.encode(errors="surrogatepass"), expat.ParserCreate("utf-8")
    items: list[Item] = []
    done = 0  # The bytes before the last item.
    in_cdata = False

    def add(role: Role | None, name: str = "") -> None:
        nonlocal done
        if in_cdata or (role is None and items and items[-1].role is None):
            return
        start = (items[-1].start if items else 0) + len(data[done : parser.CurrentByteIndex].decode())
        done = parser.CurrentByteIndex
        items.append(Item(start, start, role, name))

    def end_element(name: str) -> None:
        if items[-1].role is Role.START and data.endswith(b"/>", done, parser.CurrentByteIndex):
            items[-1].role = Role.MARK
        else:
            add(Role.END, name)

    def toggle_cdata() -> None:
        nonlocal in_cdata
        add(Role.WORD, CDATA)
        in_cdata = not in_cdata

    def other(raw: str) -> None:
        add(Role.WORD if raw.startswith("&") else Role.MARK)

    handlers: dict[str, Any] = dict(
        StartElement=lambda name, attributes: add(Role.START, name),
        EndElement=end_element,
        CharacterData=lambda text: add(None),
        StartCdataSection=toggle_cdata,
        EndCdataSection=toggle_cdata,
        Default=other,  # With this one set, expat passes references on as they are.
    )
    for event, handler in handlers.items():
        setattr(parser, f"{event}Handler", handler)
    try:
        parser.Parse(data, True)
    except expat.ExpatError as error:
        raise Malformed(error.lineno, f"this is not well-formed XML ({expat.ErrorString(error.code)})") from None
    for item, end in zip(items, [*(item.start for item in items[1:]), len(source)], strict=True):
        item.end = end
        if item.name and item.role in (Role.START, Role.MARK):
            item.attributes = find_attributes(source, item.start, end)
    nest(items)
    return items


def local_name(item: Item) -> str:
    return item.name.rpartition(":")[2]


def root_of(items: Sequence[Item]) -> Item:
    return next(item for item in items if item.name)


def _unescape(raw: str) -> str:
    return _REFERENCE.sub(lambda found: _ENTITIES.get(found[3]) or chr(int(found[2] or "0") or int(found[1], 16)), raw)


XML_TEXT = Spelling(_unescape, escape, "&#10;")


def mark_escaped_html(source: str, items: Sequence[Item]) -> None:
    """Make a CDATA section of an element's whole content, if that is blocks of HTML in escaped form, as in a feed."""
    for start, item, end in zip(items, items[1:], items[2:], strict=False):
        is_whole = start.role is Role.START and item.role is None and end.role is Role.END
        if is_whole and _ESCAPED_HTML.match(source, item.start) and "&lt;/" in source[item.start : item.end]:
            item.role, item.name = Role.WORD, CDATA


def cdata_slots(source: str, section: Item, direction: Direction, spelling: Spelling | None = None) -> Iterator[Slot]:
    """Give the slot of a CDATA section that stands alone. It holds text in some `spelling`, or else HTML or text."""
    if not section.translated:
        return
    if not source.startswith(_CDATA_START, section.start):
        page = html.read(_unescape(source[section.start : section.end].replace("\r\n", "\n")), direction)
        yield embedded(section.start, section.end, page, escape)
        return
    start, end = section.start + len(_CDATA_START), section.end - len(_CDATA_END)
    content = source[start:end]
    if not spelling and _HTML.search(content):
        document = html.read(content, direction)
    else:
        whole = Item(0, len(content), keeps_space=section.keeps_space)
        document = Spliced(content, passages(content, [whole], spelling or Spelling(str, legal)))
    yield embedded(start, end, document, lambda text: text.replace(_CDATA_END, f"]]{_CDATA_END}{_CDATA_START}>"))
