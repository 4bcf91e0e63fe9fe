"""What the server does, apart from HTTP. No call of a model mixes requests, so no answer depends on another."""

import asyncio
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any, TypeVar

from .languages import Detection, Detector, served_code
from .models import Models
from .parameters import AUTO, Query
from .refusal import Refusal

_LINE_BREAKS = re.compile("([\n\r\v\f\x85\u2028\u2029]+)")

# A request of up to this many characters is short. A longer one is translated in slices of about this size.
SLICE_CHARACTERS = 2_000

Result = TypeVar("Result")


class Lane:
    """A queue and its threads. Short requests have one lane, and long ones another.

    A lane opens the models anew, since CTranslate2 has a queue of its own in each. The lanes share what was read from
    the models' files, as all translators of a process do.
    """

    def __init__(self, paths: list[Path], threads: int, capacity: int) -> None:
        self.models = Models(paths, threads)
        self._pool = ThreadPoolExecutor(threads)
        self._capacity, self._requests = capacity, 0

    @contextmanager
    def place(self) -> Iterator["Lane"]:
        """Hold a place in the queue for one request, or refuse it at once."""
        if self._requests >= self._capacity:
            raise Refusal(HTTPStatus.TOO_MANY_REQUESTS, f"Slowdown: the queue of {self._capacity} requests is full")
        self._requests += 1
        try:
            yield self
        finally:
            self._requests -= 1

    async def run(self, work: Callable[..., Result], *args: Any, **options: Any) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._pool, partial(work, *args, **options))


def slices(texts: list[str]) -> Iterator[list[str]]:
    """Group neighbouring texts. Each group queues anew, so long requests take turns, and a dropped one stops."""
    group: list[str] = []
    size = 0
    for text in texts:
        if group and size + len(text) > SLICE_CHARACTERS:
            yield group
            group, size = [], 0
        group.append(text)
        size += len(text)
    if group:
        yield group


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
