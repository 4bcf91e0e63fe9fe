"""A teacher translates the training set in chunks. Each is saved whole, so a killed job loses little."""

import json
import logging
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from pathlib import Path
from time import monotonic
from typing import Any

from tqdm import tqdm

from ..files import atomic
from .usable import Unusable
from .workers import Worker, Workers

logger = logging.getLogger(__name__)

LOG_SECONDS = 30

CHUNK_LINES = 2000


def translate_corpus(workers: Workers, sources: Any, folder: Path) -> Callable[[], Iterator[list[int]]]:
    """Translate what `folder` does not hold yet. Return a reader of all lines, in which those that failed are empty."""
    folder.mkdir(exist_ok=True)
    chunks = {
        folder / f"{start}.json": range(start, min(start + CHUNK_LINES, len(sources)))
        for start in range(0, len(sources), CHUNK_LINES)
    }
    missing = deque(path for path in chunks if not path.exists())
    progress = Progress(folder.name, len(sources), len(sources) - sum(len(chunks[path]) for path in missing))
    stopped = threading.Event()

    def after_batch(lines: int) -> None:
        if stopped.is_set():
            raise InterruptedError
        progress.advance(lines)

    def feed(worker: Worker, path: Path | None) -> None:
        while path:
            lines = worker([sources[line].tolist() for line in chunks[path]], after_batch)
            with atomic.new_file(path) as scratch:
                scratch.write_text(json.dumps([[] if isinstance(line, Unusable) else line for line in lines]))
            path = _take(missing)

    # The processes end first, so that no thread is left waiting for one.
    with closing(progress), ThreadPoolExecutor(max(1, len(missing))) as pool, workers.running(len(missing)) as running:
        try:
            first_chunks = [_take(missing) for _ in running]
            for thread in as_completed([pool.submit(feed, *job) for job in zip(running, first_chunks, strict=True)]):
                thread.result()
        finally:
            stopped.set()
    return lambda: (line for path in chunks for line in json.loads(path.read_text()))


def _take(paths: deque[Path]) -> Path | None:
    try:
        return paths.popleft()
    except IndexError:
        return None


class Progress:
    """Counts lines, in a bar on a terminal or else now and then in the log. Several threads may advance it."""

    def __init__(self, label: str, total: int, done: int) -> None:
        self._label, self._total, self._done = label, total, done
        self._bar = tqdm(desc=label, total=total, initial=done, unit=" lines", disable=None)
        self._lock = threading.Lock()
        self._log()

    def close(self) -> None:
        self._bar.close()

    def advance(self, lines: int) -> None:
        with self._lock:
            self._done += lines
            self._bar.update(lines)
            if self._done == self._total or monotonic() - self._logged > LOG_SECONDS:
                self._log()

    def _log(self) -> None:
        self._logged = monotonic()
        if self._bar.disable:
            logger.info("%s: %d of %d lines", self._label, self._done, self._total)
