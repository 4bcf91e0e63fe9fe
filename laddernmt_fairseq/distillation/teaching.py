"""A teacher translates the training set in chunks. Each is saved whole, so a killed job loses little."""

import json
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from .. import atomic
from ..decoding.teacher import Teacher
from ..inference.batching import batch_by_length
from ..progress import Progress

CHUNK_LINES = 2000
BATCH_TOKENS = {"cpu": 1024, "cuda": 8192}


def translate_corpus(
    teacher: Teacher, sources: Any, beam: int, devices: list[str], folder: Path
) -> Iterator[list[int]]:
    """Translate what `folder` does not hold yet, with a worker for each of the `devices`. Gives all lines, in order."""
    folder.mkdir(exist_ok=True)
    chunks = {
        folder / f"{start}.json": range(start, min(start + CHUNK_LINES, len(sources)))
        for start in range(0, len(sources), CHUNK_LINES)
    }
    missing = [path for path in chunks if not path.exists()]
    progress = Progress(folder.name, len(sources), len(sources) - sum(len(chunks[path]) for path in missing))
    stopped = threading.Event()
    idle: SimpleQueue[tuple[Teacher, int]] = SimpleQueue()
    for device in devices:
        idle.put((teacher.on(device, half=True), BATCH_TOKENS[device.partition(":")[0]]))

    def after_batch(lines: int) -> None:
        if stopped.is_set():
            raise InterruptedError
        progress.advance(lines)

    def work(path: Path) -> None:
        worker = idle.get()
        try:
            translations = _translate(*worker, [sources[line].tolist() for line in chunks[path]], beam, after_batch)
        finally:
            idle.put(worker)
        with atomic.new_file(path) as scratch:
            scratch.write_text(json.dumps(translations))

    with progress, ThreadPoolExecutor(len(devices)) as pool:
        try:
            list(pool.map(work, missing))
        finally:
            stopped.set()
    return (line for path in chunks for line in json.loads(path.read_text()))


def _translate(
    teacher: Teacher, batch_tokens: int, sources: list[list[int]], beam: int, after_batch: Callable[[int], None]
) -> list[list[int]]:
    """A source that is too long for the model gets an empty translation."""
    translations: list[list[int]] = [[] for _ in sources]
    for batch in batch_by_length(sources, len(sources), batch_tokens, padding=True):
        if rows := [row for row in batch if len(sources[row]) <= teacher.max_source_length]:
            for row, tokens in zip(rows, teacher.translate([sources[row] for row in rows], beam), strict=True):
                translations[row] = tokens
        after_batch(len(batch))
    return translations
