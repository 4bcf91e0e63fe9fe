"""Writing a translated paragraph, heading or cell, so that its markup parses as it did and its prose as prose."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import TypeGuard

from ...inline import Code, Role, Text, joined, prose, written
from ..tags import Tags
from ..units import Markup, is_space
from ..wrapping import LineBreak
from .parser import Context, parse_blocks, parse_inline
from .reading import EMPHASIS, parts

# Each of these can be syntax anywhere, or beside a code. An underscore within a word cannot.
_SPECIAL = re.compile(
    r"[\\`*\[\]<~$|{]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])|:(?=//|\S+:|::)|(?<=www)\.|\A[-+=#>:(!?^]|[!#]\Z"
)
# At the start of a line, this starts a list's item or a rule in some containers, though not in all.
_MARKER = re.compile(r"\A(\d{1,9}(?=[.)](?:\s|\Z))|(?=[-+*](?:\s|\Z)|[-*_ ]+\Z))")


def write_inline(text: Text, spelling: dict[int, str], frame: str, context: Context) -> str | None:
    """Return the plainest spelling of a text that parses back as that text, when it is put into the `frame`."""
    text = _tightened(text)
    wanted = _outline(text)
    for attempt in _spellings(text, spelling, starts_line=frame.startswith("{}")):
        blocks = parse_blocks(frame.format(attempt), {})
        if len(blocks) == 3 and blocks[1].content == attempt:
            found = parts(parse_inline(attempt, context.env), Tags(attempt))
            if _outline(found) == wanted:
                return attempt
    return None


def _spellings(text: Text, spelling: dict[int, str], starts_line: bool) -> Iterator[str]:
    def spelled(text: Iterable[str | Code], escaped: bool = True) -> str:
        return _written(joined(text), spelling, escaped, starts_line)

    # Renderers differ on what is maths or a footnote.
    may_be_maths = "$" in prose(text) and re.search(r"\$[^$]*[^\s$]\$|\$\$", written(text))
    if not may_be_maths and "[^" not in prose(text):
        yield spelled(text, escaped=False)
    yield spelled(text)
    # Underscores are no emphasis within a word.
    starred = [replace(part, raw=part.raw.replace("_", "*")) if _is_emphasis(part) else part for part in text]
    yield spelled(starred)
    yield spelled(_flanked(starred))
    yield spelled(_flanked(text))
    text = _tightened(list(_parted(text)))
    yield spelled(text)
    tagged = [replace(part, raw=_as_tag(part)) if _is_emphasis(part) else part for part in text]
    yield spelled(tagged)
    yield spelled(" " if isinstance(part, LineBreak) else part for part in tagged)


def _written(text: Text, spelling: dict[int, str], escaped: bool, starts_line: bool) -> str:
    def escape(words: str) -> str:
        if not escaped:
            return words.translate(spelling)
        special = {found.start() for found in _SPECIAL.finditer(words)}
        return "".join(
            spelling.get(ord(character), "\\" * (place in special) + character) for place, character in enumerate(words)
        )

    pieces = []
    for part in text:
        pieces.append(written([part], escape))
        if starts_line and isinstance(part, str):
            pieces[-1] = _MARKER.sub(r"\1\\", pieces[-1])
        starts_line = isinstance(part, Code) and part.raw.rstrip(" \t").endswith("\n")
    return "".join(pieces)


def _is_emphasis(part: str | Code) -> TypeGuard[Markup]:
    return isinstance(part, Markup) and part.name in EMPHASIS.values()


def _as_tag(code: Markup) -> str:
    return f"<{code.name}>" if code.role is Role.START else f"</{code.name}>"


def _tightened(text: Text) -> Text:
    """Move spaces from the inner edges of emphasis to its outside."""
    result: Text = []
    pieces = (re.split(r"(\s)", part) if isinstance(part, str) else [part] for part in text)
    for part in filter(None, chain.from_iterable(pieces)):
        place = len(result)
        if is_space(part):
            while place and _is_emphasis(last := result[place - 1]) and last.role is Role.START:
                place -= 1
        elif _is_emphasis(part) and part.role is Role.END:
            while place and is_space(result[place - 1]):
                place -= 1
        result.insert(place, part)
    return joined(_single_spaced(result))


def _single_spaced(text: Text) -> Iterator[str | Code]:
    """Make one space or line break of each run, and none at the edge of a line, where it would have a meaning."""
    gap: Text = []
    starts_line = True
    for part in text:
        if part == " " or isinstance(part, LineBreak):
            gap.append(part)
            continue
        raw = written([part])
        if gap and not starts_line and not raw.lstrip(" ").startswith("\n"):
            yield next((space for space in gap if space != " "), " ")
        yield part
        gap, starts_line = [], raw.rstrip(" \t").endswith("\n")


def _parted(text: Text) -> Iterator[str | Code]:
    """Put a space between a code such as an address or a formula, and whatever could run into it."""
    for before, after in zip(text, [*text[1:], " "], strict=True):
        yield before
        is_safe = re.search(r"[\s(]\Z", written([before])) or re.match(r"[.,;:!?)]?(\s|\Z)", written([after]))
        if not is_safe and any(
            isinstance(code, Code) and code.role in (Role.WORD, Role.MARK) for code in (before, after)
        ):
            yield " "


def _flanked(text: Text) -> Iterator[str | Code]:
    """Write a letter that touches emphasis from outside as an entity, which counts as punctuation there."""
    for before, part, after in zip(["", *text], text, [*text[1:], ""], strict=False):
        if isinstance(part, str):
            if _is_emphasis(before) and before.role is Role.END and part[0].isalnum():
                yield Code(f"&#{ord(part[0])};", Role.MARK)
                part = part[1:]
            if _is_emphasis(after) and after.role is Role.START and part[-1:].isalnum():
                yield part[:-1]
                part = Code(f"&#{ord(part[-1])};", Role.MARK)
        yield part


def _outline(text: Iterable[str | Code]) -> list[tuple[bool, str]]:
    """Return what a text shows, whatever its spaces, its escapes and its marks for emphasis."""
    unspaced = ("".join(part.split()) if isinstance(part, str) else part for part in text if not is_space(part))
    return [
        (isinstance(part, str), _as_tag(part) if _is_emphasis(part) else written([part]).strip())
        for part in joined(unspaced)
    ]
