"""The passages between a document's blocks, each as one text with its inline codes."""

import html
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from ...inline import Role, Text, joined
from ..splicing import Excerpt, Slot
from .items import SPACES, Item
from .superscripts import fold_superscripts

_SPACES = re.compile(f"[{SPACES}]+")
# XML allows these in no form, and HTML calls them errors.
_FORBIDDEN = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Spelling(NamedTuple):
    """How prose is read and written at some place in a format."""

    unescape: Callable[[str], str]
    escape: Callable[[str], str]
    line_feed: str = "\n"  # As it is written where a plain one would be a mere space.


def legal(prose: str) -> str:
    return _FORBIDDEN.sub("", prose)


def escape(prose: str) -> str:
    return html.escape(legal(prose), quote=False).replace("\r", "&#13;")


def passages(source: str, items: Iterable[Item], spelling: Spelling) -> Iterator[Slot]:
    """Give a slot for each run of inline items that holds prose. The white space round it stays where it is."""
    for block, group in groupby(items, lambda item: item.block):
        run = list(group)
        if not block and any(item.translated and item.is_prose(source) for item in run):
            yield _passage(source, run, spelling)


def _passage(source: str, run: Sequence[Item], spelling: Spelling) -> Slot:
    raw = source[run[0].start : run[-1].end]
    start = run[0].start + (len(raw) - len(raw.lstrip(SPACES)) if run[0].role is None else 0)
    end = run[-1].end - (len(raw) - len(raw.rstrip(SPACES)) if run[-1].role is None else 0)
    parts: Text = []
    for item in run:
        parts += _parts(source, item, max(item.start, start), min(item.end, end), spelling)
    text = _part_words(joined(fold_superscripts(source, joined(parts))))
    line_feed = "\n" if any(item.keeps_space for item in run) else spelling.line_feed

    def fill(translations: Sequence[Text]) -> Text:
        (parts,) = translations
        return [spelling.escape(part).replace("\n", line_feed) if isinstance(part, str) else part for part in parts]

    return Slot(start, end, [text], fill)


def _parts(source: str, item: Item, start: int, end: int, spelling: Spelling) -> Text:
    raw = source[start:end]
    if item.role:
        return [Excerpt(raw, item.role, start, end)]
    if not item.translated and (word := raw.strip(SPACES)):
        first = start + raw.index(word)
        last = first + len(word)
        return [" " * (start < first), Excerpt(word, Role.WORD, first, last), " " * (last < end)]
    return [spelling.unescape(raw.replace("\r\n", "\n") if item.keeps_space else _SPACES.sub(" ", raw))]


def _part_words(text: Text) -> Text:
    """Put a space where only tags part two words, as in `<b>one</b><b>Two</b>`, which a style sheet sets apart."""
    parted: Text = []
    last, gap = "", 0
    for part in text:
        if isinstance(part, str):
            if last.islower() and part[0].isupper():
                parted.insert(gap, " ")
            last, gap = part[-1], len(parted) + 1
        elif part.role is Role.END:
            gap = len(parted) + 1
        elif part.role is not Role.START:
            last = ""
        parted.append(part)
    return joined(parted)
