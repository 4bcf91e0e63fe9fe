"""SubRip subtitles. Only the words of the cues change."""

import re

from ...base.direction import Direction
from ..document import Document, Malformed
from . import cues
from .splicing import Spliced, embedded, line_at

_TIME = r"-?\d+:\d\d?:\d\d?(?:[,.:]\d{1,4})?"
_TIMING = re.compile(rf"[ \t]*{_TIME}[ \t]*-->[ \t]*{_TIME}(?:\s.*)?")
# A cue's number, which players do without, and a line that is meant to be its times.
_HEAD = re.compile(
    r"^(?:\ufeff?[ \t]*\d+[ \t\r]*\n)?(?P<timing>[ \t]*-?\d+:(?:\d+:\d+(?:[,.]\d.*| *-)>|.*-->).*)", re.M
)


def read(source: str, direction: Direction) -> Document:
    """Read subtitles. As in players, a cue's text runs up to the next cue, with or without a blank line."""
    heads = list(_HEAD.finditer(source))
    if before := re.search(r"\S", source[: heads[0].start()] if heads else source):
        cause = "SRT starts with a cue's number, and then its times, as in 00:00:01,000 --> 00:00:03,500"
        raise Malformed(line_at(source, before.start()), cause)
    slots = []
    for head, end in zip(heads, [*(head.start() for head in heads[1:]), len(source)], strict=False):
        if not _TIMING.fullmatch(head["timing"]):
            raise Malformed(line_at(source, head.end()), "these are not times such as 00:00:01,000 --> 00:00:03,500")
        lines = source[head.end() : end].rstrip()
        if lost := re.search(r"\n[ \t\r]*\n(?=\d+\r?\n)", lines):
            raise Malformed(line_at(source, head.end() + lost.end()) + 1, "a cue has no times after its number")
        cue = lines.lstrip()
        end = head.end() + len(lines)
        slots.append(embedded(end - len(cue), end, cues.read(cue, {}, _escaped)))
    return Spliced(source, slots)


def _escaped(words: str) -> str:
    """SRT has no escapes, so a space breaks up what would be read as a tag or as the arrow between two times."""
    return re.sub(r"(?<=--)(?=>)|(?<=<)(?=/?[A-Za-z])|(?<=\{)(?=\\|\w:)", " ", words)
