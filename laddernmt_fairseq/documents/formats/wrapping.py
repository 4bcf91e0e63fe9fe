"""Joining the lines of a hard-wrapped text, and breaking its translation into lines again."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from typing import NamedTuple

import regex

from ..inline import Code, Role, Text, prose, written

# The narrowest that a paragraph is wrapped. Shorter lines say little about the width that their writer had.
MIN_WIDTH = 40
_WIDE = r"[\p{Han}\p{Hiragana}\p{Katakana}\u3001-\u303f\uff01-\uff60]"
_WIDE_PAIR = regex.compile(_WIDE * 2)
# A line may end at a space, unless a closing mark follows, as in French.
_SPACE = regex.compile(r"((?<! ) ++)(?![!?:;»])")
# Chinese and Japanese have no spaces, and may break before any letter.
_SPACE_OR_WIDE = regex.compile(
    rf"((?<! ) ++(?![!?:;»])|(?<={_WIDE})(?<!\p{{Ps}})(?=[\p{{Han}}\p{{Hiragana}}\p{{Katakana}}]))"
)
_SENTENCE_END = re.compile(r"""[.!?。！？]["'”“»)]?$""")


class LineBreak(Code):
    """The end of a line that stands for a space. Its `raw` text includes the next line's indent."""


class _Word(NamedTuple):
    space: str
    text: Text


def unwrapped(text: Text) -> Iterator[str | Code]:
    """Put a space in the place of each line break, or nothing between Chinese or Japanese letters."""
    for place, part in enumerate(text):
        if isinstance(part, LineBreak):
            neighbours = prose(text[place - 1 : place])[-1:] + prose(text[place + 1 : place + 2])[:1]
            part = "" if _WIDE_PAIR.match(neighbours) else " "
        yield part


def to_width(translation: Text, source: Text) -> Text:
    """Wrap a translation to the width of its source, or give each sentence a line if the source does."""
    lines, line_break = _lines(source)
    if not line_break:
        return translation
    words = _words(translation, _SPACE)
    starts = [place for place, word in enumerate(words[:-1], 1) if _SENTENCE_END.search(prose(word.text))]
    if len(starts) != len(lines) - 1 or not all(_SENTENCE_END.search(prose(line)) for line in lines[:-1]):
        starts = _line_starts(words, max(MIN_WIDTH, *(len(written(line)) for line in lines)), written)
    return _broken(words, starts, line_break)


def evenly(translation: Text, source: Text, widest: float) -> Text:
    """Break a translation into as many lines as its source has, of about one length. Codes take no room.

    A single line becomes two if it has grown, and is longer than `widest`.
    """
    lines, line_break = _lines(source)
    length = len(prose(translation))
    count = 2 if not line_break and length > max(widest, len(prose(source))) else len(lines)
    words = _words(translation, _SPACE_OR_WIDE)
    width = bisect_left(range(length), True, key=lambda width: len(_line_starts(words, width, prose)) < count)
    return _broken(words, _line_starts(words, width, prose), line_break or LineBreak("\n", Role.BREAK))


def _lines(text: Text) -> tuple[list[Text], LineBreak | None]:
    lines: list[Text] = [[]]
    for part in text:
        if isinstance(part, LineBreak):
            lines.append([])
        else:
            lines[-1].append(part)
    return lines, next((part for part in text if isinstance(part, LineBreak)), None)


def _words(text: Text, gap: "regex.Pattern[str]") -> list[_Word]:
    words = [_Word("", [])]
    for part in text:
        if isinstance(part, Code):
            words[-1].text.append(part)
            continue
        first, *rest = gap.split(part)
        words[-1].text.append(first)
        words += [_Word(space, [word]) for space, word in zip(rest[::2], rest[1::2], strict=True)]
    return words


def _line_starts(words: list[_Word], width: int, shown: Callable[[Text], str]) -> list[int]:
    """Fill each line in turn, and return the words that start the later ones."""
    starts, used = [], 0
    for place, word in enumerate(words):
        spelling = shown(word.text)
        # At the start of a line, a dash would be read as a list's item or as another speaker.
        if used and spelling and used + len(word.space) + len(spelling) > width and spelling[0] not in "-–—>":
            starts.append(place)
            used = len(spelling)
        else:
            used += len(word.space) + len(spelling)
    return starts


def _broken(words: list[_Word], starts: list[int], line_break: LineBreak) -> Text:
    spaces: dict[int, str | Code] = dict.fromkeys(starts, line_break)
    return [part for place, word in enumerate(words) for part in (spaces.get(place, word.space), *word.text)]
