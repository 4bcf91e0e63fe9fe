"""The text of a subtitle, as SRT and WebVTT both write it."""

import math
import re
from collections.abc import Callable
from functools import partial

from ..document import Document
from ..inline import Code, Role, Text, written
from .tags import Tags, decode_entities
from .units import Markup, Unit, cut, fixed
from .wrapping import LineBreak, evenly

# The longest line that guides for subtitlers allow.
LINE_WIDTH = 42
_TAGS = r"(?:<[^<>\n]{1,200}>|\{[^{}\n]{1,200}\})"
_PIECES = re.compile(
    r"(?P<voice></?v\b[^<>\n]*>)|(?P<time><\d[\d:.]+>)|(?P<word><lang\b[^<>]*>[^<>]*</lang>)"
    r"|(?P<mark><rt\b[^<>]*>[^<>]*</rt>|\{(?:\\|[yYcCfFsSP]:)[^{}\n]*\})|(?P<tag></?[A-Za-z][^<>\n]*>)"
    # Another speaker is marked by a dash, by chevrons, or by a name in capitals.
    r"|(?P<speaker>[-–—‐](?!-)|>>+|(?:&gt;){2,}|\b[A-ZÀ-ÞА-Я][A-ZÀ-ÞА-Я0-9 .'#]{1,30}:(?!\d))"
    r"|(?P<sound>[\[\]♪♫♬]|\\N)|(?P<bracket>[()])|(?P<blank>\r?\n\s*\n)|(?P<line>\r?\n)"
)
_LINE_START = re.compile(rf"(?:\A|\n)(?:{_TAGS}|[-–—‐> ]|&gt;){{0,9}}\Z|[.!?\]] \Z")
_STYLED_LINE = re.compile(r"(?:\{[^{}]*\})*((?:<[A-Za-z][^<>]*>)+)[^<>]+((?:</[^<>]*>)+)")


def read(cue: str, entities: dict[str, str], escape: Callable[[str], str] = str) -> Document:
    """Read a cue. Each speaker's words and each sound are one text, over however many lines they run.

    A translation is written with the format's `entities` and those of the cue itself, and then goes through `escape`.
    """
    text, spelling = decode_entities(_text(cue))
    times = [part for part in text if isinstance(part, Markup) and part.name == "time"]

    def render(text: Text) -> str:
        return written(text, lambda words: escape(words.translate(str.maketrans(entities) | spelling)))

    # A cue of several lines has no room for one more.
    wrap = partial(evenly, widest=LINE_WIDTH if "\n" not in cue else math.inf)
    return Unit(text, render, wrap, times)


def _text(cue: str) -> Text:
    lines = [_STYLED_LINE.fullmatch(line) for line in cue.split("\n")]
    styles = {line.groups() if line else None for line in lines}
    if len(lines) > 1 and len(styles) == 1 and (first := lines[0]):
        # Each line has the same tags round it, so the new lines will too.
        opening, closing = first.groups()
        words = cue[first.end(1) : -len(closing)].replace(f"{closing}\n{opening}", "\n")
        between = f"{closing}\n{opening}"
        if "<" not in words:
            text = [_with_line_end(part, between) for part in _pieces(words, apart=False)]
            return [fixed(cue[: first.end(1)]), *text, fixed(closing)]
    # Lines in different colours are different speakers.
    return _pieces(cue, apart=len(styles) > 1 and None not in styles)


def _with_line_end(part: str | Code, line_end: str) -> str | Code:
    return LineBreak(line_end, part.role) if isinstance(part, LineBreak) else part


def _pieces(cue: str, apart: bool) -> Text:
    tags, in_sound = Tags(cue), False

    def piece(found: re.Match[str]) -> str | Code:
        nonlocal in_sound
        raw, kind = found[0], found.lastgroup
        starts_line = _LINE_START.search(cue, max(0, found.start() - 200), found.start())
        if kind == "tag":
            code = tags.code(raw)
            return fixed(raw) if starts_line and code.role not in (Role.START, Role.END) else code
        if kind == "line" and not apart:
            return LineBreak(raw, Role.BREAK)
        if kind == "time":
            return Markup(raw, Role.OPENING, "time")
        if kind == "word" or (kind == "mark" and not starts_line):
            return Code(raw, Role.WORD if kind == "word" else Role.MARK)
        if kind == "bracket":
            # Round brackets that start a line hold a sound. Others are part of the sentence.
            is_sound, in_sound = starts_line if raw == "(" else in_sound, raw == "(" and bool(starts_line)
            return fixed(raw) if is_sound else raw
        return raw if kind == "speaker" and not starts_line else fixed(raw)

    return cut(cue, _PIECES, piece)
