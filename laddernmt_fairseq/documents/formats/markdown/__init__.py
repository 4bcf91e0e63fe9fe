"""Markdown: CommonMark with GitHub's additions, front matter and maths.

The translation of each paragraph, heading, cell, title and HTML block is put into the source, and all else stays.
"""

import re
from collections.abc import Iterator
from functools import partial
from os.path import commonprefix

from markdown_it.token import Token

from ....base.direction import Direction
from ...document import Document, Malformed
from .. import html
from ..splicing import Composite, Slot, Spliced, embedded, line_at
from ..units import Unit
from .parser import MAX_NESTING, Context, parse_blocks
from .reading import read_inline, with_title
from .writing import write_inline

_FRONT_MATTER = re.compile(r"(---|\+\+\+)[ \t\r]*\n(?![ \t\r]*\n)(?:.*\n)*?(?:\1|\.\.\.)[ \t\r]*$", re.M)


def read(source: str, direction: Direction) -> Document:
    """Read a document. Any text is Markdown, so little is refused."""
    if "\0" in source:
        raise Malformed(line_at(source, source.index("\0")), "this is not text: it has a null character")
    front_matter = _FRONT_MATTER.match(source)
    lines = _Lines(source, front_matter.end() if front_matter else 0)
    context = Context(direction, {})
    return Spliced(source, _slots(parse_blocks("\n".join(lines.texts), context.env), lines, context))


class _Lines:
    """The lines of a source. The parser tells which of them hold a block, and this finds its very place."""

    def __init__(self, source: str, start: int) -> None:
        found = list(re.compile(r"([^\r\n]*)(?:\r\n?|\n|\Z)").finditer(source, start))
        self.source, self.first_number = source, line_at(source, start)
        self.texts = [line[1] for line in found]
        self.starts = [line.start() for line in found]

    def block(self, first: int, content: str) -> tuple[int, int, str, str]:
        """Return a block's start and end, its content, and what its later lines start with, such as `> `."""
        pieces = content.strip(" \t\n").split("\n")
        lines = self.texts[first : first + len(pieces)]
        start = self.starts[first] + lines[0].rfind(pieces[0])
        end = self.starts[first + len(pieces) - 1] + lines[-1].rfind(pieces[-1].lstrip()) + len(pieces[-1].lstrip())
        prefix = None
        for number, line in enumerate(lines[1:], 1):
            line = line.rstrip(" \t") if number == len(lines) - 1 else line
            # The parser has put spaces for a tab that is partly the container's indent.
            pieces[number] = commonprefix([line[::-1], pieces[number][::-1]])[::-1]
            if prefix is None and pieces[number]:
                prefix = line.removesuffix(pieces[number])
        return start, end, "\n".join(pieces), prefix or ""


def _slots(tokens: list[Token], lines: _Lines, context: Context) -> Iterator[Slot]:
    reached = 0
    for parent, token in zip([Token("", "", 0), *tokens], tokens, strict=False):
        if not token.map:
            continue
        first = token.map[0]
        line = lines.first_number + first
        if token.level >= MAX_NESTING - 1:
            raise Malformed(line, "lists and quotes nest too deep")
        if token.meta.get("title") and token.meta.get("url") not in ("", "#"):  # `[//]: # (...)` is a comment.
            start, last = lines.starts[first], token.map[1] - 1
            end = lines.starts[last] + len(lines.texts[last])
            if title := with_title(lines.source[start:end], token.meta["title"]):
                yield embedded(start, end, title)
        elif token.type == "inline" and parent.tag in ("td", "th"):
            raw = token.content.replace("|", "\\|")
            start = lines.source.index(raw, max(reached, lines.starts[first]))
            reached = start + len(raw)
            # A cell's text is as free as a heading's, unless it starts the line.
            frame = "# {}" if "|" in lines.source[max(lines.starts[first], start - 1000) : start] else "{}"
            yield embedded(start, reached, _unit(token.content, frame, line, context), _cell)
        elif token.type in ("inline", "html_block") and token.content.strip() and not _is_program(token):
            start, end, content, prefix = lines.block(first, token.content)
            if token.type == "html_block":
                part = _html_block(content, line, context)
            else:
                frame = "{}" if parent.tag == "p" else "# {}" if "#" in parent.markup else "{}\n" + parent.markup * 3
                part = _unit(content, frame, line, context)
            yield embedded(start, end, part, partial(_indented, prefix=prefix))


def _is_program(token: Token) -> bool:
    """Tell a block of PHP, which HTML would end at its first `>`."""
    return token.type == "html_block" and token.content.lstrip().startswith("<?")


def _unit(content: str, frame: str, line: int, context: Context) -> Document:
    text, spelling = read_inline(content, context)
    return Unit(text, lambda text: _required(write_inline(text, spelling, frame, context), line))


def _required(block: str | None, line: int) -> str:
    if block is None:
        raise Malformed(line, "this block's translation cannot be written with the same markup: simplify the markup")
    return block


def _cell(content: str) -> str:
    return content.replace("|", "\\|") + " " * content.endswith("\\")


def _indented(content: str, prefix: str) -> str:
    return content.replace("\n", f"\n{prefix}")


def _html_block(content: str, line: int, context: Context) -> Document:
    """Read a block of HTML, and write it so that it is still one block."""

    def outline(block: str) -> list[str]:
        return [token.type for token in parse_blocks(block, {})]

    def join(written: list[str]) -> str:
        block = re.sub("[\0\r]", " ", written[0])
        if "\n\n" not in content:
            block = re.sub(r"\n\s*\n", "\n", block)
        # Most tags start a block only if they stand alone on its first line.
        alone = re.sub(r"""\A(<(?:[^>"']|"[^"]*"|'[^']*')*>)\s*""", "\\1\n", block)
        candidates = (block, alone, f"<div>{block}</div>")
        return _required(next((block for block in candidates if outline(block) == outline(content)), None), line)

    return Composite([html.read(content, context.direction)], join)
