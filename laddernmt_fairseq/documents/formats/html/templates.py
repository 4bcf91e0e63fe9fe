"""The tags of template languages, such as Jinja, Handlebars, ERB and PHP. They may stand anywhere in a page."""

import re
from bisect import bisect_left
from collections.abc import Iterator

from ...inline import Role
from ..markup.items import MASK, Item

# What follows the `{{` of an ICU branch that starts with another choice.
CHOICE = r"\s*[\w.]+\s*,\s*(?:plural|select|selectordinal)\s*,"
# No pattern searches past the next of its kind, so the time stays linear.
_BRACED = r"(?:[^{}]|\{[^{}]*\})*"
TEMPLATE = re.compile(
    "|".join(
        [
            r"<\?php\b.*?(?:\?>|\Z)",
            r"<\?(?:(?!<\?).)*?\?>",
            r"<%(?:(?!<%).)*?%>",
            r"\{%(?:(?!\{%).)*?%\}",
            r"\{#(?:[^{}]|\{\{[^{}]*\}\}|\{%[^{}]*%\})*?#\}",
            rf"\{{\{{(?!{CHOICE}){_BRACED}\}}\}}",
            r"[$#]\{[^{}<]*\}|\{\$[^{}<]*\}",
        ]
    ),
    re.S,
)
_COMMENT = re.compile(r"\{#|\{\{-? ?(?:!|/\*)|<%(?:#|--)|<\?(?!php|[=\s])")
_VALUE = re.compile(
    r"\{\{(?![-~\s]*(?:[#/^]|(?:if|else|end|range|with|define|block)\b))|[$#]\{|\{\$|<%[=:]|<\?="
    r"|<\?php\s+(?:echo|printf?|_e|esc_\w+|the_\w+)\b[^;{}]*;?\s*\?>"
)


class Templates:
    """A source's template tags, and the source with each one `masked`, so that it reads as a plain word."""

    def __init__(self, source: str) -> None:
        self.tags = list(TEMPLATE.finditer(source))
        self._starts = [tag.start() for tag in self.tags]
        self.masked = TEMPLATE.sub(lambda tag: "x".ljust(len(tag[0]), MASK), source) if self.tags else source

    def within(self, start: int, end: int) -> Iterator[Item]:
        """Give the tags in a stretch. A statement, such as `{% if a %}`, is a block, so that no word crosses it."""
        for tag in self.tags[bisect_left(self._starts, start) : bisect_left(self._starts, end)]:
            if _COMMENT.match(tag[0]):
                yield Item(*tag.span(), Role.MARK)
            else:
                yield Item(*tag.span(), Role.WORD, block=not _VALUE.match(tag[0]))
