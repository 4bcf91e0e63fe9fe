"""Tags and entities within a message, a cue or a paragraph that is not itself HTML."""

import re
from html import unescape

from ...base.direction import Direction
from ..inline import Code, Role, Text, joined, prose
from . import html
from .units import Markup, cut

TAG = r"</?\w[\w:.-]{0,60}(?:\s[^<>=]{1,100}=[^<>]{0,2000})?\s?/?>"
# A whole element that holds code, is marked as not to be translated, is empty, or is a short index.
ELEMENT = (
    r"(?is:<(?P<kept>code|kbd|samp|tt|var|pre|script|style|[a-z]+(?=\s[^<>]{0,200}(?:translate=.?no|notranslate)))"
    r"(?:\s[^<>]{0,1000})?>.{0,2000}?</(?P=kept)>"
    r"|<(?P<empty>\w+)(?:\s[^<>]{0,1000})?></(?P=empty)>|<su[bp]>[^<>]{1,4}</su[bp]>)"
)
ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
_NAME = re.compile(r"<(/?)([\w:-]*)")
_ENTITY = re.compile(r"&(?:[A-Za-z]\w{1,30}|#\d{1,7}|#[xX][0-9a-fA-F]{1,6});")
_BLOCKS = re.compile(r"p|div|[dou]l|li|d[dt]|h[1-6r]|table|t[dhr]|tbody|thead|blockquote|details|summary")


class Tags:
    """Makes codes of the tags in one source. With a `direction`, attributes such as `title` are translated too."""

    def __init__(self, source: str, direction: Direction | None = None) -> None:
        self._direction = direction
        self._closed = {name.lower() for slash, name in _NAME.findall(source) if slash}

    def code(self, raw: str) -> Markup:
        """Return the code for a tag or a whole element. A lone tag such as `<file>` stands for a word."""
        slash, name = _NAME.findall(raw)[0]
        name, whole = name.lower(), "</" in raw[1:] or raw.endswith("/>")
        if name in ("br", "img"):
            role = Role.BREAK
        elif name in self._closed and not whole:
            role = Role.END if slash else Role.START
        else:
            role = Role.MARK if name in ("a", "i", "sub", "sup", "wbr") else Role.WORD
        inner = html.read(raw, self._direction) if self._direction and "=" in raw and "</" not in raw else None
        return Markup(raw, role, name, bool(_BLOCKS.fullmatch(name)), inner if inner and inner.texts else None)


def decode_entities(text: Text) -> tuple[Text, dict[int, str]]:
    """Return a text with characters in the place of entities, and the table that spells them so again.

    An entity becomes a code if its character is not printed, or if the text also has that character as it is.
    """
    bare = set(_ENTITY.sub("", prose(text)))
    spelling = {}

    def decode(found: re.Match[str]) -> str | Code:
        character = unescape(found[0])
        if len(character) != 1 or character in bare or not (character.isprintable() or character == "\xa0"):
            return Code(found[0], Role.MARK)
        spelling[ord(character)] = found[0]
        return character

    parts = (cut(part, _ENTITY, decode) if isinstance(part, str) else [part] for part in text)
    return joined(piece for part in parts for piece in part), spelling
