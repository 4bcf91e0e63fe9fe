"""markdown-it, set up to keep the source of each piece of inline markup."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from markdown_it import MarkdownIt, rules_inline
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from mdit_py_plugins.dollarmath import dollarmath_plugin
from mdit_py_plugins.footnote import footnote_plugin

from ....base.direction import Direction
from ..tags import ELEMENT

MAX_NESTING = 64
_Rule = Callable[[StateInline, bool], bool]
# An address that GitHub makes a link of.
_ADDRESS_START = r"(?<![\w/])(?:https?://|ftp://|www\.)"
_IN_ADDRESS = r"[^\s<>()\[\]`]"
# What stays as it is, besides CommonMark's own markup. The name of each group is its token's type.
_KEPT = re.compile(
    # A task's box, an alert, and a table of contents.
    r"(?P<fixed>\A\[[ xX]\](?=\s)|\A\[!\w+\][-+]?(?![(\[])|\A\[TOC\]\Z"
    # A line for a site's generator: a container, a template's tag, or an import of MDX.
    r"|^:::.*|^\([\w.:-]+\)=$|^(?:\{%.{0,1000}?%\}|\{\{[<%].{0,1000}?\}\})"
    r"|\{%-? *(?:if|el(?:se|s?if)|unless|for|when|comment|highlight|end\w+)\b.{0,1000}?%\}|\{\{[<%] */.{0,100}?\}\}"
    r"|\A(?:import .* from ['\"]|export const )(?s:.*)"
    # The attributes of a heading, and the colon that starts a definition.
    r"|\{:? ?[#.][^{}\n]{1,200}\}$|(?<=\n): )"
    r"|(?P<mark>\[\^[^\[\]\s]{1,200}\](?!\(|\[(?!\^)))"
    rf"|(?P<word>{_ADDRESS_START}(?:{_IN_ADDRESS}|\({_IN_ADDRESS}{{0,200}}\))+(?<![?!.,:;*_~'\"\\])"
    r"|\$\$[^$]{1,5000}\$\$|\$`[^`]{1,1000}`\$|\$(?!\s)[^$`]{1,1000}(?<![\s\\])\$(?!\d)"
    r"|\{\{[^\n]{1,500}?\}\}+|\{%[^\n]{1,500}?%\}|\[\[[^\[\]\n]{1,200}\]\](?![(\[])"
    r"|(?<![\w:]):[a-z+-][\w+-]{0,50}:(?![\w`]))"
    rf"|(?P<html_inline>{ELEMENT})"
    r"|(?P<hardbreak>(?:(?<! ) {2,}|\\)\n[ \t]*)|(?P<softbreak> ?\n[ \t]*)",
    re.M,
)
# A link whose label is not defined here may be resolved by the site that the page is part of.
# So may one whose target has a template's tag, with the spaces that CommonMark forbids there.
_TEMPLATE_TARGET = r"\]\([^\s(){]{0,200}\{[{%][<%-]? [^()\n]{1,500}\)"
_UNRESOLVED = re.compile(
    r"(?P<word>\[[^\[\]]{1,200}\]\[[^\[\]]{0,200}\](?![(\[]))"
    rf"|(?P<start>!?\[(?=[^\[\]]{{0,500}}{_TEMPLATE_TARGET}))|(?P<end>{_TEMPLATE_TARGET})"
)
# MkDocs indents the content of an admonition or a tab, which is then no code.
_ADMONITION = re.compile(r'(?:(?:!!!|\?\?\?\+?)(?: +[\w-]+)+|===[+!]?(?= +"))(?: +"(?P<title>.*)")?[ \t]*$', re.M)
# Code and comments, as Jekyll and Hugo mark them.
_TAGGED_CODE = re.compile(
    r"(?:\{%-?|\{\{<) *(highlight|comment)\b(?:(?!(?:\{%-?|\{\{<) *\1\b).)*?(?:\{%-? *end|\{\{< */ *)\1[-%>} \t]+$",
    re.M | re.S,
)


class Context(NamedTuple):
    """What all parts of a document share. `env` holds its link definitions."""

    direction: Direction
    env: dict[str, Any]


def parse_blocks(source: str, env: dict[str, Any]) -> list[Token]:
    """Return the blocks of a source, with their inline content unparsed. Its link definitions go into `env`."""
    return _parser().block.parse(source, _parser(), env, []) or []


def parse_inline(content: str, env: dict[str, Any]) -> list[Token]:
    """Return the tokens of a block's content. The `markup` of each is its source, and a link's end has its target."""
    return _parser().inline.parse(content, _parser(), env, [])


@cache
def _parser() -> MarkdownIt:
    options = {"maxNesting": MAX_NESTING, "inline_definitions": True, "strikethrough_single_tilde": True}
    parser = MarkdownIt("commonmark", options).enable(["table", "strikethrough"])
    parser.use(footnote_plugin).use(dollarmath_plugin, allow_blank_lines=False)
    parser.disable(["footnote_inline", "footnote_ref", "math_inline"])
    # Nothing is rendered, so any target will do.
    parser.validateLink = lambda url: True  # type: ignore[method-assign]
    for block_rule in _admonition, _tagged_code:
        parser.block.ruler.before("fence", block_rule.__name__, block_rule, {"alt": ["paragraph"]})
    inline = parser.inline
    inline.terminator_re = re.compile(rf"{inline.terminator_re.pattern}|{_ADDRESS_START}|(?<! ) +\n")
    inline.ruler.before("text", "kept", _matching(_KEPT))
    inline.ruler.after("link", "unresolved", _matching(_UNRESOLVED))
    for name, rule in [
        ("backticks", rules_inline.backtick),
        ("autolink", rules_inline.autolink),
        ("link", rules_inline.link),
        ("image", rules_inline.image),
    ]:
        inline.ruler.at(name, _recording(rule))
    return parser


def _match_at(pattern: re.Pattern[str], state: StateBlock, line: int) -> re.Match[str] | None:
    return None if state.is_code_block(line) else pattern.match(state.src, state.bMarks[line] + state.tShift[line])


def _admonition(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    if (found := _match_at(_ADMONITION, state, line)) and not silent:
        token, indent = state.push("admonition", "div", 1), state.blkIndent
        token.map, token.meta = [line, line + 1], {"title": found["title"]}
        state.line, state.blkIndent = line + 1, state.sCount[line] + 4
        state.md.block.tokenize(state, line + 1, end)
        state.blkIndent = indent
        state.push("admonition_close", "div", -1)
    return bool(found)


def _tagged_code(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    if (found := _match_at(_TAGGED_CODE, state, line)) and not silent:
        state.push("code_block", "code", 0)
        state.line = min(end, line + found[0].count("\n") + 1)
    return bool(found)


def _matching(pattern: re.Pattern[str]) -> _Rule:
    """Return a rule that makes a token of each match, with the name of its group as the type."""

    def run(state: StateInline, silent: bool) -> bool:
        # In the search for a link's end, whatever starts with a bracket would count as a link within it.
        if silent and state.src[state.pos] in "![":
            return False
        if not (found := pattern.match(state.src, state.pos, state.posMax)):
            return False
        if not silent:
            state.push(found.lastgroup or "", "", 0).markup = found[0]
        state.pos = found.end()
        return True

    return run


def _recording(rule: _Rule) -> _Rule:
    """Make a rule note its source in its last token. For a link, `info` is the part that follows its text."""

    def run(state: StateInline, silent: bool) -> bool:
        start, count = state.pos, len(state.tokens)
        if not rule(state, silent):
            return False
        if len(state.tokens) > count:
            token = state.tokens[-1]
            token.markup = state.src[start : state.pos]
            if token.markup[0] in "![":
                text_end = state.md.helpers.parseLinkLabel(state, state.src.index("[", start))
                token.info = state.src[text_end : state.pos]
        return True

    return run
