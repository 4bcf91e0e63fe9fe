"""XLIFF 1.2 and 2. A unit that lacks its translation gets one as its target, marked for review."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator

from ...base.direction import Direction
from ...files.xml_units import DECLARATION  # noqa: F401  (`formats.declaration` looks for it here)
from ..document import Malformed
from ..inline import Role
from .markup.items import SPACES, Item, fold, fold_untranslated, names, set_attribute, spread_blocks
from .markup.passages import passages
from .markup.scopes import Scopes, are_languages, is_language, is_source, language_tag
from .markup.xml_items import CDATA, XML_TEXT, cdata_slots, find_items, local_name, mark_escaped_html, root_of
from .splicing import Slot, Spliced, embedded, line_at

# By the name of the element that holds a source and its target, in version 1.2 and in version 2.
_FOR_REVIEW = {
    "trans-unit": {"state": "needs-review-translation", "state-qualifier": "mt-suggestion"},
    "segment": {"state": "translated", "subState": "laddernmt:needs-review"},
}
_FINISHED = names("final signed-off reviewed")
_UNTRANSLATED = names("new needs-translation initial")
# The attributes that name the source and the target language.
_LANGUAGES = {"file": ("source-language", "target-language"), "xliff": ("srcLang", "trgLang")}
_CODES = {
    **dict.fromkeys(names("x ph"), Role.WORD),
    **dict.fromkeys(names("bpt bx sc sm"), Role.OPENING),
    **dict.fromkeys(names("ept ex ec em it cp"), Role.MARK),
}
# Angular writes a tag as two placeholders, such as START_BOLD_TEXT and CLOSE_BOLD_TEXT.
_ANGULAR_TAG = re.compile(r"(START|CLOSE)_(\w+?)(?:_\d+)?")
_INHERITED = re.compile(r"xml:space|xml:lang|xmlns(?::.*)?")
_INDENT = re.compile(r"\r?\n[ \t]*\Z")


def read(source: str, direction: Direction) -> Spliced:
    items = find_items(source)
    if local_name(root := root_of(items)) != "xliff":
        raise Malformed(line_at(source, root.start), f"this is not XLIFF: its root is <{root.name}>")
    return Spliced(source, _Job(source, items, root, direction).slots())


class _Job:
    def __init__(self, source: str, items: list[Item], root: Item, direction: Direction) -> None:
        self._source, self._items, self._direction = source, items, direction
        self._starts = [item.start for item in items]
        # An extension's elements may have the same names, under another prefix.
        self._prefix = root.name.removesuffix("xliff")
        self._header = "xliff" if root.get("version").startswith("2") else "file"
        self._children: defaultdict[Item | None, dict[str, Item]] = defaultdict(dict)
        for item in items:
            item.name = item.name.removeprefix(self._prefix)
            if item.role is not Role.END:
                self._children[item.parent].setdefault(item.name, item)
        # Only the file's languages count, so the scopes are given none.
        Scopes(Direction("", ""), (), ()).settle(items)
        mark_escaped_html(source, items)

    def slots(self) -> Iterator[Slot]:
        for item in self._items:
            if item.role is not Role.START:
                continue
            if item.name == self._header:
                yield from self._check_languages(item, *_LANGUAGES[item.name])
            elif item.name in _FOR_REVIEW and not any(map(_is_locked, (item, item.parent or item))):
                yield from self._fill(item)

    def _check_languages(self, tag: Item, source: str, target: str) -> Iterator[Slot]:
        """Refuse a file for other languages, and name the target language in one that does not."""
        for name, direction in (source, self._direction), (target, self._direction.reverse):
            if is_language(code := tag.get(name)) and are_languages(direction) and not is_source(code, direction):
                wanted = "from {} to {}".format(*self._direction)
                cause = f'{name} is "{code}", but this is a translation {wanted}'
                raise Malformed(line_at(self._source, tag.start), cause)
        if not tag.get(target):
            yield set_attribute(self._source, tag, target, language_tag(self._direction.target))

    def _fill(self, unit: Item) -> Iterator[Slot]:
        """Give the slots that write a unit's target and its state, if it needs one."""
        children = self._children[unit]
        original, target = children.get("seg-source") or children.get("source"), children.get("target")
        stateful = unit if unit.name == "segment" else target
        state = stateful.get("state") if stateful else ""
        if not original or not self._content(original) or state in _FINISHED:
            return
        if not self._has_prose(original) and not unit.translated:
            return
        review = _FOR_REVIEW[unit.name]
        if not target:
            slots = [self._new_target(original, {} if stateful else review)]
        elif self._is_empty(target) or (state in _UNTRANSLATED and self._content(target) == self._content(original)):
            slots = [self._filled(target, original)]
        else:
            segments = {segment.get("mid"): segment for segment in self._segments(original)}
            empty = (each for each in self._segments(target) if self._is_empty(each) and each.get("mid") in segments)
            slots = [self._filled(each, segments.pop(each.get("mid"))) for each in empty]
        if slots and stateful:
            yield from (set_attribute(self._source, stateful, name, value) for name, value in review.items())
        yield from slots

    def _new_target(self, original: Item, attributes: dict[str, str]) -> Slot:
        """Return the slot that puts a target after its source, on a line of its own if the source has one."""
        inherited = {name: original.get(name) for name in original.attributes if _INHERITED.fullmatch(name)}
        if "xml:lang" in inherited:
            inherited["xml:lang"] = language_tag(self._direction.target)
        written = "".join(
            ' {}="{}"'.format(name, value.replace('"', "&quot;")) for name, value in (inherited | attributes).items()
        )
        indent = _INDENT.search(self._source, max(0, original.start - 200), original.start)
        name = f"{self._prefix}target"
        start = f"{indent[0] if indent else ''}<{name}{written}>"
        return self._put(original.stop, original.stop, original, start, f"</{name}>")

    def _filled(self, element: Item, original: Item) -> Slot:
        """Return the slot that gives an element the translation of another as its content."""
        if element.role is Role.START:
            return self._put(element.end, self._content_end(element), original)
        return self._put(element.end - len("/>"), element.end, original, ">", f"</{self._prefix}{element.name}>")

    def _put(self, start: int, end: int, original: Item, before: str = "", after: str = "") -> Slot:
        return embedded(start, end, self._translation(original), lambda content: before + content + after, always=True)

    def _translation(self, original: Item) -> Spliced:
        """Return the content of a source as a document."""
        source, inside = self._source, list(fold(self._inside(original), lambda item: _CODES.get(item.name)))
        _protect_marked(inside)
        with_text = {item.parent for item in inside if item.is_prose(source)}
        for item in inside:
            item.block = item.get("mtype") == "seg" or (item.name == CDATA and item.parent not in with_text)
        spread_blocks(inside)
        sections = [item for item in inside if item.name == CDATA and item.block]
        slots = [slot for section in sections for slot in cdata_slots(source, section, self._direction)]
        slots += passages(source, _with_roles(fold_untranslated(source, inside)), XML_TEXT)
        return Spliced(source, slots, original.end, self._content_end(original))

    def _inside(self, element: Item) -> list[Item]:
        """Return the items between an element's tags."""
        first, last = (bisect_left(self._starts, offset) for offset in (element.end, element.stop))
        return self._items[first : last - 1]

    def _segments(self, element: Item) -> list[Item]:
        """Return the segments of version 1.2 in an element, but none within another."""
        segments: list[Item] = []
        for item in self._inside(element):
            if item.get("mtype") == "seg" and not (segments and item.start < segments[-1].stop):
                segments.append(item)
        return segments

    def _content_end(self, element: Item) -> int:
        return max(element.end, self._starts[bisect_left(self._starts, element.stop) - 1])

    def _content(self, element: Item) -> str:
        return self._source[element.end : self._content_end(element)].strip(SPACES)

    def _is_empty(self, element: Item) -> bool:
        return self._content(element) in ("", "<![CDATA[]]>")

    def _has_prose(self, element: Item) -> bool:
        return any(item.translated and item.is_prose(self._source) for item in self._inside(element))


def _protect_marked(items: list[Item]) -> None:
    """Leave untranslated what stands between `<sm translate="no"/>` and its `<em/>`."""
    open_markers = set()
    for item in items:
        if item.name == "sm" and item.get("translate") == "no":
            open_markers.add(item.get("id"))
        elif item.name == "em":
            open_markers.discard(item.get("startRef"))
        item.translated &= not open_markers


def _with_roles(items: list[Item]) -> list[Item]:
    """Give each code its role. Those that start and end something are a pair if they are siblings, and nest."""
    open_codes: defaultdict[Item | None, list[tuple[str, Item]]] = defaultdict(list)
    for item in items:
        if item.block:
            open_codes.clear()
        if item.name not in _CODES:
            continue
        item.role = Role.BREAK if item.get("ctype") == "lb" or item.get("subType") == "xlf:lb" else _CODES[item.name]
        key = item.get("startRef") or item.get("rid") or item.get("id")
        if item.name == "x" and (tag := _ANGULAR_TAG.fullmatch(key)):
            item.role, key = Role.OPENING if tag[1] == "START" else Role.MARK, tag[2]
        siblings = open_codes[item.parent]
        if item.role is Role.OPENING:
            siblings.append((key, item))
        elif item.role is Role.MARK and item.name not in ("it", "cp") and siblings and siblings[-1][0] == key:
            siblings.pop()[1].role, item.role = Role.START, Role.END
    return items


def _is_locked(tag: Item) -> bool:
    """Return whether a unit is approved, or locked by an attribute of some tool's own, such as `mq:locked`."""
    locks = (each.value for name, each in tag.attributes.items() if name.rpartition(":")[2] in ("approved", "locked"))
    return any(value in ("yes", "true", "locked") for value in locks)
