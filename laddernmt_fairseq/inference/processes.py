"""Sharing many lines among forked processes. One process can keep only about three cores busy with a tiny model.

Only a program may decide to fork, so `laddernmt translate` does this, and `Translator` does not.
"""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from ..base.arithmetic import divide_up
from .engine import Engine

if TYPE_CHECKING:
    from concurrent.futures import ProcessPoolExecutor

Result = TypeVar("Result")

# Each process has its own caches, so two threads do better in one. A window has too few lines for more than the most.
MIN_PROCESSES, MAX_PROCESSES = 3, 32
# The parent translates the first lines itself, so that its children inherit all that it loads at first use.
FIRST_LINES = 2000
# Fewer lines than this are not worth sharing.
MIN_LINES = 200
PARTS_OF_A_PROCESS = 8

_work: Callable[[list[str]], Any]  # In a process of the pool.


@contextmanager
def sharing_lines(work: Callable[[list[str]], Result], engine: Engine) -> Iterator[Callable[[list[str]], list[Result]]]:
    """Yield a function that returns the results of `work` for the parts of some lines, in order.

    The processes start only once the job has proved long. They share the `engine`'s memory.
    """
    count, pool, done = min(getattr(engine, "threads", 1), MAX_PROCESSES), None, 0

    def in_parts(lines: list[str]) -> list[Result]:
        nonlocal pool, done
        if count < MIN_PROCESSES or done < FIRST_LINES or len(lines) < MIN_LINES or sys.platform != "linux":
            done += len(lines)
            return [work(lines)]
        from concurrent.futures import BrokenExecutor

        pool, size = pool or _start(count, work, engine), divide_up(len(lines), PARTS_OF_A_PROCESS * count)
        try:
            return list(pool.map(_run, (lines[start : start + size] for start in range(0, len(lines), size))))
        except BrokenExecutor:
            raise ChildProcessError("a translating process was killed. If memory ran out, lower --threads") from None

    try:
        yield in_parts
    finally:
        if pool:
            from multiprocessing import active_children

            for child in active_children():
                child.kill()  # After Ctrl-C, the pool would wait for its parts.
            pool.shutdown()


def _start(count: int, work: Callable[[list[str]], Any], engine: Engine) -> "ProcessPoolExecutor":
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    from ..base.children import exit_with_parent

    def set_up() -> None:
        global _work
        _work = work
        vars(engine)["threads"] //= count
        exit_with_parent()
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent ends this process.

    return ProcessPoolExecutor(count, get_context("fork"), set_up)


def _run(lines: list[str]) -> Any:
    return _work(lines)
