"""XML in general, with what is known of DocBook, DITA, ITS and Android's resources."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from ...base.direction import Direction
from ...files.xml_units import DECLARATION  # noqa: F401  (`formats.declaration` looks for it here)
from ..inline import Role, prose
from . import android, xliff
from .markup.items import Item, fold, fold_untranslated, names, spread_blocks
from .markup.passages import passages
from .markup.scopes import Scopes
from .markup.xml_items import CDATA, XML_TEXT, cdata_slots, find_items, local_name, mark_escaped_html, root_of
from .splicing import Slot, Spliced

# Any other element is inline if text stands beside it, or beside an inline element that holds it.
_BLOCKS = names(
    "p para simpara title div pre table li ul ol dl listitem entry programlisting screen synopsis codeblock "
    "primary secondary tertiary see seealso"
)
# These interrupt a sentence, and are translated apart from it.
_ASIDES = names("footnote fn indexterm")
_BREAKS = names("br lb sbr")
# XHTML's elements for code, and then DITA's.
_VERBATIM = names(
    "code kbd math pre samp script style tt var "
    "apiname cmdname codeblock codeph filepath parmname systemoutput userinput varname programlisting"
)
# These names mean code only in DocBook.
_DOCBOOK_ROOTS = names("appendix article book chapter part preface refentry reference sect1 sect2 section set")
_DOCBOOK_VERBATIM = names(
    "classname cmdsynopsis command computeroutput constant email envar filename funcsynopsis function keycap literal "
    "manvolnum methodname option parameter personname firstname surname prompt refentrytitle refname screen "
    "structfield structname symbol synopsis systemitem tag type uri"
)
# A program reads these parts of an RSS or Atom feed.
_FEED_VERBATIM = names("author creator generator guid language lastBuildDate managingEditor pubDate webMaster")
_VERBATIM_BY_ROOT = dict.fromkeys(_DOCBOOK_ROOTS, _DOCBOOK_VERBATIM) | dict.fromkeys(("rss", "feed"), _FEED_VERBATIM)
_KEEP_SPACE = names("address literallayout lines")
# A number, a truth value or an identifier, which a program reads. So 3.5 must not become 3,5.
_DATA = re.compile(r"[\W\d_]*|true|false|null|(?=[!-~]*?(?:\d|\w[_./:@=\\]+\w|[a-z][A-Z]|-\w+-))[!-~]+")
_ITS_SELECTOR = re.compile(r"//(?:[\w.-]+:)?([\w.-]+)")


def read(source: str, direction: Direction) -> Spliced:
    """Read a well-formed document. Only the text of its elements is translated."""
    items = find_items(source)
    root = root_of(items)
    if local_name(root) == "xliff":
        return xliff.read(source, direction)
    for item in items:
        item.name = local_name(item)
        item.keeps_space = item.name in _KEEP_SPACE
    is_android = android.is_resources(items)
    verbatim = _VERBATIM | set(_ruled_out(items)) | _VERBATIM_BY_ROOT.get(root.name, set())
    scopes = Scopes(direction, verbatim, {root})
    scopes.settle(items)
    if is_android:
        android.keep_to_strings(source, items)
    else:
        mark_escaped_html(source, items)
    _mark_blocks(source, items)
    slots = list(scopes.relabel(source))
    for section in items:
        if section.name == CDATA and section.block:
            slots += cdata_slots(source, section, direction, android.IN_CDATA if is_android else None)
    for run in _main_text_and_asides(fold_untranslated(source, items)):
        slots += passages(source, run, android.TEXT if is_android else XML_TEXT)
    if is_android:
        slots = [android.guarded(source, slot) for slot in slots]
    return Spliced(source, [slot for slot in slots if not _is_data(slot)])


def _ruled_out(items: Sequence[Item]) -> Iterator[str]:
    """Give the elements that ITS's rules exclude by name, as with `selector="//code"`, and the rules themselves."""
    for item in items:
        if item.name == "translateRule" and item.get("translate") == "no":
            selectors = map(_ITS_SELECTOR.fullmatch, map(str.strip, item.get("selector").split("|")))
            yield from (found[1] for found in selectors if found)
        elif item.name == "locNoteRule":
            yield item.name


def _mark_blocks(source: str, items: Sequence[Item]) -> None:
    """Mark the tags that end a passage. An aside does not, whatever it holds."""
    with_text = {item.parent for item in items if item.is_prose(source)}
    for item in items:
        if item.name and item.role is not Role.END:
            if item.name in _BREAKS and item.role is Role.MARK:
                item.role = Role.BREAK
            elif item.role is Role.MARK and source[item.start - 1].isspace():
                item.role = Role.WORD  # Such as a cross-reference.
            item.block |= item.name in _BLOCKS or item.parent not in with_text
            if not item.block and item.name not in _ASIDES:
                with_text.add(item)
    asides = [item for item in items if item.name in _ASIDES and item.role is Role.START and not item.block]
    spread_blocks(items, apart=set(asides))


def _main_text_and_asides(items: Sequence[Item]) -> Iterator[list[Item]]:
    """Give the content of each aside, and then the other items, in which an aside is one mark."""
    outermost: dict[Item | None, Item | None] = {None: None}
    inner = []
    for item in items:
        if aside := outermost[item.parent]:
            inner.append((aside, item))
        if item.role is Role.START:
            outermost[item] = aside or (item if item.name in _ASIDES and not item.block else None)
    for _, pairs in groupby(inner, lambda pair: pair[0]):
        yield [item for _, item in pairs][:-1]
    yield list(fold(items, lambda item: Role.MARK if outermost.get(item) is item else None))


def _is_data(slot: Slot) -> bool:
    words = [word for text in slot.texts for word in prose(text).split()]
    return bool(words) and all(map(_DATA.fullmatch, words))
