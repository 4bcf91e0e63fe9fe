"""Android's string resources: XML whose prose has backslash escapes as well."""

import re
from collections.abc import Sequence

from ..inline import Role, Text
from .markup.items import Item, names
from .markup.passages import Spelling, escape, legal
from .markup.xml_items import XML_TEXT, root_of
from .splicing import Slot

_LISTS = names("string-array plurals")
# A quote that is not escaped is no part of the string.
_ESCAPE = re.compile(r'\\(?:u([\da-fA-F]{4})|(.))|"', re.S)
_SPECIAL = re.compile(r"""[\\'"\n\t]""")
_REFERENCE = re.compile(r"\s*[@?][\w+*]")
_LETTERS = {"n": "\n", "t": "\t"}
_ESCAPED = {character: letter for letter, character in _LETTERS.items()}


def is_resources(items: Sequence[Item]) -> bool:
    root = root_of(items)
    return root.name == "resources" and all(
        item.get("name") for item in items if item.parent is root and item.name == "string" and item.role is Role.START
    )


def keep_to_strings(source: str, items: Sequence[Item]) -> None:
    """Leave out colours, styles and the like, references to other resources, and the `xliff:g` of a placeholder."""
    root = root_of(items)
    in_strings: set[Item | None] = set()
    for item in items:
        if _is_string(item, root) and not _REFERENCE.match(source, item.end):
            in_strings.add(item)
            # Within quotes, every space counts.
            item.keeps_space = source.startswith('"', item.end)
        elif item.parent in in_strings and item.name != "g":
            in_strings.add(item)
            item.keeps_space |= bool(item.parent and item.parent.keeps_space)
        else:
            item.translated = False


def guarded(source: str, slot: Slot) -> Slot:
    """Return a slot that also minds a string's ends, where spaces are dropped and `@` or `?` starts a reference."""
    raw = source[slot.start : slot.end]

    def fill(translations: Sequence[Text]) -> Text:
        parts = list(slot.fill(translations))
        if raw.startswith('"') and raw.endswith('"'):
            return ['"', *parts, '"']
        if parts and isinstance(parts[0], str):
            parts[0] = re.sub("^[@?]", r"\\\g<0>", re.sub("^ ", r"\\u0020", parts[0]))
        if parts and isinstance(parts[-1], str):
            parts[-1] = re.sub(" $", r"\\u0020", parts[-1])
        return parts

    return slot._replace(fill=fill, always=not slot.texts)


def _is_string(item: Item, root: Item) -> bool:
    if item.role is not Role.START or not item.parent:
        return False
    return item.name == "string" if item.parent is root else item.name == "item" and item.parent.name in _LISTS


def _unescape(raw: str) -> str:
    text = _ESCAPE.sub(
        lambda found: chr(int(found[1], 16)) if found[1] else _LETTERS.get(found[2], found[2] or ""), raw
    )
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # It joins the halves of an emoji.


def _escape(text: str) -> str:
    escaped = _SPECIAL.sub(lambda found: "\\" + _ESCAPED.get(found[0], found[0]), legal(text))
    return escaped.replace("  ", r" \u0020")


TEXT = Spelling(lambda raw: _unescape(XML_TEXT.unescape(raw)), lambda text: escape(_escape(text)))
IN_CDATA = Spelling(_unescape, _escape)
