"""One message of a program, as a JSON table or a gettext catalogue holds it."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from ...base.direction import Direction
from ..document import Document
from ..inline import Code, Role, Text, prose, written
from .tags import ELEMENT, ENTITIES, TAG, Tags, decode_entities
from .units import Markup, Unit, cut, fixed
from .wrapping import MIN_WIDTH, LineBreak


class Syntax(NamedTuple):
    """How the program that shows a message fills in its arguments."""

    directive: str
    doubled: str = ""  # The characters that are written twice to stand for themselves.
    positions: bool = False  # `%2$s` takes the second argument.


# With no word on the syntax, only the commonest directives that take their arguments in turn are told from prose.
UNKNOWN = Syntax(r"(?<!%)%[-+0]?\d?(?:\.\d)?l{0,2}[sdifu@](?![a-z])|(?<!\{)\{(?::[^{}]{1,20})?\}")
_NAMES_ARGUMENT = re.compile(r"%(?:\d+\$|[({]|<(?!PRI)|m$)|\{[^:!}]")
_PIECES = (
    rf"(?P<tag>{ELEMENT}|{TAG})"
    r"|(?P<link>\[(?=[^\[\]\n]{1,200}\]\([^()\s]{1,2000}\)))|(?P<target>\]\([^()\s]{1,2000}\))"
    r"""|(?P<word>\b[a-z]{2,10}://[^\0\s<>"'`{}|]{0,2000}[\w/=]|@(?:\.\w+)?:[\w.]*\w|\$t\([^()]{1,300}\)"""
    # Sphinx's code and cross-references, and a command's options.
    r"|``[^`\0]{1,300}``|(?<![\w:]):[\w:]{1,40}:`[^`\0]{1,300}`|(?<![^\s\[(])-[A-Za-z](?=[\s,.\])]|\Z))"
    r"|(?P<mark>\x1b\[[\d;]*m|[\ud800-\udfff])"
    # Bars part the plural forms of Vue, Polyglot and Laravel, which may start with their range.
    r"|(?P<apart>[\x00-\x1f\x7f\x85\u2028\u2029]|(?<![.!?\s]) {2,}|\|+(?: ?[\[{][\d,* ]{1,20}[\]}])?)"
    r"|(?P<brace>[{}])"
)


@cache
def _pattern(syntax: Syntax) -> re.Pattern[str]:
    doubled = "|".join(re.escape(character * 2) for character in syntax.doubled) or "(?!)"
    # Directives with only marks between them, as in %s:%d, stay together.
    directives = rf"(?:{syntax.directive})(?:[-:/.,=_x]?(?!{doubled})(?:{syntax.directive}))*"
    return re.compile(rf"(?P<doubled>{doubled})|(?P<directive>{directives})|(?P<wrap>\0 *)|{_PIECES}")


def directives(message: str, syntax: Syntax) -> list[re.Match[str]]:
    doubled = "".join(f"{re.escape(character * 2)}|" for character in syntax.doubled)
    return [found for found in re.finditer(f"{doubled}({syntax.directive})", message) if found[1]]


def takes_next_argument(directive: str) -> bool:
    """Tell a directive such as `%s` from one that names its argument, such as `%(name)s` or `{0}`."""
    return not _NAMES_ARGUMENT.match(directive)


def read(message: str, direction: Direction, syntax: Syntax = UNKNOWN, wrapped: bool = False) -> Document:
    """Read a message. If it may be `wrapped`, a sentence that runs over several lines is one text."""
    text, spelling = decode_entities(_text(message, direction, syntax, wrapped and "\0" not in message))
    if any(isinstance(part, Markup) and part.role is Role.END and part.name for part in text):
        # The message is HTML. A mark that it has as it is, such as an access key's, stays so.
        spelling = {ord(mark): entity for mark, entity in ENTITIES.items() if mark not in prose(text)} | spelling
    spelling |= {ord(character): character * 2 for character in syntax.doubled}

    codes = [part for part in text if isinstance(part, Code) and not isinstance(part, LineBreak)]
    in_turn = [code for code in codes if any(takes_next_argument(found[0]) for found in directives(code.raw, syntax))]
    if syntax.positions and not any("*" in found[0] for found in directives(message, syntax)):
        return Unit(text, lambda text: _write(_numbered(text, in_turn, syntax), spelling))
    # A tag cannot change places with a word, so then all codes keep their order.
    ordered = in_turn if len(in_turn) < 2 or all(code.role is Role.WORD for code in in_turn) else codes
    return Unit(text, lambda text: _write(text, spelling), ordered=ordered)


def _write(text: Text, spelling: dict[int, str]) -> str:
    return written(text, lambda words: words.translate(spelling))


def _text(message: str, direction: Direction, syntax: Syntax, wrapped: bool) -> Text:
    tags, depth = Tags(message, direction), 0

    def piece(found: re.Match[str]) -> str | Code:
        nonlocal depth
        raw, kind = found[0].replace("\0", "\n") if wrapped else found[0], found.lastgroup
        if kind == "doubled":
            return raw[0]
        if kind == "brace":
            depth = max(0, depth + (1 if raw == "{" else -1))
            return raw
        if kind == "wrap" and wrapped:
            return LineBreak(raw, Role.BREAK)
        if kind in ("wrap", "apart"):
            # Braces hold a placeholder or the branches of an ICU message, which must reach the pipeline whole.
            return raw if depth else fixed(raw)
        if kind in ("link", "target"):
            return Markup(raw, Role.START if kind == "link" else Role.END)
        if kind == "tag":
            code = tags.code(raw)
            ends_line = code.name == "br" and not found.string[found.end() : found.end() + 9].lstrip()[:1].islower()
            # An attribute is left alone if the program would read its translation as a format.
            inner = None if syntax.doubled or directives(raw, syntax) else code.inner
            return replace(code, fixed=(code.fixed or ends_line) and not depth, inner=inner)
        return Code(raw, Role.MARK if kind == "mark" else Role.WORD)

    return cut("".join(_marked_wraps(message)) if wrapped else message, _pattern(syntax), piece)


def _marked_wraps(message: str) -> Iterator[str]:
    """Put a null character in the place of each line feed that only wraps a sentence."""
    lines = message.split("\n")
    width = max(map(len, lines))
    for line, following in zip(lines, lines[1:], strict=False):
        words = following.lstrip(" ")
        aligned = _last_column(line) == len(following) - len(words) and not _last_column(words)
        is_full = len(line) + 1 + len(words.partition(" ")[0]) > width and ":" not in words
        runs_on = len(line) >= MIN_WIDTH * 3 // 4 and (line[-1].isalnum() or line[-1] == ",")
        # Such a line feed within a tag or a placeholder is no part of the prose.
        closed = line.rfind("<") <= line.rfind(">") and line.rfind("{") <= line.rfind("}")
        wraps = aligned and runs_on and closed and (words[:1].islower() or (words[:1].isalpha() and is_full))
        yield line + ("\0" if wraps else "\n")
    yield lines[-1]


def _last_column(line: str) -> int:
    """Return where a line's prose starts: after its indent, its bullet, or the option that it explains."""
    found = re.match(r"(?:.*(?:[^.!?\s]  |\t))?\s*(?:[-*•] |\d+[.)] )?", line)
    return found.end() if found else 0


def _numbered(text: Text, in_turn: list[Code], syntax: Syntax) -> Text:
    """Give each directive the position of its argument, if the translation has changed their order."""
    moving = set(in_turn)
    if [part for part in text if part in moving] == in_turn:
        return text
    numbered: dict[str | Code, Code] = {}
    position = 0
    for code in in_turn:
        raw, reached = "", 0
        for found in directives(code.raw, syntax):
            if takes_next_argument(found[0]):
                position += 1
                raw, reached = f"{raw}{code.raw[reached : found.start()]}%{position}$", found.start() + 1
        numbered[code] = Code(raw + code.raw[reached:], code.role)
    return [numbered.get(part, part) for part in text]
