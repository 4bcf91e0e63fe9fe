"""Running an engine's batches on several threads."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from queue import SimpleQueue
from typing import TypeVar

from ..base.exits import delaying_exit

Batch = TypeVar("Batch")
Result = TypeVar("Result")


def run_batches(run: Callable[[Batch], Result], batches: Sequence[Batch], threads: int) -> Iterator[Result]:
    """Yield each batch's result, in any order. After an error or Ctrl-C, no further batch begins.

    A `ThreadPoolExecutor` would hold up the program's exit until it had run every batch.
    """
    run, threads = delaying_exit()(run), min(threads, len(batches))
    if threads <= 1:
        yield from map(run, batches)
        return
    waiting = deque(batches)
    finished: SimpleQueue[Result | BaseException] = SimpleQueue()

    def work() -> None:
        with suppress(IndexError):  # No batch is left.
            while True:
                batch = waiting.popleft()
                try:
                    finished.put(run(batch))
                except BaseException as error:
                    finished.put(error)

    try:
        for _ in range(threads):
            threading.Thread(target=work, daemon=True).start()
        for _ in batches:
            if isinstance(result := finished.get(), BaseException):
                raise result
            yield result
    finally:
        waiting.clear()
