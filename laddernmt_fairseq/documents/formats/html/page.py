"""Finding the prose of HTML: the passages between its blocks, and the attributes that people read."""

import html
import re
from collections.abc import Iterator, Sequence
from functools import partial

from ....base.direction import Direction
from ....base.languages import Language
from ...inline import Role, prose
from ..markup.items import Attribute, Item, fold, fold_untranslated, names, nest, pair, set_attribute, spread_blocks
from ..markup.passages import Spelling, escape, passages
from ..markup.scopes import Scopes, are_languages
from ..splicing import Slot, Spliced
from .templates import CHOICE, TEMPLATE, Templates
from .tokens import BLOCKS, INLINE, RAW_TEXT, TAG_CODES, VERBATIM, VOID, character_data, find_items

# These are found only within sentences, so a link beside or in them is no menu's.
_WITHIN_TEXT = INLINE - {"br", "img", "span"}
_OPENERS = names("bx sc sm")
_ROOTS = names("html body")
# The font of such an element draws its word as an icon.
_ICON = re.compile(r"(?<!\S)(?:mat-icon|material-(?:icons|symbols)\S*)(?!\S)")
_MENU_SEPARATOR = re.compile(r"[\s|/·•»›>–—-]*")
# Besides one of its own kind, and a paragraph if it is a block, a start tag ends these.
_ALSO_ENDS = {"dd": ["dt"], "dt": ["dd"], "td": ["th"], "th": ["td"], "tr": ["td", "th"], "body": ["head"]}

# WHATWG's translatable attributes and ARIA's, with the elements that have them.
_ATTRIBUTES = {
    "abbr": names("th"),
    "alt": names("area img input"),
    "download": names("a area"),
    "label": names("optgroup option track"),
    "placeholder": names("input textarea"),
}
_GLOBAL_ATTRIBUTES = names("title aria-label aria-description aria-placeholder aria-roledescription aria-valuetext")
_PROSE_METADATA = re.compile(r"keywords|(?:og:|twitter:|dc\.)?(?:title|description|image:alt)", re.I)
# In a value, `&copy=1` is no reference.
_NO_REFERENCE = re.compile(r"&(?=[A-Za-z\d]+(?![A-Za-z\d;]))")
# Its end may stand beyond a tag. ICU's `{{name} runs}` and `{%d dogs}` are none.
_TEMPLATE_START = re.compile(rf"\{{(?=%[-+\s]|\{{(?!{CHOICE}|[^{{}}]*\}}(?!\}})))")
_RIGHT_TO_LEFT = names("Adlm Arab Hebr Mand Nkoo Rohg Samr Syrc Thaa")


def read(source: str, direction: Direction) -> Spliced:
    """Read a page or a fragment. Nothing is refused."""
    templates = Templates(source)
    items = list(find_items(source, templates))
    pair(items)
    for item in items:
        if item.name in VOID and item.role is Role.OPENING:
            item.role = Role.MARK
        item.keeps_space = item.name in ("pre", "textarea")
    nest(items, _ended_by)
    scopes = Scopes(direction, VERBATIM, {item for item in items if item.name in _ROOTS and item.role is not Role.END})
    scopes.settle(items)
    for item in items:
        if item.parent and item.parent.name in RAW_TEXT - {"textarea"}:
            item.translated = item.parent.translated = False
        if item.name in _OPENERS and item.role is Role.MARK:
            item.role = Role.OPENING
    items = list(fold(items, _code_role))
    _mark_blocks(source, items)
    slots = list(passages(source, fold_untranslated(source, items), _TEXT))
    for tag in scopes.tags:
        for name, attribute in tag.attributes.items():
            if _is_prose(tag, name):
                slots += _value_slots(source, templates, attribute)
    return Spliced(source, [*slots, *scopes.relabel(source), *_turned(source, scopes)])


def visible_text(source: str) -> str:
    """Return the prose of a page or a fragment, in whatever language."""
    return " ".join(map(prose, read(source, Direction("", "")).texts))


def _escape(text: str, quote: str = "") -> str:
    """Escape prose, also from a template engine: `&#123;&#123; a }}` must not come out as a variable."""
    escaped = TEMPLATE.sub(lambda tag: tag[0].replace("{", "&#123;"), escape(text))
    escaped = _TEMPLATE_START.sub("&#123;", escaped)
    return escaped.replace(quote, html.escape(quote)) if quote else escaped


_TEXT = Spelling(html.unescape, _escape, "&#10;")


def _ended_by(name: str) -> list[str]:
    """Return the elements that a start tag ends, if they have no end tag."""
    return [name, *_ALSO_ENDS.get(name, []), *["p"] * (name in BLOCKS)]


def _code_role(element: Item) -> Role | None:
    """Return the role of an element that takes no word's place, and whose content is no prose."""
    is_icon = element.role is Role.START and _ICON.search(f"{element.name} {element.get('class')}")
    return Role.MARK if is_icon or element.name in ("rt", "rp") else TAG_CODES.get(element.name)


def _mark_blocks(source: str, items: Sequence[Item]) -> None:
    """Mark the tags that end a passage."""
    with_text = {
        item.parent
        for item in items
        if (item.role is None and not _MENU_SEPARATOR.fullmatch(html.unescape(source[item.start : item.end])))
        or (item.role is Role.START and item.name in _WITHIN_TEXT)
    }
    # The blocks of a drawing or a formula, such as its `title`, end no sentence round it.
    drawn: set[Item | None] = set()
    for item in items:
        if item.name in ("svg", "math") or item.parent in drawn:
            drawn.add(item)
        if item.role is Role.END or not item.name or (item.parent in drawn and not item.translated):
            continue
        # Links with no words between them are a menu.
        beside_text = item.parent in with_text or bool(item.parent and item.parent.name in _WITHIN_TEXT)
        item.block |= item.name in BLOCKS or not (item.name in INLINE or beside_text)
        if item.name == "br":
            item.block = not source[item.end : item.end + 200].lstrip()[:1].islower()
    spread_blocks(items)


def _is_prose(tag: Item, attribute: str) -> bool:
    if attribute == "content":
        return tag.name == "meta" and bool(_PROSE_METADATA.fullmatch(tag.get("name") or tag.get("property")))
    if attribute == "value":
        # A form sends the value of a submit button that has a name, and its server may test for it.
        kind = tag.get("type").lower()
        return tag.name == "input" and (kind in ("button", "reset") or (kind == "submit" and not tag.get("name")))
    return attribute in _GLOBAL_ATTRIBUTES or tag.name in _ATTRIBUTES.get(attribute, ())


def _value_slots(source: str, templates: Templates, attribute: Attribute) -> Iterator[Slot]:
    quote = source[attribute.start - 1]
    is_quoted = quote in "\"'"
    items = list(character_data(source, templates, attribute.start, attribute.end))
    spelling = Spelling(_unescape_value, partial(_escape, quote=quote if is_quoted else '"'), "&#10;")
    if is_quoted:
        yield from passages(source, items, spelling)
    elif len(items) == 1:
        yield from map(_quoted, passages(source, items, spelling))


def _unescape_value(raw: str) -> str:
    return html.unescape(_NO_REFERENCE.sub("&amp;", raw))


def _quoted(slot: Slot) -> Slot:
    return slot._replace(fill=lambda translations: ['"', *slot.fill(translations), '"'])


def _turned(source: str, scopes: Scopes) -> Iterator[Slot]:
    """Give the slots that set `dir` wherever the language is set, if the target's script runs the other way."""
    for tag in scopes.tags:
        if tag.translated and (scopes.language(tag) or tag in scopes.roots) and are_languages(scopes.direction):
            old, new = map(_writing_direction, scopes.direction)
            if old != new and tag.get("dir").lower() in ("", old):
                yield set_attribute(source, tag, "dir", new)


def _writing_direction(code: str) -> str:
    language = Language.of(code)
    return "rtl" if (language.likely() or language).script in _RIGHT_TO_LEFT else "ltr"
