"""A teacher translates the training set in chunks. Each is saved whole, so a killed job loses little."""

import json
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from .. import atomic
from ..progress import Progress

CHUNK_LINES = 2000

# Translates the lines of a chunk, and reports each batch's number of lines. A line that it fails on is left empty.
Worker = Callable[[list[list[int]], Callable[[int], None]], list[list[int]]]


def translate_corpus(workers: list[Worker], sources: Any, folder: Path) -> Callable[[], Iterator[list[int]]]:
    """Translate what `folder` does not hold yet, with a thread for each worker. Return a reader of all lines."""
    folder.mkdir(exist_ok=True)
    chunks = {
        folder / f"{start}.json": range(start, min(start + CHUNK_LINES, len(sources)))
        for start in range(0, len(sources), CHUNK_LINES)
    }
    missing = [path for path in chunks if not path.exists()]
    progress = Progress(folder.name, len(sources), len(sources) - sum(len(chunks[path]) for path in missing))
    stopped = threading.Event()
    idle: SimpleQueue[Worker] = SimpleQueue()
    for worker in workers:
        idle.put(worker)

    def after_batch(lines: int) -> None:
        if stopped.is_set():
            raise InterruptedError
        progress.advance(lines)

    def work(path: Path) -> None:
        worker = idle.get()
        try:
            translations = worker([sources[line].tolist() for line in chunks[path]], after_batch)
        finally:
            idle.put(worker)
        with atomic.new_file(path) as scratch:
            scratch.write_text(json.dumps(translations))

    with progress, ThreadPoolExecutor(len(workers)) as pool:
        try:
            list(pool.map(work, missing))
        finally:
            stopped.set()
    return lambda: (line for path in chunks for line in json.loads(path.read_text()))
