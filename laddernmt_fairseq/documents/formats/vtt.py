"""WebVTT subtitles. The words of the cues change, and the language that the header names."""

import re
from collections.abc import Iterator

from ...base.direction import Direction
from ..document import Document, Malformed
from . import cues
from .splicing import Slot, Spliced, embedded, line_at, replacement
from .tags import ENTITIES

_TIME = r"(?:\d+:)?\d\d:\d\d\.\d{3}"
_TIMING = re.compile(rf"[ \t]*{_TIME}[ \t]*-->[ \t]*{_TIME}(?:\s.*)?")
# Lines up to an empty one. A line with an arrow ends them too, since it starts a cue.
_LINES = r"(?:\n(?!.*-->|\r?$).+)*"
_HEADER = re.compile(rf"WEBVTT(?:[ \t\r].*)?${_LINES}", re.M)
_BLOCK = re.compile(
    rf"^(?:(?:(?!.*-->|\r?$).+\n)??(?P<timing>.*-->.*)(?P<cue>{_LINES})"
    rf"|(?:NOTE|STYLE|REGION)\b.*{_LINES}|(?P<other>[ \t]*\S.*))",
    re.M,
)
_LANGUAGE = re.compile(r"^Language:[ \t]*(\S+)", re.M)


def read(source: str, direction: Direction) -> Document:
    """Read subtitles. Notes, styles and regions stay as they are."""
    return Spliced(source, _slots(source, direction))


def _slots(source: str, direction: Direction) -> Iterator[Slot]:
    if not (header := _HEADER.match(source)):
        raise Malformed(1, "WebVTT starts with the line WEBVTT")
    if language := _LANGUAGE.search(source, 0, header.end()):
        yield replacement(*language.span(1), direction.target.replace("_", "-"))
    for block in _BLOCK.finditer(source, header.end()):
        if block["other"]:
            raise Malformed(line_at(source, block.start()), "this is neither a cue with its times, nor a NOTE")
        if block["timing"] and not _TIMING.fullmatch(block["timing"]):
            cause = "these are not times such as 00:00:01.000 --> 00:00:03.500"
            raise Malformed(line_at(source, block.start("timing")), cause)
        if cue := (block["cue"] or "").strip():
            start = source.index(cue, block.start("cue"))
            yield embedded(start, start + len(cue), cues.read(cue, ENTITIES))
