"""What the server does, apart from HTTP. No call of a model mixes requests, so no answer depends on another."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from .lanes import SLICE_CHARACTERS, Lane, slices
from .languages import Detection, Detector, served_code
from .parameters import AUTO, Query

_LINE_BREAKS = re.compile("([\n\r\v\f\x85\u2028\u2029]+)")


@dataclass(frozen=True)
class Answer:
    text: str
    alternatives: list[str]
    detection: Detection


class Service:
    def __init__(self, paths: list[Path], threads: int, queue: int) -> None:
        self._short, self._long = Lane(paths, threads, queue), Lane(paths, threads, queue)
        self.models = self._short.models
        self.detector = Detector(self.models.languages)

    async def detect(self, texts: list[str]) -> Detection:
        with self._lane_for(texts).place() as lane:
            return await lane.run(self.detector.detect, " ".join(texts))

    async def translate(self, query: Query) -> list[Answer]:
        """Return an answer for each text. With `auto`, each may be in a language of its own."""
        target = served_code(query.target, self.models.languages)
        with self._lane_for(query.texts).place() as lane:
            if query.source == AUTO:
                detections = await lane.run(self.detector.detect_sources, query.texts, query.format)
            else:
                detections = [Detection(served_code(query.source, self.models.languages), 100.0)] * len(query.texts)
            sources = [detection.language for detection in detections]
            versions: dict[int, list[str]] = {}
            for source in dict.fromkeys(sources):
                rows = [row for row, lang in enumerate(sources) if lang == source]
                part = replace(query, texts=[query.texts[row] for row in rows], source=source, target=target)
                versions.update(zip(rows, await _translate_versions(lane, part), strict=True))
        return [Answer(versions[row][0], versions[row][1:], detection) for row, detection in enumerate(detections)]

    def _lane_for(self, texts: list[str]) -> Lane:
        return self._short if sum(map(len, texts)) <= SLICE_CHARACTERS else self._long


async def _translate_versions(lane: Lane, query: Query) -> list[list[str]]:
    """Return for each text its translation, followed by the different alternatives that were found."""
    versions = [[text] for text in await _translate(lane, query)]
    for decoding in lane.models.other_decodings(query.source, query.target) if query.format == "text" else []:
        if all(len(found) > query.alternatives for found in versions):
            break
        for found, text in zip(versions, await _translate(lane, query, **decoding), strict=True):
            if text.strip() and text not in found and len(found) <= query.alternatives:
                found.append(text)
    return versions


async def _translate(lane: Lane, query: Query, **decoding: Any) -> list[str]:
    """Translate an HTML document whole, and plain text line by line, with its line breaks kept."""
    # In each text's pieces, lines and breaks alternate.
    pieces = [_LINE_BREAKS.split(text) if query.format == "text" else [text] for text in query.texts]
    translated: list[str] = []
    for lines in slices([line for text in pieces for line in text[::2]]):
        translated += await lane.run(lane.models.translate, lines, query.source, query.target, query.format, **decoding)
    remaining = iter(translated)
    for text in pieces:
        text[::2] = [next(remaining) for _ in text[::2]]
    return list(map("".join, pieces))
