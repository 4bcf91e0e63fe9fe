"""The teacher's greedy translations of the first sentences, made and stored a chunk at a time."""

import json
import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from itertools import count, takewhile
from pathlib import Path
from typing import Any

from ..base.errors import UserError
from ..distillation.hub import HubModel, HubTranslator
from ..distillation.prompts import Prompt
from ..distillation.usable import Unusable, require_mostly_usable
from ..distillation.workers import Worker, Workers
from ..files import atomic
from ..subwords.tokenizer import normalize

logger = logging.getLogger(__name__)

# A kill loses at most about this much of the teacher's work.
CHUNK_SECONDS = 30
# The teacher's engine is compared with torch on this many lines.
CHECKED_LINES = 8

Translate = Callable[[list[str]], list[str | Unusable]]


@dataclass(frozen=True)
class Chunk:
    lines: list[str]  # A translation that is unusable is empty.
    seconds: float


class Translations:
    def __init__(self, folder: Path, sentences: list[str]) -> None:
        self._folder, self.sentences = folder, sentences
        self._chunks = list(map(_read_chunk, takewhile(Path.exists, map(self._path, count()))))

    def __len__(self) -> int:
        return sum(len(chunk.lines) for chunk in self._chunks)

    @property
    def seconds_per_line(self) -> float:
        return sum(chunk.seconds for chunk in self._chunks) / len(self)

    def pairs(self, start: int, end: int | None = None) -> list[tuple[str, str]]:
        """Return these rows' sentences with their translations, where those are usable."""
        lines = [line for chunk in self._chunks for line in chunk.lines]
        return [pair for pair in zip(self.sentences[start:end], lines[start:end], strict=False) if pair[1]]

    def extend(self, translate: Translate, size: int, teacher_name: str) -> None:
        """Translate and store the next `size` sentences. Refuse a teacher that fails on most of the first chunk."""
        start = time.perf_counter()
        outputs = translate(self.sentences[len(self) : len(self) + size])
        if not self._chunks:
            causes = Counter(line.cause if isinstance(line, Unusable) else "" for line in outputs)
            require_mostly_usable(causes, teacher_name)
        lines = ["" if isinstance(line, Unusable) else normalize(line) for line in outputs]
        chunk = Chunk(lines, time.perf_counter() - start)
        self._folder.mkdir(exist_ok=True)
        with atomic.new_file(self._path(len(self._chunks))) as scratch:
            scratch.write_text(json.dumps(asdict(chunk), ensure_ascii=False), encoding="utf-8")
        self._chunks.append(chunk)

    def extend_while(self, translate: Translate, wanted: Callable[[], int], teacher_name: str) -> None:
        """Go on while the text lasts, and `wanted` asks for more lines. A remainder of a few is not worth a chunk."""
        while (size := min(wanted(), len(self.sentences) - len(self))) > 0:
            if size < min(len(self) / 50, 1 / self.seconds_per_line) and len(self) + size < len(self.sentences):
                break
            message = "The teacher has translated %d of about %d sentences, %.0f a second."
            logger.info(message, len(self), len(self) + size, 1 / self.seconds_per_line)
            self.extend(translate, min(size, 1 + int(CHUNK_SECONDS / self.seconds_per_line)), teacher_name)

    def _path(self, number: int) -> Path:
        return self._folder / f"{number}.json"


def _read_chunk(path: Path) -> Chunk:
    try:
        stored = json.loads(path.read_bytes())
        return Chunk(list(map(str, stored["lines"])), float(stored["seconds"]))
    except (KeyError, TypeError, ValueError):
        raise UserError(f"{path} is damaged: remove it and the files after it, to translate those again") from None


@contextmanager
def running_teacher(model: HubModel, prompt: Prompt, devices: list[str], sentences: list[str]) -> Iterator[Translate]:
    """Yield a function that translates on all `devices` at once. The teacher is first tried on some `sentences`."""
    start = partial(_start, model, prompt, len(devices), sentences[:CHECKED_LINES])
    workers, stopped = Workers(start, devices, threaded=devices[0] == "cpu"), threading.Event()

    def after_batch(_: int) -> None:
        if stopped.is_set():
            raise InterruptedError

    def translate(lines: list[str]) -> list[str | Unusable]:
        # Dealt out by length, each worker gets the same load.
        rows = sorted(range(len(lines)), key=lambda row: len(lines[row]))
        shares = [(worker, rows[at :: len(running)]) for at, worker in enumerate(running[: len(rows)])]
        jobs = [(share, pool.submit(worker, [lines[row] for row in share], after_batch)) for worker, share in shares]
        outputs = {row: output for share, job in jobs for row, output in zip(share, job.result(), strict=True)}
        return [outputs[row] for row in range(len(lines))]

    # The processes end first, so that no thread is left waiting for one.
    with ThreadPoolExecutor(len(devices)) as pool, workers.running(len(devices)) as running:
        try:
            yield translate
        finally:
            stopped.set()
            model.engine = None  # The student needs the memory.


def _start(model: HubModel, prompt: Prompt, threads: int, lines: list[str], device: str) -> Worker:
    translator = HubTranslator(model, prompt)
    translator.start(device, threads, lines)

    def work(sources: list[Any], after_batch: Callable[[int], None]) -> list[Any]:
        return translator.translate(sources, 1, lambda: after_batch(0))

    return work
