"""Making a text of a paragraph, a heading or a cell."""

import re
from collections.abc import Iterator
from dataclasses import replace

from markdown_it.common.utils import unescapeAll
from markdown_it.rules_block.html_block import HTML_SEQUENCES
from markdown_it.token import Token

from ...document import Document
from ...inline import Code, Role, Text, joined, prose, written
from ..splicing import Composite, Spliced, embedded
from ..tags import Tags
from ..units import Markup, Unit, fixed
from ..wrapping import LineBreak
from .parser import Context, parse_inline

# The HTML element for each kind of emphasis, which is the name of its codes.
EMPHASIS = {"em": "em", "strong": "strong", "s": "del"}
_TITLE = re.compile(r"""\s("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\((?:\\.|[^()\\])*\))\s*\)?\Z""", re.S)


def read_inline(content: str, context: Context) -> tuple[Text, dict[int, str]]:
    """Return the text of a block, and the spelling of the characters that it always escapes."""
    tokens = parse_inline(content, context.env)
    bare = set("".join(token.content for token in tokens if token.type == "text"))
    spelling = {ord(token.content): token.markup for token in tokens if _is_escape(token) and token.content not in bare}
    text = joined(parts(tokens, Tags(content, context.direction)))
    # An image on a line of its own is no part of a sentence. Nor is a <br>, unless a small letter follows.
    for place, part in enumerate(text):
        beside = [*text[max(0, place - 1) : place], *text[place + 1 : place + 2]]
        if isinstance(part, Markup) and part.name == "img" and all(isinstance(other, LineBreak) for other in beside):
            text[place] = replace(part, fixed=True)
        elif isinstance(part, Markup) and part.name == "<br":
            text[place] = replace(part, fixed=not prose(text[place + 1 : place + 3]).lstrip()[:1].islower())
    return text, spelling


def parts(tokens: list[Token], tags: Tags) -> Iterator[str | Code]:
    """Make prose or a code of each token."""
    links: list[Token] = []
    for token in tokens:
        kind, raw = token.type, token.markup
        role = Role.START if token.nesting > 0 else Role.END
        if links and links[-1].info == "auto":
            if kind == "link_close":
                links.pop()
                yield Code(raw, Role.WORD)
        elif kind == "text" or _is_escape(token) or raw in ("\\ ", "\\\t"):
            yield token.content.replace("\t", " ")
        elif kind == "softbreak":
            yield LineBreak(raw.lstrip(" "), Role.BREAK)
        elif kind in ("hardbreak", "fixed"):
            yield fixed(raw)
        elif kind == "link_open":
            links.append(token)
            if token.info != "auto":
                yield Markup("[", role, "link")
        elif kind == "link_close":
            target = _target(token, raw[1:])
            yield Markup(target, role, "link", inner=with_title(target, str(links.pop().attrGet("title") or "")))
        elif kind in ("start", "end"):
            yield Markup(raw, Role[kind.upper()], "unresolved")
        elif kind == "image":
            yield Markup(raw, Role.BREAK, "img", inner=_image(token, tags))
        elif kind == "html_inline":
            code = tags.code(raw or token.content)
            # At the start of a line this tag would start a block, so it must not move there.
            starts_block = any(start.match(code.raw) for start, _, interrupts in HTML_SEQUENCES if interrupts)
            yield replace(
                code, fixed=code.fixed or starts_block, name=code.name if code.name == "img" else f"<{code.name}"
            )
        elif token.tag in EMPHASIS:
            yield Markup(raw, role, EMPHASIS[token.tag])
        elif kind == "code_inline":
            yield Code(raw.replace("\n", " "), Role.WORD)
        else:
            yield Code(raw, Role.WORD if kind == "word" else Role.MARK)


def with_title(target: str, title: str) -> Document | None:
    """Return a link's target or definition as a document whose one text is its title, if it has a title."""
    found = _TITLE.search(target) if title else None
    if not found or unescapeAll(found[1][1:-1]).split() != title.split():
        return None
    special = re.compile(rf"[\\{found[1][0]}{found[1][-1]}]|&(?=#?\w+;)")
    unit = Unit([" ".join(title.split())], lambda text: special.sub(r"\\\g<0>", prose(text)))
    return Spliced(target, [embedded(found.start(1) + 1, found.end(1) - 1, unit)])


def _is_escape(token: Token) -> bool:
    """Return whether a token is an escape or an entity that stands for one visible character."""
    character = token.content
    visible = character == "\xa0" or (character.isprintable() and character != " ")
    return token.type == "text_special" and len(character) == 1 and visible


def _target(token: Token, rest: str) -> str:
    """Return what follows a link's text. A link that is found by its text gets that text as its label."""
    if token.info not in ("]", "][]"):
        return token.info
    return f"][{' '.join(rest.removesuffix(token.info).split())}]"


def _image(token: Token, tags: Tags) -> Document:
    def escaped(words: str) -> str:
        return re.sub(r"[\\`*\[\]<~${^]|!$|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", words)

    target = _target(token, token.markup[2:])
    words = (" " if isinstance(part, LineBreak) else part for part in parts(token.children or [], tags))
    # Only its plain text is shown, so its emphasis can go.
    text = [part for part in words if not (isinstance(part, Markup) and part.name in EMPHASIS.values())]
    alternative = Unit(text, lambda text: "![" + written(text, escaped))
    title = with_title(target, str(token.attrGet("title") or "")) or Spliced(target, [])
    return Spliced(token.markup, [embedded(0, len(token.markup), Composite([alternative, title], "".join))])
